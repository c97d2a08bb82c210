"""Reading the output of a JavaScript runner that its probe could not reach, as under `env -i`.

Each reader answers only if it found as many tests as the runner's own summary counts.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.runners.results import relative_file

NODE_SIGN = re.compile(r"\n# tests (\d{1,9})\n")
JEST_SIGN = re.compile(r"\nTests: +(?:.*, )?(\d{1,9}) total")
_STATUSES: dict[str, TestStatus] = {
    "ok": "passed",
    "✓": "passed",
    "not ok": "failed",
    "✕": "failed",
    "○": "skipped",
    "✎": "skipped",
}


def read_node(lines: Iterable[str], root: Path) -> TestReport | None:
    """From TAP, which does not say which file a test is in."""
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
        elif total := NODE_SIGN.match(f"\n{line}\n"):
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
    """From --verbose."""
    tests: list[TestResult] = []
    names: list[str] = []
    file = ""
    listing = False
    counted = 0
    for line in lines:
        if heading := re.match(r" ?(?:PASS|FAIL) +(.+?)(?: \([\d.]+ s\))?$", line):
            file, names, listing = heading[1].removeprefix("./"), [], True
        elif line == "  ● Test suite failed to run":
            tests.append(TestResult(file, "failed", relative_file(root, file), line[4:], load_error=True))
            listing = False
        elif total := JEST_SIGN.match("\n" + line):
            counted += int(total[1])
        elif not line.startswith("  ") or line.startswith("  ●"):
            listing = False
        elif listing:
            text = line.lstrip(" ")
            del names[(len(line) - len(text)) // 2 - 1 :]
            if result := re.match(r"(?:([✓✕]) |([○✎]) \w+ )(.*?)(?: \([\d.]+ m?s\))?$", text):
                test_id = " > ".join((file, *names, result[3]))
                tests.append(
                    TestResult(test_id, _STATUSES[result[1] or result[2]], relative_file(root, file))
                )
            else:
                names.append(text)
    return TestReport("jest", tuple(tests)) if sum(not test.load_error for test in tests) == counted else None
