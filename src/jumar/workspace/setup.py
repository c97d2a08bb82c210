"""What a workspace offers its commands, beyond the files that its policy opens."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from jumar.core.types.progress import Emit
from jumar.util.network import HostGate


class WorkspaceSetup(Struct, frozen=True, kw_only=True):
    env: Mapping[str, str] = {}
    gate: HostGate | None = None
    """With none, there is no proxy."""
    published_ports: tuple[int, ...] = ()
    cache: Path | None = None
    """A writable folder that stands in for the package caches in the home folder."""
    displaced: Path | None = None
    """Where a change to a read-only path is saved when it is undone."""
    max_processes: int | None = None
    max_memory_mib: int | None = None
    show: Emit | None = None
