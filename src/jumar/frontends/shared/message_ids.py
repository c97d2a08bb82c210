"""The uuids of messages. They are derived from journal events, so they survive a restart or a fork."""

import hashlib
import re
import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.events import Event, ModelReplied, Steered, ToolFinished, TurnEnded, TurnResumed, TurnStarted
from jumar.core.log import branch_events
from jumar.options.config import SessionConfig
from jumar.storage.session_storage import SessionStorage
from jumar.util.errors import UsageError
from jumar.util.text import shorten


def uuid_of(event: Event, block: int = 0) -> str:
    """Returns the uuid of an event, or of one content block of a model reply."""
    if isinstance(event, TurnStarted) and event.message_id:
        return event.message_id
    digest = hashlib.sha256(f"{event.id} {event.at}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:10] + event.id.to_bytes(4) + (block % 65536).to_bytes(2), version=4))


def find_message(events: Sequence[Event], name: str) -> Event:
    """Returns the event with this uuid, or raises `UsageError`."""
    name = name.strip()
    try:
        data = uuid.UUID(name).bytes
    except ValueError:
        data = bytes(16)
    number = int.from_bytes(data[10:14])
    block = int.from_bytes(data[14:])
    for event in reversed(events):
        if isinstance(event, TurnStarted) and name and event.message_id == name:
            return event
        if event.id == number and uuid_of(event, block) == name.lower():
            return event
    raise UsageError(f"This session has no message {shorten(name, 80)!r}. Give the uuid of one of its lines.")


def with_resume_point(options: SessionConfig, place: str | None, drops: str | None) -> SessionConfig:
    """Sets `resume_at` from `place`, which is a checkpoint's number or a message's uuid.

    `drops` is the uuid of the only prompt whose turn may be dropped.
    """
    if place is not None and drops is None and re.fullmatch(r"-?[0-9]{1,18}", place.strip()):
        return replace(options, resume_at=int(place))
    storage = SessionStorage(options)
    if place is None or storage.source is None:
        raise UsageError(
            "Name the session with --resume or --continue, and the message with --resume-session-at."
        )
    return replace(options, resume_at=_resume_point(storage.stores.read(storage.source.id), place, drops))


def _resume_point(events: Sequence[Event], name: str, drops: str | None) -> int:
    """Returns the checkpoint that keeps that message. A turn's last message keeps the turn's end too."""
    kept = find_message(events, name).id
    later = [event for event in branch_events(events) if event.id > kept]
    for event in later if later and later[0].parent == kept else ():
        works = isinstance(event, ModelReplied) and event.purpose == "work"
        if works or isinstance(event, TurnStarted | TurnResumed | ToolFinished | Steered):
            break
        if isinstance(event, TurnEnded):
            kept = event.id
    if drops is not None:
        dropped = [e for e in later if isinstance(e, TurnStarted | TurnResumed | TurnEnded) and e.id > kept]
        prompts = [
            e for e in dropped if isinstance(e, TurnStarted) or (isinstance(e, TurnResumed) and e.prompt)
        ]
        if dropped and not (prompts == dropped[:1] and uuid_of(dropped[0]) == drops.strip()):
            raise UsageError("Resume rejected by --resume-drops-turn: more than that turn would be dropped.")
    return kept
