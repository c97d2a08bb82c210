"""Parses the output of a Python runner that its probe could not reach, as under `env -i` or `python -I`.

Each reader answers only if it found as many tests as the runner's own summary counts. Otherwise a report
with some of the tests would be taken for a complete one.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.ecosystems.parsing import relative_file

PYTEST_MARKER = re.compile(r"\n(?:=+ )?(?:no tests ran|\d{1,9} [a-z]+(?:, \d{1,9} [a-z ]+)*) in [\d.]+s\b")
UNITTEST_MARKER = re.compile(r"\nRan (\d{1,9}) tests? in [\d.]+s")

_UNITTEST_OUTCOME = re.compile(r"(?:^|\.\.\. )(ok|FAIL|ERROR|skipped|(?:un)?expected \w+)(?: ['\"].*)?$")
_PYTEST_WORD = "(?P<word>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)"
_PYTEST_ID = r"(?P<id>[^\s:]+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)"
_PYTEST_PROGRESS = re.compile(rf"{_PYTEST_ID} {_PYTEST_WORD}\b")
_PYTEST_SUMMARY = re.compile(rf"(?:\[gw\d+\] \[ *\d+%\] )?{_PYTEST_WORD} {_PYTEST_ID}(?: - (?P<why>.*))? *$")
_STATUSES: dict[str, TestStatus] = {
    **dict.fromkeys(("PASSED", "XPASS", "ok"), "passed"),
    **dict.fromkeys(("FAILED", "ERROR", "FAIL", "unexpected success"), "failed"),
    **dict.fromkeys(("SKIPPED", "XFAIL", "skipped", "expected failure"), "skipped"),
}


def read_pytest(lines: Iterable[str], root: Path) -> TestReport | None:
    """Parse the output of `pytest -v` or `pytest -rA`."""
    tests: dict[str, TestResult] = {}
    outcomes = set()
    counted = 0
    for line in lines:
        if found := _PYTEST_PROGRESS.match(line) or _PYTEST_SUMMARY.match(line):
            test_id, status = found["id"], _STATUSES[found["word"]]
            outcomes.add((test_id, found["word"]))
            if status == "failed" or test_id not in tests:
                file = relative_file(root, test_id.partition("::")[0])
                message = found.groupdict().get("why") or ""
                load_error = "::" not in test_id and status == "failed"
                tests[test_id] = TestResult(test_id, status, file, message, "", load_error)
        elif PYTEST_MARKER.match("\n" + line):
            counted += sum(map(int, re.findall(r"(\d+) (?:x?passed|x?failed|skipped|error)", line)))
    return TestReport("pytest", tuple(tests.values())) if len(outcomes) == counted else None


def read_unittest(lines: Iterable[str], root: Path) -> TestReport | None:
    """Parse the output of `unittest -v`."""
    tests: dict[str, TestResult] = {}
    current = explained = ""
    counted = 0
    for line in lines:
        if named := re.match(r"(FAIL: |ERROR: )?(\w+) \(([\w.]+)\)", line):
            name = named[3].removesuffix(f".{named[2]}") + f".{named[2]}"
            current = name.removeprefix("unittest.loader._FailedTest.")
            explained = current if named[1] else ""
            if explained:
                tests[current] = TestResult(current, "failed", load_error=current != name)
        if total := UNITTEST_MARKER.match("\n" + line):
            counted += int(total[1])
            explained = ""
        elif explained:
            if re.match(r"[\w.]*(?:Error|Exception)\b", line):
                tests[explained] = replace(tests[explained], message=line)
        elif word := _UNITTEST_OUTCOME.search(line):
            tests[current] = TestResult(current, _STATUSES.get(word[1], "failed"))
    is_complete = len(tests) == counted and "" not in tests
    return TestReport("unittest", tuple(tests.values())) if is_complete else None
