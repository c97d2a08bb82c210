"""Settings of a workspace other than its file policy."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from jumar.core.types.progress import Emit
from jumar.util.network import HostGate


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
