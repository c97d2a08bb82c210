"""A durable queue of webhooks. Each is stored before it is sent, so it may be delivered twice."""

import asyncio
import contextlib
import os
import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.checkpoints.stores.records import newer_format_error
from jumar.integrations.webhooks.endpoint import WebhookEndpoint
from jumar.util.errors import JournalError

if TYPE_CHECKING:
    import httpx2

SCHEMA = """
CREATE TABLE IF NOT EXISTS outbox (
    id TEXT NOT NULL UNIQUE, body BLOB NOT NULL, attempts INTEGER NOT NULL, due REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS outbox_by_due ON outbox (due)
"""
_HOUR = 3600
DELAYS = (1, 5, 30, 300, 1800, 2 * _HOUR, 5 * _HOUR, 10 * _HOUR, 14 * _HOUR, 20 * _HOUR, 24 * _HOUR)
_MAX_CONCURRENT = 8
_LEASE_SECONDS = 30
"""Seconds for which no other process sends a message that this one has taken."""
_BUSY_SECONDS = 30


class Outbox:
    """Sends stored messages, and retries with growing delays until the receiver accepts them."""

    def __init__(
        self, db: sqlite3.Connection, receiver: WebhookEndpoint, warn: Callable[[str], None]
    ) -> None:
        self._db, self._receiver, self._warn = db, receiver, warn
        self._posted = asyncio.Event()
        self._gone = False

    def post(self, body: bytes) -> None:
        """Store a message, as part of the database's open transaction if there is one."""
        row = f"msg_{os.urandom(16).hex()}", body, time.time()
        self._db.execute("INSERT INTO outbox VALUES (?, ?, 0, ?)", row)
        self._posted.set()

    def pending_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def make_all_due(self) -> None:
        """Make every message due now. Use it only if no other process sends from this database."""
        self._db.execute("UPDATE outbox SET due = min(due, ?)", (time.time(),))

    async def deliver(self, within: float | None = None) -> None:
        """Send messages forever, or until none is due in the next `within` seconds."""
        deadline = None if within is None else time.time() + within
        async with self._receiver.connect() as client:
            while not self._gone:
                self._posted.clear()
                (due,) = self._db.execute("SELECT min(due) FROM outbox").fetchone()
                if deadline is not None and (due is None or due > deadline):
                    return
                if due is not None and due <= time.time():
                    await asyncio.gather(*(self._attempt(client, *row) for row in self._lease_due()))
                    if deadline is not None and time.time() > deadline:
                        return
                    continue
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if due is None else due - time.time()):
                        await self._posted.wait()

    def _lease_due(self) -> list[tuple[str, bytes, int]]:
        now = time.time()
        query = "SELECT id, body, attempts FROM outbox WHERE due <= ? ORDER BY due LIMIT ?"
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            rows = db.execute(query, (now, _MAX_CONCURRENT)).fetchall()
            for id, *_ in rows:
                db.execute("UPDATE outbox SET due = ? WHERE id = ?", (now + _LEASE_SECONDS, id))
        return rows

    async def _attempt(self, client: "httpx2.AsyncClient", id: str, body: bytes, attempts: int) -> None:
        failure = await self._receiver.send(client, id, body)
        if failure and failure.gone:
            self._gone = True
            self._warn("The webhook's receiver answered 410 Gone. Messages wait until jumar restarts.")
        elif failure and attempts < len(DELAYS):
            delay = DELAYS[attempts] * random.uniform(1, 1.1)
            delay = max(delay, min(failure.retry_after, 24 * _HOUR))
            row = attempts + 1, time.time() + delay, id
            self._db.execute("UPDATE outbox SET attempts = ?, due = ? WHERE id = ?", row)
            retry = f"It is due again in {delay:.0f} s."
            self._warn(f"Webhook {id} was not delivered ({failure.reason}). {retry}")
        else:
            self._db.execute("DELETE FROM outbox WHERE id = ?", (id,))
            if failure:
                self._warn(f"Webhook {id} was dropped after {attempts + 1} attempts ({failure.reason}).")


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
