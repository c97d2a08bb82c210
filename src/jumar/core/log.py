"""The one way that anything happens: it is journalled first, and then everyone hears of it."""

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
    def append(self, event: Event) -> None:
        """Store the event so that it outlives the process, or raise `JournalError`."""
        ...

    def close(self) -> None: ...


class EventLog:
    def __init__(self, journal: Journal, events: Iterable[Event] = ()) -> None:
        self._journal = journal
        self.events: list[Event] = list(events)
        """All, in the order written, those of abandoned branches too. An event's id is its place here."""
        self._branch = branch(self.events)
        self.listeners: list[Listener] = []
        self.agent = ""

    def of_agent(self, agent: str) -> "EventLog":
        """The same log, which marks what is recorded through it as that subagent's."""
        view = copy.copy(self)
        view.agent = agent
        return view

    def record(self, event: E, *, parent: int | None = None) -> E:
        """With a `parent`, the branch goes on from that event."""
        last = len(self.events)
        event = msgspec.structs.replace(
            event,
            id=last + 1,
            parent=last if parent is None else parent,
            at=round(time.time(), 3),
            agent=self.agent,
        )
        try:
            self._journal.append(event)
        except UnicodeEncodeError:
            event = msgspec.convert(replace_surrogates(msgspec.to_builtins(event)), type(event))
            self._journal.append(event)
        self.events.append(event)
        if event.parent == last:
            self._branch.append(event)
        else:
            self._branch[:] = branch(self.events)  # in place, since subagents' views share it
        self._tell(event)
        return event

    def branch(self) -> list[Event]:
        return self._branch.copy()

    def backwards(self) -> Iterator[Event]:
        """The branch from its latest event on, for those who need only its end."""
        return reversed(self._branch)

    def show(self, progress: Progress) -> None:
        if isinstance(progress, WarningMessage):
            self.record(Notice(progress.text))
        elif not (self.agent and isinstance(progress, TextDelta | ThinkingDelta)):
            self._tell(progress)  # subagents' words would interleave

    def _tell(self, news: Event | Progress) -> None:
        for listener in self.listeners:
            listener(news)


def branch(events: Sequence[Event], head: int | None = None) -> list[Event]:
    """The events that lead up to one, the last by default, without those that a rewind left behind."""
    chain, at = [], len(events) if head is None else head
    while at:
        chain.append(event := events[at - 1])
        at = event.parent
    return chain[::-1]
