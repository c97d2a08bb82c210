"""File snapshots: tracking changes to a directory tree, storing its content, and restoring it."""
