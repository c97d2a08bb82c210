"""Tells why tests failed on altered code: a wrong result, a crash, or only code that would not load."""

import re
from typing import Literal

from jumar.core.types.checks import CheckRun, TestResult

FailureKind = Literal["wrong result", "crash", "missing name"]

_IMPORT_ERROR = re.compile(
    r"\b(?:ImportError|ModuleNotFoundError|NameError|ReferenceError)\b|Cannot find module"
)
_MISSING_NAME = re.compile(
    r"(?:has no attribute|does not have the attribute|unexpected keyword argument) '(\w+)'"
    r"|(\w+)\)? is not a (?:function|constructor)"
)
_CRASH = re.compile(r"(?:Type|Attribute|UnboundLocal)Error\b|panic: runtime error")
_BUILD_ERROR = re.compile(
    r"(?m)^\S*:\d+(?::\d+)?: (?:fatal )?error|^error\[E\d+\]|undefined reference|error TS\d+"
)


def failure_kinds(run: CheckRun, removed_code: bytes) -> dict[str, FailureKind]:
    """Return the kind of each failure by test id, or under "" if the check has no results for each test.

    `removed_code` is the part of the change that this run lacked.
    """
    failed = [test for test in run.tests if test.status == "failed"]
    if failed:
        return {test.id: _kind(test, removed_code) for test in failed}
    if run.timed_out:
        return {"": "crash"}
    if run.exit_code == 0:
        return {}
    if run.report or _BUILD_ERROR.search(run.output):  # some other step failed, such as a linter
        return {"": "missing name"}
    return {"": _kind(TestResult("", "failed", message=run.output), removed_code)}


def _kind(test: TestResult, removed_code: bytes) -> FailureKind:
    if test.load_error or _IMPORT_ERROR.search(test.message):
        return "missing name"
    names = [match[1] or match[2] for match in _MISSING_NAME.finditer(test.message)]
    was_removed = any(re.search(rb"\b%s\b" % name.encode(), removed_code) for name in names)
    if was_removed and "'NoneType' object" not in test.message:
        return "missing name"
    return "crash" if test.unfinished or _CRASH.match(test.message) else "wrong result"
