"""The runs that measure a change: its coverage, its tests on the old code, and deliberate breakages."""

import time
from collections.abc import Collection, Sequence

from jumar.core.types.checks import CheckRun, TestResult
from jumar.verify.evidence.breakages import Breakage, plan_breakages
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.coverage import Coverage
from jumar.verify.evidence.failures import FailureKind, failure_kinds
from jumar.verify.evidence.selection import related_tests
from jumar.verify.evidence.statements import Statement
from jumar.verify.evidence.trials import TrialRunner

MIN_BREAKAGES = 3
"""So many are tried whatever the budget, since the level rests on them."""
MAX_BREAKAGES = 40
_MAX_SUITE_SECONDS = 30
"""A longer suite is traced whole only if the budget allows."""
_FIRST_RUN_SECONDS = 60


class CannotMeasure(Exception):
    """The tests do not run in the scratch copy as they did in the check."""


class Experiments:
    """Runs the experiments for one change, and holds what they found."""

    def __init__(
        self,
        trials: TrialRunner,
        run: CheckRun,
        files: Sequence[ChangedFile],
        code: Sequence[ChangedFile],
        own: Sequence[TestResult],
        deadline: float,
    ) -> None:
        """`code` are the files to cover and to break, and `own` the tests that the change adds or fixes."""
        self._trials, self._run, self._files, self.code, self._deadline = trials, run, files, code, deadline
        self._own = own
        self.passing = [test for test in run.tests if test.status == "passed"]
        self._stages = [own, related_tests(self.passing, own, files), self.passing]
        self._attempted: set[str] = set()
        self._limit = _FIRST_RUN_SECONDS + 3 * run.seconds
        self._traced_seconds = 0.0
        self.coverage = Coverage(code)
        self.traced: list[TestResult] = []
        """The tests that have passed in the copy, with their coverage recorded."""
        self.on_old_code: dict[str, FailureKind] = {}
        self.noticed: list[tuple[Breakage, Collection[FailureKind]]] = []
        self.unnoticed: list[Breakage] = []
        self.untried: list[Breakage] = []

    @property
    def untraced_count(self) -> int:
        return len(self.passing) - len(self._attempted)

    async def measure_coverage(self) -> None:
        """Trace the change's own tests, and then more, for as long as a changed statement has not run."""
        await self._trace_more(must=True)
        while self.coverage.unreached and await self._trace_more(must=self._run.seconds < _MAX_SUITE_SECONDS):
            pass
        if self.coverage.measured and not self.coverage.reached and self._may_run_a_build():
            self._trials.selects = False
            await self._trace(self.passing)

    async def run_on_old_code(self) -> None:
        """Run the change's own tests with every source file as it was, or else the tests that reach it."""
        sources = [file for file in self._files if file.role == "source"]
        own = {test.id for test in self._own}
        tests = [test for test in self.traced if test.id in own]
        if self.passing and not tests:
            tests = self._reaching(self.coverage.statements)
        run = await self._trials.run({file.path: file.old for file in sources}, tests, self._limit)
        added = b"".join(file.new_lines[row] for file in sources for row in sorted(file.changed_rows))
        self.on_old_code = self._new_failures(run, added)

    async def break_the_change(self) -> None:
        longest = 0.0
        for breakage in plan_breakages(self.code, self.coverage.statements):
            if breakage.statements and set(breakage.statements) <= set(self.coverage.unreached):
                continue  # these lines are reported as untested
            if breakage.is_revert and self.coverage.reached and not self.on_old_code:
                continue  # the tests pass with everything reverted, so this would say nothing new
            tried = len(self.noticed) + len(self.unnoticed)
            if tried >= MAX_BREAKAGES or (tried >= MIN_BREAKAGES and not self._has_time(longest)):
                self.untried.append(breakage)
                continue
            started = time.monotonic()
            kinds = set((await self._try(breakage)).values())
            longest = max(longest, time.monotonic() - started)
            if not kinds:
                self.unnoticed.append(breakage)
            elif kinds != {"missing name"}:
                self.noticed.append((breakage, kinds))

    async def _try(self, breakage: Breakage) -> dict[str, FailureKind]:
        """Run the tests that reach a breakage until one fails, the change's own first."""
        if self.on_old_code and self._is_the_old_code(breakage):
            return self.on_old_code
        versions = {breakage.file.path: breakage.content}
        removed = (breakage.file.new or b"")[breakage.start : breakage.end] if breakage.is_revert else b""
        own, done = {test.id for test in self._own}, set[str]()
        while True:
            tests = [test for test in self._reaching(breakage.statements) if test.id not in done]
            tests = [test for test in tests if test.id in own] or tests
            if tests or not self.passing:
                run = await self._trials.run(versions, tests, self._limit, fails_fast=self._can_fail_fast)
                failures = self._new_failures(run, removed)
                if failures or not self.passing:
                    return failures
                done.update(test.id for test in (*tests, *run.tests))
            elif not await self._trace_more(must=False):
                return {}

    @property
    def _can_fail_fast(self) -> bool:
        """Not if a known failure could stop a run of the whole check before the test that would notice."""
        return not self._run.ids("failed")

    def _is_the_old_code(self, breakage: Breakage) -> bool:
        sources = [file for file in self._files if file.role == "source" and file.hunks]
        return breakage.is_revert and sources == [breakage.file] and len(breakage.file.hunks) == 1

    def _new_failures(self, run: CheckRun, removed_code: bytes) -> dict[str, FailureKind]:
        """Leave out the tests that fail in the copy even with the change whole."""
        traced = {test.id for test in self.traced}
        unreliable = {*self._run.ids("failed"), *(self._attempted - traced)}
        return {
            name: kind for name, kind in failure_kinds(run, removed_code).items() if name not in unreliable
        }

    def _reaching(self, statements: Sequence[Statement]) -> list[TestResult]:
        reached = [ids for statement, ids in self.coverage.reached.items() if statement in statements]
        wanted = set[str]().union(*reached)
        return [test for test in self.traced if test.id in wanted or not reached]

    def _has_time(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self._deadline

    async def _trace_more(self, *, must: bool) -> bool:
        """Trace the next wider set of tests, if it `must` or has the time. Return whether there was one."""
        if not self.passing:  # with no results for each test, the whole check is the only set
            return not self._traced_seconds and await self._trace([])
        for stage in self._stages:
            if tests := [test for test in stage if test.id not in self._attempted]:
                expected = self._run.seconds * len(tests) / len(self.passing)
                return (must or self._has_time(expected)) and await self._trace(tests)
        return False

    async def _trace(self, tests: Sequence[TestResult]) -> bool:
        run = await self.coverage.trace(self._trials, tests, _FIRST_RUN_SECONDS + 3 * self._run.seconds)
        self._attempted |= {test.id for test in (*tests, *run.tests)} & {test.id for test in self.passing}
        passed = {*run.ids("passed"), *(test.id for test in self.traced)}
        self.traced = [test for test in self.passing if test.id in passed]
        if run.timed_out or not (self.traced if self.passing else run.exit_code == 0):
            raise CannotMeasure(_why_not(run))
        self._traced_seconds += run.seconds
        self._limit = 2 + 3 * self._traced_seconds
        return True

    def _may_run_a_build(self) -> bool:
        """Whether the tests may load built files, which a run of single tests does not build anew."""
        is_transpiled = any(file.path.endswith(("ts", "tsx")) for file in self.code)
        report = self._run.report
        return bool(report and report.commands) and (is_transpiled or bool(self._own))


def _why_not(run: CheckRun) -> str:
    if run.timed_out:
        return f"they did not finish in {run.seconds:.0f} s"
    messages = [test.message for test in run.tests if test.status == "failed"]
    return (messages[0] if messages else run.output).strip().rpartition("\n")[2][:200] or "no test ran"
