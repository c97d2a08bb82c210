"""The JSON Lines format of a session: a header that names the format, then one event on each line.

It is also the export format. See docs/internals/formats.md.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, BinaryIO, get_args

import msgspec

from jumar.core.events import ApprovalAnswered, Event, TurnStarted
from jumar.core.types.checks import Judgement
from jumar.util.encoding import decode
from jumar.util.errors import JournalError, UsageError
from jumar.util.text import printable, shorten

FORMAT = 1
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
IMPORT_LIMIT = 1 << 30
_IMPORT = "The file to import"
_CHUNK = 1 << 16
_MAX_RECORDS_AFTER_TURN = 10
_MAX_TITLE_CHARS = 80
_MAX_TIME = 1e11
Time = Annotated[float, msgspec.Meta(ge=0, lt=_MAX_TIME)]
"""A Unix time that `datetime` can represent."""


class _FormatVersion(msgspec.Struct, frozen=True):
    """The part of the header that every format version has."""

    jumar_journal: int


class JournalHeader(_FormatVersion, frozen=True):
    """The first line of a journal."""

    session_id: str
    workspace: str
    created: Time


class EventPreview(msgspec.Struct):
    """The fields of any event that a list of sessions needs."""

    type: str
    id: int
    at: float = 0.0


class _Ending(msgspec.Struct):
    """The fields of any event that show how the last turn ended."""

    type: str
    judgement: Judgement | None = None


def is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", text))


def is_time(seconds: float) -> bool:
    return 0 <= seconds < _MAX_TIME


def preview_event(record: bytes) -> EventPreview | None:
    try:
        return msgspec.json.decode(record, type=EventPreview)
    except _DECODE_ERRORS:
        return None


def last_judgement(newest_first: Iterable[bytes]) -> Judgement | None:
    """Return the last turn's judgement. Only a few records are read, so that listing stays fast."""
    for record in itertools.islice(newest_first, _MAX_RECORDS_AFTER_TURN):
        try:
            event = msgspec.json.decode(record, type=_Ending)
        except _DECODE_ERRORS:
            continue
        if event.type in ("turn_ended", "turn_started", "turn_resumed", "rewound"):
            return event.judgement
    return None


def title(events: Iterable[Event]) -> str | None:
    """Return the first prompt, shortened to one line. None if there is no prompt yet."""
    for event in events:
        if isinstance(event, TurnStarted):
            return shorten(" ".join(event.prompt.split(maxsplit=_MAX_TITLE_CHARS)), _MAX_TITLE_CHARS)
    return None


def newer_format_error(source: object, evidence: str) -> JournalError:
    return JournalError(f"{source} was written by a newer jumar ({evidence}). Upgrade jumar to open it.")


def encode_event(event: Event, position: int) -> bytes:
    """Encode an event for this position. One that is out of order would make the journal unloadable."""
    if error := _position_error(event, position):
        raise JournalError(f"Event {position} cannot be stored: {error}.")
    return msgspec.json.encode(event)


def decode_header(record: bytes, source: object) -> JournalHeader:
    try:
        version = msgspec.json.decode(record, type=_FormatVersion).jumar_journal
        if version > FORMAT:
            raise newer_format_error(source, f"format {version}; this one reads {FORMAT}")
        if version == FORMAT:
            return msgspec.json.decode(record, type=JournalHeader)
        cause = f"there is no format {version}"
    except _DECODE_ERRORS as error:
        cause = _error_text(error)
    raise JournalError(f"{source} is not a jumar journal: its first line is not a header ({cause}).")


def decode_events(records: Sequence[bytes], source: object, after: int = 0) -> list[Event]:
    """Decode and validate the records that follow event number `after`."""
    decoder = msgspec.json.Decoder(Event)
    events: list[Event] = []
    for position, record in enumerate(records, after + 1):
        try:
            event = decoder.decode(record)
        except _DECODE_ERRORS as error:
            known = {kind.__struct_config__.tag for kind in get_args(Event)}
            preview = preview_event(record)
            if preview and preview.type not in known:
                evidence = f"event {position} has the unknown type {shorten(preview.type, 60)!r}"
                raise newer_format_error(source, evidence) from None
            raise _damaged(source, position, _error_text(error)) from None
        if cause := _position_error(event, position):
            raise _damaged(source, position, cause)
        events.append(event)
    return events


def read_export(data: Iterable[bytes] | BinaryIO) -> tuple[JournalHeader, list[Event], list[bytes]]:
    """Return the header, the events and their raw records. Raises `UsageError` for bad input."""
    chunks = iter(partial(data.read, _CHUNK), b"") if hasattr(data, "read") else data
    whole = bytearray()
    try:
        for chunk in chunks:
            before = len(whole)
            whole += chunk
            if before < _CHUNK <= len(whole):
                _split_export(bytes(whole[:_CHUNK]))  # fails early on a large file that is no export
            if len(whole) > IMPORT_LIMIT:
                raise UsageError(
                    f"{_IMPORT} is larger than {IMPORT_LIMIT >> 20} MiB, the limit of an import."
                )
        header, records = _split_export(bytes(whole))
        return header, decode_events(records, _IMPORT), records
    except JournalError as error:
        raise UsageError(f"{error} Nothing was imported.") from None


def _split_export(data: bytes) -> tuple[JournalHeader, list[bytes]]:
    """Split an export, which an editor or a mail program may have re-encoded."""
    lines = [line.strip() for line in decode(data).encode().split(b"\n") if line.strip()]
    if not lines:
        raise JournalError(f"{_IMPORT} is empty, so it is not a jumar journal. `jumar export` writes one.")
    return decode_header(lines[0], _IMPORT), lines[1:]


def _position_error(event: Event, position: int) -> str:
    """Return why the event is invalid at this position, or an empty string."""
    if event.id != position:
        return f"the event in that place has the id {event.id}"
    if not 0 <= event.parent < position:
        return f"its parent, {event.parent}, does not come before it"
    if isinstance(event, ApprovalAnswered) and not 0 < event.asked < position:
        return f"its question, {event.asked}, does not come before it"
    if not is_time(event.at):
        return f"its time, {event.at}, is out of range"
    return ""


def _error_text(error: Exception) -> str:
    return printable(shorten(str(error), 200))


def _damaged(source: object, position: int, cause: str) -> JournalError:
    return JournalError(
        f"{source} is damaged at event {position}: {cause}. "
        "Fix that event, or remove it and those after it, to continue with the rest."
    )
