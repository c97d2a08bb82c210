"""Picks the few tests that guided repair measures, in place of the whole suite."""

from collections.abc import Sequence

from jumar.core.types.checks import CheckRun, TestResult
from jumar.verify.evidence.selection import short_name, subject_of

MAX_NEAR = 300


def varied(tests: Sequence[TestResult]) -> list[TestResult]:
    """Put one case of each test function first, since they say more than many cases of one."""
    first = {(test.file, short_name(test)): test for test in reversed(tests)}
    chosen = set(first.values())
    return sorted(tests, key=lambda test: test not in chosen)


def near_tests(run: CheckRun, failing: Sequence[TestResult]) -> list[TestResult]:
    """Return the passing tests in the same files, or in files of a like name, the nearest first."""
    wanted = set(failing)
    places = [index for index, test in enumerate(run.tests) if test in wanted]
    subjects = {subject_of(test.file) for test in failing}
    is_small = len(run.tests) <= MAX_NEAR
    near = [
        (min(abs(index - place) for place in places), index)
        for index, test in enumerate(run.tests)
        if test.status == "passed" and test.file and (is_small or subject_of(test.file) in subjects)
    ]
    return varied([run.tests[index] for _, index in sorted(near)])[:MAX_NEAR]
