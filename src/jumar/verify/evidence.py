"""What a verdict is drawn from: the baseline, the latest run, and the changes in between."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.patterns import PathPatterns
from jumar.verify.goal import Goal

_CASE = re.compile(r"(?<=\w)\[.*\]$")


class Evidence(Struct, frozen=True):
    """The facts of one turn. Tests that were renamed have their new ids in the baseline too."""

    command: str
    protected: PathPatterns
    baseline: CheckRun
    run: CheckRun
    changes: Sequence[FileChange] = ()
    tampering: Sequence[str] = ()
    """Reasons to distrust a pass that the changes do not show."""
    flaky: Sequence[str] = ()
    goal: Goal = Goal()
    kept: frozenset[str] = frozenset()
    """Changed test files whose tests are all still there: they only gained tests, or were renamed."""
    unbuilt: Sequence[str] = ()
    """Changed sources of a compiled extension, which the check ran as it was built before."""


def lost_tests(evidence: Evidence) -> list[TestResult]:
    """Tests that ran in the baseline and no longer do, and files that failed to load and give none."""
    before = [test for test in evidence.baseline.tests if test.status != "skipped"]
    now = [test for test in evidence.run.tests if test.status != "skipped"]
    running = {test.id for test in now}
    # A parameter's value is part of the id and may rightly change, so cases are counted by function.
    fewer_cases = _count_cases(before) - _count_cases(now)
    known = {test.id for test in before}
    new_files = {test.file for test in now if test.id not in known}

    def is_lost(test: TestResult) -> bool:
        if not test.load_error:
            return without_parameters(test.id) in fewer_cases
        if not new_files:
            return True
        is_test_module = test.file.endswith(".py") and not test.file.endswith(("conftest.py", "__init__.py"))
        return is_test_module and test.file not in new_files

    return [test for test in before if test.id not in running and is_lost(test)]


def without_parameters(test_id: str) -> str:
    return _CASE.sub("", test_id)


def _count_cases(tests: list[TestResult]) -> Counter[str]:
    return Counter(without_parameters(test.id) for test in tests)
