"""Decides whether a turn is done: runs the check, hands failures back, and gives the verdict."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.events import CheckRan, Event, EvidenceGathered, Reminded
from jumar.core.journal_queries import snapshot_before
from jumar.core.protocols.snapshots import FileChange, FileState, Snapshot, changed_paths
from jumar.core.types.checks import CheckRun, Judgement, TestResult
from jumar.core.types.evidence import Evidence
from jumar.core.types.progress import Working
from jumar.util.text import join_truncated
from jumar.util.threads import in_thread
from jumar.verify.check import Check, CheckResult, Phase
from jumar.verify.ecosystems import ECOSYSTEMS, SOURCE_SUFFIXES
from jumar.verify.evidence.comparison import Comparison
from jumar.verify.evidence.earlier_turns import states_before_open_work
from jumar.verify.evidence.gather import add_evidence
from jumar.verify.evidence.trials import TrialRunner
from jumar.verify.evidence.wording import describe_gaming, describe_weak_evidence
from jumar.verify.execution.reuse import upgrade_stored_run
from jumar.verify.goal import broken_by_the_agent
from jumar.verify.protection.attribution import changed_by_other_sessions, deltas_during_checks
from jumar.verify.protection.changes import list_changes
from jumar.verify.protection.guard import ProtectionGuard
from jumar.verify.protection.installed_runners import InstalledRunners
from jumar.verify.protection.kept_tests import KeptTests
from jumar.verify.verdict.current_run import find_current_run, usable_baseline
from jumar.verify.verdict.facts import Facts
from jumar.verify.verdict.feedback import describe_failures
from jumar.verify.verdict.flaky import find_flaky, flipped_tests
from jumar.verify.verdict.judge import judge

_ALWAYS_TESTED = tuple(suffix for each in ECOSYSTEMS if each.runs_inline_tests for suffix in each.suffixes)
_ASK_FOR_PROOF = (
    "Add tests that check the results of this code, and finish the code if it is incomplete. "
    "If no test can tell the new code from the old, as after a refactor, say so and stop."
)


class Evaluator:
    """Runs the check for one turn and hands failures back to the model."""

    def __init__(self, check: Check, guard: ProtectionGuard, rounds: int) -> None:
        self.check = check
        self.guard = guard
        self.goal = check.goal
        self.baseline: CheckRun | None = None
        self.setup_problem = ""
        self.judgement: Judgement | None = None
        self.check_artifacts: set[str] = set()
        """Files that the check writes, which are not the agent's changes."""
        self._facts: Facts | None = None
        """What the latest judgement was drawn from."""
        self._comparison: Comparison | None = None
        self._gathered: tuple[object, Judgement] | None = None
        """The latest judgement that has measured evidence, after what it is about."""
        self._has_asked_for_proof = False
        self._rounds_left = rounds
        self._runners = InstalledRunners(guard.workspace.root)
        self._start: Snapshot | None = None
        self._last: CheckResult | None = None
        """The latest full run, with the files as its reruns left them."""
        self._calls_at_last_run = 0
        self._has_seen_real_run = False
        self._flaky: list[str] | None = None
        """None until the latest full run's flipped tests have been run again."""
        self._rejected_changes: list[dict[str, FileState | None]] = []
        """The agent's changes at each failed round. Repeating one ends the rounds."""

    @property
    def latest(self) -> CheckRun:
        assert self._last
        return self._last.run

    async def take_baseline(self) -> None:
        """Run the check before the agent changes anything."""
        result = await self._run("baseline")
        self.baseline, self._start = result.run, result.after
        self.setup_problem = result.setup_problem
        self.goal = replace(self.goal, broken_earlier=broken_by_the_agent(self.check.log.branch()))
        self.check_artifacts.update(changed_paths(result.before, result.after))
        self._runners.record(result.after)
        self.judgement = await self._judge()

    async def restore_baseline(self, ran: CheckRan, later: Sequence[Event]) -> None:
        """Restore the baseline of a resumed turn. `later` are the events since that run."""
        now = await self.guard.current_snapshot()
        self.baseline = upgrade_stored_run(ran.run)
        self._start = snapshot_before(later, now)
        earlier = [event for event in self.check.log.branch() if event.id <= ran.id]
        self.goal = replace(self.goal, broken_earlier=broken_by_the_agent(earlier))
        self.check_artifacts.update(changed_paths(await self.guard.turn_start_snapshot(), self._start))
        turn = [event for event in self.guard.attribution.turn if event.id <= ran.id]
        self.check_artifacts.update(delta.path for delta in deltas_during_checks(turn))
        self._runners.record(now, until=ran.at)
        rounds_used = sum(isinstance(event, Reminded) and event.kind == "check" for event in later)
        self._rounds_left = max(0, self._rounds_left - rounds_used)
        self._has_asked_for_proof = any(
            isinstance(event, Reminded) and event.kind == "evidence" for event in later
        )

    async def change_goal(self, **changes: bool) -> None:
        self.goal = replace(self.goal, **changes)
        if self.judgement:
            self.judgement = await self._judge()

    async def review(self) -> Reminded | None:
        """Judge the work when the model wants to finish. Return what is wrong if another round could help."""
        judgement = await self.evaluate()
        assert self._last and self._facts
        if self._rounds_left == 0:
            return None
        if judgement.verdict != "failed" and not self._facts.suspicious:
            return await self._ask_for_proof(judgement)
        now = self._last.after
        work = {change.path: now.get(change.path) for change in await self.changes(now)}
        is_old_gaming = judgement.verdict != "failed" and not work  # the model has been told of it
        if work in self._rejected_changes or is_old_gaming:
            return None
        self._rejected_changes.append(work)
        self._rounds_left -= 1
        return Reminded("check", self.describe(judgement))

    async def evaluate(self) -> Judgement:
        """Run the check on the current files and judge the result."""
        assert self.baseline
        self.judgement = None
        run = (await self._run("final")).run
        judgement = await self._judge()
        # A test that changed status may be flaky. Rerun it only if the verdict depends on that.
        assert self._facts
        may_still_fail = self._facts.goal.may_still_fail
        is_decided = run.timed_out or not all(map(may_still_fail, judgement.still_failing))
        if self._flaky is None and not is_decided:
            flipped = flipped_tests(self._facts.baseline, run)
            self._flaky = await find_flaky(run, flipped, self._rerun) if flipped else []
            if flipped:
                judgement = await self._judge()
        self.judgement = judgement
        return judgement

    async def conclude(self, *, may_check: bool) -> tuple[Judgement, list[FileChange]]:
        """Return the verdict on the files as the turn leaves them, and the turn's changes."""
        now = await self.guard.current_snapshot()
        judgement = self.judgement if self._is_unchanged_since_check(now) else None
        if judgement is None and may_check and self.baseline and not self.setup_problem:
            judgement = await self.evaluate()
            assert self._last
            now = self._last.after
        if judgement:
            return await self._with_evidence(judgement, may_run=may_check), await self.changes(now)
        return await self._judge_without_running(now), await self.changes(now)

    async def changes(self, now: Snapshot) -> list[FileChange]:
        """List the agent's changes since the baseline, without the files that the check writes."""
        start = self._start or await self.guard.turn_start_snapshot()
        kept = KeptTests(self.guard.snapshots, start, now)
        theirs = changed_by_other_sessions(self.guard.attribution.turn)
        changes = []
        for change in list_changes(self.guard.snapshots, start, now, self.check.command):
            path = change.path
            if change.role != "runner" and path in self.check_artifacts and path not in self.guard.protected:
                continue
            # A change to the tests bears on what a pass means, whoever made it.
            if path in theirs and change.role == "source" and path not in self.guard.protected:
                continue
            inline = change.role == "source" and self._runs_inline_tests(path) and kept.loses_inline(path)
            changes.append(replace(change, role="test") if inline else change)
        return changes

    def describe(self, judgement: Judgement) -> str:
        """Describe the failures for the model."""
        assert self._facts
        if judgement.verdict != "failed":
            return describe_gaming(self._facts.suspicious)
        return describe_failures(self._facts, judgement, self.check.outputs)

    def _runs_inline_tests(self, path: str) -> bool:
        # Doctests count only where the check runs them.
        tests = self.baseline.tests if self.baseline else ()
        return path.endswith(_ALWAYS_TESTED) or any(test.file == path for test in tests)

    def _is_unchanged_since_check(self, now: Snapshot) -> bool:
        if self._last is None or self._calls_at_last_run != self.guard.calls:
            return False
        return not changed_paths(self._last.after, now)

    async def _judge_without_running(self, now: Snapshot) -> Judgement:
        """A failure stands while the files are as it saw them. A pass does not: commands change more."""
        turn = self.guard.attribution.turn
        if self.baseline is None and (ran := usable_baseline(turn)):  # resumed with no time left
            await self.restore_baseline(ran, self.check.log.events[ran.id :])
        if self.baseline is None:
            return _unverified("The check did not run.")
        current = find_current_run(turn, now, self.check_artifacts)
        if current is None:
            return _unverified("Files changed after the check last ran.")
        self.judgement = None
        self._last, self._flaky = CheckResult(current.run, now, now, reused=True), current.flaky
        judgement = await self._judge()
        if judgement.verdict != "failed":
            return _unverified("The turn ended before the check could run again.")
        # The report shows the latest final run, which may have seen other files.
        self.check.log.record(CheckRan("final", current.run, reused=True))
        return await self._with_evidence(judgement, may_run=False)

    async def _run(self, phase: Phase) -> CheckResult:
        result = await self.check.run(phase, self.guard)
        previous = self._last
        if previous:
            # What the agent has changed is its work, even in a file that the check once wrote.
            self.check_artifacts -= set(changed_paths(previous.after, result.before))
        self._record_artifacts(result)
        if not (previous and result.reused and result.run == previous.run):
            self._flaky = None
        self._last, self._calls_at_last_run = result, self.guard.calls
        return result

    async def _rerun(self, tests: Sequence[TestResult]) -> CheckRun | None:
        full = self._last
        assert full
        result = await self.check.rerun(full.run, tests, self.guard)
        if result is None:
            return None
        self._record_artifacts(result)
        self._last = replace(full, after=result.after, tampered=full.tampered or result.tampered)
        return result.run

    def _record_artifacts(self, result: CheckResult) -> None:
        for delta in result.before.deltas(result.after):
            # After a baseline that was reused, the first real run shows what every run rewrites.
            may_be_artifact = not self._has_seen_real_run and not delta.path.endswith(SOURCE_SUFFIXES)
            if delta.before is None or (may_be_artifact and self._is_untouched(delta.path, result.before)):
                self.check_artifacts.add(delta.path)
        self._has_seen_real_run = self._has_seen_real_run or not result.reused

    def _is_untouched(self, path: str, now: Snapshot) -> bool:
        return self._start is None or self._start.get(path) == now.get(path)

    async def _judge(self) -> Judgement:
        last = self._last
        assert self.baseline and last
        tampering = ["The check itself changed a protected path."] if last.tampered else []
        if paths := self._runners.changed(last.after):
            tampering.append(f"The installed test runner changed: {join_truncated(paths, 3)}.")
        # Judge the files as the check found them: one that it then removed still had its effect.
        changes = await self.changes(last.before)
        start = self._start or await self.guard.turn_start_snapshot()
        adds_only_tests = {change.role for change in changes} == {"test"}
        earlier = states_before_open_work(self.check.log.branch(), includes_weak=adds_only_tests)
        self._comparison = Comparison(
            self.guard.snapshots, start, last.before, changes, self.baseline, last.run, earlier
        )
        root = self.guard.workspace.root
        facts = self._comparison.facts(self.check.command, self.goal, root, self._flaky or (), self.guard)
        self._facts = replace(facts, tampering=tampering)
        return judge(self._facts)

    async def _with_evidence(self, judgement: Judgement, *, may_run: bool) -> Judgement:
        """Add the evidence to the latest judgement. It is gathered once for each state of the files."""
        assert self._comparison and self._last
        comparison, check = self._comparison, self.check
        subject = (judgement, self._last.run, comparison.changes)
        if self._gathered and self._gathered[0] == subject:
            return self._gathered[1]
        async with contextlib.AsyncExitStack() as stack:

            async def open_trials() -> TrialRunner:
                check.log.emit(Working("Gathering evidence"))
                copy = await stack.enter_async_context(check.open_copy())
                trials = TrialRunner(
                    copy, check.command, comparison.files, keeps_going=self.goal.allows_failures
                )
                await in_thread(lambda: trials.copy_bytecode(check.bytecode))
                return trials

            judgement = await add_evidence(
                judgement,
                comparison,
                open_trials if may_run else None,
                check.evidence_seconds,
                self.goal.require,
            )
        if judgement.evidence and judgement.evidence.seconds:
            check.log.record(EvidenceGathered(judgement.evidence))
            self._gathered = subject, judgement
        return judgement

    async def _ask_for_proof(self, judgement: Judgement) -> Reminded | None:
        """Hand weak evidence back once, if the user wants proof or the model's own tests miss its code."""
        assert self._facts
        goal = self.goal
        has_written_tests = any(change.role == "test" for change in self._facts.changes)
        required = goal.require or (
            "proven" if goal.asks_for_tests else "covered" if has_written_tests else None
        )
        if required is None or self._has_asked_for_proof or judgement.verdict != "verified":
            return None
        judgement = await self._with_evidence(judgement, may_run=True)
        assert judgement.evidence
        if judgement.meets(required) or not judgement.evidence.is_weak:
            return None
        self._has_asked_for_proof = True
        return Reminded("evidence", f"{describe_weak_evidence(judgement.evidence)}\n{_ASK_FOR_PROOF}")


def _unverified(reason: str) -> Judgement:
    return Judgement("unverified", reason, evidence=Evidence("unknown", reason))
