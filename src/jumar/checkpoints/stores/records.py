"""The JSON Lines form of a session: a header that names the format, then one event to the line."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, get_args

import msgspec

from jumar.core.events import ApprovalAnswered, Event, TurnStarted
from jumar.util.errors import JournalError
from jumar.util.text import printable, shorten

FORMAT = 1
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_TITLE = 80
_LATEST = 1e11
Time = Annotated[float, msgspec.Meta(ge=0, lt=_LATEST)]
"""One that a calendar can show."""


class _Version(msgspec.Struct, frozen=True):
    jumar_journal: int


class Header(_Version, frozen=True):
    session_id: str
    workspace: str
    created: Time


class Glance(msgspec.Struct):
    """As much of any event as a list of sessions needs."""

    type: str
    id: int
    at: float = 0.0


def is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", text))


def is_time(seconds: float) -> bool:
    return 0 <= seconds < _LATEST


def glance(record: bytes) -> Glance | None:
    try:
        return msgspec.json.decode(record, type=Glance)
    except UNDECODABLE:
        return None


def title(events: Iterable[Event]) -> str | None:
    """None until there is a prompt."""
    for event in events:
        if isinstance(event, TurnStarted):
            return shorten(" ".join(event.prompt.split(maxsplit=_TITLE)), _TITLE)
    return None


def newer(source: object, sign: str) -> JournalError:
    return JournalError(f"{source} was written by a newer jumar ({sign}). Upgrade jumar to open it.")


def decode_header(record: bytes, source: object) -> Header:
    try:
        version = msgspec.json.decode(record, type=_Version).jumar_journal
        if version > FORMAT:
            raise newer(source, f"format {version}; this one reads {FORMAT}")
        if version == FORMAT:
            return msgspec.json.decode(record, type=Header)
        cause = f"there is no format {version}"
    except UNDECODABLE as error:
        cause = _worded(error)
    raise JournalError(f"{source} is not a jumar journal: its first line is not a header ({cause}).")


def decode_events(records: Sequence[bytes], source: object, after: int = 0) -> list[Event]:
    decode = msgspec.json.Decoder(Event).decode
    events: list[Event] = []
    for place, record in enumerate(records, after + 1):
        try:
            event = decode(record)
        except UNDECODABLE as error:
            known = {kind.__struct_config__.tag for kind in get_args(Event)}
            if (seen := glance(record)) and seen.type not in known:
                sign = f"event {place} has the unknown type {shorten(seen.type, 60)!r}"
                raise newer(source, sign) from None
            raise _damaged(source, place, _worded(error)) from None
        if fault := misplaced(event, place):
            raise _damaged(source, place, fault)
        events.append(event)
    return events


def misplaced(event: Event, place: int) -> str:
    if event.id != place:
        return f"the event in that place has the id {event.id}"
    if not 0 <= event.parent < place:
        return f"its parent, {event.parent}, does not come before it"
    if isinstance(event, ApprovalAnswered) and not 0 < event.asked < place:
        return f"its question, {event.asked}, does not come before it"
    if not is_time(event.at):
        return f"its time, {event.at}, is none that a calendar has"
    return ""


def _worded(error: Exception) -> str:
    return printable(shorten(str(error), 200))


def _damaged(source: object, place: int, cause: str) -> JournalError:
    return JournalError(
        f"{source} is damaged at event {place}: {cause}. "
        "Mend that event, or remove it and those after it, to go on with the rest."
    )
