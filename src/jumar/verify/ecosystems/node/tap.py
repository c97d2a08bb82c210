"""Reading the output of node-tap 18 and later. A test is a file or a subtest, not each assertion."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.runners.results import relative_file

SIGN = re.compile(r"\n# \{ total: \d+, pass: \d+")
_POINT = re.compile(r"(ok|not ok) \d+(?: - )?(.*?)(?: # (SKIP|TODO|time=).*)?$")
_KEPT_FIELDS = ("diff:", "stack:", "expected:", "actual:", "found:", "wanted:", "pattern:")
_MAX_FAILURE_LINES = 40


class _Subtest(Struct):
    name: str
    indent: int
    failure: list[str] = []
    """Its first failed assertion."""
    has_points: bool = False
    has_failed_child: bool = False


def read_tap(lines: Iterable[str], root: Path) -> TestReport | None:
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
                tests.append(
                    _result(stack, root, has_failed=has_failed, is_skipped=point[3] in ("SKIP", "TODO"))
                )
                stack.pop()
                if stack:
                    stack[-1].has_failed_child |= has_failed
            elif has_failed and not stack[-1].failure:
                details = stack[-1].failure = [point[2]]
            if stack:
                stack[-1].has_points = True
    return TestReport("tap", tuple(tests)) if tests else None


def _result(stack: list[_Subtest], root: Path, *, has_failed: bool, is_skipped: bool) -> TestResult:
    test = stack[-1]
    status: TestStatus = "skipped" if is_skipped else "passed"
    if has_failed and (test.failure or not test.has_failed_child):
        status = "failed"
    file = relative_file(root, stack[0].name) if re.search(r"\.[cm]?[jt]sx?$", stack[0].name) else ""
    text = "\n".join(test.failure)
    load_error = has_failed and len(stack) == 1 and not test.has_points
    return TestResult(" > ".join(each.name for each in stack), status, file, text, text, load_error)
