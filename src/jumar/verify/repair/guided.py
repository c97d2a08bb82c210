"""The repair loop: locate the bug, search for a single edit, ask the model, and keep the best that passes."""

import contextlib
import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.budget import LimitReached, MeteredModel
from jumar.core.events import Notice, RepairTried
from jumar.core.log import EventLog
from jumar.core.types.checks import TestResult
from jumar.core.types.progress import Working
from jumar.util.text import join_truncated, pluralize
from jumar.util.waiting import WorkTimeout, seconds_left
from jumar.verify.evaluator import Evaluator
from jumar.verify.repair.apply import Applier
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.choice import Chooser, Ranked
from jumar.verify.repair.locate import Located, locate
from jumar.verify.repair.prompts import describe_unit
from jumar.verify.repair.proposals import ModelProposals
from jumar.verify.repair.schedule import Schedule
from jumar.verify.repair.search import EditSearch, Finding, trial_of
from jumar.verify.repair.source import CodeUnit
from jumar.verify.repair.suspects import Suspect, failing_tests

_MAX_SECONDS_IN_DOUBT = 20
_SECONDS_TO_FINISH = 10
_SECONDS_TO_RETRY = 25
_MAX_SHOWN_UNITS = 2


class GuidedRepair:
    """Fixes failing tests one small change at a time. Close it, since it holds a scratch copy."""

    def __init__(self, model: MeteredModel, evaluator: Evaluator) -> None:
        self._metered = model
        self._evaluator = evaluator
        self._applier = Applier(evaluator)
        self._failing_at_first = self._failing_tests
        self._resources = contextlib.AsyncExitStack()
        self._located: Located | None = None
        self._suspects: Sequence[Suspect] = ()
        self._kept: list[Finding] = []
        self._doubted: set[Finding] = set()

    @property
    def rewritten(self) -> list[str]:
        return [finding.suspect.statement.unit.place for finding in self._kept]

    @property
    def to_review(self) -> list[str]:
        """The places of the kept changes that are unusual, or have rivals."""
        return [each.suspect.statement.unit.place for each in self._kept if each in self._doubted]

    @property
    def failing(self) -> list[str]:
        """The failing tests that it can work on, as of the last change that it kept."""
        return [test.id for test in self._failing_tests]

    @property
    def _failing_tests(self) -> list[TestResult]:
        goal, tests = self._evaluator.goal, failing_tests(self._applier.run)
        return [test for test in tests if not goal.targets or not goal.may_still_fail(test.id)]

    @property
    def _log(self) -> EventLog:
        """The log of the evaluator's current check, which decides the agent that events belong to."""
        return self._evaluator.check.log

    @property
    def _model(self) -> MeteredModel:
        return replace(self._metered, log=self._log)

    @property
    def _spare_seconds(self) -> float:
        """How long a finding may wait, and still be checked within the run's time limit."""
        return seconds_left() - _SECONDS_TO_FINISH - 3 * self._applier.run.seconds

    async def aclose(self) -> None:
        self._located = None
        await self._resources.aclose()

    async def run(self) -> None:
        """Continue until no test fails, or nothing more helps."""
        while self.failing and await self.fix_one():
            pass

    async def find_suspects(self) -> Located:
        """Rank the code that the failing tests reach. The next fix starts from this ranking."""
        if self._located is None:
            self._log.emit(Working("Tracing the failing tests"))
            self._located = await locate(
                self._evaluator, self._applier.run, self._failing_tests, self._resources
            )
            self._suspects = self._located.suspects
        return self._located

    def describe_suspects(self) -> str:
        """Show the likeliest code to a model that goes on with tools, and would not think to read it."""
        rows: dict[CodeUnit, int] = {}
        for suspect in self._suspects if self.failing else ():
            rows.setdefault(suspect.statement.unit, suspect.statement.rows.start)
        shown = [describe_unit(unit, row) for unit, row in list(rows.items())[:_MAX_SHOWN_UNITS]]
        return "\n\n".join(["The bug is most likely in this code.", *shown]) if shown else ""

    async def fix_one(self) -> bool:
        """Alternate between the search and the model until a change is kept, and return whether one was."""
        try:
            return await self._fix(await self.find_suspects())
        except OSError as error:  # as when an altered version of the code deletes its surroundings
            self._log.record(Notice(f"Guided repair cannot go on in its scratch copy: {error}"))
            return False
        finally:
            await self.aclose()

    async def _fix(self, located: Located) -> bool:
        if not located.suspects:
            self._log.record(Notice("Guided repair found no function that the failing tests reach."))
            return False
        search = EditSearch(located)
        proposals = ModelProposals(located, search)
        chooser = Chooser(located)
        schedule = Schedule(test_hangs=located.suspects[0].test.unfinished)
        findings: list[Finding] = []
        in_doubt_since = math.inf
        while step := schedule.next_step(
            can_search=not search.is_exhausted, can_ask=proposals.has_more, in_doubt=bool(findings)
        ):
            started = time.monotonic()
            if step == "search":
                findings += await self._search(search, schedule.search_seconds(in_doubt=bool(findings)))
            else:
                try:
                    findings += await self._ask(proposals, self._spare_seconds if findings else math.inf)
                except LimitReached:
                    if await self._keep_best(located, chooser, findings, takes_any=True):
                        return True
                    raise
            schedule.record(step, time.monotonic() - started)
            takes_any = time.monotonic() - in_doubt_since >= _MAX_SECONDS_IN_DOUBT or self._spare_seconds <= 0
            if await self._keep_best(located, chooser, findings, takes_any=takes_any):
                return True
            in_doubt_since = min(in_doubt_since, time.monotonic()) if findings else math.inf
        return await self._keep_best(located, chooser, findings, takes_any=True)

    async def _search(self, search: EditSearch, seconds: float) -> list[Finding]:
        unit, before = self._suspects[0].statement.unit, len(search.tried)
        self._log.emit(Working("Trying single edits"))
        findings = await search.run(seconds)
        if not findings and len(search.tried) > before:
            tried = pluralize(len(search.tried) - before, "single edit")
            self._log.record(RepairTried(unit.source.path, unit.name, False, "none passes", tried))
        return findings

    async def _ask(self, proposals: ModelProposals, seconds: float) -> list[Finding]:
        """Ask the model once. A request that takes longer than `seconds` is dropped."""
        with contextlib.suppress(TimeoutError):
            async with WorkTimeout(seconds):
                return await proposals.ask(self._model)
        return []

    async def _keep_best(
        self, located: Located, chooser: Chooser, findings: list[Finding], *, takes_any: bool
    ) -> bool:
        """Check the findings, the best first, until one is kept. Those that fail leave the list.

        Unless `takes_any` is set, a doubtful one that few tests run waits for a better one.
        """
        while findings:
            most = max(len(finding.outcome.fixed) for finding in findings)
            ranked = await chooser.rank(
                [each for each in findings if len(each.outcome.fixed) == most], self._model
            )
            if not ranked:
                self._reject_implausible(findings, most)
                continue
            best = ranked[0].finding
            is_well_tested = ranked[0].is_well_tested and best.outcome.is_complete
            if not (ranked[0].is_sure or is_well_tested or takes_any):
                return False
            if await self._apply(best):
                self._mention_rivals(ranked)
                await self._undo_needless_changes(located)
                return True
            findings.remove(best)
            if located.testbed and self._applier.broken and findings:
                await located.testbed.guard_with(self._applier.broken[:5])
                trials = [trial_of(each.suspect, each.candidate) for each in findings]
                outcomes = await located.testbed.run(trials, _SECONDS_TO_RETRY)
                findings[:] = [
                    each for each, outcome in zip(findings, outcomes, strict=False) if outcome.helps
                ]
        return False

    def _reject_implausible(self, findings: list[Finding], fixed: int) -> None:
        """Remove the findings that fix this many tests."""
        first = next(each for each in findings if len(each.outcome.fixed) == fixed)
        reason = "it passes, but seems only to suit the tests"
        unit = first.suspect.statement.unit
        self._log.record(RepairTried(unit.source.path, unit.name, False, reason, first.candidate.quote()))
        findings[:] = [each for each in findings if len(each.outcome.fixed) != fixed]

    async def _apply(self, finding: Finding) -> bool:
        candidate, source = finding.candidate, finding.candidate.source
        rejection = await self._applier.apply(source.path, source.data, candidate.content)
        reason = rejection or f"{pluralize(len(self._applier.run.ids('failed')), 'failing test')} left"
        name = finding.suspect.statement.unit.name
        self._log.record(RepairTried(source.path, name, rejection is None, reason, candidate.quote()))
        if rejection is None:
            self._kept.append(finding)
            self._suspects = ()
        return rejection is None

    def _mention_rivals(self, ranked: Sequence[Ranked]) -> None:
        best, *others = (each.finding for each in ranked)
        # A change that fixes other tests is for another bug.
        rivals = [
            _quote_with_place(each.candidate) for each in others if each.outcome.fixed == best.outcome.fixed
        ]
        if rivals or not ranked[0].is_sure:
            self._doubted.add(best)
        if not ranked[0].is_sure:
            self._log.record(Notice("This change passes, but is an unusual one, so review it."))
        if rivals:
            text = (
                f"Other changes also pass the tests near this one, so review it: {join_truncated(rivals, 3)}."
            )
            self._log.record(Notice(text))

    async def _undo_needless_changes(self, located: Located) -> None:
        """A later change may fix the bug that an earlier one only hid."""
        if not located.testbed or self.failing or len(self._kept) < 2:
            return
        last = self._kept[-1].candidate
        files = {last.source.path: last.content}
        for earlier in self._kept[:-1]:
            path = earlier.candidate.source.path
            source = located.sources.file(path)
            now = files.get(path) or (source.data if source else b"")
            undone = earlier.candidate.undone_in(now)
            if not (source and undone):
                continue
            originals = {path: source.data, last.source.path: last.source.data}
            if await located.testbed.all_pass(self._failing_at_first, originals, files | {path: undone}):
                rejection = await self._applier.apply(path, now, undone, must_gain=False)
                change, name = f"undoing {earlier.candidate.quote()}", earlier.suspect.statement.unit.name
                self._log.record(
                    RepairTried(path, name, not rejection, rejection or "it is not needed", change)
                )
                if not rejection:
                    files[path] = undone
                    self._kept.remove(earlier)


def _quote_with_place(candidate: Candidate) -> str:
    return f"{candidate.quote()} at {candidate.source.path}:{candidate.rows.start + 1}"
