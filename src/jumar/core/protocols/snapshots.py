"""The state of the workspace's files at one moment, and the difference between two such states.

A path is relative to the workspace's root, or absolute for a directory that was added beside it.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from jumar.core.types.activity import Activity

Author = Literal["agent", "user", "unsure"]
"""Who made a change. `unsure` means that it may be the agent's, as when a background job was running."""


class FileState(Struct, frozen=True, omit_defaults=True, gc=False):
    """The mode and content digest of one file, symlink or directory."""

    mode: Annotated[int, Meta(ge=0, le=0xFFFF)]
    """As in `st_mode`, so it tells a file from a link or a directory."""
    digest: str = ""
    stored: bool = True
    """False when the content was not captured. The digest then only tells one version from another."""

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_regular(self) -> bool:
        return stat.S_ISREG(self.mode)


class Delta(Struct, frozen=True, omit_defaults=True):
    """A change to one path. None stands for a path that does not exist."""

    name: str
    """The path, with each byte that is not UTF-8 as NUL and two hex digits, so that JSON can hold it."""
    before: FileState | None = None
    after: FileState | None = None
    hidden: bool = False
    """Whether reading the file is denied, so that its content is never shown."""

    @classmethod
    def of(cls, path: str, before: FileState | None, after: FileState | None) -> "Delta":
        if not path.isascii():
            path = re.sub("[\udc80-\udcff]", lambda byte: f"\0{ord(byte[0]) & 0xFF:02x}", path)
        return cls(path, before, after)

    @property
    def path(self) -> str:
        if "\0" not in self.name:
            return self.name
        return re.sub("\0([89a-f][0-9a-f])?", lambda byte: chr(0xDC00 + int(byte[1] or "80", 16)), self.name)

    @property
    def is_directory(self) -> bool:
        return all(state is None or state.is_directory for state in (self.before, self.after))


Attribution = Callable[[Sequence[Delta]], Mapping[str, Author]]
"""Names the authors of some of these changes, by path."""


class Snapshot:
    """The state of every tracked path at one moment.

    Only the newest snapshot holds the whole tree. An older one holds how it differs from the next.
    """

    def __init__(self, entries: dict[str, FileState], left_out: frozenset[str] = frozenset()) -> None:
        self._entries = entries
        self._next: Snapshot | None = None
        self._differences: dict[str, FileState | None] = {}
        self.left_out = left_out
        """Directories that were not scanned. Nothing is known of their content."""

    def next_snapshot(self, changes: Mapping[str, FileState | None], left_out: frozenset[str]) -> "Snapshot":
        """Return the next snapshot, at a cost in proportion to `changes`. Only for the newest."""
        assert self._next is None
        entries = self._entries
        self._differences = {
            path: entries.get(path) for path, new in changes.items() if entries.get(path) != new
        }
        if not self._differences and (left_out is self.left_out or left_out == self.left_out):
            return self
        _apply(changes, entries)
        self._next = Snapshot(entries, left_out)
        return self._next

    def with_states(self, states: Mapping[str, FileState | None]) -> "Snapshot":
        """Return a view of this snapshot in which these paths have other states."""
        other = Snapshot(self._entries, self.left_out)
        other._next, other._differences = self, dict(states)
        return other

    def get(self, path: str) -> FileState | None:
        for snapshot in self._self_and_later():
            if path in snapshot._differences:
                return snapshot._differences[path]
        return self._entries.get(path)

    def entries(self) -> dict[str, FileState]:
        """Return every file, symlink and directory. This copies the whole tree."""
        entries = dict(self._entries)
        for snapshot in reversed(list(self._self_and_later())):
            _apply(snapshot._differences, entries)
        return entries

    def files(self) -> list[str]:
        return [path for path, state in self.entries().items() if not state.is_directory]

    def covers(self, path: str) -> bool:
        """Whether the path lies outside every left-out directory."""
        while self.left_out and path.strip("/"):
            path = os.path.dirname(path)
            if path in self.left_out:
                return False
        return True

    def deltas(self, later: "Snapshot") -> list[Delta]:
        """Return the differences in the paths that both snapshots cover, sorted by path."""
        old: dict[str, FileState | None] = {}
        for snapshot in self._self_and_later():
            if snapshot is later:
                new = {path: later.get(path) for path in old}
                break
            for path, state in snapshot._differences.items():
                old.setdefault(path, state)
        else:
            old, new = dict(self.entries()), dict(later.entries())
        paths = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
        return [
            Delta.of(path, old.get(path), new.get(path))
            for path in paths
            if self.covers(path) and later.covers(path)
        ]

    def _self_and_later(self) -> Iterator["Snapshot"]:
        snapshot: Snapshot | None = self
        while snapshot is not None:
            yield snapshot
            snapshot = snapshot._next


def _apply(changes: Mapping[str, FileState | None], entries: dict[str, FileState]) -> None:
    for path, state in changes.items():
        if state is None:
            entries.pop(path, None)
        else:
            entries[path] = state


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    """Return the files and symlinks that differ, without directories."""
    return [delta.path for delta in before.deltas(after) if not delta.is_directory]


class FileChange(Struct, frozen=True, omit_defaults=True):
    """A changed file and its diff, as reports show it."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    diff: str = ""
    role: Literal["source", "test", "runner"] = "source"
    """Changes to tests and to the test runner's configuration are reported separately."""
    added: int | None = None
    removed: int | None = None
    """The numbers of lines, even if `diff` is truncated. None if they are not known, as for a binary file."""
    truncated: bool = False


class SnapshotContents(Protocol):
    """Gives the content of the files in snapshots."""

    def content(self, state: FileState | None) -> bytes | None:
        """Return what a file held, or None if it did not exist or is not stored."""

    def describe(self, deltas: Iterable[Delta]) -> list[FileChange]:
        """Return the changed files and symlinks with their diffs."""


class SnapshotService(SnapshotContents, Protocol):
    """Takes, describes and restores snapshots of a session's workspace."""

    async def take(
        self, author: Author, exceptions: Attribution | None = None, *, thorough: bool = False
    ) -> Snapshot:
        """Take a snapshot, and journal the changes since the last one as `author`'s.

        Those that `exceptions` names, and those of other sessions, are journalled as theirs.
        `thorough` checks every file, and so finds changes that the file watcher can miss.
        """

    def hide(self, rules: tuple[tuple[str, str], ...]) -> None:
        """Store no more content of the files that match these base directories and globs."""

    async def wait_for_others(self, activity: Activity) -> bool:
        """Briefly let other sessions finish what they are writing. Returns whether that took a wait."""

    def set_activity(self, activity: Activity) -> None:
        """Record what the session does now, for other sessions and in case it is killed meanwhile."""

    def restore(
        self, states: Mapping[str, FileState | None], expected: Mapping[str, FileState | None] | None = None
    ) -> dict[str, str]:
        """Put each path into this state. Returns those that could not be, with the reason.

        A file in `expected` is left alone if it is no longer in that state.
        """
