"""Both stores behind one interface. A session is known by its id, whichever store has it."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from jumar.checkpoints.stores.journal import OpenJournal, encode
from jumar.checkpoints.stores.json_store import JsonStore
from jumar.checkpoints.stores.lock import SessionLock, is_locked
from jumar.checkpoints.stores.records import FORMAT, Header, decode_events, is_id
from jumar.checkpoints.stores.store import Store, Stored, StoreName, Warn, unwritable
from jumar.core.events import Event
from jumar.util.errors import JournalError, UsageError
from jumar.util.text import join_truncated, replace_surrogates, shorten


class Stores:
    """Only `find` takes a prefix. What needs a stored session raises `UsageError` for an unknown id."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._database = state / "sessions.db"
        self._json = JsonStore(state / "sessions")

    def create(self, store: StoreName, id: str, workspace: str, events: Iterable[Event] = ()) -> OpenJournal:
        """The session appears with all of its events, numbered from 1, or not at all."""
        events = list(events)
        records = [encode(event, place) for place, event in enumerate(events, 1)]
        header = Header(FORMAT, id, replace_surrogates(workspace), round(time.time(), 3))
        return self._create(store, header, events, records)

    def open(self, id: str) -> tuple[OpenJournal, list[Event]]:
        """Take the session for writing, or raise `SessionBusy`."""
        store = self._holder(id)
        with self._locking(id) as lock:
            events = self._events(store, id)
            return OpenJournal(store.writer(id), lock, len(events)), events

    def move(self, id: str, journal: OpenJournal, workspace: str) -> None:
        """List the open session under the folder where it now works."""
        store = self._holder(id)
        if store.describe(id).workspace != replace_surrogates(workspace):
            store.move(id, replace_surrogates(workspace))
            journal.write_through(store.writer(id))

    def read(self, id: str, after: int = 0) -> list[Event]:
        """The events that follow the one numbered `after`. Another process may be writing."""
        return self._events(self._holder(id), id, max(after, 0))

    def has(self, id: str) -> bool:
        """A broken database holds none."""
        with contextlib.suppress(JournalError):
            return is_id(id) and any(store.has(id) for store in self._present())
        return False

    def busy(self, id: str) -> bool:
        return is_locked(self._folder(id))

    def sessions(self, workspace: str | None = None, warn: Warn = lambda _: None) -> list[Stored]:
        """Latest activity first. `warn` hears of each session or database that cannot be listed."""
        found = []
        for store in self._present():
            try:
                found += store.sessions(replace_surrogates(workspace), warn)
            except JournalError as error:
                warn(str(error))
        return sorted(found, key=lambda stored: (stored.updated, stored.created, stored.id), reverse=True)

    def find(self, id_or_prefix: str) -> Stored:
        wanted = _checked(id_or_prefix.strip())
        if self._json.has(wanted):
            return self._json.describe(wanted)
        matches: dict[str, Store] = {}
        fault: Exception = _unknown(wanted)
        for store in self._present():
            try:
                matches |= {id: store for id in store.ids() if id.lower().startswith(wanted.lower())}
            except JournalError as error:
                fault = error
        if not matches:
            raise fault
        if len(matches) > 1 and wanted not in matches:
            raise UsageError(
                f"Several sessions begin with {wanted}: {join_truncated(sorted(matches))}. Give more of it."
            )
        id = wanted if wanted in matches else next(iter(matches))
        return matches[id].describe(id)

    def delete(self, id: str) -> None:
        """Remove the session and its folder, even if it is damaged. Raises `SessionBusy`."""
        store = self._holder(id)
        with self._locking(id) as lock:
            store.delete(id)
            shutil.rmtree(self._folder(id), ignore_errors=True)
            lock.release()

    def folder(self, id: str) -> Path:
        """Make the session's private folder."""
        folder = self._folder(id)
        try:
            for path in (self._state, folder.parent, folder):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(folder, error.strerror) from None
        return folder

    def path(self, id: str) -> Path:
        return self._holder(id).path(id)

    def export(self, id: str) -> Iterator[bytes]:
        """Lines with their newlines. Events go out as they are stored, so damaged ones can be mended."""
        header, records = self._holder(id).load(id)
        return (record + b"\n" for record in (msgspec.json.encode(header), *records))

    def import_(self, data: Iterable[bytes] | BinaryIO, store: StoreName, marker: str = "") -> Stored:
        """A file named `marker` is in the session's folder before the session exists."""
        from jumar.checkpoints.stores.exports import read_export

        header, events, records = read_export(data)
        self._create(store, header, events, records, marker).close()
        return self._named(store).describe(header.session_id)

    def _create(
        self,
        name: StoreName,
        header: Header,
        events: Sequence[Event],
        records: Sequence[bytes],
        marker: str = "",
    ) -> OpenJournal:
        id, store = header.session_id, self._named(name)
        with self._locking(id) as lock:
            if self.has(id):
                raise UsageError(
                    f"Session {id} exists already. Resume it, or first remove it with "
                    f"`jumar sessions --delete {id}`."
                )
            if marker:
                (self._folder(id) / marker).touch()
            store.create(header, events, records)
            return OpenJournal(store.writer(id), lock, len(events))

    @contextlib.contextmanager
    def _locking(self, id: str) -> Iterator[SessionLock]:
        """The lock stays held unless the block fails."""
        try:
            lock = SessionLock(self.folder(id))
        except OSError as error:
            raise unwritable(self._folder(id), error.strerror) from None
        try:
            yield lock
        except BaseException:
            lock.release()
            raise

    def _events(self, store: Store, id: str, after: int = 0) -> list[Event]:
        return decode_events(store.load(id, after)[1], f"Session {id} in {store.path(id)}", after)

    def _folder(self, id: str) -> Path:
        return self._state / "sessions" / _checked(id)

    def _holder(self, id: str) -> Store:
        _checked(id)
        for store in self._present():
            if store.has(id):
                return store
        raise _unknown(id)

    def _present(self) -> Iterator[Store]:
        yield self._json
        if os.path.exists(self._database):
            yield self._named("sqlite")

    def _named(self, name: StoreName) -> Store:
        if name == "json":
            return self._json
        if name != "sqlite":
            raise UsageError(f"There is no store named {name!r}. Choose json or sqlite.")
        from jumar.checkpoints.stores.sqlite_store import SqliteStore

        return SqliteStore(self._database)


def _checked(id: str) -> str:
    if not is_id(id):
        raise UsageError(
            f"{shorten(id, 60)!r} is not a session's id, which has up to 128 letters, digits, dots, dashes "
            "and underscores. `jumar sessions` lists them."
        )
    return id


def _unknown(id: str) -> UsageError:
    return UsageError(f"There is no session {id}. `jumar sessions` lists them.")
