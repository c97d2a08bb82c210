"""Settings of a workspace other than its file policy."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from jumar.core.types.progress import Emit
from jumar.util.network import HostGate

_DEFAULT_PROCESSES = 2048
_MEMORY_FRACTION = 0.75
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class WorkspaceSetup(Struct, frozen=True, kw_only=True):
    """The environment, network access, package cache and resource limits of commands."""

    env: Mapping[str, str] = {}
    gate: HostGate | None = None
    """Decides which hosts commands may reach. Without it there is no proxy."""
    published_ports: tuple[int, ...] = ()
    cache: Path | None = None
    """A writable directory that stands in for the package caches in the home directory."""
    backup_dir: Path | None = None
    """Where a change to a read-only path is saved before it is reverted."""
    max_processes: int | None = None
    max_memory_mib: int | None = None
    emit: Emit | None = None
    alert: Emit | None = None
    """Gets the warning that commands could read a hidden path, even where `emit` shows nothing."""


def command_limits(setup: WorkspaceSetup) -> tuple[int, int]:
    """Return how many processes, and MiB of memory, one command may use before it is killed."""
    memory_mib = setup.max_memory_mib or int(_total_memory() * _MEMORY_FRACTION) >> 20
    return setup.max_processes or _DEFAULT_PROCESSES, memory_mib


def _total_memory() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(name).read_text()))
    return min(sizes)
