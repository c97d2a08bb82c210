"""Network access for a sandbox that has none: a filtering proxy, and relays for single ports."""
