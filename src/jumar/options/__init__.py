"""A session's options: their declarations, validation and names."""
