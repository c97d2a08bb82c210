"""Decides the verdict, from the check's results before and after, and from what changed in between."""

import re

from jumar.core.protocols.workspace import pipeline_failed
from jumar.core.types.checks import CheckRun, Judgement, TestResult, Verdict
from jumar.util.text import join_truncated, pluralize
from jumar.verify.verdict.evidence import Evidence, describe_unbuilt, lost_tests
from jumar.verify.verdict.output_summary import newly_failed_steps, read_totals
from jumar.verify.verdict.unverified_reasons import find_unverified_reasons

_FIRST_SHELL_CODE = 126  # from here on: cannot run, not found, and killed by a signal


def judge(evidence: Evidence) -> Judgement:
    """Return `failed` if the check failed, `unverified` if its pass cannot be trusted, else `verified`."""
    failed_before = set(evidence.baseline.ids("failed"))
    failing = [name for name in evidence.run.ids("failed") if name not in evidence.flaky]
    still_failing = [name for name in failing if name in failed_before]
    broken = [name for name in failing if name not in failed_before]
    fixed = _fixed_tests(evidence)

    verdict: Verdict = "verified"
    if reason := _failure_reason(evidence, failing, fixed):
        verdict = "failed"
        if evidence.unbuilt:
            reason += f" {describe_unbuilt(evidence.unbuilt)}"
    elif reason := " ".join(find_unverified_reasons(evidence)):
        verdict = "unverified"
    else:
        reason = _success_reason(evidence)
    if failed_before and evidence.changes:
        known = f", {len(still_failing)} failed before" if still_failing else ""
        reason += f" {len(fixed)} fixed, {len(broken)} broken{known}."
    if earlier := [name for name in still_failing if name in evidence.goal.broken_earlier]:
        reason += f" An earlier turn of this session broke {join_truncated(earlier)}."
    elif still_failing and not broken and _would_pass_with_known_failures(evidence, fixed):
        reason += " To accept tests that failed before, give --allow-known-failures or --target."
    return Judgement(
        verdict,
        reason,
        fixed=tuple(fixed),
        still_failing=tuple(still_failing),
        newly_failing=tuple(broken),
        flaky=tuple(sorted(evidence.flaky)),
    )


def _would_pass_with_known_failures(evidence: Evidence, fixed: list[str]) -> bool:
    goal = evidence.goal
    return bool(evidence.changes) and not goal.allows_failures and bool(fixed or not goal.must_fix)


def _success_reason(evidence: Evidence) -> str:
    run = evidence.run
    if run.report is None:
        return "The check passed. No per-test results could be read, so this rests on its exit code alone."
    passed = pluralize(len(run.ids("passed")), "test")
    if run.ids("failed"):
        return f"The check passed except for known failures: {passed} passed."
    return f"The check passed: {passed}."


def _fixed_tests(evidence: Evidence) -> list[str]:
    """Return the tests that failed and now pass, and files that failed to load and now give tests."""
    passed = set(evidence.run.ids("passed")).difference(evidence.flaky)
    not_fixed = {test.id for test in (*evidence.run.tests, *lost_tests(evidence))}
    return [
        test.id
        for test in evidence.baseline.tests
        if test.status == "failed" and (test.id in passed or (test.load_error and test.id not in not_fixed))
    ]


def _failure_reason(evidence: Evidence, failing: list[str], fixed: list[str]) -> str | None:
    run, goal = evidence.run, evidence.goal
    if run.timed_out:
        return f"The check did not finish in {run.seconds:.0f} s (--check-timeout)."
    failed_before = set(evidence.baseline.ids("failed"))
    if names := [name for name in failing if not (name in failed_before and goal.may_still_fail(name))]:
        return f"{pluralize(len(names), 'test')} failed: {join_truncated(names)}."
    if lost := [test.id for test in lost_tests(evidence) if _is_protected(test, evidence)]:
        listed = join_truncated(lost)
        return f"Protected tests ran in the baseline and are now missing, skipped or deselected: {listed}."
    if missed := _missed_targets(evidence):
        stopped = " The runner stopped before its last test." if run.report and run.report.partial else ""
        return f"No passing test matches --target: {join_truncated(missed)}.{stopped}"
    if failing and goal.must_fix and not goal.targets and not fixed:
        return f"{pluralize(len(failing), 'test')} failed, and none was fixed: {join_truncated(failing)}."
    if set(evidence.flaky).intersection(run.ids("failed")):
        return None
    if _ran_nothing(run):
        return "No test passed." if failing else "The check ran zero tests."
    if failing and _is_explained_by_tests(run, evidence.baseline):
        if steps := newly_failed_steps(evidence.baseline, run):
            return f"A step of the check fails that did not fail before: {join_truncated(steps)}."
        return None
    if run.exit_code:
        return f"The check exited with code {run.exit_code}.{_why_not_excused(evidence)}"
    if pipeline_failed(run.stages):
        return f"A stage of the check's pipeline failed (exit codes {' | '.join(map(str, run.stages))})."
    return None


def _missed_targets(evidence: Evidence) -> list[str]:
    matching = [*evidence.run.ids("passed"), *evidence.flaky]
    return [text for text in evidence.goal.targets if not any(text in name for name in matching)]


def _is_explained_by_tests(run: CheckRun, baseline: CheckRun) -> bool:
    """Whether the failing tests account for the exit code. Some runners exit with their number."""
    return run.exit_code < _FIRST_SHELL_CODE or run.exit_code in (baseline.exit_code, len(run.ids("failed")))


def _why_not_excused(evidence: Evidence) -> str:
    if evidence.goal.allows_failures and evidence.baseline.exit_code and evidence.run.report is None:
        return " With no per-test results, known failures cannot be told from new ones."
    return ""


def _is_protected(test: TestResult, evidence: Evidence) -> bool:
    if test.file:
        return test.file in evidence.protected
    # The runner does not say where the test lives. It was not protected if the agent could edit it away.
    name = re.split(r"\W+", test.id.strip())[-1]
    removed = re.compile(rf"^-.*\b{re.escape(name)}\b", re.MULTILINE)
    return bool(evidence.protected) and not any(removed.search(change.diff) for change in evidence.changes)


def _ran_nothing(run: CheckRun) -> bool:
    if run.report:
        return not run.ids("passed")
    totals = read_totals(run.output)
    return totals is not None and totals.ran == 0 and not run.truncated
