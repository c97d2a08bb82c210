"""One project's content, by its SHA-256. Any thread may call it, and other processes share the file.

A store that cannot be used warns, and then acts as one that holds nothing and takes nothing.
"""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from jumar.checkpoints.files import database
from jumar.checkpoints.files.leases import Lease
from jumar.checkpoints.files.reading import digest_of

TOTAL_QUOTAS = 4
"""All projects together may take this many times the quota of one."""
_KEYS_PER_QUERY = 900
_KEYS_PER_WRITE = 9000


class Store:
    def __init__(self, path: Path, quota: int, warn: Callable[[str], None]) -> None:
        self.quota = quota
        self.fault = ""
        """Why it could not be used, the last time that happened."""
        self._path = path
        self._warn = warn
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._lease: Lease | None = None
        self._closed = False

    def keep(self, contents: Mapping[str, bytes], *, past_quota: bool = False) -> set[str]:
        """Returns the digests that are now safely held."""
        held = self.pin(self._holding(contents))
        new = sorted(contents.keys() - held, key=lambda digest: len(contents[digest]))
        if not new:
            return held
        with self._using():
            db = self._connection()
            wanted = sum(database.cost(len(contents[digest])) for digest in new)
            if database.used_bytes(db) + wanted > self.quota:
                database.collect(db, self._path, self.quota * 9 // 10 - wanted, lambda: self._closed)
            added = []
            with database.writing(db):
                room = self.quota - database.used_bytes(db)
                for digest in new:
                    room -= database.cost(len(contents[digest]))
                    if room < 0 and not past_quota:
                        self._warn(
                            f"The snapshot store is at its quota of {self.quota >> 20} MiB. "
                            "Undo cannot restore the files that did not fit."
                        )
                        break
                    added.append(digest)
                self._insert(db, {digest: contents[digest] for digest in added})
            held.update(added)
        return held

    def pin(self, digests: Iterable[str]) -> set[str]:
        """Mark these as needed now, which keeps them while this process lives. Returns those held."""
        keys, held = _keys(digests), set[str]()
        if len(keys) > _KEYS_PER_WRITE:  # in the table's order, or each write would rewrite all of it
            with self._using():
                keys = [key for _, key in sorted(_present(self._connection(), keys))]
        for some in _chunks(keys, _KEYS_PER_WRITE):
            with self._using():
                db, marked = self._connection(), 0
                # On a full disk the mark fails, but what is there can still be read.
                with self._reporting(), database.writing(db):
                    for few in _chunks(some, _KEYS_PER_QUERY):
                        query = f"UPDATE items SET needed = ? WHERE {_among(few)}"
                        marked += db.execute(query, [self._now(), *few]).rowcount
                there = some if marked == len(some) else [key for _, key in _present(db, some)]
                held.update(map(bytes.hex, there))
        return held

    def has(self, digest: str) -> bool:
        with self._using():
            rows = self._connection().execute("SELECT 1 FROM items WHERE key = ?", [_key(digest)])
            return bool(rows.fetchall())
        return False

    def read(self, digest: str) -> bytes | None:
        data = self.note(digest)
        if data is not None and digest_of(data) != digest:
            self._warn(f"Some content in {self._path} is damaged, and undo cannot restore it.")
            with self._using(), database.writing(db := self._connection()):
                _delete(db, digest)
            return None
        return data

    def note(self, key: str) -> bytes | None:
        with self._using():
            query = "SELECT CAST(data AS BLOB) FROM items JOIN contents USING (id) WHERE key = ?"
            for (data,) in self._connection().execute(query, [_key(key)]).fetchall():
                return bytes(data or b"")
        return None

    def write_notes(self, notes: Mapping[str, bytes]) -> None:
        """A note is named by a digest of something other than its content, so it can be replaced."""
        with self._using(), database.writing(db := self._connection()):
            for key in notes:
                _delete(db, key)
            self._insert(db, notes)

    def tidy(self) -> None:
        """Hold the total quota. It uses connections of its own, so that no snapshot waits for it."""
        with contextlib.suppress(OSError):
            database.hold_total(self._path.parent, self.quota * TOTAL_QUOTAS, lambda: self._closed)

    def close(self) -> None:
        self._closed = True
        self._release_if_closed()

    def _holding(self, digests: Iterable[str]) -> list[str]:
        """Most content is new, and to find that out takes no write."""
        if keys := _keys(digests):
            with self._using():
                return [key.hex() for _, key in _present(self._connection(), keys)]
        return []

    def _insert(self, db: sqlite3.Connection, contents: Mapping[str, bytes]) -> None:
        """Another process may have stored some of them a moment ago."""
        rows, now = [(bytes.fromhex(digest), contents[digest]) for digest in sorted(contents)], self._now()
        db.executemany(
            "INSERT OR IGNORE INTO items VALUES (NULL, ?, ?, ?)",
            [(key, len(data), now) for key, data in rows],
        )
        db.executemany(
            "INSERT OR IGNORE INTO contents VALUES ((SELECT id FROM items WHERE key = ?), ?)", rows
        )

    def _now(self) -> int:
        return max(time.time_ns(), self._lease.since if self._lease else 0)

    def _connection(self) -> sqlite3.Connection:
        if self._closed:
            raise _Closed
        if self._db is None:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._lease = self._lease or Lease(self._path)
            self._db = database.connect(self._path)
        return self._db

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock, self._reporting(), contextlib.suppress(_Closed):
                yield
        finally:
            self._release_if_closed()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            fix = " Delete that file to start afresh." if type(error) is sqlite3.DatabaseError else ""
            self.fault = f"{self._path} cannot be used ({cause}).{fix}"
            self._warn(
                f"Snapshots cannot be saved in {self._path} ({cause}), so undo cannot restore every file."
                + fix
            )

    def _release_if_closed(self) -> None:
        """Closing never waits: a thread that is using the store releases it when it is done."""
        if self._closed and self._lock.acquire(blocking=False):
            db, lease, self._db, self._lease = self._db, self._lease, None, None
            self._lock.release()
            if db:
                db.close()
            if lease:
                lease.end()


class _Closed(Exception):
    pass


def _delete(db: sqlite3.Connection, digest: str) -> None:
    db.execute("DELETE FROM contents WHERE id IN (SELECT id FROM items WHERE key = ?)", [_key(digest)])
    db.execute("DELETE FROM items WHERE key = ?", [_key(digest)])


def _present(db: sqlite3.Connection, keys: list[bytes]) -> Iterator[tuple[int, bytes]]:
    for few in _chunks(keys, _KEYS_PER_QUERY):
        yield from db.execute(f"SELECT id, key FROM items WHERE {_among(few)}", few)


def _key(digest: str) -> bytes | None:
    """None for the digest of a file that was not read."""
    try:
        return bytes.fromhex(digest) if len(digest) == 64 else None
    except ValueError:
        return None


def _keys(digests: Iterable[str]) -> list[bytes]:
    """In the order of the index, so that each of its pages is visited once."""
    return sorted(set(filter(None, map(_key, digests))))


def _among(keys: Collection[bytes]) -> str:
    return f"key IN ({','.join('?' * len(keys))})"


def _chunks(keys: list[bytes], size: int) -> Iterator[list[bytes]]:
    return (keys[start : start + size] for start in range(0, len(keys), size))
