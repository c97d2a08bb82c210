"""Finds and deletes finished runs in the database of `jumar serve`, which may be running."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from jumar.checkpoints.stores.records import newer_format_error
from jumar.util.errors import JournalError

_FORMAT = 1
_BUSY_SECONDS = 30
_IS_OLD = "status = 'ended' AND json_extract(body, '$.updated_at') < :cutoff"


class ServiceRuns:
    """The service's runs. A run has the id of its session, and is old if it ended before `cutoff`."""

    def __init__(self, state: Path, cutoff: float) -> None:
        self._path = state / "service" / "runs.db"
        self._cutoff = cutoff

    def list(self) -> dict[str, bool]:
        """Return whether each run is old, by id."""
        if not self._path.exists():
            return {}
        with self._connect() as db:
            rows = db.execute(f"SELECT id, {_IS_OLD} FROM runs", {"cutoff": self._cutoff})
            return {id: bool(is_old) for id, is_old in rows}

    def delete(self, id: str) -> bool:
        """Delete a run, unless a client has just continued it. Returns whether it was deleted."""
        with self._connect() as db:
            query = f"DELETE FROM runs WHERE id = :id AND {_IS_OLD}"
            if not db.execute(query, {"id": id, "cutoff": self._cutoff}).rowcount:
                return False
            db.execute("DELETE FROM keys WHERE run = ?", [id])
        return True

    def compact(self) -> None:
        with self._connect() as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS)) as db, db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > _FORMAT:
                    raise newer_format_error(self._path, f"format {version}; this one reads {_FORMAT}")
                yield db
        except sqlite3.Error as error:
            raise JournalError(f"{self._path} cannot be used: {error}. See `jumar doctor`.") from None
