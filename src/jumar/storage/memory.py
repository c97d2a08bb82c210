"""Opens the memory store of a project."""

from collections.abc import Mapping
from pathlib import Path

from jumar.config.project_records import project_key
from jumar.config.state_directory import user_home
from jumar.context.memory import Memory, memory_root
from jumar.core.types.progress import Emit


def open_memory(state: Path, root: Path, environ: Mapping[str, str], emit: Emit, agent: str = "") -> Memory:
    return Memory(
        state, project_key(memory_root(root, user_home(environ))), agent=agent, environ=environ, emit=emit
    )
