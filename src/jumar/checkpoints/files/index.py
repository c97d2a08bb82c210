"""The in-memory index of tracked files, and what has changed in it."""

import itertools
import os
from collections.abc import Callable, Collection

import msgspec

from jumar.checkpoints.files.scope import join_path, split_path
from jumar.core.protocols.snapshots import FileState


class IndexEntry(msgspec.Struct, gc=False):
    """What the last scan saw of one path."""

    state: FileState
    stamp: int | None = None
    """As long as the file has this stamp, `state` is current."""
    inode: int = 0


class FileIndex:
    """Holds the entries of each tracked directory, and the directories that snapshots leave out."""

    def __init__(self, on_forget: Callable[[str], None]) -> None:
        self.directories: dict[str, dict[str, IndexEntry]] = {}
        self.count = 0
        self.paths_by_inode: dict[int, str] = {}
        self._on_forget = on_forget
        self._changes: dict[str, IndexEntry | None] = {}
        self._left_out_by_parent: dict[str, set[str]] = {}
        self._left_out: frozenset[str] | None = None

    @property
    def left_out(self) -> frozenset[str]:
        if self._left_out is None:
            self._left_out = frozenset(itertools.chain(*self._left_out_by_parent.values()))
        return self._left_out

    def is_left_out(self, directory: str) -> bool:
        return directory in self.left_out_in(split_path(directory)[0])

    def left_out_in(self, directory: str) -> Collection[str]:
        return self._left_out_by_parent.get(directory, ())

    def get(self, path: str) -> IndexEntry | None:
        directory, name = split_path(path)
        return self.directories.get(directory, {}).get(name)

    def names(self, directory: str) -> set[str]:
        """Return the names of a directory's entries, including its left-out subdirectories."""
        left_out = map(os.path.basename, self.left_out_in(directory))
        return {*self.directories[directory], *left_out} - {""}

    def pop_changes(self) -> dict[str, FileState | None]:
        changes, self._changes = self._changes, {}
        return {path: entry.state if entry else None for path, entry in changes.items()}

    def put(self, path: str, entry: IndexEntry | None) -> None:
        directory, name = split_path(path)
        self.put_in(self.directories[directory], name, path, entry)

    def put_in(self, entries: dict[str, IndexEntry], name: str, path: str, entry: IndexEntry | None) -> None:
        """A faster `put`, for a caller that has the directory's entries."""
        old = entries.pop(name, None)
        if old and self.paths_by_inode.get(old.inode) == path:
            del self.paths_by_inode[old.inode]
        if entry:
            entries[name] = entry
            if entry.inode:
                self.paths_by_inode[entry.inode] = path
        if old or entry:
            self.count += bool(entry) - bool(old)
            self._changes[path] = entry

    def forget(self, path: str) -> None:
        self.clear_directory(path)
        self._drop(path)

    def clear_directory(self, top: str) -> None:
        pending = [top] if top in self.directories else []
        while pending:
            directory = pending.pop()
            for name in self.names(directory):
                path = join_path(directory, name)
                self._drop(path)
                if path in self.directories:
                    pending.append(path)
            del self.directories[directory]

    def leave_out(self, directory: str) -> None:
        self.clear_directory(directory)
        self._set_left_out(directory, left_out=True)

    def track(self, directory: str) -> dict[str, IndexEntry]:
        self._set_left_out(directory, left_out=False)
        return self.directories.setdefault(directory, {})

    def _drop(self, path: str) -> None:
        self._set_left_out(path, left_out=False)
        self.put(path, None)
        self._on_forget(path)

    def _set_left_out(self, directory: str, *, left_out: bool) -> None:
        if left_out != self.is_left_out(directory):
            siblings = self._left_out_by_parent.setdefault(split_path(directory)[0], set())
            siblings ^= {directory}
            self._left_out = None
