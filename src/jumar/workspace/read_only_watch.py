"""Tracks which paths a sandbox has held read-only, since a change to one of those is the user's."""

import os
from pathlib import Path

from jumar.workspace.backends.base import SandboxBackend


class ReadOnlyWatch:
    """Knows the paths that no command can have written since `reset`."""

    def __init__(self) -> None:
        self._read_only: set[Path] | None = None
        """None until a command runs."""
        self._parents: dict[Path, int | None] = {}

    def reset(self) -> None:
        self._read_only = None

    def add_commands(self, backend: SandboxBackend) -> None:
        """Note that commands run in this sandbox, as it is now."""
        paths = backend.read_only_paths()
        if self._read_only is not None:
            self._read_only &= paths
            return
        self._read_only = paths
        self._parents = {parent: _inode(parent) for parent in {each for p in paths for each in p.parents}}

    def covers(self, path: Path) -> bool:
        top = next((each for each in (path, *path.parents) if each in (self._read_only or ())), None)
        if top is None:
            return False
        # A command can still move a directory above it, or write through another name of the file.
        if any(_inode(parent) != self._parents[parent] for parent in top.parents):
            return False
        try:
            return path.is_dir() or path.lstat().st_nlink == 1
        except OSError:
            return True  # it was deleted


def _inode(path: Path) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
