"""A turn as several attempts at once, each a session in a copy. The first that is verified is applied."""

import asyncio
import contextlib
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.batch.batch import refuse_one_session_flags
from jumar.batch.changes import Changes, watch_changes
from jumar.batch.commands import NullJournal
from jumar.batch.copies import empty_copy, sweep_copies
from jumar.batch.redirection import retarget
from jumar.bootstrap.trust import find_places, find_settings, resolve_trust
from jumar.checkpoints.workspace_copy import merge_changes
from jumar.config.project_records import ProjectRecord
from jumar.core.budget import Budget, StopResult
from jumar.core.events import CheckRan, Event, ModelReplied, Notice, Reminded, TurnStarted
from jumar.core.log import EventLog
from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import Judgement
from jumar.core.types.messages import Image, Message
from jumar.core.types.progress import Progress, Retrying, WarningMessage, Working
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import NOBODY, Approvals
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.session.turn.turn import Turn
from jumar.util.errors import JumarError, UsageError
from jumar.util.text import join_truncated
from jumar.verify.evaluator import Evaluator

MOST_ATTEMPTS = 16
_LIMITS = ("max_budget", "max_tokens", "max_turns")


class Attempts(Session):
    """`options.model` may name several models, with commas between them. The attempts take them in turn."""

    def __init__(self, options: SessionConfig, count: int) -> None:
        names = options.model.split(",") if isinstance(options.model, str) else []
        self._models = [name.strip() for name in names if name.strip()]
        self._count = count
        _refuse_bad_usage(options, count, self._models)
        super().__init__(replace(options, model=self._models[0]) if self._models else options)

    def _new_turn(self, main: AgentRunner) -> Turn:
        return _Contest(main, self._count, self._models)


class _Attempt(Session):
    def __init__(self, options: SessionConfig, budget: Budget) -> None:
        super().__init__(options)
        self._shared = budget

    def _new_turn(self, main: AgentRunner) -> Turn:
        return _TurnWithin(main, self._shared)


class _TurnWithin(Turn):
    def __init__(self, main: AgentRunner, budget: Budget) -> None:
        super().__init__(main)
        self._shared = budget

    def _budget(self, counted: Sequence[Event]) -> Budget:
        return Budget(within=self._shared)


class _Verdict(Evaluator):
    unapplied: Judgement | None = None
    """Why the workspace is as it was. The check is then not run there, since it might leave files."""

    async def conclude(self, *, may_check: bool) -> tuple[Judgement, list[FileChange]]:
        return (self.unapplied, []) if self.unapplied else await super().conclude(may_check=may_check)


class _Tried(Struct, frozen=True):
    number: int
    report: Report
    changes: Changes | None = None

    @property
    def verified(self) -> bool:
        """One that was cut short while the check passed all along has not done the work."""
        return self.report.verdict == "verified" and (self.report.done or bool(self.report.judgement.fixed))


class _Contest(Turn):
    def __init__(self, main: AgentRunner, count: int, models: Sequence[str]) -> None:
        super().__init__(main)
        assert main.parts.check
        self._evaluator = self._verdict = _Verdict(main.parts.check, main.parts.guard, 0)
        self._count, self._models = count, models
        self._asking = asyncio.Lock()
        self._prompt = ""

    async def start(
        self, prompt: str, images: Sequence[Image] = (), message_id: str = "", verbatim: bool = False
    ) -> None:
        self._prompt = prompt  # to `fix`, none is not the same as the one that the journal gets instead
        await super().start(prompt, images, message_id, verbatim)

    async def _work(self, turn: Sequence[Event]) -> StopResult:
        asked, parts = turn[0], self._parts
        assert isinstance(asked, TurnStarted)
        self._verdict.unapplied = Judgement("unverified", "No attempt was verified, so nothing was applied.")
        if parts.site.confinement.folders:
            self._log.show(WarningMessage("The settings' other writable folders are shared by all attempts."))
        # In a copy they would pass for new files that no agent has touched.
        if untrusted := [*parts.mcp.untrusted, *(parts.hooks.untrusted() if parts.hooks else ())]:
            raise UsageError(
                f"The scripts of {join_truncated(untrusted)} have changed. Look at them, and pass --trust."
            )
        sweep_copies(parts.record.state)
        all_options = await self._options_of_each(asked.prompt)
        tried: list[_Tried] = []
        with contextlib.ExitStack() as copies:
            async with contextlib.AsyncExitStack() as watches:
                running = [
                    asyncio.create_task(self._attempt(number, options, asked, copies, watches))
                    for number, options in enumerate(all_options, 1)
                ]
                try:
                    for ended in asyncio.as_completed(running):
                        tried.append(await ended)
                        if tried[-1].verified:
                            break
                finally:
                    for task in running:
                        task.cancel()
                    await asyncio.gather(*running, return_exceptions=True)
                return await self._apply(tried[-1]) if tried[-1].verified else self._give_up(tried)

    async def _options_of_each(self, prompt: str) -> list[SessionConfig]:
        """A copy has what the user has granted the original, and no more."""
        parts, recorded = self._parts, len(self._log.events)
        root, state, given = parts.site.root, parts.record.state, replace(self._options, trust=False)
        quiet = EventLog(NullJournal())
        found, places = find_settings(given, root, state, quiet.show), find_places(given, root, state)
        allowed = [] if parts.settings.managed_rules_only else ProjectRecord(state, root, "allow").read()
        await self._main.recall(prompt)
        memories = [event.text for event in self._log.events[recorded:] if isinstance(event, Reminded)]
        options = replace(
            given,
            trust=await resolve_trust(given, found, places, Approvals(None, quiet), quiet.show),
            allowed_tools=[*given.allowed_tools, *allowed],
            append_system_prompt="\n\n".join([given.append_system_prompt, *memories]).strip(),
            check=parts.check and parts.check.command,
            approver=self._approve,
            memory=False,
            max_seconds=None,
        )
        models = [await parts.models.get(name) for name in self._models] or [parts.models.main]
        return [replace(options, model=models[number % len(models)]) for number in range(self._count)]

    async def _approve(self, question: Question) -> Answer:
        if question.kind in ("check", "trust"):  # these were settled for the original
            return Answer(question.kind == "check")
        async with self._asking:
            approver = self._options.approver
            return await approver(question) if approver else Answer(False, NOBODY)

    async def _attempt(
        self,
        number: int,
        options: SessionConfig,
        asked: TurnStarted,
        copies: contextlib.ExitStack,
        watches: contextlib.AsyncExitStack,
    ) -> _Tried:
        site, session, outcome = self._parts.site, None, "cancelled."
        try:
            copy = copies.enter_context(empty_copy(site.root.name, options, keep_session=True))
            await copy.fill(site.root, site.workspace.can_read, link=True)
            changes = await watches.enter_async_context(watch_changes(copy, site.root))
            async with _Attempt(copy.options, self._parts.budget) as session:
                prompt = retarget(self._prompt, site.root, copy.root)
                report = await session.run(prompt, lambda news: self._hear(number, news), images=asked.images)
            outcome = f"{report.verdict}. {report.judgement.reason if report.answered else report.text}"
            return _Tried(number, report, changes)
        except (JumarError, OSError) as error:
            outcome = f"could not run. {error}"
            return _Tried(
                number, Report("harness_error", str(error), Judgement("unverified", "Nothing ran."))
            )
        finally:
            model = options.model.info.name if options.model and not isinstance(options.model, str) else ""
            where = f" See: jumar show {session.id[:8]}" if session and session.journal.exists() else ""
            self._log.show(WarningMessage(f"Attempt {number} ({model}): {outcome}{where}"))

    def _hear(self, number: int, news: Event | Progress) -> None:
        match news:
            case ModelReplied():  # what it cost is this session's too
                spent = replace(news, message=Message("assistant", ()))
                self._log.of_agent(f"attempt {number}#{number}").record(spent)
                if names := [call.name for call in news.message.calls]:
                    self._log.show(Working(f"Attempt {number}: {join_truncated(names)}"))
            case Working(label=label):
                self._log.show(replace(news, label=f"Attempt {number}: {label}"))
            case Retrying():
                self._log.show(news)
            case Notice(text=text) if not any(
                isinstance(e, Notice) and e.text == text for e in self._log.events
            ):
                self._log.show(WarningMessage(text))

    async def _apply(self, winner: _Tried) -> StopResult:
        report, changes = winner.report, winner.changes
        assert changes and report.before
        deltas = await changes.deltas(report)
        # The verdict is that of the workspace itself, which may have changed meanwhile.
        await self._verdict.recall_baseline(self._log.record(CheckRan("baseline", report.before)), ())
        guard = self._parts.guard
        await guard.before_call()
        current = await guard.begin_work()
        refused = merge_changes(
            deltas, changes.tracker, guard.workspace, guard.snapshots, current, all_or_nothing=True
        )
        await guard.after_call()
        if refused:
            (patch := self._parts.outputs.new_path("attempt").with_suffix(".diff")).write_bytes(
                changes.patch(deltas).encode()
            )
            listed = join_truncated([f"{path} ({why})" for path, why in refused.items()])
            text = f"Attempt {winner.number} was verified, but not applied: {listed}. Its patch is {patch}."
            self._verdict.unapplied = Judgement("unverified", text)
            return StopResult("unverified", text)
        self._verdict.unapplied, self._structured = None, report.structured
        self._log.show(
            WarningMessage(f"Attempt {winner.number} {'was applied' if deltas else 'changed nothing'}.")
        )
        self._log.record(Reminded("attempts", f"Another agent did this, and reported: {report.text}"))
        return StopResult("done", report.text)

    def _give_up(self, tried: Sequence[_Tried]) -> StopResult:
        reports = [each.report for each in tried]
        text = "No attempt was verified. The workspace is unchanged."
        failed = any(report.verdict == "failed" for report in reports)
        self._verdict.unapplied = Judgement("failed" if failed else "unverified", text)
        limited = next((report for report in reports if report.reason in _LIMITS), None)
        if limited or not any(report.answered for report in reports):
            first = limited or reports[0]
            return StopResult(
                "unverified" if first.reason == "paused" else first.reason, f"{first.text} {text}"
            )
        return StopResult("check_failed" if failed else "unverified", text)


def _refuse_bad_usage(options: SessionConfig, count: int, models: Sequence[str]) -> None:
    if not 1 <= count <= MOST_ATTEMPTS:
        raise UsageError(f"--attempts takes a number from 1 to {MOST_ATTEMPTS}, not {count}.")
    if len(models) > count:
        raise UsageError(f"--model names {len(models)} models, so give at least --attempts {len(models)}.")
    if not options.check and not options.fix:
        raise UsageError("Attempts are judged by a check. Give --check CMD, or use jumar fix.")
    if options.add_dirs or options.permission_mode == "plan":
        flag = "--add-dir" if options.add_dirs else "--permission-mode plan"
        raise UsageError(f"{flag} cannot go with --attempts, each of which changes only its own copy.")
    refuse_one_session_flags(replace(options, session_id=None), "--attempts")
