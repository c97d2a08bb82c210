"""Queries over a list of events, such as where an interrupted turn should resume."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from msgspec import Struct

from jumar.core.events import (
    AgentStarted,
    Cleared,
    Event,
    FilesChanged,
    ModelReplied,
    Reminded,
    Rewound,
    SessionStarted,
    Steered,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    TurnResumed,
    TurnStarted,
)
from jumar.core.protocols.snapshots import Delta, FileState, Snapshot

E = TypeVar("E", bound=Event)


def latest_event(events: Sequence[Event], kind: type[E], agent: str | None = None) -> E | None:
    """Return the last event of a type, optionally of one agent only."""
    for event in reversed(events):
        if isinstance(event, kind) and agent in (None, event.agent):
            return event
    return None


def last_turn(branch: Sequence[Event]) -> Sequence[Event]:
    """Return the events from the last `TurnStarted` onwards."""
    for index in range(len(branch) - 1, -1, -1):
        if isinstance(branch[index], TurnStarted):
            return branch[index:]
    return ()


def turn_end(turn: Sequence[Event]) -> TurnEnded | None:
    """Return the event that ended the turn, or None if it is still running or was killed."""
    for event in reversed(turn):
        if isinstance(event, TurnEnded | TurnResumed):
            return event if isinstance(event, TurnEnded) else None
    return None


class UnfinishedStep(Struct, frozen=True):
    """A model reply that was not fully handled, with the ids of its started and finished calls."""

    reply: ModelReplied
    started: frozenset[str] = frozenset()
    finished: frozenset[str] = frozenset()


def unfinished_step(turn: Sequence[Event], agent: str) -> UnfinishedStep | None:
    """Return the reply to resume from, or None if the next thing to do is to call the model."""
    started, finished = set(), set()
    answered = False
    for event in reversed(turn):
        if event.agent != agent:
            continue
        match event:
            case ToolStarted(call_id=call_id):
                started.add(call_id)
            case ToolFinished(result=result):
                finished.add(result.call_id)
            case Reminded():
                answered = True
            case ModelReplied(purpose="work", message=message):
                handled = all(call.id in finished for call in message.calls) if message.calls else answered
                return None if handled else UnfinishedStep(event, frozenset(started), frozenset(finished))
            case TurnResumed(prompt=""):
                pass
            case TurnStarted() | TurnResumed() | AgentStarted() | Steered() | Cleared():
                return None
    return None


def non_user_deltas(events: Iterable[Event]) -> Iterator[Delta]:
    """Yield the file changes that the user did not make."""
    for event in events:
        if isinstance(event, Rewound) or (isinstance(event, FilesChanged) and event.author != "user"):
            yield from event.deltas


def snapshot_before(events: Iterable[Event], now: Snapshot) -> Snapshot:
    """Return the snapshot as it would be without these events' changes, except the user's."""
    states: dict[str, FileState | None] = {}
    for delta in non_user_deltas(events):
        states.setdefault(delta.path, delta.before)
    return now.with_states(states) if states else now


def seconds_worked(turn: Sequence[Event]) -> float:
    """Return the turn's duration, excluding the time when no process was working on it."""
    total = 0.0
    working = False
    for event, following in pairwise(turn):
        if isinstance(event, TurnStarted | TurnResumed):
            working = True
        if isinstance(event, TurnEnded) or isinstance(following, SessionStarted | TurnResumed | Rewound):
            working = False
        if working:
            total += following.at - event.at
    return total


def since_last_prompt(turn: Sequence[Event]) -> Sequence[Event]:
    """Return the events that count against the limits, which restart with each prompt."""
    prompts = [
        i for i, event in enumerate(turn) if isinstance(event, TurnStarted | TurnResumed) and event.prompt
    ]
    return turn[prompts[-1] :] if prompts else turn


def net_changed_paths(events: Iterable[Event]) -> list[str]:
    """Return the paths of the files that differ after these events, ignoring the user's changes."""
    before: dict[str, FileState | None] = {}
    after: dict[str, FileState | None] = {}
    for delta in non_user_deltas(events):
        if not delta.is_directory:
            before.setdefault(delta.path, delta.before)
            after[delta.path] = delta.after
    return sorted(path for path in after if before[path] != after[path])
