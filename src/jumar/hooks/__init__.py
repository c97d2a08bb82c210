"""Runs the user's hooks. All but `tool_format` is imported only when a session has hooks."""
