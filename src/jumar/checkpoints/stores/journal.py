"""A session that is open for writing, in either store."""

import msgspec

from jumar.checkpoints.stores.lock import SessionLock
from jumar.checkpoints.stores.records import misplaced
from jumar.checkpoints.stores.store import Writer
from jumar.core.events import Event, TurnEnded
from jumar.util.errors import JournalError


class OpenJournal:
    def __init__(self, writer: Writer, lock: SessionLock, events: int) -> None:
        self._writer, self._lock, self._events = writer, lock, events

    def append(self, event: Event) -> None:
        if not self._lock.held:
            raise JournalError("The session is closed in this process. Resume it to go on.")
        # A write outlives our process at once. Only the loss of the machine needs the slow sync.
        self._writer.write(event, encode(event, self._events + 1), sync=isinstance(event, TurnEnded))
        self._events += 1

    def write_through(self, writer: Writer) -> None:
        old, self._writer = self._writer, writer
        old.close()

    def close(self) -> None:
        if self._lock.held:
            try:
                self._writer.close()
            finally:
                self._lock.release()


def encode(event: Event, place: int) -> bytes:
    """An event out of place would leave a journal that no longer loads."""
    if fault := misplaced(event, place):
        raise JournalError(f"Event {place} cannot be stored: {fault}.")
    return msgspec.json.encode(event)
