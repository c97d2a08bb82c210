"""What a new process needs to know of the work so far, read from the events alone."""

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


def latest(events: Sequence[Event], kind: type[E], agent: str | None = None) -> E | None:
    for event in reversed(events):
        if isinstance(event, kind) and agent in (None, event.agent):
            return event
    return None


def last_turn(branch: Sequence[Event]) -> Sequence[Event]:
    for index in range(len(branch) - 1, -1, -1):
        if isinstance(branch[index], TurnStarted):
            return branch[index:]
    return ()


def ending_of(turn: Sequence[Event]) -> TurnEnded | None:
    """None while it runs, and after a kill."""
    for event in reversed(turn):
        if isinstance(event, TurnEnded | TurnResumed):
            return event if isinstance(event, TurnEnded) else None
    return None


class Step(Struct, frozen=True):
    """A reply that was not yet dealt with in full."""

    reply: ModelReplied
    started: frozenset[str] = frozenset()
    finished: frozenset[str] = frozenset()


def unfinished_step(turn: Sequence[Event], agent: str) -> Step | None:
    """None when the next thing to do is to ask the model."""
    started, finished, answered = set(), set(), False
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
                due = (
                    any(call.id not in finished for call in message.calls) if message.calls else not answered
                )
                return Step(event, frozenset(started), frozenset(finished)) if due else None
            case TurnResumed(prompt=""):
                pass
            case TurnStarted() | TurnResumed() | AgentStarted() | Steered() | Cleared():
                return None
    return None


def own_deltas(events: Iterable[Event]) -> Iterator[Delta]:
    """The changes to files that were not the user's."""
    for event in events:
        if isinstance(event, Rewound) or (isinstance(event, FilesChanged) and event.author != "user"):
            yield from event.deltas


def files_before(events: Iterable[Event], now: Snapshot) -> Snapshot:
    """The files as they would be without these events' changes."""
    states: dict[str, FileState | None] = {}
    for delta in own_deltas(events):
        states.setdefault(delta.path, delta.before)
    return now.except_for(states) if states else now


def seconds_worked(turn: Sequence[Event]) -> float:
    """Without the time in which no process worked on it."""
    total, working = 0.0, False
    for event, following in pairwise(turn):
        working = isinstance(event, TurnStarted | TurnResumed) or (
            working and not isinstance(event, TurnEnded)
        )
        working = working and not isinstance(following, SessionStarted | TurnResumed | Rewound)
        total += following.at - event.at if working else 0.0
    return total


def since_last_prompt(turn: Sequence[Event]) -> Sequence[Event]:
    """What counts against the limits: they start anew with each prompt."""
    prompts = [
        i for i, event in enumerate(turn) if isinstance(event, TurnStarted | TurnResumed) and event.prompt
    ]
    return turn[prompts[-1] :] if prompts else turn


def net_changes(events: Iterable[Event]) -> list[str]:
    """The files that these events, but for the user's, left otherwise than they found them."""
    net: dict[str, tuple[FileState | None, FileState | None]] = {}
    for delta in own_deltas(events):
        if not delta.is_of_a_folder:
            net[delta.path] = (net[delta.path][0] if delta.path in net else delta.before, delta.after)
    return sorted(path for path, (old, new) in net.items() if old != new)
