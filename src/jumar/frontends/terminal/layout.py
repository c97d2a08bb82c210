"""The live area, from top to bottom: what goes on, a question, the prompt, and the status."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.layout import (
    AnyContainer,
    ConditionalContainer,
    Dimension,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.processors import (
    AfterInput,
    ConditionalProcessor,
    PasswordProcessor,
    Processor,
    TabsProcessor,
)
from prompt_toolkit.widgets import SearchToolbar

from jumar.frontends.terminal.render.rows import INDENT, one_line, styled
from jumar.frontends.terminal.status import menu_rows, status_row
from jumar.util.text import pluralize

if TYPE_CHECKING:
    from jumar.frontends.terminal.terminal import Terminal

_MOST_DRAFT_ROWS = 10
_MOST_WAITING = 3


class LiveArea:
    def __init__(self, terminal: "Terminal") -> None:
        self._terminal, self._page = terminal, terminal.page
        self._above: list[str] = []
        self._below: list[str] = []
        search = SearchToolbar(
            forward_search_prompt="  search: ", backward_search_prompt="  search: ", ignore_case=True
        )
        hidden = Condition(lambda: bool(terminal.dialog and terminal.dialog.typing == "secret"))
        self.draft = self._field(
            BufferControl(
                terminal.draft,
                [
                    TabsProcessor(4, " ", " ", ""),
                    self._placeholder(lambda: terminal.draft.text, self._invitation),
                ],
                search_buffer_control=search.control,
                preview_search=True,
            )
        )
        self.reply = self._field(
            BufferControl(
                terminal.reply,
                [
                    ConditionalProcessor(PasswordProcessor(), hidden),
                    self._placeholder(
                        lambda: terminal.reply.text, lambda: terminal.dialog.hint if terminal.dialog else ""
                    ),
                ],
            )
        )
        answering = Condition(lambda: terminal.answering)
        parts: list[AnyContainer] = [
            _rows(lambda: self._above),
            ConditionalContainer(self.draft, ~answering),
            ConditionalContainer(self.reply, answering),
            _rows(lambda: self._below),
            search,
        ]
        self.layout = Layout(HSplit(parts, align=VerticalAlign.TOP, window_too_small=Window()), self.draft)

    def compose(self, _: object) -> None:
        """Once for each frame. It stays shorter than the window, or its top would scroll away for good."""
        terminal, page = self._terminal, self._page
        size, rule = terminal.screen.output.get_size(), page.row(("─" * page.width, "rule"))
        self._below = [rule, *self._footer()][: max(1, size.rows // 2)]
        field = self.reply if terminal.answering else self.draft
        field_rows = field.preferred_height(size.columns, size.rows).preferred
        room = size.rows - 2 - len(self._below) - field_rows
        rows = terminal.transcript.unfinished()
        if dialog := terminal.dialog:
            rows += dialog.rows(page, room - 1)
        elif terminal.worker.job:
            seconds = time.monotonic() - terminal.worker.since
            rows += terminal.activity.rows(seconds, "Working" if terminal.activity.started else "Starting")
        rows += [] if terminal.answering else self._waiting()
        self._above = [*(rows[-room:] if room > 0 else []), rule]
        terminal.screen.expect([*map(len, self._above), field_rows, len(self._below)])

    def _waiting(self) -> list[str]:
        waiting = [("steering", text) for text in self._terminal.chat.controls.steering]
        waiting += [("queued", text) for text in self._terminal.worker.queue]
        rows = [
            self._page.row(INDENT, (f"{kind}: ", "accent"), (one_line(text), "faint"))
            for kind, text in waiting
        ]
        if len(rows) > _MOST_WAITING:
            rows[:-_MOST_WAITING] = [
                self._page.row(INDENT, (f"{len(rows) - _MOST_WAITING} more wait", "faint"))
            ]
        return rows

    def _footer(self) -> list[str]:
        terminal, page = self._terminal, self._page
        dialog, draft = terminal.dialog, terminal.draft
        hint = terminal.hint
        if is_searching():
            return []
        if draft.complete_state and draft.complete_state.completions and not terminal.answering:
            return menu_rows(page, draft.complete_state)
        if dialog and dialog.armed:
            hint = f"Enter to confirm · Esc to {'interrupt' if dialog.interrupts else 'back out'}"
            if (
                dialog.choices
                and len(longer := f"Up and Down to choose · {hint}") + len(INDENT) <= page.width
            ):
                hint = longer
        elif dialog and draft.text:
            hint = "A question waits. Tab turns to it, and keeps your draft."
        elif not hint and (lines := draft.document.line_count) > _MOST_DRAFT_ROWS:
            hint = f"{pluralize(lines, 'line')} · Enter to send · Ctrl-G to edit"
        if hint:
            return page.wrapped(styled((hint, "faint")))
        info = terminal.chat.controls.current_info
        return [status_row(page, info, terminal.activity, terminal.fullness, terminal.seconds_worked)]

    def _invitation(self) -> str:
        terminal = self._terminal
        if terminal.dialog:
            return ""
        if terminal.worker.job:
            return "Enter steers, Tab queues" if terminal.activity.in_turn else ""
        if terminal.worker.queue:
            return "Enter sends what is queued" + ", Up edits it" * (self._page.width > 40)
        return "" if terminal.activity.spent.calls else "Say what you want done, or type /help"

    def _placeholder(self, typed: Callable[[], str], text: Callable[[], str]) -> Processor:
        empty = Condition(lambda: not typed()) & ~is_searching
        return ConditionalProcessor(AfterInput(lambda: ANSI(self._page.row((text(), "faint")))), empty)

    def _field(self, control: BufferControl) -> Window:
        mark = [*to_formatted_text(ANSI(self._page.row(("›", "strong")))), ("", " ")]

        def prefix(line: int, wrap: int) -> StyleAndTextTuples:
            return [("", INDENT)] if line or wrap else mark

        def height() -> Dimension:
            rows = self._terminal.screen.output.get_size().rows
            return Dimension(min=1, max=max(1, min(_MOST_DRAFT_ROWS, rows // 3)))

        return Window(
            control, height=height, wrap_lines=True, dont_extend_height=True, get_line_prefix=prefix
        )


def _rows(rows: Callable[[], list[str]]) -> Window:
    control = FormattedTextControl(lambda: ANSI("\n".join(rows())))
    return Window(control, height=lambda: Dimension.exact(len(rows())))
