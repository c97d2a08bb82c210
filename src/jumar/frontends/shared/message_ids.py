"""Messages' uuids. They follow from the journal's events, so they hold after a restart and in a fork."""

import hashlib
import re
import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.events import Event, ModelReplied, Steered, ToolFinished, TurnEnded, TurnResumed, TurnStarted
from jumar.core.log import branch
from jumar.options.config import SessionConfig
from jumar.storage.session_storage import SessionStorage
from jumar.util.errors import UsageError
from jumar.util.text import shorten


def uuid_of(event: Event, block: int = 0) -> str:
    if isinstance(event, TurnStarted) and event.message_id:
        return event.message_id
    digest = hashlib.sha256(f"{event.id} {event.at}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:10] + event.id.to_bytes(4) + (block % 65536).to_bytes(2), version=4))


def find_message(events: Sequence[Event], name: str) -> Event:
    name = name.strip()
    try:
        data = uuid.UUID(name).bytes
    except ValueError:
        data = bytes(16)
    number, block = int.from_bytes(data[10:14]), int.from_bytes(data[14:])
    for event in reversed(events):
        if isinstance(event, TurnStarted) and name and event.message_id == name:
            return event
        if event.id == number and uuid_of(event, block) == name.lower():
            return event
    raise UsageError(f"This session has no message {shorten(name, 80)!r}. Give the uuid of one of its lines.")


def resuming_at(options: SessionConfig, place: str | None, drops: str | None) -> SessionConfig:
    """`place` is a checkpoint's number or a message's uuid."""
    if place is not None and drops is None and re.fullmatch(r"-?[0-9]{1,18}", place.strip()):
        return replace(options, resume_at=int(place))
    record = SessionStorage(options)
    if place is None or record.source is None:
        raise UsageError(
            "Name the session with --resume or --continue, and the message with --resume-session-at."
        )
    return replace(options, resume_at=_resume_point(record.stores.read(record.source.id), place, drops))


def _resume_point(events: Sequence[Event], name: str, drops: str | None) -> int:
    """The checkpoint that keeps that message. A turn's last message keeps the turn's end too."""
    kept = find_message(events, name).id
    later = [event for event in branch(events) if event.id > kept]
    for event in later if later and later[0].parent == kept else ():
        works = isinstance(event, ModelReplied) and event.purpose == "work"
        if works or isinstance(event, TurnStarted | TurnResumed | ToolFinished | Steered):
            break
        if isinstance(event, TurnEnded):
            kept = event.id
    if drops is not None:
        said = [e for e in later if isinstance(e, TurnStarted | TurnResumed | TurnEnded) and e.id > kept]
        prompts = [e for e in said if isinstance(e, TurnStarted) or (isinstance(e, TurnResumed) and e.prompt)]
        if said and [uuid_of(event) for event in (said[0], *prompts)] != [drops.strip()] * 2:
            raise UsageError("Resume rejected by --resume-drops-turn: more than that turn would be dropped.")
    return kept
