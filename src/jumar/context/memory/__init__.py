"""Long-term memory: facts and preferences that persist between sessions."""

from jumar.context.memory.memory import Memory, SessionMemory
from jumar.context.memory.store import memory_root

__all__ = ["Memory", "SessionMemory", "memory_root"]
