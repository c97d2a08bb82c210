"""The SQLite file behind a store: its format, and the collection of what is no longer needed."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from jumar.checkpoints.files.leases import in_use_since, live_leases
from jumar.util.errors import UsageError

VERSION = 1
_BUSY_SECONDS = 10
# Content has a table of its own, so that marking it as needed does not rewrite it.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, key BLOB UNIQUE, size INT, needed INT)",
    "CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, data BLOB)",
    f"PRAGMA user_version = {VERSION}",
)
_ROW_BYTES = 100
_STEP_BYTES = 16 << 20


def connect(path: Path) -> sqlite3.Connection:
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _prepare(db, path)
            return db
        except BaseException as error:
            db.close()
            # SQLite does not wait for another process that is setting up the same new file.
            busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            if not busy or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    version = _pragma(db, "user_version")
    if version > VERSION:
        raise UsageError(
            f"{path} holds snapshots in format {version}, and this jumar reads format {VERSION}. "
            "Upgrade jumar, or delete that file to give up undo for this project's earlier sessions."
        )
    if version == 0:
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA cache_size = -256")  # KiB: the system caches the file too
    db.execute(f"PRAGMA journal_size_limit = {4 << 20}")
    if version == 0:
        with writing(db):
            for statement in _SCHEMA:
                db.execute(statement)


@contextlib.contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    try:
        db.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        # A process that was suspended as it wrote must not cost every later write the whole wait.
        db.execute("PRAGMA busy_timeout = 20")
        raise
    db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000:.0f}")
    with db:
        yield


def used_bytes(db: sqlite3.Connection) -> int:
    return (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")


def cost(size: int) -> int:
    return size + _ROW_BYTES


def collect(db: sqlite3.Connection, path: Path, target: int, stopped: Callable[[], bool]) -> None:
    """Shrink towards `target` bytes, oldest first, in steps that let other processes write in between."""
    floor = in_use_since(path)
    if used_bytes(db) <= target:
        return
    unneeded = db.execute("SELECT id, size FROM items WHERE needed < ? ORDER BY needed DESC", [floor])
    waiting = unneeded.fetchall()
    while waiting and not stopped() and (excess := min(used_bytes(db) - target, _STEP_BYTES)) > 0:
        with writing(db):
            while waiting and excess > 0:
                item, size = waiting.pop()
                if db.execute("DELETE FROM items WHERE id = ? AND needed < ?", [item, floor]).rowcount:
                    db.execute("DELETE FROM contents WHERE id = ?", [item])
                    excess -= cost(size)
        db.executescript("PRAGMA incremental_vacuum")
    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def hold_total(folder: Path, total: int, stopped: Callable[[], bool]) -> None:
    """Keep all projects' stores within `total` bytes together, at the cost of the longest unused."""
    stores = []
    for path in folder.glob("*.db"):
        with contextlib.suppress(OSError):
            status = path.stat()
            stores.append((status.st_mtime_ns, status.st_size, path))
    live_leases(folder)
    excess = sum(size for _, size, _ in stores) - total
    for _, size, path in sorted(stores):
        if excess <= 0 or stopped():
            return
        with contextlib.suppress(OSError, sqlite3.Error, UsageError), contextlib.closing(connect(path)) as db:
            collect(db, path, size - excess, stopped)
            excess -= size - used_bytes(db)


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
