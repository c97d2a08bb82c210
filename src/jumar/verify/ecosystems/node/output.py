"""Parses the output of node-tap, and of runners that their probe could not reach, as under `env -i`.

The latter's readers answer only if they found as many tests as the runner's own summary counts.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.ecosystems.parsing import relative_file

NODE_MARKER = re.compile(r"\n# tests (\d{1,9})\n")
JEST_MARKER = re.compile(r"\nTests: +(?:.*, )?(\d{1,9}) total")
TAP_MARKER = re.compile(r"\n# \{ total: \d+, pass: \d+")
_STATUSES: dict[str, TestStatus] = {"ok": "passed", "not ok": "failed"}
_JEST_STATUSES: dict[str, TestStatus] = {"✓": "passed", "✕": "failed", "○": "skipped", "✎": "skipped"}
_POINT = re.compile(r"(ok|not ok) \d+(?: - )?(.*?)(?: # (SKIP|TODO|time=).*)?$")
_KEPT_FIELDS = ("diff:", "stack:", "expected:", "actual:", "found:", "wanted:", "pattern:")
_MAX_FAILURE_LINES = 40


def read_node(lines: Iterable[str], root: Path) -> TestReport | None:
    """Parse the TAP of node's own runner, which does not say which file a test is in."""
    tests: list[TestResult] = []
    names: list[str] = []
    counted = 0
    details = None
    for line in lines:
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        if details is not None:  # the indent of the block that follows a result
            if indent == details and text == "...":
                details = None
            elif indent == details and text == "type: 'suite'" and tests:
                tests.pop()
            elif indent == details and text.startswith("error: '") and tests:
                tests[-1] = replace(tests[-1], message=text[8:-1])
        elif text.startswith("# Subtest: "):
            names[indent // 4 :] = [text.removeprefix("# Subtest: ").replace("\\#", "#")]
        elif result := re.match(r"(ok|not ok) \d+ - .*?( # (?:SKIP|TODO).*)?$", text):
            status = "skipped" if result[2] else _STATUSES[result[1]]
            tests.append(TestResult(" > ".join(names[: indent // 4 + 1]), status))
            details = indent + 2
        elif total := NODE_MARKER.match(f"\n{line}\n"):
            counted += int(total[1])
    if len(tests) != counted:
        return None
    results = []
    for test in tests:
        if not re.fullmatch(r"(?:/.*|\S+)\.[cm]?[jt]s", test.id):
            results.append(test)
        elif test.status == "failed":
            file = relative_file(root, test.id)
            results.append(replace(test, id=file or test.id, file=file, load_error=True))
    return TestReport("node", tuple(results))


def read_jest(lines: Iterable[str], root: Path) -> TestReport | None:
    """Parse the output of `jest --verbose`."""
    tests: list[TestResult] = []
    names: list[str] = []
    file = ""
    listing = False
    counted = 0
    for line in lines:
        if heading := re.match(r" ?(?:PASS|FAIL) +(.+?)(?: \([\d.]+ s\))?$", line):
            file = heading[1].removeprefix("./")
            names, listing = [], True
        elif line == "  ● Test suite failed to run":
            tests.append(TestResult(file, "failed", relative_file(root, file), line[4:], load_error=True))
            listing = False
        elif total := JEST_MARKER.match("\n" + line):
            counted += int(total[1])
        elif not line.startswith("  ") or line.startswith("  ●"):
            listing = False
        elif listing:
            text = line.lstrip(" ")
            del names[(len(line) - len(text)) // 2 - 1 :]
            if result := re.match(r"(?:([✓✕]) |([○✎]) \w+ )(.*?)(?: \([\d.]+ m?s\))?$", text):
                test_id = " > ".join((file, *names, result[3]))
                status = _JEST_STATUSES[result[1] or result[2]]
                tests.append(TestResult(test_id, status, relative_file(root, file)))
            else:
                names.append(text)
    return TestReport("jest", tuple(tests)) if sum(not test.load_error for test in tests) == counted else None


class _Subtest(Struct):
    """A node-tap subtest that has begun and not yet ended."""

    name: str
    indent: int
    failure: list[str] = []
    """Its first failed assertion."""
    has_points: bool = False
    has_failed_child: bool = False


def read_tap(lines: Iterable[str], root: Path) -> TestReport | None:
    """Parse the output of node-tap 18 and later. A test is a file or a subtest, not each assertion."""
    tests = []
    stack: list[_Subtest] = []
    details: list[str] | None = None
    yaml_indent = None
    is_kept = False
    for line in lines:
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        if yaml_indent is not None:
            if indent == yaml_indent and text:
                is_kept = text.startswith(_KEPT_FIELDS)
            if indent == yaml_indent and text == "...":
                yaml_indent = None
            elif is_kept and details and len(details) < _MAX_FAILURE_LINES and "node_modules/" not in text:
                details.append(line[yaml_indent:])
        elif text == "---" and indent % 4 == 2:
            yaml_indent, is_kept = indent, False
        elif text.startswith("# Subtest: "):
            stack = [each for each in stack if each.indent < indent]
            stack.append(_Subtest(text.removeprefix("# Subtest: ").replace("\\#", "#"), indent))
        elif point := _POINT.match(text):
            stack = [each for each in stack if each.indent <= indent]
            details = None
            if not stack:
                continue
            has_failed = point[1] == "not ok" and point[3] != "TODO"
            if stack[-1].indent == indent:
                is_skipped = point[3] in ("SKIP", "TODO")
                tests.append(_subtest_result(stack, root, has_failed=has_failed, is_skipped=is_skipped))
                stack.pop()
                if stack:
                    stack[-1].has_failed_child |= has_failed
            elif has_failed and not stack[-1].failure:
                details = stack[-1].failure = [point[2]]
            if stack:
                stack[-1].has_points = True
    return TestReport("tap", tuple(tests)) if tests else None


def _subtest_result(stack: list[_Subtest], root: Path, *, has_failed: bool, is_skipped: bool) -> TestResult:
    test = stack[-1]
    status: TestStatus = "skipped" if is_skipped else "passed"
    if has_failed and (test.failure or not test.has_failed_child):
        status = "failed"
    file = relative_file(root, stack[0].name) if re.search(r"\.[cm]?[jt]sx?$", stack[0].name) else ""
    text = "\n".join(test.failure)
    load_error = has_failed and len(stack) == 1 and not test.has_points
    return TestResult(" > ".join(each.name for each in stack), status, file, text, text, load_error)
