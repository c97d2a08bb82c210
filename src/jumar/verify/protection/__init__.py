"""Keeps the agent from changing the tests that judge it."""
