"""Tracks what a session changes in its copy, and writes that as a patch for `git apply`, without git."""

import base64
import contextlib
import hashlib
import os
import stat
import zlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path, PurePosixPath

from msgspec import Struct

from jumar.batch.copies import WorkspaceCopy
from jumar.bootstrap.hidden_files import load_hidden_rules
from jumar.checkpoints.files.tracker import FileTracker
from jumar.config.state_directory import state_dir
from jumar.core.protocols.snapshots import Delta, FileState, Snapshot
from jumar.session.report import Report
from jumar.storage.history import snapshot_store
from jumar.util.diff import unified_diff
from jumar.util.errors import UsageError
from jumar.util.files import open_regular
from jumar.util.text import replace_surrogates

_ABRUPT_ENDS = ("max_seconds", "interrupted", "harness_error")
"""A turn that ends for one of these reasons may not have listed its changes."""
_LINK = "120000"
_BINARY_LINE = 52


class Blob(Struct, frozen=True):
    """A file's content, or a link's target."""

    mode: int
    data: bytes

    @property
    def git_mode(self) -> str:
        if stat.S_ISLNK(self.mode):
            return _LINK
        return "100755" if self.mode & stat.S_IXUSR else "100644"


class PatchEntry(Struct, frozen=True):
    """One path's content before and after. None means that it does not exist."""

    path: str
    before: Blob | None
    after: Blob | None


class CopyChanges:
    """The changes in a copy since it was made, as deltas or as a patch."""

    def __init__(self, copy: WorkspaceCopy, tracker: FileTracker, base: Snapshot) -> None:
        self._root, self.tracker, self._base = copy.root, tracker, base

    async def deltas(self, report: Report) -> list[Delta]:
        """The agent's changes and their parent directories, without the files that the check wrote."""
        deltas = self._base.deltas(await self.tracker.take(thorough=True))
        if not report.changes and report.reason in _ABRUPT_ENDS:
            return deltas
        listed = {change.path for change in report.changes}
        above = {str(directory) for path in listed for directory in PurePosixPath(path).parents}
        return [d for d in deltas if replace_surrogates(d.path) in (above if d.is_directory else listed)]

    def patch(self, deltas: Iterable[Delta]) -> str:
        return write_patch(PatchEntry(d.path, self._before(d), self._after(d.path, d.after)) for d in deltas)

    def _before(self, delta: Delta) -> Blob | None:
        if delta.before is None or delta.before.is_directory:
            return None
        if (data := self.tracker.content(delta.before)) is None:
            raise UsageError(f"{delta.path} was changed, and is too large to be part of a patch.")
        return Blob(delta.before.mode, data)

    def _after(self, path: str, state: FileState | None) -> Blob | None:
        if state is None or state.is_directory:
            return None
        if stat.S_ISLNK(state.mode):
            return Blob(state.mode, os.fsencode(os.readlink(self._root / path)))
        with open_regular(self._root / path) as file:
            return Blob(state.mode, file.read())


@contextlib.asynccontextmanager
async def watch_changes(copy: WorkspaceCopy, project: Path | None = None) -> AsyncIterator[CopyChanges]:
    """Track a copy's changes. File contents go to `project`'s snapshots, so they can be applied there."""
    store = snapshot_store(state_dir(copy.options.variables), project or copy.root)
    tracker = FileTracker(copy.root, (), store, skip=(), emit=lambda _: None, watch=False)
    try:
        tracker.hide(load_hidden_rules(copy.options, copy.root))
        yield CopyChanges(copy, tracker, await tracker.take())
    finally:
        tracker.close()


def write_patch(changes: Iterable[PatchEntry]) -> str:
    """The patch is always valid UTF-8: any other content is written in git's binary form."""
    lines = []
    for change in changes:
        path, old, new = change.path, change.before, change.after
        if old and new and (old.git_mode == _LINK) != (new.git_mode == _LINK):
            lines += [*_section(path, old, None), *_section(path, None, new)]
        else:
            lines += _section(path, old, new)
    return "".join(f"{line}\n" for line in lines)


def _section(path: str, old: Blob | None, new: Blob | None) -> list[str]:
    before, after = (blob.data if blob else b"" for blob in (old, new))
    modes = []
    if old and new and old.git_mode != new.git_mode:
        modes = [f"old mode {old.git_mode}", f"new mode {new.git_mode}"]
    elif old and not new:
        modes = [f"deleted file mode {old.git_mode}"]
    elif new and not old:
        modes = [f"new file mode {new.git_mode}"]
    source, target = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    head = [f"diff --git {source} {target}", *modes]
    if before == after:
        return head if modes else []
    head.append(f"index {_hash(old)}..{_hash(new)}" + (f" {old.git_mode}" if old and not modes else ""))
    if (hunks := _hunks(before, after)) is None:
        return [*head, "GIT binary patch", *_literal(after), *_literal(before)]
    return [*head, f"--- {source if old else '/dev/null'}", f"+++ {target if new else '/dev/null'}", *hunks]


def _hunks(before: bytes, after: bytes) -> list[str] | None:
    if b"\0" in before or b"\0" in after:
        return None
    try:
        old, new = before.decode(), after.decode()
    except UnicodeDecodeError:
        return None
    return unified_diff("", old, new)[2:]


def _literal(data: bytes) -> list[str]:
    packed = zlib.compress(data)
    lines = [f"literal {len(data)}"]
    for start in range(0, len(packed), _BINARY_LINE):
        piece = packed[start : start + _BINARY_LINE]
        length = chr(ord("A") + len(piece) - 1 if len(piece) <= 26 else ord("a") + len(piece) - 27)
        lines.append(length + base64.b85encode(piece, pad=True).decode())
    return [*lines, ""]


def _hash(blob: Blob | None) -> str:
    if blob is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0" % len(blob.data) + blob.data, usedforsecurity=False).hexdigest()


def _quoted(name: str) -> str:
    plain = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(name))
    return name if plain == name and " " not in name else f'"{plain}"'
