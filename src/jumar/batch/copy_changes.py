"""Tracks what a session changes in its copy of the workspace."""

import contextlib
import os
import stat
from collections.abc import AsyncIterator, Iterable
from pathlib import Path, PurePosixPath

from jumar.batch.copies import WorkspaceCopy
from jumar.batch.patches import Blob, PatchEntry, write_patch
from jumar.checkpoints.files.tracker import FileTracker
from jumar.config.state_directory import state_dir
from jumar.core.protocols.snapshots import Delta, FileState, Snapshot
from jumar.session.report import Report
from jumar.storage.history import snapshot_store
from jumar.util.errors import UsageError
from jumar.util.files import open_regular
from jumar.util.text import replace_surrogates

_ABRUPT_ENDS = ("max_seconds", "interrupted", "harness_error")
"""A turn that ends for one of these reasons may not have listed its changes."""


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
        return [
            delta
            for delta in deltas
            if replace_surrogates(delta.path) in (above if delta.is_directory else listed)
        ]

    def patch(self, deltas: Iterable[Delta]) -> str:
        return write_patch(
            PatchEntry(delta.path, self._before(delta), self._after(delta.path, delta.after))
            for delta in deltas
        )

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
        yield CopyChanges(copy, tracker, await tracker.take())
    finally:
        tracker.close()
