"""The SQLite file behind a `ContentStore`: its schema and its usage locks."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from jumar.util.errors import UsageError
from jumar.util.files import open_fd
from jumar.util.locks import lock, unlock

VERSION = 1
_BUSY_SECONDS = 10
# Content has a table of its own, so that marking it as needed does not rewrite it.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, key BLOB UNIQUE, size INT, needed INT)",
    "CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, data BLOB)",
    f"PRAGMA user_version = {VERSION}",
)
_MAX_LOG_BYTES = 4 << 20
_MIN_CACHE_BYTES = 256 << 10  # the system caches the file too
ROW_BYTES = 100  # what a row takes on disk besides its content


def connect(path: Path) -> sqlite3.Connection:
    """Open the database, creating it if needed."""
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
        db.execute("PRAGMA page_size = 16384")  # most files then take one write
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    set_cache_size(db, 0)
    db.execute(f"PRAGMA journal_size_limit = {_MAX_LOG_BYTES}")
    if version == 0:
        with write_transaction(db):
            for statement in _SCHEMA:
                db.execute(statement)


@contextlib.contextmanager
def write_transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    try:
        db.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        # If a process was suspended while writing, do not make every later write wait the full timeout.
        db.execute("PRAGMA busy_timeout = 20")
        raise
    db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000:.0f}")
    with db:
        yield db


def set_cache_size(db: sqlite3.Connection, size: int) -> None:
    db.execute(f"PRAGMA cache_size = -{max(size, _MIN_CACHE_BYTES) >> 10}")


def checkpoint(path: Path) -> None:
    """Move the write-ahead log into the database. What is in the log is safe, so a failure can wait."""
    with contextlib.suppress(OSError, sqlite3.Error, UsageError), contextlib.closing(connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def has_long_log(path: Path) -> bool:
    try:
        return os.path.getsize(f"{path}-wal") > _MAX_LOG_BYTES
    except OSError:
        return False


def used_bytes(db: sqlite3.Connection) -> int:
    return (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")


class UsageLock:
    """A locked file that says since when this process has used a database. It protects newer content."""

    def __init__(self, database: Path) -> None:
        with open_fd(database.parent, os.O_RDONLY) as directory:
            lock(directory, shared=True)  # waits while an unused database is being removed
            try:
                self._take(database)
            finally:
                unlock(directory)

    def _take(self, database: Path) -> None:
        while True:
            self.since = time.time_ns()
            self._path = database.with_name(f"{database.name}.{os.urandom(4).hex()}.{self.since}.live")
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            lock(self._fd)
            if os.fstat(self._fd).st_nlink:
                return
            os.close(self._fd)  # Another process removed it as stale before it was locked.

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        os.close(self._fd)


def users_since(database: Path) -> list[int]:
    """Return since when each live process has used the database, and remove the locks of dead ones."""
    times = []
    for name in os.listdir(database.parent):
        parts = name.rsplit(".", 3)
        if len(parts) == 4 and parts[3] == "live" and parts[2].isdecimal():
            path = database.with_name(name)
            with contextlib.suppress(FileNotFoundError), open(path, "r+b") as file:
                if lock(file, wait=False):
                    path.unlink()
                elif parts[0] == database.name:
                    times.append(int(parts[2]))
    return times


def store_sizes(directory: Path) -> dict[Path, int]:
    """Return the size of each project's database, least recently used first."""
    stores = []
    for path in directory.glob("*.db"):
        with contextlib.suppress(OSError):
            status = path.stat()
            stores.append((status.st_mtime_ns, path, status.st_size))
    return {path: size for _, path, size in sorted(stores)}


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
