"""The full terminal: it joins the keys, the live area and the transcript to a chat."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any

from prompt_toolkit.buffer import Buffer

from jumar.config.home import user_home
from jumar.core.events import Event, ModelReplied, TurnEnded, TurnResumed, TurnStarted
from jumar.core.journal_queries import seconds_worked
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress
from jumar.core.usage import spent
from jumar.core.version import __version__
from jumar.frontends.shared.signals import handle_signals
from jumar.frontends.terminal.chat import Chat
from jumar.frontends.terminal.completer import PromptCompleter
from jumar.frontends.terminal.dialog import Dialog, answer_of, asking
from jumar.frontends.terminal.history import PromptHistory
from jumar.frontends.terminal.keys import bindings
from jumar.frontends.terminal.layout import LiveArea
from jumar.frontends.terminal.render.activity import Activity
from jumar.frontends.terminal.render.diffs import diff_rows
from jumar.frontends.terminal.render.rows import Page, styled
from jumar.frontends.terminal.render.transcript import Transcript
from jumar.frontends.terminal.screen import Screen
from jumar.frontends.terminal.view import Row
from jumar.frontends.terminal.worker import Worker
from jumar.options.config import SessionConfig
from jumar.session.report import Report
from jumar.util.errors import JumarError
from jumar.util.text import pluralize

_FRAME_SECONDS = 0.125
_REPLAYED_TURNS, _REPLAYED_EVENTS = 3, 300


class Terminal:
    has_keys = True

    def __init__(self, options: SessionConfig, *, agrees: bool) -> None:
        self.page = Page(os.environ, sys.stdout.encoding, _columns)
        self.activity = Activity(self.page)
        self.transcript = Transcript(self.page, self.activity, lambda rows: self.screen.print(rows))
        self.chat = Chat(options, self, agrees=agrees)
        self.worker = Worker(self.chat, self.activity, self.transcript, self._fault, self._refresh)
        self.draft = Buffer(
            PromptCompleter(lambda: self.chat.controls),
            history=PromptHistory(lambda: self.chat.given, lambda text: self.say(text, "yellow")),
            complete_while_typing=True,
            tempfile_suffix=".md",
        )
        self.reply = Buffer(
            on_text_changed=lambda reply: self.dialog.type(reply.text) if self.dialog else None
        )
        self.dialog: Dialog | None = None
        self.hint = self.last_hint = ""
        """It stands in the status line's place until the next key."""
        self.fullness = 0.0
        self._worked = self._turn_began = 0.0
        self._asking = asyncio.Lock()
        self._tick: asyncio.TimerHandle | None = None
        self._code = self._frames_drawn = 0
        self._fatal: BaseException | None = None
        self._by_user = False
        self._area = LiveArea(self)
        self.screen: Screen = Screen(self._area.layout, bindings(self), self._area.compose)
        self.screen.after_render += self._keep_moving
        self.screen.key_processor.before_key_press += self._on_key

    @property
    def answering(self) -> bool:
        return self.dialog is not None and self.dialog.armed

    @property
    def seconds_worked(self) -> float:
        return self._worked + (time.time() - self._turn_began if self.activity.in_turn else 0)

    async def run(self, prompt: str) -> int:
        home, root = user_home(os.environ), self.chat.root
        folder = f"~/{root.relative_to(home)}" if home in root.parents else str(root)
        self.transcript.add("", [self.page.row(("jumar", "strong"), (f" {__version__}  {folder}", "faint"))])
        self.worker.queue += [prompt.strip()] * bool(prompt.strip())
        self.chat.pasted += self.worker.queue  # it may be "$(cat file)"
        handle_signals(self._on_signal)
        asyncio.get_running_loop().set_exception_handler(self._on_loop_error)
        try:
            with contextlib.suppress(EOFError):
                await self.screen.run_async(
                    lambda: self.worker.start(self._start()), set_exception_handler=False, handle_sigint=False
                )
        finally:
            await self._close()
        if self._fatal:
            raise self._fatal
        return self._code

    def leave(self, code: int = 0, *, by_user: bool = True) -> None:
        if self.screen.future and not self.screen.future.done():
            self._code, self._by_user = code, by_user
            self.screen.exit()

    def turn_to_dialog(self) -> None:
        if self.dialog:
            self.dialog.stop_waiting()
            self.dialog.armed = True
            self.screen.layout.focus(self._area.reply)
            self.screen.invalidate()

    def show(self, news: Event | Progress) -> None:
        try:
            self.transcript.hear(news)
        except Exception as error:  # a fault in drawing must not end the work
            self._fault(error)
        self.activity.hear(news)
        if isinstance(news, TurnStarted | TurnResumed):
            self._turn_began = news.at
        elif isinstance(news, TurnEnded):
            self._worked += news.at - self._turn_began
        elif isinstance(news, ModelReplied):
            self._refresh()
        self.screen.invalidate()

    def replay(self, events: Sequence[Event]) -> None:
        starts = [index for index, event in enumerate(events) if isinstance(event, TurnStarted)]
        shown = starts[-_REPLAYED_TURNS:]
        while len(shown) > 1 and len(events) - shown[0] > _REPLAYED_EVENTS:
            shown.pop(0)
        if earlier := len(starts) - len(shown):
            self.say(
                f"After {pluralize(earlier, 'earlier turn')} (jumar show {self.chat.session.id[:8]}):", "dim"
            )
        self.transcript.replay(events[shown[0] :] if shown else ())
        self.activity.spent, self._worked = spent(events), seconds_worked(events)

    def report(self, report: Report) -> None:
        self.transcript.report(report)

    def say(self, text: str, style: str = "") -> None:
        self.transcript.say(text, style)

    def table(self, rows: Sequence[Row]) -> None:
        self.transcript.add("said", self.page.table((name, styled(note)) for name, note in rows))

    def diff(self, diff: str) -> None:
        self.transcript.add("said", [*diff_rows(self.page, diff), ""])

    def offer_draft(self, text: str) -> None:
        if not self.draft.text:
            self.draft.insert_text(text, fire_event=False)

    async def approve(self, question: Question) -> Answer:
        async with self._asking:
            self.transcript.question(question)
            result = await self._ask(asking(question))
        answer = answer_of(question, result)
        if question.kind != "tool" or answer.always:  # a call's own row says how it went
            always = f" Always allowed: {', '.join(question.rules)}" * answer.always
            self.say(f"Approved.{always}" if answer.approved else "Not approved.", "dim")
        return answer

    async def choose(self, title: str, rows: Sequence[Row], *, expected: bool = True) -> int | None:
        async with self._asking:
            hint = "type to narrow the list" if len(rows) > 3 else ""
            result = await self._ask(Dialog(title, rows, "filter", hint=hint), expected=expected)
        return result if isinstance(result, int) else None

    async def secret(self, title: str) -> str:
        async with self._asking:
            return str(await self._ask(Dialog(title, (), "secret"), expected=True) or "")

    async def _ask(self, dialog: Dialog, *, expected: bool = False) -> int | str | None:
        self.dialog = dialog
        if expected and not self.draft.text:
            self.turn_to_dialog()
        else:
            dialog.arm_after_quiet(self._arm)
        self.screen.invalidate()
        try:
            return await dialog.result
        finally:
            dialog.stop_waiting()
            self.dialog = None
            self.reply.reset()
            if dialog.armed:
                self.screen.layout.focus(self._area.draft)
            self.screen.invalidate()

    def _arm(self) -> None:
        """Never under the user's fingers: with a draft begun, they turn to the question themselves."""
        if not self.draft.text and self.screen.current_buffer is self.draft:
            self.turn_to_dialog()

    def _on_key(self, _: object) -> None:
        self.hint, self.last_hint = "", self.hint
        self.chat.stir()
        if self.dialog and not self.dialog.armed:
            self.dialog.arm_after_quiet(self._arm)

    async def _start(self) -> None:
        try:
            await self.chat.start(prompted=bool(self.worker.queue))
        except JumarError as error:
            self._fatal, self.chat.over = error, True

    async def _close(self) -> None:
        await self.worker.stop()
        for unsent in filter(str.strip, [*self.worker.queue, self.draft.text]):
            self.draft.history.append_string(unsent)
        closing = asyncio.ensure_future(self.chat.close(by_user=self._by_user and not self._fatal))
        with contextlib.suppress(OSError):  # the terminal may be gone
            if not (await asyncio.wait([closing], timeout=1))[0]:
                self.say("Noting what is worth remembering. Ctrl-C skips it.", "dim")
                self.screen.flush()
        if name := await closing:
            self.transcript.add("", [self.page.row(("To go on: ", "faint"), f"jumar --resume {name[:8]}")])
        with contextlib.suppress(OSError):
            self.screen.flush()

    def _refresh(self) -> None:
        self.fullness = self.chat.controls.fullness() or self.fullness
        if self.chat.over:
            self.leave()
        self.screen.invalidate()

    def _keep_moving(self, _: object) -> None:
        """The only timer that repeats. It runs only while something works."""
        self._frames_drawn = self.screen.render_counter
        if self._tick:
            self._tick.cancel()
        if self.worker.job and not self.dialog:
            self._tick = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self.screen.invalidate)

    def _on_signal(self, number: int) -> None:
        if not self.screen.is_running or self.screen.context is None:
            self.chat.session.interrupt()
        elif number == signal.SIGINT:
            self.screen.context.run(self.screen.key_processor.send_sigint)
        else:
            self.leave(130, by_user=False)

    def _on_loop_error(self, _: object, context: dict[str, Any]) -> None:
        """A fault in drawing cannot be shown, so it ends the session, in good order."""
        if (error := context.get("exception")) is None:
            return
        if self._frames_drawn != self.screen.render_counter:
            self._fatal = self._fatal or error
            self.leave(1)
        else:
            self._fault(error)

    def _fault(self, error: BaseException) -> None:
        if isinstance(error, JumarError):
            self.say(str(error), "red")
        elif os.environ.get("JUMAR_DEBUG"):
            self._fatal = error
            self.leave(1)
        else:
            self.say(f"Unexpected {type(error).__name__}: {error}. Set JUMAR_DEBUG=1 to see where.", "red")


def _columns() -> int:
    try:
        return os.get_terminal_size(1).columns or 80
    except OSError:
        return 80
