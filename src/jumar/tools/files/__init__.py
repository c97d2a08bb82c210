"""The internals of Read, Edit and Write."""
