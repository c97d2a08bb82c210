"""The number of processes and the memory that one command may use before it is killed."""

import contextlib
import os
from pathlib import Path

from jumar.workspace.setup import WorkspaceSetup

DEFAULT_PROCESSES = 2048
_MEMORY_FRACTION = 0.75
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def command_limits(setup: WorkspaceSetup) -> tuple[int, int]:
    """Return the maximum number of processes, and of MiB of memory."""
    memory_mib = setup.max_memory_mib or int(_total_memory() * _MEMORY_FRACTION) >> 20
    return setup.max_processes or DEFAULT_PROCESSES, memory_mib


def _total_memory() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(name).read_text()))
    return min(sizes)
