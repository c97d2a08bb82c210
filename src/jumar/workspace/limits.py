"""How much one command may take before it is ended."""

import contextlib
import os
from pathlib import Path

from jumar.workspace.setup import WorkspaceSetup

DEFAULT_PROCESSES = 2048
_MEMORY_SHARE = 0.75
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def limits(setup: WorkspaceSetup) -> tuple[int, int]:
    """Processes, and MiB of memory."""
    return setup.max_processes or DEFAULT_PROCESSES, setup.max_memory_mib or int(
        _memory() * _MEMORY_SHARE
    ) >> 20


def _memory() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(name).read_text()))
    return min(sizes)
