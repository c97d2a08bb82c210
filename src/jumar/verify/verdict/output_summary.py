"""Reads the summaries in a check's output: how many tests ran, and which steps of a task runner failed."""

import re

from jumar.core.types.checks import CheckRun
from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ecosystems.base import TestTotals

# A project's own runner: a line of nothing but counts, as in "Tests failed: 5" or "12 tests, 1 failure".
_WORD = r"""(?:tests?|cases?|checks?|assertions?|examples?|specs?|suites?|results?|summary|total|run|ran|ok
    |pass(?:ed|es)?|fail(?:ed|ures?|s)?|errors?|skip(?:ped)?|ignored|pending|out|of|and|with|number)"""
_CUSTOM_SUMMARY = re.compile(rf"(?:{_WORD}\b|\d{{1,9}}\b|[^\w\n]){{2,80}}+", re.IGNORECASE | re.VERBOSE)
_FAILURES_THEN_NUMBER = re.compile(r"(?i)\bfail(?:ed|ures?|s)?(?: tests?)? *[:=] *(\d+)")
_NUMBER_THEN_FAILURES = re.compile(r"(?i)(?<![:=] )\b(\d+)(?: *(?:/|of|out of) *\d+)? (?:tests? )?fail")
# jasmine, RSpec, uvu, and others that print the like.
_CUSTOM_TOTAL = re.compile(
    r"(?im)^ {0,9}(?:(\d{1,9}) (?:spec|test|example|assertion|check)s?,? \d+ (?:fail|pass)"
    r"|(?:total(?: tests)?|tests run): +(\d{1,9})(?:$|,))"
)
_LAST_LINES = 30
_FAILED_STEPS = [pattern for ecosystem in ECOSYSTEMS for pattern in ecosystem.failed_steps]


def read_totals(output: str) -> TestTotals | None:
    """Add up the test counts in the output, for a check with no per-test results. None if it has none."""
    counts = [count for each in ECOSYSTEMS if each.totals for count in each.totals(output)]
    if counts:
        return TestTotals(sum(count.ran or 0 for count in counts), sum(count.failed for count in counts))
    failed = _custom_failures(output)
    ran = [int(first or second) for first, second in _CUSTOM_TOTAL.findall(output)]
    if ran:
        return TestTotals(sum(ran), failed)
    return TestTotals(None, failed) if failed else None


def _custom_failures(output: str) -> int:
    """Return the highest count of failures in a summary line near the end of the output."""
    highest = 0
    for line in output.rstrip().split("\n")[-_LAST_LINES:]:
        if _CUSTOM_SUMMARY.fullmatch(line.strip(" =-*#")):
            found = _FAILURES_THEN_NUMBER.search(line) or _NUMBER_THEN_FAILURES.search(line)
            highest = max(highest, int(found[1]) if found else 0)
    return highest


def newly_failed_steps(baseline: CheckRun, run: CheckRun) -> list[str]:
    """Return the packages and targets that a task runner reports as failed now, but not in the baseline."""
    return [] if baseline.truncated else sorted(_failed_steps(run) - _failed_steps(baseline))


def _failed_steps(run: CheckRun) -> set[str]:
    return {name for pattern in _FAILED_STEPS for name in re.findall(pattern, run.output, re.MULTILINE)}
