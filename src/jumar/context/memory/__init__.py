"""Long-term memory: facts and preferences that persist between sessions."""

from jumar.context.memory.memory import Memory
from jumar.context.memory.notebook import SessionNotebook
from jumar.context.memory.project_root import shared_root

__all__ = ["Memory", "SessionNotebook", "shared_root"]
