"""Traces and the debug log, both derived from a session's events."""
