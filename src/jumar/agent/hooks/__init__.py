"""Runs the user's hooks at a session's events. It is imported only when there are hooks."""

from jumar.agent.hooks.hooks import Hooks

__all__ = ["Hooks"]
