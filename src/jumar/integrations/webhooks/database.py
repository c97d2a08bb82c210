"""Opens the small, private, versioned SQLite databases of webhooks and the service."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from jumar.checkpoints.stores.records import newer_format_error
from jumar.util.errors import JournalError

_BUSY_SECONDS = 30


def open_database(path: Path, version: int, schema: str) -> sqlite3.Connection:
    """Open or create a database. `schema` must be safe to run twice, since two processes may race."""
    with database_errors(path), contextlib.ExitStack() as on_failure:
        path.touch(0o600)
        db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        on_failure.callback(db.close)
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise newer_format_error(path, f"format {found}; this one reads {version}")
        if not found:
            db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT;")
        on_failure.pop_all()
    return db


@contextlib.contextmanager
def database_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        fix = "Free some space if the disk is full; restore or remove the file if it is damaged."
        raise JournalError(f"{path} cannot be used: {error}. {fix}") from None
