"""Stores many sessions in one database, sessions.db, which any number of processes may write at once."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from jumar.checkpoints.stores import base, records
from jumar.checkpoints.stores.base import JournalSummary, JournalWriter, Warn
from jumar.checkpoints.stores.records import JournalHeader, Time
from jumar.core.events import Event
from jumar.util.errors import JournalError
from jumar.util.files import open_fd
from jumar.util.locks import lock, unlock

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"jumr")
_BUSY_SECONDS = 30
_REWRITE_SECONDS = 15
_PAGES_PER_STEP = 4096
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    format INTEGER NOT NULL,
    workspace TEXT NOT NULL,
    created REAL NOT NULL,
    title TEXT
);
CREATE TABLE events (
    session INTEGER NOT NULL REFERENCES sessions,
    id INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (session, id)
);
COMMIT;
PRAGMA journal_mode = WAL;
"""
_INSERT = "INSERT INTO events VALUES (?, ?, ?, CAST(? AS TEXT))"
_LIST = """
SELECT s.id, workspace, created, e.at, coalesce(title, ''), coalesce(e.id, 0), format
FROM sessions s LEFT JOIN events e
    ON e.session = key AND e.id = (SELECT max(id) FROM events WHERE session = key)
"""
_NEWEST_FIRST = """
SELECT CAST(body AS BLOB) FROM events WHERE session = (SELECT key FROM sessions WHERE id = ?) ORDER BY id DESC
"""

_Row = tuple[str, str, Time, Any, str, int, int]


class SqliteStore:
    """The `JournalStore` that uses one SQLite database for all sessions."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def path(self, id: str) -> Path:
        return self._path

    def has(self, id: str) -> bool:
        with self._transaction() as db:
            return bool(db.execute("SELECT 1 FROM sessions WHERE id = ?", (id,)).fetchone())

    def ids(self) -> list[str]:
        with self._transaction() as db:
            return [id for (id,) in db.execute("SELECT id FROM sessions") if isinstance(id, str)]

    def create(self, header: JournalHeader, events: Sequence[Event], bodies: Sequence[bytes], /) -> None:
        with _journal_errors(self._path):
            _create_database(self._path)
        row = header.session_id, header.jumar_journal, header.workspace, header.created, records.title(events)
        with self._transaction(write=True) as db:
            key = db.execute("INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            rows = ((key, event.id, event.at, body) for event, body in zip(events, bodies, strict=True))
            db.executemany(_INSERT, rows)

    def writer(self, id: str) -> JournalWriter:
        with _journal_errors(self._path), contextlib.ExitStack() as on_failure:
            db = on_failure.enter_context(contextlib.closing(_connect(self._path)))
            key, _ = self._session(db, id)
            on_failure.pop_all()
        return _Inserter(self._path, db, key)

    def load(self, id: str, after: int = 0) -> tuple[JournalHeader, list[bytes]]:
        with self._transaction() as db:
            key, header = self._session(db, id)
            query = "SELECT CAST(body AS BLOB) FROM events WHERE session = ? AND id > ? ORDER BY id"
            return header, [body or b"" for (body,) in db.execute(query, (key, after))]

    def describe(self, id: str) -> JournalSummary:
        with self._transaction() as db:
            return _with_verdict(db, self._describe(db, id))

    def sessions(self, workspace: str | None, warn: Warn) -> list[JournalSummary]:
        summaries = []
        with self._transaction() as db:
            for row in db.execute(f"{_LIST} WHERE :at IS NULL OR workspace = :at", {"at": workspace}):
                try:
                    summaries.append(_with_verdict(db, self._summary(row)))
                except JournalError as error:
                    warn(str(error))
        return summaries

    def move(self, id: str, workspace: str) -> None:
        with self._transaction(write=True) as db:
            db.execute("UPDATE sessions SET workspace = ? WHERE id = ?", (workspace, id))

    def delete(self, id: str) -> None:
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM events WHERE session = (SELECT key FROM sessions WHERE id = ?)", (id,))
            db.execute("DELETE FROM sessions WHERE id = ?", (id,))

    def compact(self) -> bool:
        """Return the space of deleted sessions to the disk. False if writers would have waited too long."""
        with _journal_errors(self._path), contextlib.closing(_connect(self._path)) as db:
            while db.execute("PRAGMA freelist_count").fetchone()[0]:
                if db.execute("PRAGMA auto_vacuum").fetchone()[0]:
                    db.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
                elif not _enable_shrinking(db):
                    return False
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return True

    def _session(self, db: sqlite3.Connection, id: str) -> tuple[int, JournalHeader]:
        summary = self._describe(db, id)
        (key,) = db.execute("SELECT key FROM sessions WHERE id = ?", (id,)).fetchone()
        return key, JournalHeader(records.FORMAT, id, summary.workspace, summary.created)

    def _describe(self, db: sqlite3.Connection, id: str) -> JournalSummary:
        if not (row := db.execute(f"{_LIST} WHERE s.id = ?", (id,)).fetchone()):
            raise JournalError(f"Session {id} has been deleted. `jumar sessions` lists the others.")
        return self._summary(row)

    def _summary(self, row: tuple[object, ...]) -> JournalSummary:
        source = f"Session {row[0]} in {self._path}"
        version = row[-1]
        if isinstance(version, int) and version > records.FORMAT:
            raise records.newer_format_error(source, f"format {version}; this one reads {records.FORMAT}")
        try:  # SQLite lets any column hold anything
            id, workspace, created, last, title, events, _ = msgspec.convert(row, _Row)
        except msgspec.ValidationError as error:
            raise JournalError(f"{source} is damaged: {error}. Fix its row, or delete it.") from None
        updated = last if isinstance(last, float) and last and records.is_time(last) else created
        return JournalSummary(id, "sqlite", workspace, created, updated, title, events)

    @contextlib.contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with _journal_errors(self._path, write=write), contextlib.closing(_connect(self._path)) as db, db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db


class _Inserter:
    """Appends one session's events over a connection of its own."""

    def __init__(self, path: Path, db: sqlite3.Connection, key: int) -> None:
        self._path, self._db, self._key = path, db, key
        self._syncs = False

    def write(self, event: Event, record: bytes, *, sync: bool) -> None:
        with _journal_errors(self._path), self._db as db:
            if sync != self._syncs:
                db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncs = sync
            if (title := records.title([event])) is not None:
                db.execute("BEGIN IMMEDIATE")
                db.execute("UPDATE sessions SET title = coalesce(title, ?) WHERE key = ?", (title, self._key))
            db.execute(_INSERT, (self._key, event.id, event.at, record))

    def close(self) -> None:
        with _journal_errors(self._path), contextlib.closing(self._db):  # noqa: SIM117
            # Only the last connection's close syncs by itself. SQLite holds no lock on this file.
            with contextlib.suppress(FileNotFoundError):
                base.sync_path(Path(f"{self._path}-wal"))


def _enable_shrinking(db: sqlite3.Connection) -> bool:
    """Rewrite a database that an earlier release made. False if it gave up before writers would time out."""
    deadline = time.monotonic() + _REWRITE_SECONDS
    db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    try:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
            raise
        return False
    db.set_progress_handler(None, 0)
    return True


def _with_verdict(db: sqlite3.Connection, summary: JournalSummary) -> JournalSummary:
    with contextlib.closing(db.execute(_NEWEST_FIRST, (summary.id,))) as rows:
        return summary.with_verdict(body or b"" for (body,) in rows)


@contextlib.contextmanager
def _journal_errors(path: Path, *, write: bool = True) -> Iterator[None]:
    """Turn database and OS errors into a `JournalError`."""
    make_error = base.write_error if write else base.read_error
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise JournalError(
                f"Another program has kept {path} locked for {_BUSY_SECONDS} seconds. Close it, then resume."
            ) from None
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            make_error = base.write_error  # even a reader has to write the WAL index
        raise make_error(path, error) from None
    except UnicodeDecodeError:  # in SQLite's own message, which quotes the damage
        raise make_error(path, "it is malformed") from None
    except OSError as error:
        raise make_error(path, error.strerror) from None


def _connect(path: Path) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode=rw"
    db = sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
    try:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise JournalError(f"{path} is not jumar's database of sessions. Move it out of the way.")
        if version > FORMAT:
            raise records.newer_format_error(path, f"format {version}; this one reads {FORMAT}")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA cache_size = 32")  # pages: a process may hold many connections
    except BaseException:
        db.close()
        raise
    return db


def _create_database(path: Path) -> None:
    """Create the database atomically, so that no process sees it without its tables or WAL mode."""
    if path.exists():
        return
    with open_fd(path.parent, os.O_RDONLY) as directory, contextlib.ExitStack() as stack:
        lock(directory)
        stack.callback(unlock, directory)
        if path.exists():
            return
        for leftover in path.parent.glob(f"{path.name}-*"):  # a killed draft, or a removed database's WAL
            leftover.unlink()
        draft = Path(f"{path}-new")
        draft.touch(0o600)
        with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript(_SCHEMA)
        draft.rename(path)
