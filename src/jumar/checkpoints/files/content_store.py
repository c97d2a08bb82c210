"""Stores one project's file content by SHA-256, in a database that other processes share."""

import contextlib
import itertools
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jumar.checkpoints.files import database
from jumar.checkpoints.files.file_state import digest_of
from jumar.util.errors import JournalError

TOTAL_QUOTAS = 4
"""All projects together may take this many times the quota of one."""
_KEYS_PER_QUERY = 900
_KEYS_PER_WRITE = 9000
_ROWS_PER_INSERT = 32
_RETRY_COLLECTION_SECONDS = 60
_MAKE_ROOM = "Run `jumar prune` to delete old sessions, or raise the snapshotQuotaMib setting."

NeedsFinder = Callable[[], Callable[[sqlite3.Connection], Collection[str]]]
"""Makes a function that returns the digests that saved sessions need in a store."""


class ContentStore:
    """A thread-safe content-addressed store. If it cannot be used, it warns and acts as if empty."""

    def __init__(self, path: Path, quota: int, warn: Callable[[str], None], needs: NeedsFinder) -> None:
        self.quota = quota
        self.last_error = ""
        """Why the store last could not be used. Empty if it never failed."""
        self._path = path
        self._warn = warn
        self._needs = needs
        self._collect_after = 0.0
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._usage_lock: database.UsageLock | None = None
        self._checkpoint: threading.Thread | None = None
        self._closed = False

    def save(self, contents: Mapping[str, bytes], *, past_quota: bool = False) -> set[str]:
        """Save content by digest, within the quota. Returns the digests that are now stored."""
        stored = self.pin(self._already_stored(contents))
        new = sorted(contents.keys() - stored, key=lambda digest: len(contents[digest]))
        if not new:
            return stored
        with self._locked():
            db = self._connection()
            wanted = sum(len(contents[digest]) + database.ROW_BYTES for digest in new)
            if database.used_bytes(db) + wanted > self.quota:
                self._collect_garbage(db, self.quota * 9 // 10 - wanted)
            added = {}
            database.set_cache_size(db, wanted // 2)  # a large batch touches all of the index
            with database.write_transaction(db):
                bytes_left = self.quota - database.used_bytes(db)
                for digest in new:
                    bytes_left -= len(contents[digest]) + database.ROW_BYTES
                    if bytes_left < 0 and not past_quota:
                        self._warn(
                            f"The snapshot store is at its quota of {self.quota >> 20} MiB, "
                            f"so undo cannot restore the files that did not fit. {_MAKE_ROOM}"
                        )
                        break
                    added[digest] = contents[digest]
                self._insert(db, added)
            stored.update(added)
        return stored

    def pin(self, digests: Iterable[str]) -> set[str]:
        """Protect content from garbage collection while this process lives. Returns the stored digests."""
        keys = _keys(digests)
        stored: set[str] = set()
        if len(keys) > _KEYS_PER_WRITE:  # use the table's order, or each write would rewrite all of it
            with self._locked():
                keys = [key for _, key in sorted(_present(self._connection(), keys))]
        for batch in _chunks(keys, _KEYS_PER_WRITE):
            with self._locked():
                db = self._connection()
                marked = 0
                # On a full disk the mark fails, but what is there can still be read.
                with self._warn_on_error(), database.write_transaction(db):
                    for chunk in _chunks(batch, _KEYS_PER_QUERY):
                        query = f"UPDATE items SET needed = ? WHERE {_key_in(chunk)}"
                        marked += db.execute(query, [self._now(), *chunk]).rowcount
                present = batch if marked == len(batch) else [key for _, key in _present(db, batch)]
                stored.update(map(bytes.hex, present))
        return stored

    def has(self, digest: str) -> bool:
        with self._locked():
            rows = self._connection().execute("SELECT 1 FROM items WHERE key = ?", [_key(digest)])
            return bool(rows.fetchall())
        return False

    def read(self, digest: str) -> bytes | None:
        """Return the content with this digest, or None if it is missing or damaged."""
        data = self.read_metadata([digest]).get(digest)
        if data is not None and digest_of(data) != digest:
            self._warn(f"Some content in {self._path} is damaged, and undo cannot restore it.")
            with self._locked(), database.write_transaction(self._connection()) as db:
                _delete(db, digest)
            return None
        return data

    def read_metadata(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Return what is stored under these keys, without checking it."""
        found = {}
        query = "SELECT key, CAST(data AS BLOB) FROM items JOIN contents USING (id) WHERE "
        with self._locked():
            for chunk in _chunks(_keys(keys), _KEYS_PER_QUERY):
                for key, data in self._connection().execute(query + _key_in(chunk), chunk).fetchall():
                    found[key.hex()] = bytes(data or b"")
        return found

    def write_metadata(self, metadata: Mapping[str, bytes]) -> None:
        """Save metadata. Its keys are not digests of its content, so it replaces what is there."""
        with self._locked(), database.write_transaction(self._connection()) as db:
            for key in metadata:
                _delete(db, key)
            self._insert(db, metadata)

    def checkpoint_in_background(self) -> None:
        """Empty a long write-ahead log. That copies it and waits for the disk, so no snapshot does it."""
        is_running = self._checkpoint and self._checkpoint.is_alive()
        if not is_running and not self._closed and database.has_long_log(self._path):
            self._checkpoint = threading.Thread(target=database.checkpoint, args=[self._path], daemon=True)
            self._checkpoint.start()

    def enforce_total_quota(self) -> None:
        """Enforce the quota of all projects. It uses its own connections, so no snapshot waits for it."""
        total = self.quota * TOTAL_QUOTAS
        with contextlib.suppress(OSError):
            database.users_since(self._path)  # removes the locks of dead processes
            if sum(database.store_sizes(self._path.parent).values()) <= total:
                return
            from jumar.checkpoints.files.garbage import shrink_all

            if not shrink_all(self._path.parent, total, self._needs(), lambda: self._closed):
                self._warn(f"The snapshots of all projects take more than {total >> 20} MiB. {_MAKE_ROOM}")

    def close(self) -> None:
        self._closed = True
        self._release_if_closed()

    def _collect_garbage(self, db: sqlite3.Connection, target: int) -> None:
        from jumar.checkpoints.files.garbage import Garbage, unused_before

        if time.monotonic() < self._collect_after:
            return
        try:
            garbage = Garbage(db, self._path, self._needs(), unused_before(self._path))
            garbage.delete(target, lambda: self._closed)
        except JournalError as error:
            self._warn(f"No snapshots can be freed until every saved session can be read. {error}")
        if database.used_bytes(db) > target:
            # The rest is needed. Finding that out reads every journal, so do not repeat it for each file.
            self._collect_after = time.monotonic() + _RETRY_COLLECTION_SECONDS

    def _already_stored(self, digests: Iterable[str]) -> list[str]:
        """Return the digests that are already stored. Most content is new, and this needs no write."""
        if keys := _keys(digests):
            with self._locked():
                return [key.hex() for _, key in _present(self._connection(), keys)]
        return []

    def _insert(self, db: sqlite3.Connection, contents: Mapping[str, bytes]) -> None:
        """Insert content, ignoring what another process has just stored."""
        now = self._now()
        (first,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM items").fetchone()
        numbered = list(enumerate(sorted(contents), first))
        items = [(id, bytes.fromhex(digest), len(contents[digest]), now) for id, digest in numbered]
        if _insert_rows(db, "INSERT OR IGNORE INTO items", items) < len(items):
            inserted = {id for (id,) in db.execute("SELECT id FROM items WHERE id >= ?", [first])}
            numbered = [(id, digest) for id, digest in numbered if id in inserted]
        _insert_rows(db, "REPLACE INTO contents", [(id, contents[digest]) for id, digest in numbered])

    def _now(self) -> int:
        return max(time.time_ns(), self._usage_lock.since if self._usage_lock else 0)

    def _connection(self) -> sqlite3.Connection:
        if self._closed:
            raise _StoreClosed
        if self._db is None:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._usage_lock = self._usage_lock or database.UsageLock(self._path)
            self._db = database.connect(self._path)
            self._db.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoint_in_background`
        return self._db

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock. After an error or `close`, the rest of the block is skipped without raising."""
        try:
            with self._lock, self._warn_on_error(), contextlib.suppress(_StoreClosed):
                yield
        finally:
            self._release_if_closed()

    @contextlib.contextmanager
    def _warn_on_error(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            fix = " Delete that file to start afresh." if type(error) is sqlite3.DatabaseError else ""
            self.last_error = f"{self._path} cannot be used ({cause}).{fix}"
            problem = f"Snapshots cannot be saved in {self._path} ({cause})"
            self._warn(f"{problem}, so undo cannot restore every file.{fix}")

    def _release_if_closed(self) -> None:
        """Release the database unless a thread is using it. That thread releases it when it is done."""
        if self._closed and self._lock.acquire(blocking=False):
            db, self._db = self._db, None
            usage_lock, self._usage_lock = self._usage_lock, None
            self._lock.release()
            if db:
                db.close()
            if usage_lock:
                usage_lock.release()


class _StoreClosed(Exception):
    """The store was used after `close`."""


def _insert_rows(db: sqlite3.Connection, insert: str, rows: Sequence[tuple[object, ...]]) -> int:
    """Insert many rows per statement, so that SQLite works while other threads run. Returns how many."""
    count = start = 0
    while start < len(rows):
        # There are only two sizes, since each cached statement keeps its last values in memory.
        size = _ROWS_PER_INSERT if len(rows) - start >= _ROWS_PER_INSERT else 1
        values = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
        parameters = list(itertools.chain(*rows[start : start + size]))
        count += db.execute(f"{insert} VALUES {values}", parameters).rowcount
        start += size
    return count


def _delete(db: sqlite3.Connection, digest: str) -> None:
    db.execute("DELETE FROM contents WHERE id IN (SELECT id FROM items WHERE key = ?)", [_key(digest)])
    db.execute("DELETE FROM items WHERE key = ?", [_key(digest)])


def _present(db: sqlite3.Connection, keys: list[bytes]) -> Iterator[tuple[int, bytes]]:
    for chunk in _chunks(keys, _KEYS_PER_QUERY):
        yield from db.execute(f"SELECT id, key FROM items WHERE {_key_in(chunk)}", chunk)


def _key(digest: str) -> bytes | None:
    """Convert a digest to a database key. None for the stand-in digest of an uncaptured file."""
    try:
        return bytes.fromhex(digest) if len(digest) == 64 else None
    except ValueError:
        return None


def _keys(digests: Iterable[str]) -> list[bytes]:
    """Convert digests to keys, sorted so that each page of the index is visited once."""
    return sorted(set(filter(None, map(_key, digests))))


def _key_in(keys: Collection[bytes]) -> str:
    return f"key IN ({','.join('?' * len(keys))})"


def _chunks(keys: list[bytes], size: int) -> Iterator[list[bytes]]:
    return (keys[start : start + size] for start in range(0, len(keys), size))
