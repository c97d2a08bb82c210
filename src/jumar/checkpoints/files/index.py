"""What is known of each folder, and what of that has changed since it was last asked for."""

import itertools
import os
from collections.abc import Callable

import msgspec

from jumar.checkpoints.files.scope import joined, parted
from jumar.core.protocols.snapshots import FileState


class Known(msgspec.Struct, gc=False):
    state: FileState
    stamp: int | None = None
    """While the file has this stamp, it has that state."""
    inode: int = 0


class Index:
    def __init__(self, on_forget: Callable[[str], None]) -> None:
        self.folders: dict[str, dict[str, Known]] = {}
        self.count = 0
        self.paths_by_inode: dict[int, str] = {}
        self._on_forget = on_forget
        self._changes: dict[str, Known | None] = {}
        self._left_out_by_parent: dict[str, set[str]] = {}
        self._left_out: frozenset[str] | None = None

    @property
    def left_out(self) -> frozenset[str]:
        if self._left_out is None:
            self._left_out = frozenset(itertools.chain(*self._left_out_by_parent.values()))
        return self._left_out

    def is_left_out(self, folder: str) -> bool:
        return folder in self._left_out_by_parent.get(parted(folder)[0], ())

    def get(self, path: str) -> Known | None:
        folder, name = parted(path)
        return self.folders.get(folder, {}).get(name)

    def names(self, folder: str) -> set[str]:
        """Of a folder's entries, and of the folders in it that are left out."""
        left_out = map(os.path.basename, self._left_out_by_parent.get(folder, ()))
        return {*self.folders[folder], *left_out} - {""}

    def pop_changes(self) -> dict[str, FileState | None]:
        changes, self._changes = self._changes, {}
        return {path: known.state if known else None for path, known in changes.items()}

    def put(self, path: str, known: Known | None) -> None:
        folder, name = parted(path)
        entries = self.folders[folder]
        old = entries.pop(name, None)
        if old and self.paths_by_inode.get(old.inode) == path:
            del self.paths_by_inode[old.inode]
        if known:
            entries[name] = known
            if known.inode:
                self.paths_by_inode[known.inode] = path
        if old or known:
            self.count += bool(known) - bool(old)
            self._changes[path] = known

    def forget(self, path: str) -> None:
        self.empty(path)
        self._drop(path)

    def empty(self, top: str) -> None:
        waiting = [top] if top in self.folders else []
        while waiting:
            folder = waiting.pop()
            for name in self.names(folder):
                self._drop(path := joined(folder, name))
                if path in self.folders:
                    waiting.append(path)
            del self.folders[folder]

    def leave_out(self, folder: str) -> None:
        self.empty(folder)
        self._mark(folder, left_out=True)

    def take_in(self, folder: str) -> dict[str, Known]:
        self._mark(folder, left_out=False)
        return self.folders.setdefault(folder, {})

    def _drop(self, path: str) -> None:
        self._mark(path, left_out=False)
        self.put(path, None)
        self._on_forget(path)

    def _mark(self, folder: str, *, left_out: bool) -> None:
        if left_out != self.is_left_out(folder):
            self._left_out_by_parent.setdefault(parted(folder)[0], set()).symmetric_difference_update(
                [folder]
            )
            self._left_out = None
