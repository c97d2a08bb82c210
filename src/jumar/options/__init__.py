"""The options of a session: their declarations, and the validation derived from those."""
