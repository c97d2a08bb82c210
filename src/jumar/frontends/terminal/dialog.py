"""A question in the live area: a few choices, and a line to type in."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Literal

from rich.cells import cell_len

from jumar.core.protocols.approval import Answer, Question
from jumar.frontends.shared.questions import refused
from jumar.frontends.terminal.render.rows import INDENT, Page, styled
from jumar.frontends.terminal.view import Row

QUIET_SECONDS = 0.6
"""A question that nobody expected takes no answer until the keys have rested this long."""
_MOST_SHOWN = 8
_REFUSALS = {"plan": "No, keep planning", "review": "No, undo it"}
_WORDS = {"y": "Yes", "yes": "Yes", "n": "No", "no": "No", "a": "Always", "always": "Always"}


class Dialog:
    """The result is a choice's index, or the typed text, or None if the user backs out."""

    def __init__(
        self,
        title: str,
        choices: Sequence[Row],
        typing: Literal["filter", "message", "secret"],
        *,
        reason: str = "",
        hint: str = "",
        interrupts: bool = False,
    ) -> None:
        self.title, self.choices, self.typing, self.reason = title, choices, typing, reason
        self.hint = hint
        self.interrupts = interrupts
        """Esc ends the turn, in place of giving an answer."""
        self.result: asyncio.Future[int | str | None] = asyncio.get_running_loop().create_future()
        self.armed = False
        self._typed, self._at = "", 0
        self._timer: asyncio.TimerHandle | None = None

    def arm_after_quiet(self, arm: Callable[[], None]) -> None:
        self.stop_waiting()
        self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, arm)

    def stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()

    def type(self, text: str) -> None:
        self._typed, self._at = text.strip(), 0

    def move(self, step: int) -> None:
        self._at = (self._at + step) % max(1, len(self._offered()))

    def accept(self) -> None:
        chosen = self._chosen()
        if chosen is not None or self.typing != "filter":
            self.settle(self._typed if chosen is None else chosen)

    def settle(self, result: int | str | None) -> None:
        if not self.result.done():
            self.result.set_result(result)

    def rows(self, page: Page, room: int) -> list[str]:
        rows = page.wrapped(styled((self.title, "bold"), (self.reason and f"  {self.reason}", "faint")))
        offered, chosen = self._offered(), self._chosen() if self.armed else None
        most = max(1, min(_MOST_SHOWN, room - len(rows) - 1))
        start = max(0, offered.index(chosen) - most + 1) if chosen in offered else 0
        shown = offered[start : start + most]
        width = min(
            max((cell_len(self.choices[i][0]) for i in shown if self.choices[i][1]), default=0),
            page.width * 3 // 5,
        )
        digits = len(str(len(self.choices)))
        for index in shown:
            name, note = self.choices[index]
            label = styled((name, "strong" if index == chosen else "" if self.armed else "faint"))
            if note:
                label.truncate(width, overflow="ellipsis", pad=True)
            mark = ("› ", "strong") if index == chosen else INDENT
            number = (f"{index + 1:>{digits}} ", "faint")
            if self.typing == "message":  # a rule that would be saved is shown whole
                rows += page.wrapped(label, styled(INDENT, mark, number))
            else:
                rows.append(page.row(INDENT, mark, number, label, (note and f"  {note}", "faint")))
        if len(offered) > most or (self.choices and not offered):
            rest = f"and {len(offered) - most} more" if offered else "Nothing matches."
            rows.append(page.row(INDENT * 2, (rest, "faint")))
        return rows

    def _named(self) -> int | None:
        """The choice that the typed text stands for: its number, or a word such as y."""
        typed = self._typed.lower()
        for index, (name, _) in enumerate(self.choices):
            if typed == str(index + 1) or _WORDS.get(typed) == name.replace(",", " ").partition(" ")[0]:
                return index
        return None

    def _offered(self) -> list[int]:
        words = self._typed.lower().split() if self.typing == "filter" and self._named() is None else []
        return [
            i for i, row in enumerate(self.choices) if all(word in " ".join(row).lower() for word in words)
        ]

    def _chosen(self) -> int | None:
        if (named := self._named()) is not None:
            return named
        offered = self._offered()
        return offered[self._at] if offered and (self.typing == "filter" or not self._typed) else None


def asking(question: Question) -> Dialog:
    of_the_turn = question.kind in ("tool", "plan", "review")
    choices = [("Yes", "")]
    choices += [(f"Always allow {', '.join(question.rules)}", "")] * bool(question.rules)
    choices.append((_REFUSALS.get(question.kind, "No"), ""))
    hint = "or say what to change" if question.kind in ("plan", "review") else "or say what to do instead"
    return Dialog(
        question.title,
        choices,
        "message",
        reason=question.reason,
        hint=hint if of_the_turn else "",
        interrupts=of_the_turn,
    )


def answer_of(question: Question, result: int | str | None) -> Answer:
    if result == 0 or (result == 1 and question.rules):
        return Answer(True, always=result == 1)
    return refused(question, result if isinstance(result, str) else "")
