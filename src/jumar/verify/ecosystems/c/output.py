"""Parses the output of ctest, `meson test`, automake's harness, and the builds that come before them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.ecosystems.parsing import OutputExcerpt, unfinished_test

CTEST_MARKER = re.compile(r"\nTest project /")
MESON_MARKER = re.compile(r"\nOk: +\d+ *\n")
AUTOMAKE_MARKER = re.compile(
    r"\n(?:# TOTAL: +\d+\n|All \d+ tests passed|1 test passed|\d+ of \d+ tests? failed)"
)
BUILD_MARKER = re.compile(
    r"\n(?:g?make\S*: \*\*\* \[[^\n]*CMakeFiles/|ninja: build stopped|CMake Error"
    r"|\S*meson\.build:\d+:\d+: ERROR)"
)
AUTOMAKE_BUILD_MARKER = re.compile(r"\ng?make\S*: \*\*\* \[[^\n]*\.l?o\] Error|\ncollect2: error")

_CTEST_START = re.compile(r" +Start +(\d+): (.+)")
_CTEST_RESULT = re.compile(r" *(?:\d+/(\d{1,9}) +)?Test +#(\d+): (.+?) \.+ *(?:\*\*\*)?([A-Z].*)")
_CTEST_END = re.compile(r"\d+% tests passed|The following tests ")
_MESON_RESULT = re.compile(
    r" *\d+/(\d{1,9}) (\S.*?) +(OK|FAIL|SKIP|IGNORED|ERROR|TIMEOUT|INTERRUPT|EXPECTEDFAIL|UNEXPECTEDPASS)"
    r" +[\d.]+s *(.*)"
)
_AUTOMAKE_RESULT = re.compile(r"(PASS|FAIL|SKIP|XFAIL|XPASS|ERROR): (\S.*)")
_STATUSES: dict[str, TestStatus] = {
    **dict.fromkeys(("Passed", "OK", "PASS"), "passed"),
    **dict.fromkeys(("Skipped", "Not Run (Disabled)", "SKIP", "IGNORED", "EXPECTEDFAIL", "XFAIL"), "skipped"),
}
_FAILURE = re.compile(r"(?i)fail(?!(?:ed|ures?)?:? 0)|error|assert|expected(?![ a-z:=]*$)|abort|differ")
_PASS = re.compile(r"(?i)^\W*(?:pass(?:ed)?|ok|run)\b|\b(?:pass(?:ed)?|ok)\W*$")
_BUILD_ERROR = re.compile(
    r":\d+: (?:fatal )?error: |: ERROR: |undefined reference to|multiple definition of|ld: cannot find"
    r"|^Undefined symbols|^CMake Error"
)
_MAX_BUILD_LINES = 24
_MAX_FAILURE_LINES = 8


@dataclass
class _TestProgram:
    """One test program's status and output so far."""

    name: str
    status: TestStatus = "failed"
    reason: str | None = None
    """None until the test has ended."""
    output: OutputExcerpt = field(default_factory=OutputExcerpt)
    failures: list[str] = field(default_factory=list)
    """One program often holds hundreds of checks. These are the lines about the failed ones."""

    def add(self, line: str) -> None:
        if not _PASS.search(line):
            self.output.add(line)
            if len(self.failures) < _MAX_FAILURE_LINES and _FAILURE.search(line):
                self.failures.append(line.strip()[:300])

    def result(self, root: Path) -> TestResult:
        if self.status != "failed":
            return TestResult(self.name, self.status)
        message = "\n".join(filter(None, [self.reason, *self.failures])).replace(f"{root}/", "")
        trace = str(self.output).replace(f"{root}/", "")
        if self.reason is None:
            return unfinished_test(self.name, "", trace, message)
        return TestResult(self.name, "failed", "", message or "failed", trace)


def read_ctest(lines: Iterable[str], root: Path) -> TestReport | None:
    tests: list[_TestProgram] = []
    running: dict[str, _TestProgram] = {}
    current: _TestProgram | None = None
    announced = 0
    for line in lines:
        if start := _CTEST_START.fullmatch(line):
            current = running[start[1]] = _TestProgram(start[2])
            tests.append(current)
        elif (result := _CTEST_RESULT.match(line)) and result[2] in running:
            current = running.pop(result[2])
            outcome = re.split(r"  | [\d.]+ sec", result[4])
            current.status = _STATUSES.get(outcome[0], "failed")
            # A plain "Failed" says nothing. What follows it may: "Required regular expression not found".
            current.reason = " ".join(outcome[1:2]).strip() if outcome[0] == "Failed" else outcome[0]
            current.reason = re.sub(r"^[\d.]+ sec$", "", current.reason)
            announced = max(announced, int(result[1] or 0))
        elif _CTEST_END.match(line):
            current = None
        elif current:
            number, _, text = line.partition(": ")  # as --verbose prints it
            if number in running:
                running[number].add(text)
            else:
                current.add(line)
    partial = bool(running) or len(tests) < announced
    return TestReport("ctest", tuple(test.result(root) for test in tests), partial)


def read_meson(lines: Iterable[str], root: Path) -> TestReport | None:
    tests: list[_TestProgram] = []
    announced, listing = 0, False
    for line in lines:
        result = _MESON_RESULT.fullmatch(line)
        if line.startswith(("Summary of Failures:", "Ok: ")):
            listing = False
        elif result and (listing or not tests):
            announced, listing = int(result[1]), True
            tests.append(_TestProgram(result[2], _STATUSES.get(result[3], "failed"), result[4] or result[3]))
        elif line.startswith("Full log written to "):
            break
        elif listing and not line.startswith((">>> ", "――", "stdout:", "stderr:")):
            tests[-1].add(line)
    results = tuple(test.result(root) for test in tests)
    return TestReport("meson", results, len(tests) < announced) if tests else None


def read_automake(lines: Iterable[str], root: Path) -> TestReport | None:
    """With VERBOSE=1, the results are followed by a log that has a section for each failure."""
    tests: list[_TestProgram] = []
    current: _TestProgram | None = None
    previous, in_log = "", False
    for line in lines:
        if line.startswith(".. contents::"):
            in_log = True
        elif line.startswith("Testsuite summary"):
            current, in_log = None, False
        elif not in_log and (result := _AUTOMAKE_RESULT.fullmatch(line)):
            tests.append(_TestProgram(result[2], _STATUSES.get(result[1], "failed"), ""))
        elif in_log and line == "=" * len(previous) and (heading := _AUTOMAKE_RESULT.fullmatch(previous)):
            # The section's name lacks the test's extension.
            named = [test for test in tests if heading[2] in (test.name, test.name.rpartition(".")[0])]
            current = named[-1] if named else None
        elif current and not line.startswith("=====") and not _AUTOMAKE_RESULT.fullmatch(line):
            current.add(line)
        previous = line
    return TestReport("automake", tuple(test.result(root) for test in tests)) if tests else None


def read_build(lines: Iterable[str], root: Path) -> TestReport | None:
    """Report a failed build as one result with the first errors and the lines that explain them."""
    shown: list[str] = []
    errors: list[str] = []
    in_error = False
    for line in lines:
        if line.startswith(("Test project /", ".. contents::")) or len(shown) >= _MAX_BUILD_LINES:
            break  # a test may be a build that is meant to fail
        line = line.replace(f"{root}/", "")[:300]
        if _BUILD_ERROR.search(line):
            in_error = line not in errors
            if in_error:
                errors.append(line)
        elif line and not line.startswith("  "):
            in_error = False
        if in_error and line:
            shown.append(line)
    if not errors:
        return None
    message = "\n".join(shown[:4] if errors[0].startswith("CMake Error") else errors[:3])
    return TestReport("build", (TestResult("build", "failed", "", message, "\n".join(shown), True),), True)
