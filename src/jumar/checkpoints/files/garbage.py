"""Garbage collection for snapshot stores. It never deletes what a saved session or a live process needs."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Collection
from pathlib import Path

from jumar.checkpoints.files import database
from jumar.util.errors import JumarError
from jumar.util.files import open_fd
from jumar.util.locks import lock

FindNeeded = Callable[[sqlite3.Connection], Collection[str]]
"""Returns the digests that saved sessions need in a store."""
_FIRST_STEP_BYTES = 256 << 10
_MAX_STEP_BYTES = 16 << 20


class Garbage:
    """The content of one store that nobody needs, least recently used last."""

    def __init__(self, db: sqlite3.Connection, path: Path, find_needed: FindNeeded, cutoff: int) -> None:
        """`cutoff` is from `unused_before`, which must be called before the journals are read."""
        self._db, self._path, self._cutoff = db, path, cutoff
        needed = find_needed(db)
        query = "SELECT id, CAST(key AS BLOB), size, needed FROM items ORDER BY needed DESC"
        self._items: list[tuple[int, int]] = []
        self.is_whole_store = True
        self.bytes_in_use = 0
        """The size of the content that only a live process protects."""
        for item, key, size, last_used in db.execute(query):
            if key.hex() in needed:
                self.is_whole_store = False
            elif last_used >= cutoff:
                self.is_whole_store = False
                self.bytes_in_use += size
            else:
                self._items.append((item, size + database.ROW_BYTES))

    @property
    def size(self) -> int:
        return sum(size for _, size in self._items)

    def delete(self, target: int = 0, stopped: Callable[[], bool] = lambda: False) -> None:
        """Shrink the store towards `target` bytes, in steps that let other processes write in between."""
        db = self._db
        self._release_space()  # in case an earlier collection was killed
        step = _FIRST_STEP_BYTES  # a step needs as much free space as it frees, and the disk may be full
        while self._items and not stopped():
            excess = min(database.used_bytes(db) - target, step)
            if excess <= 0:
                break
            with database.write_transaction(db):
                while self._items and excess > 0:
                    item, size = self._items.pop()
                    query = "DELETE FROM items WHERE id = ? AND needed < ?"
                    if db.execute(query, [item, self._cutoff]).rowcount:
                        db.execute("DELETE FROM contents WHERE id = ?", [item])
                        excess -= size
            self._release_space()
            step = min(step * 3 // 2, _MAX_STEP_BYTES)

    def remove_store(self) -> bool:
        """Remove the store's file, if all of it is garbage and no process uses it."""
        if not self.is_whole_store:
            return False
        with open_fd(self._path.parent, os.O_RDONLY) as directory:
            lock(directory)  # no `UsageLock` can be taken meanwhile
            used = self._db.execute("SELECT 1 FROM items WHERE needed >= ?", [self._cutoff]).fetchall()
            if used or database.users_since(self._path):
                return False
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        return True

    def _release_space(self) -> None:
        self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")


def unused_before(path: Path) -> int:
    """Return a time such that no live process needs content that was last used before it."""
    now = time.time_ns()
    return min([now, *database.users_since(path)])


def shrink_all(directory: Path, total: int, find_needed: FindNeeded, stopped: Callable[[], bool]) -> bool:
    """Shrink all projects' stores to `total` bytes, least recently used first. Returns whether they fit."""
    sizes = database.store_sizes(directory)
    excess = sum(sizes.values()) - total
    cutoffs = {path: unused_before(path) for path in sizes}
    for path, size in sizes.items():
        if excess <= 0 or stopped():
            return True
        errors = contextlib.suppress(OSError, sqlite3.Error, JumarError)
        with errors, contextlib.closing(database.connect(path)) as db:
            Garbage(db, path, find_needed, cutoffs[path]).delete(size - excess, stopped)
            excess -= size - database.used_bytes(db)
    return excess <= 0
