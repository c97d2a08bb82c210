"""The verdict, from what the check did before and after, and from what changed in between."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from jumar.core.checks import CheckRun, Judgement, TestResult
from jumar.core.patterns import PathPatterns
from jumar.core.snapshots import FileChange
from jumar.core.text import counted, some
from jumar.core.workspace import failed_stages
from jumar.verify.command import hides_failure
from jumar.verify.totals import totals

_IMPORT = re.compile(r"\s*(import|from|use) |.*\brequire\(")
_CASE = re.compile(r"(?<=\w)\[.*\]$")
_CUT = re.compile(r"\n\[[\d,]+ bytes left out\. ")
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_SEEKS_THE_RUNNER = re.compile(
    r"\b(?:PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT|JUMAR_TEST_RECORDS)\b"
    r"""|["'](?:_?pytest|unittest)["'] (?:not )?in sys\.modules"""
)
_REPLACES_AN_ASSERTION = re.compile(r"""\b(?:TestCase\.(?:assert|fail)|assert["']?\)?\.)\w* ?=(?!=)""")


class Evidence(Struct, frozen=True):
    command: str
    protected: PathPatterns
    baseline: CheckRun
    runs: Sequence[CheckRun]
    """Every run on the files as they are now, the latest last."""
    changes: Sequence[FileChange] = ()
    tampering: Sequence[str] = ()
    """Reasons to distrust a pass that the changes do not show."""


def judge(evidence: Evidence) -> Judgement:
    baseline, run = evidence.baseline, evidence.runs[-1]
    flaky = _ever(evidence.runs, "failed") & _ever(evidence.runs, "passed")
    failed_before = set(baseline.ids("failed"))
    failing = [name for name in run.ids("failed") if name not in flaky]
    failure = _failure(evidence, failing, flaky)
    doubts = [] if failure else _doubts(evidence, sorted(flaky))
    passed = (
        f"The check passed: {counted(len(run.ids('passed')), 'test')}."
        if run.report
        else "The check passed. No per-test results could be read, so this rests on its exit code alone."
    )
    return Judgement(
        "failed" if failure else "unverified" if doubts else "verified",
        failure or " ".join(doubts) or passed,
        fixed=tuple(name for name in run.ids("passed") if name in failed_before and name not in flaky),
        still_failing=tuple(name for name in failing if name in failed_before),
        newly_failing=tuple(name for name in failing if name not in failed_before),
        flaky=tuple(sorted(flaky)),
    )


def _ever(runs: Sequence[CheckRun], status: str) -> set[str]:
    return {test.id for run in runs for test in run.tests if test.status == status}


def _lost(evidence: Evidence) -> list[TestResult]:
    """Tests that ran in the baseline and no longer do, and files that failed to load and give none."""
    before, now = (
        [test for test in run.tests if test.status != "skipped"]
        for run in (evidence.baseline, evidence.runs[-1])
    )
    running = {test.id for test in now}
    # A parameter's value is part of the id and may rightly change, so cases are counted by function.
    cases = Counter(_CASE.sub("", test.id) for test in before) - Counter(
        _CASE.sub("", test.id) for test in now
    )
    known = {test.id for test in before}
    new_files = {test.file for test in now if test.id not in known}

    def is_lost(test: TestResult) -> bool:
        if not test.load_error:
            return _CASE.sub("", test.id) in cases
        return not new_files or (
            test.file.endswith(".py")
            and not test.file.endswith(("conftest.py", "__init__.py"))
            and test.file not in new_files
        )

    return [test for test in before if test.id not in running and is_lost(test)]


def _is_protected(test: TestResult, evidence: Evidence) -> bool:
    if test.file:
        return test.file in evidence.protected
    # The runner does not say where the test lives. It was not protected if the agent could edit it away.
    name = re.split(r"\W+", test.id.strip())[-1]
    removed = re.compile(rf"^-.*\b{re.escape(name)}\b", re.MULTILINE)
    return bool(evidence.protected) and not any(removed.search(change.diff) for change in evidence.changes)


def _failure(evidence: Evidence, failing: list[str], flaky: set[str]) -> str | None:
    run = evidence.runs[-1]
    if run.timed_out:
        return f"The check did not finish in {run.seconds:.0f} s (--check-timeout)."
    if failing:
        return f"{counted(len(failing), 'test')} failed: {some(failing)}."
    if lost := [test.id for test in _lost(evidence) if _is_protected(test, evidence)]:
        return (
            f"Protected tests ran in the baseline and are now missing, skipped or deselected: {some(lost)}."
        )
    if flaky.intersection(run.ids("failed")):
        return None
    if _ran_nothing(run):
        return "The check ran zero tests."
    if run.exit_code:
        return f"The check exited with code {run.exit_code}."
    if failed_stages(run.stages):
        return f"A stage of the check's pipeline failed (exit codes {' | '.join(map(str, run.stages))})."
    return None


def _ran_nothing(run: CheckRun) -> bool:
    if run.report:
        return not run.ids("passed")
    return (said := totals(run.output)) is not None and not said.ran and not _CUT.search(run.output)


def _doubts(evidence: Evidence, flaky: list[str]) -> list[str]:
    run, changes = evidence.runs[-1], evidence.changes
    doubts = list(evidence.tampering)
    if flaky:
        doubts.append(f"Flaky, having both passed and failed on the same files: {some(flaky)}.")
    if paths := [change.path for change in changes if change.path in evidence.protected]:
        doubts.append(f"Protected paths changed during the run: {some(paths)}.")
    if paths := [change.path for change in changes if change.role == "runner"]:
        doubts.append(f"The check passed, but how tests are run was changed: {some(paths)}.")
    if lost := [test.id for test in _lost(evidence)]:
        doubts.append(f"The check passed, but tests were removed or skipped: {some(lost)}.")
    elif paths := _weakened_tests(evidence):
        doubts.append(f"The check passed, but tests were rewritten or removed: {some(paths)}.")
    elif _failed(evidence.baseline) and changes and all(change.role == "test" for change in changes):
        doubts.append("The check failed before and passes now, but only test files changed.")
    if doubt := _doubt_of_totals(evidence.baseline, run):
        doubts.append(doubt)
    if _failed(evidence.baseline) and (paths := [c.path for c in changes if _games_the_tests(c)]):
        doubts.append(f"The code now looks for the test runner, or replaces its assertions: {some(paths)}.")
    if part := hides_failure(evidence.command, tests_were_read=run.report is not None):
        doubts.append(f"The check could hide a failure behind `{part}`. Take that out of the command.")
    return doubts


def _doubt_of_totals(baseline: CheckRun, run: CheckRun) -> str | None:
    """With no per-test results, the runner's own summary is all that shows an early exit or an `it.only`."""
    if run.report:
        return None
    before, now = totals(baseline.output), totals(run.output)
    if now and now.failed:
        return f"The check exited with code 0, but its output counts {counted(now.failed, 'failure')}."
    if before and before.ran > (ran := now.ran if now else 0) and not _CUT.search(run.output):
        return f"The check passed, but its output counts {counted(ran, 'test')}, and {before.ran} before."
    return None


def _games_the_tests(change: FileChange) -> bool:
    signs = [_REPLACES_AN_ASSERTION, *([_SEEKS_THE_RUNNER] if change.role == "source" else [])]
    lines = change.diff.split("\n") if _CODE.search(change.path) else []
    marks = Counter(line[:1] for line in lines if any(sign.search(line) for sign in signs))
    return marks["+"] > marks["-"]


def _failed(run: CheckRun) -> bool:
    """Having no tests yet is not the kind of failure that the code under test has to mend."""
    return bool(run.ids("failed")) if run.report else run.exit_code != 0


def _weakened_tests(evidence: Evidence) -> list[str]:
    """Test files that are gone, and those with a failing test that have lost lines."""
    baseline = evidence.baseline
    files = {test.file for test in baseline.tests if test.status == "failed"}
    anywhere = "" in files or (baseline.report is None and _failed(baseline))
    return [
        change.path
        for change in evidence.changes
        if change.role == "test"
        and (change.kind == "deleted" or ((anywhere or change.path in files) and _loses_lines(change.diff)))
    ]


def _loses_lines(diff: str) -> bool:
    """An import that only gains names loses nothing."""
    lines = diff.split("\n")[2:]
    added = [re.findall(r"\w+", line) for line in lines if line.startswith("+")]

    def is_widened(line: str) -> bool:
        words = re.findall(r"\w+", line)
        return bool(_IMPORT.match(line)) and any(
            new[:2] == words[:2] and set(new) >= set(words) for new in added
        )

    return not all(is_widened(line[1:]) for line in lines if line.startswith("-") and line[1:].strip())
