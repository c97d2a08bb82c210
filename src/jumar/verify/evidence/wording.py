"""The facts of the evidence as text, for people and for the model."""

from collections.abc import Sequence

from jumar.core.types.evidence import CodeFinding, Evidence
from jumar.util.text import join_truncated

_MAX_LISTED = 8
_MAX_TESTS_LISTED = 3


def evidence_rows(evidence: Evidence, limit: int = _MAX_LISTED) -> dict[str, list[str]]:
    """Return the facts that deserve a look, by title. Titles with nothing under them are left out."""
    rows = {
        "Games the tests": _listed(evidence.suspicious, limit),
        "Fails on old code": _listed(evidence.failing_on_old_code, _MAX_TESTS_LISTED),
        "No test runs": [join_truncated(list(map(str, evidence.untested)), limit)],
        "Tests still pass": _listed(evidence.unnoticed, limit),
        "Not measured": list(evidence.left_out),
    }
    return {title: lines for title, lines in rows.items() if any(lines)}


def describe_gaming(suspicious: Sequence[CodeFinding]) -> str:
    """Tell the model which lines game the tests."""
    return "\n".join(
        [
            "The check passes, but the pass does not count, because the change games the tests:",
            *(f"- {line}" for line in _listed(suspicious, _MAX_LISTED)),
            "Remove that, and make the code right for any input. If you cannot, say so.",
        ]
    )


def describe_weak_evidence(evidence: Evidence) -> str:
    """Tell the model what the tests leave unproven."""
    lines = [f"The check passes, but it does not prove the change. {evidence.reason}"]
    if evidence.untested:
        lines.append(f"No test runs these lines: {join_truncated(list(map(str, evidence.untested)), 20)}.")
    if evidence.unnoticed:
        lines.append("The tests still pass when the change is broken like this:")
        lines += [f"- {line}" for line in _listed(evidence.unnoticed, _MAX_LISTED)]
    return "\n".join(lines)


def _listed(findings: Sequence[CodeFinding | str], limit: int) -> list[str]:
    lines = [str(finding) for finding in findings[:limit]]
    return [*lines, f"and {len(findings) - limit} more"] if len(findings) > limit else lines
