"""The event log. Every event is written to the journal first, and then passed to the listeners."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import msgspec

from jumar.core.events import Event, Notice
from jumar.core.types.progress import Progress, TextDelta, ThinkingDelta, WarningMessage
from jumar.util.text import replace_surrogates

E = TypeVar("E", bound=Event)
Listener = Callable[[Event | Progress], None]


class Journal(Protocol):
    """Durable storage for one session's events."""

    def append(self, event: Event) -> None:
        """Store the event so that it outlives the process, or raise `JournalError`."""


class EventLog:
    """A session's events. Each names its parent, so they form a tree; a rewind starts a new branch."""

    def __init__(self, journal: Journal, events: Iterable[Event] = ()) -> None:
        self._journal = journal
        self.events: list[Event] = list(events)
        """Every event in the order written, including abandoned branches. Ids count from 1 in this list."""
        self._branch = branch_events(self.events)
        self.listeners: list[Listener] = []
        self.agent = ""

    def for_agent(self, agent: str) -> "EventLog":
        """Return a view of this log that marks the events it records as belonging to that subagent."""
        view = copy.copy(self)
        view.agent = agent
        return view

    def record(self, event: E, *, parent: int | None = None) -> E:
        """Save the event, notify the listeners, and return it with its id. `parent` starts a new branch."""
        last = len(self.events)
        parent = last if parent is None else parent
        now = round(time.time(), 3)
        event = msgspec.structs.replace(event, id=last + 1, parent=parent, at=now, agent=self.agent)
        try:
            self._journal.append(event)
        except UnicodeEncodeError:
            event = msgspec.convert(replace_surrogates(msgspec.to_builtins(event)), type(event))
            self._journal.append(event)
        self.events.append(event)
        if event.parent == last:
            self._branch.append(event)
        else:
            self._branch[:] = branch_events(self.events)  # in place, since subagents' views share it
        self._notify(event)
        return event

    def branch(self) -> list[Event]:
        """Return the events of the current branch, oldest first."""
        return self._branch.copy()

    def newest_first(self) -> Iterator[Event]:
        """Iterate over the current branch, newest first, without copying it."""
        return reversed(self._branch)

    def emit(self, progress: Progress) -> None:
        """Pass progress to the listeners without saving it. A warning is saved, as a `Notice`."""
        if isinstance(progress, WarningMessage):
            self.record(Notice(progress.text))
        elif not (self.agent and isinstance(progress, TextDelta | ThinkingDelta)):
            self._notify(progress)  # streamed text from subagents would interleave

    def _notify(self, event: Event | Progress) -> None:
        for listener in self.listeners:
            listener(event)


def branch_events(events: Sequence[Event], head: int | None = None) -> list[Event]:
    """Return the event with the id `head` (by default the last one) and its ancestors, oldest first."""
    chain = []
    event_id = len(events) if head is None else head
    while event_id:
        chain.append(events[event_id - 1])
        event_id = chain[-1].parent
    return chain[::-1]


class NullJournal:
    """A journal for what happens outside any session."""

    def append(self, event: Event) -> None:
        pass
