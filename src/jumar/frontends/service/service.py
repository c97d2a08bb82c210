"""What a request can have done to a run. Each is stored before it is confirmed."""

import asyncio
import contextlib
import hashlib
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable

from pydantic import BaseModel

from jumar.checkpoints.stores import SessionBusy, Stores
from jumar.checkpoints.stores.lock import SessionLock
from jumar.config.home import make_private, state_folder
from jumar.core.protocols.approval import Answer
from jumar.frontends.service import history as past
from jumar.frontends.service.config import MAX_UNHEARD, ServiceConfig
from jumar.frontends.service.errors import Refusal
from jumar.frontends.service.reconcile import journal_of, strike_heard
from jumar.frontends.service.request_options import find_workspace, narrow
from jumar.frontends.service.run_table import Given, Run, Table
from jumar.frontends.service.runner import Runner
from jumar.frontends.service.schemas import Fork, Message, Reply, Start
from jumar.util.errors import UsageError
from jumar.util.text import shorten

_EXPIRED = "Nobody answered in time, so it is denied."
_RESPITE_SECONDS = 5


class Service:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.config, self.table = runner, runner.config, runner.table
        self._forking = asyncio.Lock()

    def start(self, start: Start, key: str | None) -> tuple[str, bool]:
        """The run's id, and whether it is new."""
        if known := self.table.done_before(key, request := _digest("start", start)):
            return known, False
        if (start.prompt is None) == (start.crew is None) or (start.inputs and not start.crew):
            raise Refusal("invalid", "Give either a prompt, or a crew with its inputs.")
        workspace = find_workspace(self.config, start.workspace)
        narrow(self.config, start, workspace)
        self._require_room()
        prompt = _said(start.prompt or start.crew or "")
        run = Run(
            id=str(uuid.uuid4()),
            start=start.model_copy(update={"prompt": None}),
            workspace=str(workspace),
            title=shorten(" ".join(prompt[:1000].split()), 120),
            created_at=time.time(),
        )
        with self.runner.editing(run):
            run.status, run.inbox = "queued", [] if start.crew else [prompt]
            self.table.remember(key, request, run.id)
        return run.id, True

    def say(self, id: str, message: Message, key: str | None) -> None:
        if self.table.done_before(key, request := _digest(id, message)):
            return
        text = _said(message.text)
        with self.runner.editing(id) as run:
            if run.crew:
                raise Refusal("conflict", "A crew has its tasks, and takes no messages. Start a new run.")
            if run.status == "paused":
                raise Refusal("conflict", "The run waits for an answer. Answer with revise, or interrupt it.")
            strike_heard(run, journal_of(self.runner.stores, id, run.heard))
            if run.status == "ended":
                self._require_room()
                # Turns that another front end has run since are not this run's to finish, or to report.
                run.status, run.undelivered, run.settled = "queued", [], max(run.settled, run.heard)
            if len(run.inbox) >= MAX_UNHEARD:
                raise Refusal("too_many", f"{MAX_UNHEARD} messages wait for the model.", {"retry-after": "5"})
            run.inbox.append(text)
            self.table.remember(key, request, id)
        if work := self.runner.working.get(id):
            work.steer(text)

    def interrupt(self, id: str) -> None:
        if self.table.get(id).status == "ended":
            return
        work, events = self.runner.working.get(id), journal_of(self.runner.stores, id)
        with self.runner.editing(id) as run:
            strike_heard(run, events)
            run.stopping, run.undelivered, run.inbox = True, [*run.undelivered, *run.inbox], []
            if not work:
                self.runner.settle(run, events)
        if work:
            work.stop()

    def answer(self, id: str, question: int, reply: Reply) -> None:
        asked, feedback = self.table.get(id).question, reply.feedback.strip()
        if reply.decision == "revise" and not feedback:
            raise Refusal("invalid", "Say in `feedback` what to change.")
        if asked and asked.id != question:
            raise Refusal("conflict", f"That question is not open. The run waits for question {asked.id}.")
        if asked is None or asked.expires_at <= time.time():
            raise Refusal("conflict", "That question is not open: it was answered, or has expired.")
        if reply.decision == "deny":
            feedback = f"The user said no. {feedback}".strip()
        self._decide(id, reply.decision, feedback)

    async def fork(self, id: str, fork: Fork, key: str | None) -> tuple[str, bool]:
        async with self._forking:
            if known := self.table.done_before(key, request := _digest(id, fork)):
                return known, False
            source = self.table.get(id)
            new, length = await past.fork(self.runner, source, fork.checkpoint)
            kept = source.model_dump(include={"start", "workspace", "title"})
            run = Run(id=new, created_at=time.time(), heard=length, settled=length, **kept)
            with self.runner.editing(run):
                self.table.remember(key, request, new)
            return new, True

    async def expire(self) -> None:
        """Deny each question when its time is up. It never returns."""
        while True:
            self.runner.asked.clear()
            for id in self.table.expired():
                self._decide(id, "deny", _EXPIRED, expired=True)
            due = self.table.next_expiry()
            with contextlib.suppress(TimeoutError):
                # The loop's clock stands still while the machine sleeps.
                async with asyncio.timeout(None if due is None else min(due - time.time(), 60)):
                    await self.runner.asked.wait()

    def _decide(self, id: str, decision: str, feedback: str, *, expired: bool = False) -> None:
        with self.runner.editing(id) as run:
            asked, run.question = run.question, None
            assert asked
            # A review that is refused with a message goes back to the model, and with none is undone.
            silent = decision == "approve" or (decision, asked.kind) == ("deny", "review")
            answer = Answer(decision == "approve", "" if silent else feedback)
            if run.status == "paused":
                run.status = "queued"
                run.answer = Given(
                    question=asked.id, approved=answer.approved, message=answer.message, expired=expired
                )
        if (waiting := self.runner.live_questions.get(id)) and not waiting.done():
            waiting.set_result(answer)

    def _require_room(self) -> None:
        if len(self.runner.queue) >= self.config.max_queued:
            message = f"The queue is full, at {self.config.max_queued} runs (--max-queued). Try again later."
            raise Refusal("too_many", message, {"retry-after": "5"})


@contextlib.asynccontextmanager
async def open_service(config: ServiceConfig) -> AsyncIterator[Service]:
    state = state_folder(config.options.variables)
    folder = make_private(state, "service")
    async with contextlib.AsyncExitStack() as stack:
        try:
            stack.callback(SessionLock(folder).release)
        except SessionBusy:
            raise UsageError(
                f"Another jumar serve uses {state}. Stop it, or set another JUMAR_HOME."
            ) from None
        table = Table(folder / "runs.db")
        stack.callback(table.db.close)
        service = Service(runner := Runner(config, table, Stores(state)))
        chores: list[Callable[[], Awaitable[None]]] = [service.expire]
        if runner.outbox:
            runner.outbox.hurry()
            chores.append(runner.outbox.deliver)
        for chore in chores:
            stack.push_async_callback(_end, asyncio.create_task(_persevere(chore, config.warn)))
        stack.push_async_callback(runner.aclose)
        runner.recover()
        yield service


async def _persevere(chore: Callable[[], Awaitable[None]], warn: Callable[[str], None]) -> None:
    """A disk that is full for a while must not end the chore for good."""
    while True:
        try:
            return await chore()
        except Exception as error:
            warn(str(error))
            await asyncio.sleep(_RESPITE_SECONDS)


async def _end(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


def _said(text: str) -> str:
    if not text.strip():
        raise Refusal("invalid", "The text is empty. Say what you want done.")
    return text.strip()


def _digest(target: str, body: BaseModel) -> str:
    request = [target, type(body).__name__, body.model_dump(exclude_defaults=True)]
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
