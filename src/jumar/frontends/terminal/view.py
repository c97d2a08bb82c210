"""What a conversation needs of the screen. The full terminal and the plain line mode both give it."""

from collections.abc import Sequence
from typing import Protocol

from jumar.core.events import Event
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress
from jumar.session.report import Report

Row = tuple[str, str]
"""A name, and a note on it."""


class View(Protocol):
    has_keys: bool
    """Whether it reads keys, and not whole lines."""

    def show(self, news: Event | Progress) -> None: ...

    def replay(self, events: Sequence[Event]) -> None:
        """Of a session that is taken up again."""
        ...

    def report(self, report: Report) -> None: ...

    def say(self, text: str, style: str = "") -> None:
        """The styles are bold, dim, red, green, yellow and cyan."""
        ...

    def table(self, rows: Sequence[Row]) -> None: ...

    def diff(self, diff: str) -> None: ...

    def offer_draft(self, text: str) -> None:
        """A prompt that was taken back, for the user to change and send again."""
        ...

    async def approve(self, question: Question) -> Answer: ...

    async def choose(self, title: str, rows: Sequence[Row], *, expected: bool = True) -> int | None:
        """None if the user backs out. A choice that is not `expected` may come while they type."""
        ...

    async def secret(self, title: str) -> str:
        """Never shown, and never in the history."""
        ...
