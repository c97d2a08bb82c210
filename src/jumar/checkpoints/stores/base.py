"""The interface that the JSON and SQLite journal stores implement."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from jumar.checkpoints.stores.records import JournalHeader, last_judgement
from jumar.core.events import Event
from jumar.core.types.checks import Verdict
from jumar.core.types.evidence import EvidenceLevel
from jumar.util.errors import JournalError
from jumar.util.files import open_fd

StoreName = Literal["json", "sqlite"]
Warn = Callable[[str], None]


class JournalSummary(Struct, frozen=True):
    """What a list of sessions shows about one stored session."""

    id: str
    store: StoreName
    workspace: str
    created: float
    updated: float
    """The time of the last event."""
    title: str
    """The first prompt, shortened to one line."""
    events: int
    verdict: Verdict | None = None
    """Of the last turn, if it has ended and was not rewound."""
    evidence_level: EvidenceLevel | None = None

    def with_verdict(self, newest_first: Iterable[bytes]) -> "JournalSummary":
        """Return the summary with the verdict that the session's last records hold."""
        judgement = last_judgement(newest_first)
        if judgement is None:
            return self
        return replace(self, verdict=judgement.verdict, evidence_level=judgement.evidence_level)


class JournalWriter(Protocol):
    """Appends to one stored session."""

    def write(self, event: Event, record: bytes, *, sync: bool) -> None:
        """Store all of the record, or none of it."""

    def close(self) -> None: ...


class JournalStore(Protocol):
    """Keeps each event as the bytes that it was given. The caller does the locking."""

    def path(self, id: str) -> Path: ...

    def has(self, id: str) -> bool: ...

    def ids(self) -> list[str]: ...

    def create(self, header: JournalHeader, events: Sequence[Event], records: Sequence[bytes], /) -> None: ...

    def writer(self, id: str) -> JournalWriter: ...

    def load(self, id: str, after: int = 0) -> tuple[JournalHeader, list[bytes]]: ...

    def describe(self, id: str) -> JournalSummary: ...

    def sessions(self, workspace: str | None, warn: Warn) -> list[JournalSummary]: ...

    def move(self, id: str, workspace: str) -> None:
        """Change the workspace in the session's header. Earlier writers must not be used again."""

    def delete(self, id: str) -> None: ...


def sync_path(path: Path) -> None:
    with open_fd(path, os.O_RDONLY) as fd:
        os.fsync(fd)


def write_error(path: Path, cause: object) -> JournalError:
    return JournalError(
        f"The journal {path} cannot be written: {cause}. "
        "Free some space, or point JUMAR_HOME at a directory that you can write."
    )


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a `JournalError`."""
    try:
        yield
    except OSError as error:
        raise write_error(path, error.strerror) from None


def read_error(path: Path, cause: object) -> JournalError:
    return JournalError(f"The journal {path} cannot be read: {cause}. Restore it, or start a new session.")
