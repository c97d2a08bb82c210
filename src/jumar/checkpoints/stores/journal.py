"""A session's journal while it is open for writing, in either store."""

import msgspec

from jumar.checkpoints.stores.base import JournalWriter
from jumar.checkpoints.stores.lock import SessionLock
from jumar.checkpoints.stores.records import position_error
from jumar.core.events import Event, TurnEnded
from jumar.util.errors import JournalError


class OpenJournal:
    """Appends events to a stored session, and holds the session's lock until `close`."""

    def __init__(self, writer: JournalWriter, lock: SessionLock, events: int) -> None:
        self._writer, self._lock, self._count = writer, lock, events

    def append(self, event: Event) -> None:
        if not self._lock.held:
            raise JournalError("The session is closed in this process. Resume it to continue.")
        # A plain write already survives a kill. Only a power cut needs the slow sync.
        self._writer.write(event, encode(event, self._count + 1), sync=isinstance(event, TurnEnded))
        self._count += 1

    def replace_writer(self, writer: JournalWriter) -> None:
        old, self._writer = self._writer, writer
        old.close()

    def close(self) -> None:
        if self._lock.held:
            try:
                self._writer.close()
            finally:
                self._lock.release()


def encode(event: Event, position: int) -> bytes:
    """Encode an event for this position. One that is out of order would make the journal unloadable."""
    if error := position_error(event, position):
        raise JournalError(f"Event {position} cannot be stored: {error}.")
    return msgspec.json.encode(event)
