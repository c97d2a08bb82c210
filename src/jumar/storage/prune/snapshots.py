"""Frees the snapshot content that no saved session needs, in every project's store."""

import contextlib
import os
import sqlite3
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from jumar.checkpoints.files import database
from jumar.checkpoints.files.garbage import Garbage, unused_before
from jumar.checkpoints.files.needed import cached_digests, needed_digests, read_needs
from jumar.checkpoints.stores import JournalRepository
from jumar.checkpoints.stores.base import Warn
from jumar.config.project_records import project_key
from jumar.storage.session_storage import real_path
from jumar.util.disk_usage import database_usage
from jumar.util.errors import UsageError


class FreedSnapshots(Struct):
    """The result of a sweep of the stores, in bytes."""

    freed: int = 0
    in_use: int = 0
    """Content that stays only because a session is open in its project."""


class SnapshotSweep:
    """One pass over all stores, as if the sessions `without` were gone.

    It raises `JournalError` if a journal cannot be read, since nothing is then known to be unneeded.
    """

    def __init__(self, state: Path, warn: Warn, without: Collection[str] = ()) -> None:
        self._warn = warn
        self._cutoffs = {path: unused_before(path) for path in database.store_sizes(state / "snapshots")}
        self._needs = {id: needs for id, needs in read_needs(state).items() if id not in without}
        # The next session in a project starts quickly if the latest snapshot of its files is still stored.
        self._latest: dict[str, tuple[Path, str]] = {}
        for session in JournalRepository(state).sessions():
            needs, root = self._needs.get(session.id), real_path(session.workspace)
            if needs and needs.manifest and os.path.isdir(root):
                self._latest.setdefault(project_key(root), (root, needs.manifest))

    def run(self, *, delete: bool) -> FreedSnapshots:
        """Free the content, or without `delete`, estimate what that would free."""
        result = FreedSnapshots()
        for path in self._cutoffs:
            try:
                if path.exists():
                    self._sweep(path, result, delete)
            except (OSError, sqlite3.Error, UsageError) as error:
                self._warn(f"The snapshots in {path} stay: {str(error).rstrip('.')}. See `jumar doctor`.")
        return result

    def _sweep(self, path: Path, result: FreedSnapshots, delete: bool) -> None:
        before = database_usage(path)
        with contextlib.closing(database.connect(path)) as db:
            garbage = Garbage(db, path, lambda _: self._kept(db, path), self._cutoffs[path])
            result.in_use += garbage.bytes_in_use
            if not delete:
                result.freed += before if garbage.is_whole_store else garbage.size
                return
            if not garbage.remove_store():
                garbage.delete()
        result.freed += max(before - database_usage(path), 0)

    def _kept(self, db: sqlite3.Connection, path: Path) -> set[str]:
        digests = needed_digests(db, self._needs.values())
        if latest := self._latest.get(path.stem):
            digests.update(cached_digests(db, *latest))
        return digests
