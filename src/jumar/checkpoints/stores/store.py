"""What a store does. It keeps each event as the bytes that it was given, and `Stores` does the locking."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from jumar.checkpoints.stores.records import Header
from jumar.core.events import Event
from jumar.util.errors import JournalError

StoreName = Literal["json", "sqlite"]
Warn = Callable[[str], None]


class Stored(Struct, frozen=True):
    id: str
    store: StoreName
    workspace: str
    created: float
    updated: float
    """The time of the last event."""
    title: str
    """The first prompt, shortened to one line."""
    events: int


class Writer(Protocol):
    def write(self, event: Event, record: bytes, *, sync: bool) -> None:
        """Store all of the record, or none of it."""
        ...

    def close(self) -> None: ...


class Store(Protocol):
    def path(self, id: str) -> Path: ...

    def has(self, id: str) -> bool: ...

    def ids(self) -> list[str]: ...

    def create(self, header: Header, events: Sequence[Event], records: Sequence[bytes], /) -> None: ...

    def writer(self, id: str) -> Writer: ...

    def load(self, id: str, after: int = 0) -> tuple[Header, list[bytes]]: ...

    def describe(self, id: str) -> Stored: ...

    def sessions(self, workspace: str | None, warn: Warn) -> list[Stored]: ...

    def move(self, id: str, workspace: str) -> None:
        """Earlier writers must not be used again."""
        ...

    def delete(self, id: str) -> None: ...


def sync_path(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def unwritable(path: Path, cause: object) -> JournalError:
    return JournalError(
        f"The journal {path} cannot be written: {cause}. "
        "Free some space, or point JUMAR_HOME at a folder that you can write."
    )


def unreadable(path: Path, cause: object) -> JournalError:
    return JournalError(f"The journal {path} cannot be read: {cause}. Restore it, or start a new session.")
