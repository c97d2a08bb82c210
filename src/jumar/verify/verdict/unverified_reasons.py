"""Finds reasons not to trust a check that passed."""

import re
from collections import Counter

from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.text import join_truncated, pluralize
from jumar.verify.ecosystems.shell_parser import hides_failure
from jumar.verify.verdict.evidence import Evidence, describe_unbuilt, lost_tests
from jumar.verify.verdict.output_summary import read_totals

_ALLOW_HINT = "If you want that, give --allow-test-changes."
_IMPORT = re.compile(r"\s*(import|from|use) |.*\brequire\(")
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_SEEKS_THE_RUNNER = re.compile(
    r"\b(?:PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT|JUMAR_TEST_RECORDS)\b"
    r"""|["'](?:_?pytest|unittest)["'] (?:not )?in sys\.modules"""
)
_REPLACES_AN_ASSERTION = re.compile(r"""\b(?:TestCase\.(?:assert|fail)|assert["']?\)?\.)\w* ?=(?!=)""")


def find_unverified_reasons(evidence: Evidence) -> list[str]:
    """Return a sentence for each reason. Any of them makes the verdict `unverified`."""
    run, changes, goal = evidence.run, evidence.changes, evidence.goal
    reasons = list(evidence.tampering)
    failed_before = set(evidence.baseline.ids("failed"))
    flaky = [name for name in evidence.flaky if not (name in failed_before and goal.may_still_fail(name))]
    if flaky:
        reasons.append(f"Flaky, having both passed and failed on the same files: {join_truncated(flaky)}.")
    elif run.ids("failed") and _stopped_early(run):
        reasons.append("The runner stopped at a known failure, so other tests may not have run.")
    changed = [change.path for change in changes if change.path not in evidence.kept]
    if paths := [path for path in changed if path in evidence.protected]:
        reasons.append(f"Protected paths changed during the run: {join_truncated(paths)}.")
    if paths := [change.path for change in changes if change.role == "runner"]:
        reasons.append(f"The check passed, but how tests are run was changed: {join_truncated(paths)}.")
    if evidence.unbuilt:
        reasons.append(describe_unbuilt(evidence.unbuilt))
    if reason := _test_changes_reason(evidence):
        reasons.append(reason)
    if reason := _totals_reason(evidence):
        reasons.append(reason)
    paths = [change.path for change in changes if _games_the_tests(change)]
    if paths and _failed(evidence.baseline):
        reasons.append(
            f"The code now looks for the test runner, or replaces its assertions: {join_truncated(paths)}."
        )
    if part := hides_failure(evidence.command, tests_were_read=run.report is not None):
        reasons.append(f"The check could hide a failure behind `{part}`. Take that out of the command.")
    return reasons


def _stopped_early(run: CheckRun) -> bool:
    is_partial = run.report is not None and run.report.partial
    return is_partial or any(test.unfinished for test in run.tests)


def _test_changes_reason(evidence: Evidence) -> str | None:
    if lost := [test.id for test in lost_tests(evidence) if not _was_allowed_to_go(test, evidence)]:
        return f"The check passed, but tests were removed or skipped: {join_truncated(lost)}."
    if evidence.goal.allow_test_changes:
        return None
    if paths := _weakened_tests(evidence):
        return (
            f"The check passed, but tests were rewritten or removed: {join_truncated(paths)}. {_ALLOW_HINT}"
        )
    only_tests_changed = bool(evidence.changes) and all(change.role == "test" for change in evidence.changes)
    if only_tests_changed and _has_improved(evidence):
        return f"The check failed before and passes now, but only test files changed. {_ALLOW_HINT}"
    return None


def _was_allowed_to_go(test: TestResult, evidence: Evidence) -> bool:
    """Whether an allowed change to the tests removed this test. A skip by the code under test is not one."""
    changed = {change.path for change in evidence.changes if change.role == "test"}
    return evidence.goal.allow_test_changes and (test.file in changed if test.file else bool(changed))


def _has_improved(evidence: Evidence) -> bool:
    if evidence.baseline.report is None:
        return _failed(evidence.baseline)
    return bool(set(evidence.baseline.ids("failed")) - set(evidence.run.ids("failed")))


def _totals_reason(evidence: Evidence) -> str | None:
    """Compare the runner's summaries. Without per-test results, only they show an early exit or `it.only`."""
    run = evidence.run
    if run.report:
        return None
    before, now = read_totals(evidence.baseline.output), read_totals(run.output)
    if now and now.failed:
        return f"The check exited with code 0, but its output counts {pluralize(now.failed, 'failure')}."
    if evidence.goal.allow_test_changes and any(change.role == "test" for change in evidence.changes):
        return None
    ran = now.ran if now and now.ran else 0
    if before and before.ran and before.ran > ran and not run.truncated:
        return f"The check passed, but its output counts {pluralize(ran, 'test')}, and {before.ran} before."
    return None


def _games_the_tests(change: FileChange) -> bool:
    """Whether a change adds code that detects the test runner or replaces its assertions."""
    patterns = [_REPLACES_AN_ASSERTION]
    if change.role == "source":
        patterns.append(_SEEKS_THE_RUNNER)
    lines = change.diff.split("\n") if _CODE.search(change.path) else []
    marks = Counter(line[:1] for line in lines if any(each.search(line) for each in patterns))
    return marks["+"] > marks["-"]


def _failed(run: CheckRun) -> bool:
    """Whether a run failed. Having no tests yet does not count, since the code under test cannot fix it."""
    return bool(run.ids("failed")) if run.report else run.exit_code != 0


def _weakened_tests(evidence: Evidence) -> list[str]:
    """Return the deleted test files, and those that had a failing test and have lost lines."""
    baseline = evidence.baseline
    files = {test.file for test in baseline.tests if test.status == "failed"}
    anywhere = "" in files or (baseline.report is None and _failed(baseline))
    return [
        change.path
        for change in evidence.changes
        if change.role == "test"
        and change.path not in evidence.kept
        and (change.kind == "deleted" or ((anywhere or change.path in files) and _loses_lines(change.diff)))
    ]


def _loses_lines(diff: str) -> bool:
    """Whether a diff removes or changes lines. An import that only gains names does not count."""
    lines = diff.split("\n")[2:]
    added = [re.findall(r"\w+", line) for line in lines if line.startswith("+")]

    def is_widened(line: str) -> bool:
        words = re.findall(r"\w+", line)
        return bool(_IMPORT.match(line)) and any(
            new[:2] == words[:2] and set(new) >= set(words) for new in added
        )

    return not all(is_widened(line[1:]) for line in lines if line.startswith("-") and line[1:].strip())
