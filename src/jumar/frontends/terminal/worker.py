"""Runs the user's lines one after another, while they go on typing."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from jumar.context.markdown import references
from jumar.frontends.terminal.chat import Chat
from jumar.frontends.terminal.render.activity import Activity
from jumar.frontends.terminal.render.transcript import Transcript
from jumar.frontends.terminal.slash import find_command

Work = Coroutine[Any, Any, None]


class Worker:
    def __init__(
        self,
        chat: Chat,
        activity: Activity,
        transcript: Transcript,
        on_fault: Callable[[BaseException], None],
        on_change: Callable[[], None],
    ) -> None:
        self._chat, self._activity, self._transcript = chat, activity, transcript
        self._on_fault, self._on_change = on_fault, on_change
        self.queue: list[str] = []
        """After an interrupt or a fault, it waits for the user."""
        self.job: asyncio.Task[None] | None = None
        self.since = 0.0
        self._asides: set[asyncio.Task[None]] = set()
        self._stopped = False
        self._held = False
        """Looking around after an interrupt, with /diff or /undo, must not set the queue going."""

    def send(self, line: str, *, later: bool = False) -> None:
        """What a running turn cannot take in at its next step waits for its end."""
        found = find_command(line)
        if self.job is None:
            self._run(line)
        elif found and found[0].at_once and not later and (self._activity.in_turn or found[0].name == "exit"):
            self._transcript.prompt(line)
            self.aside(self._chat.submit(line))
        elif later or not self._activity.in_turn or line.startswith(("/", "!")) or references(line):
            self.queue.append(line)
        else:
            self._chat.steer(line)

    def go_on(self) -> None:
        self._held = False
        if self.queue and self.job is None and not self._chat.over:
            self._run(self.queue.pop(0))

    def take_back(self) -> str:
        """The last message that has not been heard."""
        text = self.queue.pop() if self.queue else self._chat.controls.take_last_steering()
        self._held = self._held and bool(self.queue)
        return text

    def interrupt(self) -> None:
        if self.job is None:
            return
        self._stopped = True
        if self._activity.in_turn:
            self._chat.session.interrupt()
        else:
            self.job.cancel()
            self._chat.session.interrupt()  # it may be waiting for the last turn's lessons

    def start(self, work: Work) -> None:
        self._stopped, self._chat.last, self.since = False, None, time.monotonic()
        self.job = asyncio.create_task(work)
        self.job.add_done_callback(self._ended)
        self._on_change()

    def aside(self, work: Work) -> None:
        """Beside whatever runs."""
        self._asides.add(task := asyncio.create_task(work))
        task.add_done_callback(self._aside_ended)

    async def stop(self) -> None:
        self._chat.over = True
        self.interrupt()
        for task in self._asides:
            task.cancel()
        if tasks := [*self._asides, *filter(None, [self.job])]:
            await asyncio.wait(tasks)

    def _run(self, line: str) -> None:
        self._transcript.prompt(line)
        self.start(self._chat.submit(line))

    def _ended(self, job: "asyncio.Task[None]") -> None:
        self.job, last = None, self._chat.last
        self._activity.rest()
        self.queue[:0] = self._chat.controls.take_unheard()
        held, self._held = self._held and last is None, bool(self.queue)
        if job.cancelled():
            self._transcript.say("Interrupted.", "warn")
        elif error := job.exception():
            self._on_fault(error)
        elif not (self._stopped or held) and (last is None or last.answered):
            self.go_on()
        self._on_change()

    def _aside_ended(self, task: "asyncio.Task[None]") -> None:
        self._asides.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_fault(error)
        self._on_change()
