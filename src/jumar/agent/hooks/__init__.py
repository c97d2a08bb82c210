"""Running the user's hooks at the events of a session."""

from jumar.agent.hooks.hooks import Hooks

__all__ = ["Hooks"]
