"""The operations behind the routes. Each is saved before it is confirmed to the client."""

import asyncio
import contextlib
import hashlib
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace
from pydantic import BaseModel

from jumar.checkpoints.stores import JournalRepository, SessionBusy
from jumar.checkpoints.stores.session_lock import SessionLock
from jumar.config.state_directory import make_private, state_dir
from jumar.frontends.page.changes import as_files, run_changes, turn_changes
from jumar.frontends.service.config import MAX_PENDING_MESSAGES, ServiceConfig
from jumar.frontends.service.questions import RunQuestions
from jumar.frontends.service.request_options import find_workspace, options_for_run
from jumar.frontends.service.run_table import RunRecord, RunTable, read_journal
from jumar.frontends.service.scheduler import RunScheduler
from jumar.frontends.service.schemas import (
    ApiError,
    Diff,
    DiffScope,
    Fork,
    Message,
    Rewind,
    Rewound,
    Start,
)
from jumar.session.controls import SessionControls
from jumar.session.session import Session
from jumar.storage.archive import SessionArchive
from jumar.storage.history import SessionHistory
from jumar.storage.session_storage import SessionStorage
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates, shorten

_RETRY_SECONDS = 5


class RunService:
    """Starts, messages, interrupts, forks and rewinds runs."""

    def __init__(self, scheduler: RunScheduler) -> None:
        self.scheduler, self.config, self.table = scheduler, scheduler.config, scheduler.table
        self.questions = RunQuestions(scheduler)
        self._forking = asyncio.Lock()

    def start(self, start: Start, key: str | None) -> tuple[str, bool]:
        """Queue a run. Returns its id, and False if the idempotency key was already used."""
        request = _digest("start", start)
        if known := self.table.run_for_key(key, request):
            return known, False
        if (start.prompt is None) == (start.crew is None) or (start.inputs and not start.crew):
            raise ApiError("invalid", "Give either a prompt, or a crew with its inputs.")
        workspace = find_workspace(self.config, start.workspace)
        options_for_run(self.config, start, workspace)
        self._require_queue_space()
        prompt = _require_text(start.prompt or start.crew or "")
        run = RunRecord(
            id=str(uuid.uuid4()),
            start=start.model_copy(update={"prompt": None}),
            workspace=str(workspace),
            title=shorten(" ".join(prompt[:1000].split()), 120),
            created_at=time.time(),
            inbox=[] if start.crew else [prompt],
        )
        with self.scheduler.editing(run):
            run.status = "queued"
            self.table.save_key(key, request, run.id)
        return run.id, True

    def send_message(self, id: str, message: Message, key: str | None) -> None:
        request = _digest(id, message)
        if self.table.run_for_key(key, request):
            return
        text = _require_text(message.text)
        self.questions.catch_up(id)
        with self.scheduler.editing(id) as run:
            if run.crew:
                raise ApiError("conflict", "A crew's run takes no messages. Start a new run.")
            if run.status == "paused":
                raise ApiError("conflict", "The run needs an answer. Answer with revise, or interrupt it.")
            run.drop_delivered(read_journal(self.scheduler.stores, id, run.heard))
            if run.status == "ended":
                self._require_queue_space()
                run.status, run.undelivered = "queued", []
                # Skip turns that another front end has run since: the service must not finish or report them.
                run.settled = max(run.settled, run.heard)
            if len(run.inbox) >= MAX_PENDING_MESSAGES:
                raise ApiError("too_many", f"{len(run.inbox)} messages are waiting.", {"retry-after": "5"})
            run.inbox.append(text)
            self.table.save_key(key, request, id)
        if execution := self.scheduler.executions.get(id):
            execution.steer(text)

    def interrupt(self, id: str) -> None:
        self.questions.catch_up(id)
        if self.table.get(id).status == "ended":
            return
        execution, events = self.scheduler.executions.get(id), read_journal(self.scheduler.stores, id)
        with self.scheduler.editing(id) as run:
            run.drop_delivered(events)
            run.stopping = True
            run.undelivered, run.inbox = run.undelivered + run.inbox, []
            if not execution:
                self.scheduler.finish_execution(run, events)
        if execution:
            execution.stop()

    async def fork(self, id: str, fork: Fork, key: str | None) -> tuple[str, bool]:
        async with self._forking:
            request = _digest(id, fork)
            if known := self.table.run_for_key(key, request):
                return known, False
            source = self.table.get(id)
            self._require_checkpoint(source, fork.checkpoint or 1)
            forking = {"resume": source.id, "fork": True, "resume_at": fork.checkpoint}
            async with Session(replace(self.config.options, store="sqlite", **forking)) as session:
                new, length = session.id, (await SessionControls(session).branch())[-1].id
            inherited = source.model_dump(include={"start", "workspace", "title"})
            run = RunRecord(id=new, created_at=time.time(), heard=length, settled=length, **inherited)
            with self.scheduler.editing(run):
                self.table.save_key(key, request, new)
            return new, True

    async def rewind(self, run: RunRecord, body: Rewind) -> Rewound:
        """Restore an ended run to a checkpoint, holding its directory meanwhile."""
        if not (body.files or body.conversation):
            raise ApiError("invalid", "Choose the files, the conversation or both.")
        if run.status != "ended":
            raise ApiError("conflict", f"The run is {run.status}. Interrupt it, or wait until it ends.")
        self._require_checkpoint(run, body.checkpoint)
        directory, claim = Path(run.workspace), f"rewind of {run.id}"
        if holder := self.scheduler.claims.holder(directory):
            raise ApiError("conflict", f"The workspace is in use by {holder}. Wait until that ends.")
        options = replace(options_for_run(self.config, run.start, directory), resume=run.id)
        self.scheduler.claims.take(claim, directory)
        try:
            with contextlib.closing(SessionStorage(options)) as storage:
                history = SessionHistory(storage)
                plan = await history.plan(body.checkpoint, files=body.files, conversation=body.conversation)
                failed = {} if body.dry_run else await asyncio.to_thread(history.apply, plan)
                length = len(storage.open().events)
            if not body.dry_run:
                with self.scheduler.editing(run.id) as run:
                    run.heard = run.settled = length
                    run.report = None
        finally:
            self.scheduler.claims.release(claim)
            self.scheduler.dispatch()
        files = plan.files
        restored = [d.path for d in files.deltas if d.path not in failed and not d.is_directory]
        skipped = {"conflicts": files.conflicts, "lost": files.not_stored, "failed": failed}
        return Rewound.model_validate(replace_surrogates({"restored": restored, **skipped}))

    def diff(self, run: RunRecord, scope: DiffScope) -> Diff:
        """Return what the run or its latest turn has changed. It blocks, so call it in a thread."""
        if not self.scheduler.stores.has(run.id):
            return Diff(files=[])
        with SessionArchive(self.config.options.variables).read(run.id) as stored:
            changes = turn_changes(stored) if scope == "turn" else run_changes(stored)
        return Diff.model_validate({"files": replace_surrogates(as_files(changes))})

    def _require_checkpoint(self, run: RunRecord, checkpoint: int) -> None:
        if run.crew:
            raise ApiError("conflict", "A crew's run cannot be forked or rewound here.")
        if not read_journal(self.scheduler.stores, run.id, checkpoint - 1):
            why = "has not started its first turn" if checkpoint == 1 else f"has no event {checkpoint} yet"
            raise ApiError("conflict", f"The run {why}.")

    def _require_queue_space(self) -> None:
        if len(self.scheduler.queue) >= self.config.max_queued:
            message = f"The queue is full, at {self.config.max_queued} runs (--max-queued). Try again later."
            raise ApiError("too_many", message, {"retry-after": "5"})


@contextlib.asynccontextmanager
async def open_service(config: ServiceConfig) -> AsyncIterator[RunService]:
    """Lock the state directory, open the database, and resume unfinished runs."""
    state = state_dir(config.options.variables)
    directory = make_private(state, "service")
    async with contextlib.AsyncExitStack() as stack:
        try:
            stack.callback(SessionLock(directory).release)
        except SessionBusy:
            raise UsageError(f"Another jumar serve uses {state}. Stop it, or change JUMAR_HOME.") from None
        table = RunTable(directory / "runs.db")
        stack.callback(table.db.close)
        scheduler = RunScheduler(config, table, JournalRepository(state))
        service = RunService(scheduler)
        jobs: list[Callable[[], Awaitable[None]]] = [service.questions.watch]
        if scheduler.outbox:
            scheduler.outbox.make_all_due()
            jobs.append(scheduler.outbox.deliver)
        for job in jobs:
            stack.push_async_callback(_cancel, asyncio.create_task(_run_with_retries(job, config.warn)))
        stack.push_async_callback(scheduler.aclose)
        scheduler.recover()
        yield service


async def _run_with_retries(job: Callable[[], Awaitable[None]], warn: Callable[[str], None]) -> None:
    """Restart a background job after an error, such as a disk that is full for a while."""
    while True:
        try:
            return await job()
        except Exception as error:
            warn(str(error))
            await asyncio.sleep(_RETRY_SECONDS)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


def _require_text(text: str) -> str:
    if not text.strip():
        raise ApiError("invalid", "The text is empty. Describe the task.")
    return text.strip()


def _digest(target: str, body: BaseModel) -> str:
    request = [target, type(body).__name__, body.model_dump(exclude_defaults=True)]
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
