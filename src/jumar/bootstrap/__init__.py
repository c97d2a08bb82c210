"""Builds a session's services from its options and settings."""
