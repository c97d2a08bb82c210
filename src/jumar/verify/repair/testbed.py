"""Tries candidates on the failing tests and a few near ones, in a scratch copy of the project."""

import time
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.errors import JumarError
from jumar.verify.evidence.trials import TrialRunner
from jumar.verify.repair.near_tests import MAX_NEAR, near_tests, varied
from jumar.verify.repair.outcome import Outcome, Trial, effect_of
from jumar.verify.repair.screen import Job, JobResult, Screen, Trace, patch_for
from jumar.verify.repair.source import CodeUnit, Statement
from jumar.verify.repair.source_index import Line

_MAX_FAILING = 24
_MAX_TRACED_FAILING = 6
_MAX_GUARDS = 80
_TESTS_PER_TRACE = 25
_TRACE_SECONDS = 1.5
_MIN_TEST_SECONDS = 0.3


class Coverage(Struct):
    """The lines that the tests ran. A test that could not be traced has None."""

    failing: dict[TestResult, Trace | None]
    passing: dict[TestResult, set[Line] | None]
    on_import: set[Line] = set()

    @classmethod
    def untraced(cls, failing: Sequence[TestResult], passing: Sequence[TestResult]) -> "Coverage":
        return cls(dict.fromkeys(failing[:_MAX_TRACED_FAILING]), dict.fromkeys(passing))


class Testbed:
    """Python tests run in a screen, which takes milliseconds. Other trials start the runner."""

    def __init__(self, trials: TrialRunner, run: CheckRun, failing: Sequence[TestResult]) -> None:
        trials.full_run = run
        self._trials, self._run = trials, run
        self._failing = varied(failing)[:_MAX_FAILING]
        self._near = near_tests(run, self._failing)
        self._screen: Screen | None = None
        self._failures: dict[str, str] = {}
        """How each failing test fails in the screen, if it does."""
        self._seconds: dict[str, float] = {}
        self._guards: list[TestResult] = []
        """Passing tests that a candidate has broken, and so may well catch another."""
        self._limit = 2 + 2 * run.seconds if not run.timed_out else 3.0
        self.coverage = Coverage.untraced(self._failing, self._near)

    async def open(self) -> None:
        """Measure the coverage. Raises `JumarError` if the tests do not fail here too."""
        await self._start_screen()
        if self._screen:
            await self._measure(self._screen)
        test = self._failing[0]
        if test.id in self._failures or test.unfinished:
            return
        for selects in (True, False):  # a test may fail only after others, or after a build
            self._trials.selects = selects
            run = await self._trials.run({}, [test], 10 + self._limit)
            if test.id in run.ids("failed"):
                return
        raise JumarError(f"{test.id} does not fail in one.")

    async def guard_with(self, tests: Sequence[TestResult]) -> None:
        """From now on, also run these passing tests on a candidate that fixes its own."""
        self._guards[:0] = [test for test in tests if test not in self._guards]
        if self._screen and not set(tests) <= set(self._near):
            self._near += tests
            await self._start_screen()

    def is_screened(self, test: TestResult) -> bool:
        return self._screen is not None and test.id in self._failures

    async def run(self, trials: Sequence[Trial], seconds: float) -> list[Outcome]:
        """Return the outcomes of the first trials, as many as began within `seconds` and at least one."""
        deadline = time.monotonic() + seconds
        outcomes: list[Outcome] = []
        while len(outcomes) < len(trials) and (not outcomes or time.monotonic() < deadline):
            left = trials[len(outcomes) :]
            jobs = list(self._leading_jobs(left))
            results = []
            if self._screen and jobs:
                results = await self._screen.run(jobs, deadline - time.monotonic(), parallel=True)
            for trial, result in zip(left, results, strict=False):
                outcomes.append(await self._outcome_of(trial, result))
            if not results:
                outcomes.append(await self._run_slowly(left[0]))
            if self._screen and not self._screen.alive:
                await self._start_screen()
        return outcomes

    def passing_through(self, statement: Statement) -> int:
        """Count the passing tests that run a statement. One that was not traced may, and so counts too."""
        unit = statement.unit
        if statement.is_signature or not unit.is_function:
            return len(self._guards_for(unit))
        own = {(unit.source.path, row) for row in statement.rows}
        return sum(lines is None or not own.isdisjoint(lines) for lines in self.coverage.passing.values())

    async def lines_lost(self, trial: Trial) -> int:
        """Count the lines of a function that the tests ran, and no longer run with a candidate in place."""
        job, candidate, unit = self._wider_job(trial), trial.candidate, trial.candidate.unit
        if not (job and unit and self._screen):
            return 0
        job, rows = replace(job, trace="lines"), []
        for result in await self._screen.run([replace(job, patch=None, may_fail=job.tests), job], 60):
            lines = {line for run in result.values() for line in _lines_of(run.trace)}
            rows.append({row for path, row in lines if path == unit.source.path})
        if len(rows) < 2:
            return 0
        old, new = candidate.source.lines, candidate.content.decode(errors="replace").split("\n")
        before = {old[row].strip() for row in rows[0] if row in unit.rows}
        after = {new[row].strip() for row in rows[1] if row < len(new)}
        return len(
            (before - after).intersection(line.strip() for line in new[unit.rows.start : unit.rows.stop + 1])
        )

    async def all_pass(
        self, tests: Sequence[TestResult], originals: Mapping[str, bytes], versions: Mapping[str, bytes]
    ) -> bool:
        """Whether these tests pass with other versions of some files."""
        await self._trials.add_files(originals)
        run = await self._trials.run(versions, tests[:MAX_NEAR], self._limit)
        return all(_passes(test, run) for test in tests[:MAX_NEAR])

    async def _start_screen(self) -> None:
        if self._screen:
            await self._screen.stop()
        tests = [test for test in self._failing if test.file.endswith(".py") and not test.load_error]
        near = [test for test in self._near if test.file.endswith(".py")]
        worker = await self._trials.start_screen([*tests, *near], 20 + self._limit) if tests else None
        self._screen = Screen(self._trials, worker) if worker else None

    async def _measure(self, screen: Screen) -> None:
        coverage = self.coverage
        limits = {test: 0.5 if test.unfinished else min(10, self._limit) for test in self._failing}
        jobs = [Job([], 1, 1)]
        jobs += [Job([test.id], limits[test], limits[test] + 2, trace="details") for test in coverage.failing]
        jobs += [Job([test.id], limits[test], limits[test] + 0.5) for test in coverage.failing]
        results = await screen.run(jobs, 30)
        runs = [run for result in results for run in result.values()]
        traces = {run.test: run.trace for run in runs if run.trace}
        coverage.on_import = _lines_of(traces.get(""))
        coverage.failing = {test: traces.get(test.id) for test in coverage.failing}
        for run in runs:
            if run.failure and not run.trace:
                self._failures[run.test] = run.failure
                self._seconds[run.test] = run.seconds

        ids = [test.id for test in self._near]
        groups = [ids[start : start + _TESTS_PER_TRACE] for start in range(0, len(ids), _TESTS_PER_TRACE)]
        jobs = [Job(group, 0.5, 1.5, may_fail=group, trace="lines") for group in groups]
        results = await screen.run(jobs, _TRACE_SECONDS) if jobs else []
        passed = {
            run.test: run for result in results for run in result.values() if run.trace and not run.failure
        }
        self._seconds |= {name: run.seconds for name, run in passed.items()}
        coverage.passing = {
            test: _lines_of(passed[test.id].trace) for test in self._near if test.id in passed
        }

    def _leading_jobs(self, trials: Iterable[Trial]) -> Iterable[Job]:
        """Yield a job for each trial's own test, up to the first trial that cannot be screened."""
        for trial in trials:
            patch = patch_for(trial.candidate) if trial.is_fast and self.is_screened(trial.test) else None
            if patch is None:
                return
            limit = max(_MIN_TEST_SECONDS, 3 * self._seconds[trial.test.id])
            yield Job([trial.test.id], limit, 1 + 2 * limit, patch)

    def _wider_job(self, trial: Trial) -> Job | None:
        """Return the job that also runs the other failing tests, and the passing ones that may notice."""
        job = next(iter(self._leading_jobs([trial])), None)
        if job is None:
            return None
        others = [test.id for test in self._failing if test != trial.test]
        tests = [trial.test.id, *others, *(test.id for test in self._guards_for(trial.candidate.unit))]
        times = [self._seconds.get(name, 0.05) for name in tests]
        limit = 2 * max(job.test_seconds, *times)
        return Job(tests, limit, 1 + 2 * limit + 3 * sum(times), job.patch, others)

    def _guards_for(self, unit: CodeUnit | None) -> list[TestResult]:
        """Return the passing tests that may run a unit."""
        passing = self.coverage.passing
        if unit and unit.is_function:
            own = {(unit.source.path, row) for row in unit.rows}
            reaching = [test for test, lines in passing.items() if lines is None or not own.isdisjoint(lines)]
        else:
            reaching = list(passing)
        return list(dict.fromkeys([*self._guards, *reaching]))[:_MAX_GUARDS]

    async def _outcome_of(self, trial: Trial, result: JobResult) -> Outcome:
        problem = result[""].problem if "" in result else "unpatchable"
        if problem == "invalid":
            return Outcome()
        if problem or trial.test.id not in result:
            return await self._run_slowly(trial)
        if failure := result[trial.test.id].failure:
            return Outcome(effect=effect_of(self._failures[trial.test.id], failure))
        if not trial.candidate.is_sound:
            return Outcome(effect="passes")
        # Alone, since two runs of a test may use the same file or port.
        job = self._wider_job(trial)
        results = await self._screen.run([job], 0) if job and self._screen else []
        result = results[0] if results else result
        failing = {test.id for test in self._failing}
        fixed = frozenset(name for name in failing if name in result and not result[name].failure)
        broke = next((name for name, run in result.items() if run.failure and name not in failing), "")
        if broke and not await self._is_reliable(broke, list(result)[1:]):
            return (await self.run([trial], 0))[0]
        return Outcome(fixed, fixed == failing, broke, "passes")

    async def _is_reliable(self, guard: str, order: Sequence[str]) -> bool:
        """Whether a passing test also passes here on the old code. If not, it is not used again."""
        test = next(test for test in self._near if test.id == guard)
        if test in self._guards or not self._screen:
            return True
        results = await self._screen.run([Job(order, 2, 10, may_fail=order)], 0)
        if any(guard in result and not result[guard].failure for result in results):
            self._guards.insert(0, test)
            return True
        self.coverage.passing.pop(test, None)
        return False

    async def _run_slowly(self, trial: Trial) -> Outcome:
        candidate, source = trial.candidate, trial.candidate.source
        if not candidate.is_sound:
            return Outcome()
        await self._trials.add_files({source.path: source.data})
        versions = {source.path: candidate.content}
        run = await self._trials.run(versions, [trial.test], self._limit)
        if not _passes(trial.test, run):
            now = next((test.message for test in run.tests if test.id == trial.test.id), "")
            return Outcome(effect=effect_of(trial.test.message, now))
        guards = self._guards_for(candidate.unit)
        if self._trials.can_select(self._failing) and (guards or len(self._failing) > 1):
            run = await self._trials.run(versions, [*self._failing, *guards], self._limit)
        fixed = frozenset(test.id for test in self._failing if _passes(test, run))
        passed_before = set(self._run.ids("passed"))
        broke = next((name for name in run.ids("failed") if name in passed_before), "")
        return Outcome(fixed, len(fixed) == len(self._failing), broke, "passes")


def _passes(test: TestResult, run: CheckRun) -> bool:
    if test.load_error:  # its id is gone once the file loads
        return test.id not in run.ids("failed") and any(each.file == test.file for each in run.tests)
    return test.id in run.ids("passed")


def _lines_of(trace: Trace | None) -> set[Line]:
    return {(path, number - 1) for path, number, *_ in trace.lines} if trace else set()
