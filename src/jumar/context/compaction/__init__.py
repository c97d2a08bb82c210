"""Keeps a conversation inside the model's context window."""
