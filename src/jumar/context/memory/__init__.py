"""Long-term memory: facts and preferences that persist between sessions."""

from jumar.context.memory.memory import Memory
from jumar.context.memory.project_root import memory_root
from jumar.context.memory.session_memory import SessionMemory

__all__ = ["Memory", "SessionMemory", "memory_root"]
