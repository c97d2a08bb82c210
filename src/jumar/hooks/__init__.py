"""Runs the user's hooks at a session's events. It is imported only when there are hooks."""

from jumar.hooks.session_hooks import SessionHooks

__all__ = ["SessionHooks"]
