"""Facts and preferences that last from one session to the next."""

from jumar.context.memory.memory import Memory
from jumar.context.memory.notebook import SessionNotebook
from jumar.context.memory.repository import shared_root

__all__ = ["Memory", "SessionNotebook", "shared_root"]
