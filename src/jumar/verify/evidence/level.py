"""Decides the level of evidence from what the experiments found."""

from pathlib import PurePosixPath

from jumar.core.types.evidence import EvidenceLevel
from jumar.util.text import pluralize
from jumar.verify.evidence.experiments import Experiments

# Honest changes have a defensive line or an equivalent mutation now and then, so a proof need not be perfect.
_SHARE_FOR_PROOF = 2 / 3
_SHARE_FOR_COVERAGE = 1 / 2


def decide_level(found: Experiments) -> tuple[EvidenceLevel, str]:
    """Return the level, and the reason for it."""
    coverage = found.coverage
    # Loading a module runs its top-level statements, which says nothing of its functions.
    counted = [statement for statement in coverage.measured if statement.in_function] or coverage.measured
    run = sum(statement in coverage.reached for statement in counted)
    ran = f"run {run} of the {pluralize(len(counted), 'changed statement')}"
    if run < _SHARE_FOR_COVERAGE * len(counted):
        if found.untraced_count:
            return "unknown", f"The {pluralize(len(found.traced), 'test')} that fit the budget {ran}."
        return "none", f"The tests {ran}." if run else "No test runs the changed code."

    noticed, tried = len(found.noticed), len(found.noticed) + len(found.unnoticed)
    proving = [kind for kind in found.on_old_code.values() if kind != "missing name"]
    if not counted and not noticed and not proving:
        return "unknown", _why_unknown(found)
    if not found.on_old_code:
        return "covered", "Tests run the changed code, but none of them fails on the old code."
    if not proving and not any("wrong result" in kinds for _, kinds in found.noticed):
        return "covered", (
            "Tests fail on the old code only because it lacks what they call, "
            "and no test noticed a wrong result from the new code."
        )
    if run < _SHARE_FOR_PROOF * len(counted):
        return "covered", f"A test fails on the old code, but the tests {ran}."
    if noticed < _SHARE_FOR_PROOF * tried:
        return (
            "covered",
            f"A test fails on the old code, but the tests noticed {noticed} of {tried} breakages.",
        )
    fail = "The new code has tests"
    if proving:
        fail = "The check fails" if "" in found.on_old_code else _tests_fail(len(proving))
        fail += " on the old code"
    if not tried:
        return "proven", f"{fail}."
    return "proven", f"{fail}, and the tests noticed {noticed} of {pluralize(tried, 'breakage')}."


def _tests_fail(count: int) -> str:
    return "1 test fails" if count == 1 else f"{count:,} tests fail"


def _why_unknown(found: Experiments) -> str:
    suffixes = sorted({PurePosixPath(file.path).suffix or file.path for file in found.code if not file.tree})
    if suffixes:
        return f"No test noticed the change, and coverage is not measured for {', '.join(suffixes)} files."
    return "No test noticed the change, and it has no statement whose coverage could be measured."
