"""Decides which tool calls run, which ask the user first, and which never run. Start at `gate.py`."""
