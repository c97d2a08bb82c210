"""Schedules runs: takes each from the queue and executes it until it pauses or ends."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from jumar.checkpoints.stores import JournalRepository
from jumar.core.events import ApprovalAsked, Event
from jumar.core.journal_queries import last_turn
from jumar.core.log import branch_events
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.checks import Judgement
from jumar.core.types.progress import Progress
from jumar.frontends.service.config import ServiceConfig
from jumar.frontends.service.event_feed import EventFeeds
from jumar.frontends.service.run_execution import RunExecution
from jumar.frontends.service.run_table import RunRecord, RunTable, read_journal
from jumar.frontends.service.schemas import OpenQuestion, RunReport, RunSummary, RunView
from jumar.frontends.shared.wording import describe_error
from jumar.integrations.webhooks.outbox import Outbox
from jumar.integrations.webhooks.webhook import pause_for_answer, question_asked, run_ended
from jumar.permissions.approvals import pending_question
from jumar.session.report import INTERRUPTED, Report, report_last_turn
from jumar.util.errors import JumarError
from jumar.util.text import replace_surrogates

_UNFINISHED = Judgement("unverified", "The turn did not finish.")


class DirectoryClaims:
    """Records which run holds which directory. A claim also blocks its parents and subdirectories."""

    def __init__(self) -> None:
        self._directories: dict[str, Path] = {}
        self._holder_at: dict[Path, str] = {}
        self._holders_below: dict[Path, set[str]] = {}

    def __contains__(self, run: str) -> bool:
        return run in self._directories

    def holder(self, directory: Path) -> str | None:
        """Return a run whose claim overlaps this directory, if any."""
        for path in (directory, *directory.parents):
            if path in self._holder_at:
                return self._holder_at[path]
        return next(iter(self._holders_below.get(directory, ())), None)

    def take(self, run: str, directory: Path) -> None:
        self._directories[run] = directory
        self._holder_at[directory] = run
        for path in directory.parents:
            self._holders_below.setdefault(path, set()).add(run)

    def release(self, run: str) -> None:
        if (directory := self._directories.pop(run, None)) is None:
            return
        del self._holder_at[directory]
        for path in directory.parents:
            self._holders_below[path].discard(run)
            if not self._holders_below[path]:
                del self._holders_below[path]


class RunScheduler:
    """Owns the queue, the running executions, and every change to a run's record."""

    def __init__(self, config: ServiceConfig, table: RunTable, stores: JournalRepository) -> None:
        self.config, self.table, self.stores = config, table, stores
        self.outbox = Outbox(table.db, config.receiver, config.warn) if config.receiver else None
        self.feeds = EventFeeds(stores, self.run_view)
        self.claims = DirectoryClaims()
        self.queue: dict[str, Path] = {}
        self.executions: dict[str, RunExecution] = {}
        self.live_questions: dict[str, asyncio.Future[Answer]] = {}
        self.question_opened = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = False

    def run_view(self, id: str) -> RunView:
        run = self.table.get(id)
        blocked = id in self.queue and id not in self.claims
        return RunView(
            **dict(RunSummary.model_validate(run)),
            question=run.question,
            report=run.report,
            blocked_by=self.claims.holder(self.queue[id]) if blocked else None,
            undelivered=run.undelivered,
        )

    @contextlib.contextmanager
    def editing(self, run: RunRecord | str) -> Iterator[RunRecord]:
        """Change a run's record. It is saved atomically with its webhooks, and the queue is then updated."""
        with self.table.transaction():
            run = self.table.get(run) if isinstance(run, str) else run
            was_queued, held = run.status == "queued", run.holds
            yield run
            if run.status == "queued" and not was_queued:
                run.queued_at, run.report = time.time(), None
            self.table.save(run)
        if run.status == "queued":
            self.queue.setdefault(run.id, Path(run.workspace))
        else:
            self.queue.pop(run.id, None)
        if held and not run.holds:
            self.claims.release(run.id)
        self.feeds.notify(run.id)
        asyncio.get_running_loop().call_soon(self.dispatch)

    def recover(self) -> None:
        """Requeue the runs that the previous process left unfinished."""
        for id in self.table.unfinished():
            run = self.table.get(id)
            if run.holds:
                self.claims.take(id, Path(run.workspace))
            if run.status != "paused":
                with self.editing(run):
                    run.status, run.question = "queued", None  # the command that asked is gone

    def dispatch(self) -> None:
        """Start queued runs, unfinished turns first. None overtakes one waiting for the same directory."""
        if self._closing or len(self.executions) >= self.config.max_running:
            return
        skipped = DirectoryClaims()
        for id, directory in sorted(self.queue.items(), key=lambda item: item[0] not in self.claims):
            if len(self.executions) >= self.config.max_running:
                break
            if id in self.claims or not (self.claims.holder(directory) or skipped.holder(directory)):
                self._start(id, directory)
            else:
                skipped.take(id, directory)

    async def aclose(self) -> None:
        """Stop all executions. Their runs resume at the next start."""
        self._closing = True
        for execution in self.executions.values():
            execution.stop()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def finish_execution(self, run: RunRecord, events: Sequence[Event], report: Report | None = None) -> None:
        """Mark a run paused or ended, inside `editing`. With no report, one is built from the journal."""
        run.drop_delivered(events)
        ending, turn = run.new_ending(events), last_turn(branch_events(events))
        if report is None and ending and not (run.crew and ending.reason == "done"):
            report = report_last_turn(turn, run.id)
        if report is None or (run.stopping and report.question):
            report = Report("interrupted", INTERRUPTED.text, _UNFINISHED)
        if not run.stopping and not run.has_begun(events):  # or it would be retried forever
            run.undelivered, run.inbox = run.inbox, []
        run.report = RunReport.model_validate(report)
        run.settled = max(run.settled, len(events))
        run.stopping, run.answer, run.question = False, None, None
        asked = pending_question(turn)
        if report.question and asked:
            run.status = "paused"
            shown = replace(asked.question, diff=report.question.diff)
            self._open_question(run, replace(asked, question=shown), self.config.answer_seconds)
            return
        run.status = "queued" if run.inbox else "ended"
        run.holds = False
        if self.outbox:
            self.outbox.post(run_ended(run.id, report))

    def _start(self, id: str, directory: Path) -> None:
        last_asked: list[ApprovalAsked] = []

        def listen(event: Event | Progress) -> None:
            if isinstance(event, ApprovalAsked):
                last_asked[:] = [event]
            self.feeds.notify(id, event)

        async def approve(question: Question) -> Answer:
            if question.kind == "network":
                return await self._ask_live(id, last_asked[0])
            if question.kind in ("check", "download") and self.config.agrees_to_start:
                return Answer(True)
            return await pause_for_answer(question)

        with self.editing(id) as run:
            run.status, run.holds = "running", True
        if id not in self.claims:
            self.claims.take(id, directory)
        self.executions[id] = RunExecution(self.config, approve, listen)
        task = asyncio.create_task(self._execute(id))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _execute(self, id: str) -> None:
        report = None
        try:
            events = read_journal(self.stores, id)
            with self.editing(id) as run:
                run.drop_delivered(events)
            if run.has_work(events):
                report = await self.executions[id].run(lambda: self.table.get(id), events)
        except Exception as error:
            report = self._error_report(id, error)
        del self.executions[id]
        if self._closing:
            return
        try:
            events = read_journal(self.stores, id)
        except JumarError as error:
            events, report = [], self._error_report(id, error)
        try:
            with self.editing(id) as run:
                self.finish_execution(run, events, report)
        except JumarError as error:
            self.config.warn(f"Run {id} will resume at the next start. {error}")

    def _error_report(self, id: str, error: Exception) -> Report:
        self.config.warn(f"Run {id}: {describe_error(error)}")
        return Report("harness_error", replace_surrogates(describe_error(error)), _UNFINISHED)

    async def _ask_live(self, id: str, asked: ApprovalAsked) -> Answer:
        """Ask without pausing the run, because a running command is waiting for the answer."""
        try:
            self.live_questions[id] = answer = asyncio.Future[Answer]()
            with self.editing(id) as run:
                self._open_question(run, asked, self.config.network_answer_seconds)
            return await answer
        finally:
            del self.live_questions[id]
            with self.editing(id) as run:
                run.question = None

    def _open_question(self, run: RunRecord, asked: ApprovalAsked, seconds: float) -> None:
        expires_at = time.time() + seconds
        fields = asdict(asked.question) | {"id": asked.id, "expires_at": expires_at}
        run.question = OpenQuestion.model_validate(fields)
        self.question_opened.set()
        if self.outbox:
            self.outbox.post(question_asked(run.id, asked.question, asked.id, expires_at))
