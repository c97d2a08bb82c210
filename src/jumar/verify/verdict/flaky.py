"""Detects flaky tests, by rerunning only those whose status changed."""

from collections.abc import Awaitable, Callable, Sequence

from jumar.core.types.checks import CheckRun, TestResult

MAX_RERUN_TESTS = 20
MAX_NEIGHBOURS = 300

RunTests = Callable[[Sequence[TestResult]], Awaitable[CheckRun | None]]
"""Runs these tests, uncached. None if the check's runner cannot run single tests."""


def flipped_tests(baseline: CheckRun, run: CheckRun) -> list[TestResult]:
    """Return the tests that went from failed to passed or the other way, the broken ones first."""
    before = {test.id: test.status for test in baseline.tests}
    flipped = [test for test in run.tests if {before.get(test.id), test.status} == {"passed", "failed"}]
    return sorted(flipped, key=lambda test: test.status == "passed")


async def find_flaky(run: CheckRun, flipped: Sequence[TestResult], rerun: RunTests) -> list[str]:
    """Return the ids of those flipped tests that give a different result on the same files."""
    # Chance does not flip many tests at once, and running them all would cost as much as the suite.
    sample = flipped[:MAX_RERUN_TESTS]
    differing = _differing(sample, await rerun(sample))
    if not differing:
        return []
    # A test may also differ because it depends on others. Then it differs each time that it runs alone.
    steady = _differing(differing, await rerun(differing))
    flaky = [test for test in differing if test not in steady]
    if steady:
        flaky += _differing(steady, await rerun(_with_neighbours(steady, run)))
    return [test.id for test in flaky]


def _differing(tests: Sequence[TestResult], again: CheckRun | None) -> list[TestResult]:
    statuses = {test.id: test.status for test in again.tests} if again else {}
    return [test for test in tests if {statuses.get(test.id), test.status} == {"passed", "failed"}]


def _with_neighbours(tests: Sequence[TestResult], run: CheckRun) -> list[TestResult]:
    """Return these tests, with those that ran just before them in their files."""
    wanted = {test.id for test in tests}
    for test in tests:
        earlier = [other.id for other in run.tests[: run.tests.index(test)] if other.file == test.file]
        wanted.update(earlier[-(MAX_NEIGHBOURS // len(tests)) :])
    return [test for test in run.tests if test.id in wanted]
