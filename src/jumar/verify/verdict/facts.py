"""The facts that a verdict is drawn from: the baseline, the latest run, and the changes in between."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import CheckRun, TestResult
from jumar.core.types.evidence import CodeFinding
from jumar.util.patterns import PathPatterns
from jumar.util.text import join_truncated
from jumar.verify.goal import CheckGoal
from jumar.verify.untrusted_files import change_times

_PARAMETERS = re.compile(r"(?<=\w)\[.*\]$")
_BUILT_EXTENSION = re.compile(r".*\.(?:(?:cpython|pypy)[\w-]+\.so|abi3\.so|node)")
_COMPILED = re.compile(r"(?!(?:examples?|docs?|benchmarks?|tools)/).*\.(?:c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs)")


class Facts(Struct, frozen=True):
    """The facts of one turn. Tests that were renamed have their new ids in the baseline too."""

    command: str
    protected: PathPatterns
    baseline: CheckRun
    run: CheckRun
    changes: Sequence[FileChange] = ()
    tampering: Sequence[str] = ()
    """Reasons to distrust a pass that the changes do not show."""
    flaky: Sequence[str] = ()
    goal: CheckGoal = CheckGoal()
    kept: frozenset[str] = frozenset()
    """Changed test files whose tests are all still there: they only gained tests, or were renamed."""
    unbuilt: Sequence[str] = ()
    """Changed sources of a compiled extension, which the check ran as it was built before."""
    suspicious: Sequence[CodeFinding] = ()
    """Lines that game the tests."""


def lost_tests(facts: Facts) -> list[TestResult]:
    """Return the tests that ran in the baseline and no longer do.

    A file that failed to load in the baseline counts as lost if it gives no tests now.
    """
    before = [test for test in facts.baseline.tests if test.status != "skipped"]
    now = [test for test in facts.run.tests if test.status != "skipped"]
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
    return _PARAMETERS.sub("", test_id)


def _count_cases(tests: list[TestResult]) -> Counter[str]:
    return Counter(without_parameters(test.id) for test in tests)


def unbuilt_sources(root: Path, changed: Iterable[str], files: Iterable[str]) -> list[str]:
    """Return the changed sources that are newer than every compiled extension in the project.

    The checks of Python and Node projects seldom rebuild their extensions.
    """
    sources = change_times(root, filter(_COMPILED.fullmatch, changed))
    built = change_times(root, filter(_BUILT_EXTENSION.fullmatch, files)) if sources else {}
    if not built:
        return []
    last_build = max(built.values())
    return [path for path, changed_at in sources.items() if changed_at > last_build]


def describe_unbuilt(paths: Sequence[str]) -> str:
    return (
        f"The check ran a compiled extension that was built before {join_truncated(list(paths), 3)} changed. "
        "Build it again in place, as with `python setup.py build_ext --inplace`."
    )
