"""The queue, and each run's way from it to a pause or an end."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from jumar.checkpoints.stores import Stores
from jumar.core.events import ApprovalAsked, Event
from jumar.core.journal_queries import last_turn
from jumar.core.log import branch
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.checks import Judgement
from jumar.core.types.progress import Progress
from jumar.frontends.service.config import ServiceConfig
from jumar.frontends.service.directory_claims import Claims
from jumar.frontends.service.event_feed import Feeds
from jumar.frontends.service.reconcile import has_begun, has_work, journal_of, new_ending, strike_heard
from jumar.frontends.service.run_table import Run, Table
from jumar.frontends.service.schemas import OpenQuestion, RunReport, RunSummary, RunView
from jumar.frontends.service.work import Work
from jumar.frontends.shared.wording import explain
from jumar.integrations.webhooks.messages import question_asked, run_ended
from jumar.integrations.webhooks.outbox import Outbox
from jumar.integrations.webhooks.webhook import pause_for_answer
from jumar.permissions.approvals import pending_question
from jumar.session.report import Report, report_last_turn
from jumar.session.turn.turn import INTERRUPTED
from jumar.util.errors import JumarError
from jumar.util.text import replace_surrogates

_UNFINISHED = Judgement("unverified", "The turn did not come to its end.")


class Runner:
    def __init__(self, config: ServiceConfig, table: Table, stores: Stores) -> None:
        self.config, self.table, self.stores = config, table, stores
        self.outbox = Outbox(table.db, config.receiver, config.warn) if config.receiver else None
        self.feeds = Feeds(stores, self.view_of)
        self.claims = Claims()
        self.queue: dict[str, Path] = {}
        self.working: dict[str, Work] = {}
        self.live_questions: dict[str, asyncio.Future[Answer]] = {}
        self.asked = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = False

    def view_of(self, id: str) -> RunView:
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
    def editing(self, run: Run | str) -> Iterator[Run]:
        """The change and its webhooks are stored together or not at all. The queue then follows suit."""
        with self.table.transaction():
            run = self.table.get(run) if isinstance(run, str) else run
            was, held = run.status, run.holds
            yield run
            if run.status == "queued" and was != "queued":
                run.queued_at, run.report = time.time(), None
            self.table.save(run)
        if run.status == "queued":
            self.queue.setdefault(run.id, Path(run.workspace))
        else:
            self.queue.pop(run.id, None)
        if held and not run.holds:
            self.claims.release(run.id)
        self.feeds.tell(run.id)
        asyncio.get_running_loop().call_soon(self.dispatch)

    def recover(self) -> None:
        """Take up what the last process left."""
        for id in self.table.unended():
            run = self.table.get(id)
            if run.holds:
                self.claims.take(id, Path(run.workspace))
            if run.status != "paused":
                with self.editing(run):
                    run.status, run.question = "queued", None  # the command that asked is gone

    def dispatch(self) -> None:
        """Turns that are under way come first. No run overtakes one that waits for the same folder."""
        if self._closing or len(self.working) >= self.config.max_running:
            return
        passed = Claims()
        for id, folder in sorted(self.queue.items(), key=lambda item: item[0] not in self.claims):
            if len(self.working) >= self.config.max_running:
                break
            if id in self.claims or not (self.claims.holder(folder) or passed.holder(folder)):
                self._begin(id, folder)
            else:
                passed.take(id, folder)

    async def aclose(self) -> None:
        """The runs go on at the next start."""
        self._closing = True
        for work in self.working.values():
            work.stop()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def settle(self, run: Run, events: Sequence[Event], report: Report | None = None) -> None:
        """Bring a run that is being edited to rest, and say so. With no report, the journal speaks."""
        strike_heard(run, events)
        ending, turn = new_ending(run, events), last_turn(branch(events))
        if report is None and ending and not (run.crew and ending.reason == "done"):
            report = report_last_turn(turn, run.id)
        if report is None or (run.stopping and report.question):
            report = Report("interrupted", INTERRUPTED.text, _UNFINISHED)
        if report.reason == "rejected" and run.answer and run.answer.expired:
            report = replace(report, text=f"Nobody answered in time. {report.text}")
        if not run.stopping and not has_begun(run, events):  # or it would be tried again without end
            run.undelivered, run.inbox = run.inbox, []
        run.report = RunReport.model_validate(report)
        run.settled = max(run.settled, len(events))
        run.stopping, run.answer, run.question = False, None, None
        if report.question and (asked := pending_question(turn)):
            run.status = "paused"
            shown = replace(asked.question, diff=report.question.diff)
            self._put_question(run, replace(asked, question=shown), self.config.answer_seconds)
            return
        run.status, run.holds = "queued" if run.inbox else "ended", False
        if self.outbox:
            self.outbox.post(run_ended(run.id, report))

    def _begin(self, id: str, folder: Path) -> None:
        last_asked: list[ApprovalAsked] = []

        def listen(news: Event | Progress) -> None:
            if isinstance(news, ApprovalAsked):
                last_asked[:] = [news]
            self.feeds.tell(id, news)

        async def approve(question: Question) -> Answer:
            if question.kind == "network":
                return await self._ask_live(id, last_asked[0])
            if question.kind in ("check", "download") and self.config.agrees_to_start:
                return Answer(True)
            return await pause_for_answer(question)

        with self.editing(id) as run:
            run.status, run.holds = "running", True
        if id not in self.claims:
            self.claims.take(id, folder)
        self.working[id] = Work(self.config, approve, listen)
        self._tasks.add(task := asyncio.create_task(self._drive(id)))
        task.add_done_callback(self._tasks.discard)

    async def _drive(self, id: str) -> None:
        report = None
        try:
            events = journal_of(self.stores, id)
            with self.editing(id) as run:
                strike_heard(run, events)
            if has_work(run, events):
                report = await self.working[id].do(lambda: self.table.get(id), events)
        except Exception as error:
            report = self._failed(id, error)
        del self.working[id]
        if self._closing:
            return
        try:
            events = journal_of(self.stores, id)
        except JumarError as error:
            events, report = [], self._failed(id, error)
        try:
            with self.editing(id) as run:
                self.settle(run, events, report)
        except JumarError as error:
            self.config.warn(f"Run {id} is taken up again at the next start. {error}")

    def _failed(self, id: str, error: Exception) -> Report:
        self.config.warn(f"Run {id}: {(fault := explain(error))}")
        return Report("harness_error", replace_surrogates(fault), _UNFINISHED)

    async def _ask_live(self, id: str, asked: ApprovalAsked) -> Answer:
        """A running command waits for this one, so the run cannot pause."""
        try:
            self.live_questions[id] = answer = asyncio.Future[Answer]()
            with self.editing(id) as run:
                self._put_question(run, asked, self.config.network_answer_seconds)
            return await answer
        finally:
            del self.live_questions[id]
            with self.editing(id) as run:
                run.question = None

    def _put_question(self, run: Run, asked: ApprovalAsked, seconds: float) -> None:
        expires_at = time.time() + seconds
        facts = asdict(asked.question) | {"id": asked.id, "expires_at": expires_at}
        run.question = OpenQuestion.model_validate(facts)
        self.asked.set()
        if self.outbox:
            self.outbox.post(question_asked(run.id, asked.question, asked.id, expires_at))
