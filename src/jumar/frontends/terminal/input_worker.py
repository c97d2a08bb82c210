"""Runs the user's input one line at a time, while they keep typing."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from jumar.context.markdown import find_references
from jumar.frontends.terminal.chat_controller import ChatController
from jumar.frontends.terminal.render.activity import LiveActivity
from jumar.frontends.terminal.render.transcript import Transcript
from jumar.frontends.terminal.slash import find_command, submit

Job = Coroutine[Any, Any, None]


class InputWorker:
    """Runs one job at a time. Input that arrives meanwhile steers the turn or is queued."""

    def __init__(
        self,
        chat: ChatController,
        activity: LiveActivity,
        transcript: Transcript,
        on_error: Callable[[BaseException], None],
        on_change: Callable[[], None],
    ) -> None:
        self._chat, self._activity, self._transcript = chat, activity, transcript
        self._on_error, self._on_change = on_error, on_change
        self.queue: list[str] = []
        """Lines to run later. After an interrupt or an error, they wait for the user."""
        self.job: asyncio.Task[None] | None = None
        self.since = 0.0
        self._side_tasks: set[asyncio.Task[None]] = set()
        self._stopped = False
        self._held = False
        """Set after an interrupt, so that a command such as /diff or /undo does not restart the queue."""

    def send(self, line: str, *, later: bool = False) -> None:
        """Run the line now, steer the running turn with it, or queue it."""
        command, _ = find_command(line) or (None, "")
        immediate = command and command.immediate and (self._activity.in_turn or command.name == "exit")
        if self.job is None:
            self._run(line)
        elif immediate and not later:
            self._transcript.prompt(line)
            self.run_alongside(submit(self._chat, line))
        elif later or not self._activity.in_turn or line.startswith(("/", "!")) or find_references(line):
            self.queue.append(line)
        else:
            self._chat.steer(line)

    def run_next(self) -> None:
        self._held = False
        if self.queue and self.job is None and not self._chat.should_exit:
            self._run(self.queue.pop(0))

    def withdraw_last(self) -> str:
        """Remove and return the latest message that the model has not seen."""
        text = self.queue.pop() if self.queue else self._chat.controls.take_last_steering()
        self._held = self._held and bool(self.queue)
        return text

    def interrupt(self) -> None:
        if self.job is None:
            return
        self._stopped = True
        if not self._activity.in_turn:
            self.job.cancel()
        self._chat.session.interrupt()  # outside a turn, it may be waiting for memories to be saved

    def start(self, work: Job) -> None:
        self._stopped = False
        self._chat.last_report = None
        self.since = time.monotonic()
        self.job = asyncio.create_task(work)
        self.job.add_done_callback(self._job_ended)
        self._on_change()

    def run_alongside(self, work: Job) -> None:
        """Run something without waiting for the current job."""
        task = asyncio.create_task(work)
        self._side_tasks.add(task)
        task.add_done_callback(self._side_task_ended)

    async def stop(self) -> None:
        self._chat.should_exit = True
        self.interrupt()
        for task in self._side_tasks:
            task.cancel()
        if tasks := [*self._side_tasks, *filter(None, [self.job])]:
            await asyncio.wait(tasks)

    def _run(self, line: str) -> None:
        self._transcript.prompt(line)
        self.start(submit(self._chat, line))

    def _job_ended(self, job: asyncio.Task[None]) -> None:
        self.job = None
        last = self._chat.last_report
        self._activity.reset()
        self.queue[:0] = self._chat.controls.take_steering()
        held = self._held and last is None
        self._held = bool(self.queue)
        if job.cancelled():
            self._transcript.print("Interrupted.", "warn")
        elif error := job.exception():
            self._on_error(error)
        elif not (self._stopped or held) and (last is None or last.answered):
            self.run_next()
        self._on_change()

    def _side_task_ended(self, task: asyncio.Task[None]) -> None:
        self._side_tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error:
            self._on_error(error)
        self._on_change()
