"""The interface through which a chat shows things and asks the user."""

from collections.abc import Collection, Sequence
from typing import Protocol

from jumar.core.events import Event
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress
from jumar.session.report import Report

Row = tuple[str, str]
"""A name and its description."""
USER_COMMAND_ID = "users_command"
"""The call id under which `!command` is shown."""


class ChatView(Protocol):
    """A chat's screen. `FullTerminal` and `PlainTerminal` implement it."""

    has_keys: bool
    """Whether it reads single keys rather than whole lines."""

    def show(self, event: Event | Progress) -> None: ...

    def replay(self, events: Sequence[Event]) -> None:
        """Show the latest turns of a resumed session."""

    def report(self, report: Report) -> None: ...

    def print(self, text: str, style: str = "") -> None:
        """Print text in one of the styles bold, dim, red, green, yellow and cyan."""

    def table(self, rows: Sequence[Row]) -> None: ...

    def diff(self, diff: str, untested: Collection[int]) -> None:
        """Show one file's diff, and mark the added lines whose numbers are in `untested`."""

    def offer_draft(self, text: str) -> None:
        """Put a withdrawn prompt in the input line, for the user to edit and send again."""

    async def approve(self, question: Question) -> Answer: ...

    async def choose(self, title: str, rows: Sequence[Row], *, expected: bool = True) -> int | None:
        """Return the chosen index, or None. A question that is not `expected` may arrive during typing."""

    async def secret(self, title: str) -> str:
        """Read a line that is neither shown nor saved in the history."""
