"""The OS sandboxes that confine local commands."""
