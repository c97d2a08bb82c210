"""Runs many tasks, or many attempts at one, each in its own copy of the workspace and its own sandbox."""
