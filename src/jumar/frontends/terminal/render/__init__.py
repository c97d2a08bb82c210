"""Draws text, Markdown, diffs and tool calls as terminal rows."""
