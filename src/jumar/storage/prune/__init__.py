"""Deletes old sessions and frees their space, when the user asks or has set a retention period."""
