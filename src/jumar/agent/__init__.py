"""Runs one agent, main or subagent: its prompt, tools, hooks and subagents."""
