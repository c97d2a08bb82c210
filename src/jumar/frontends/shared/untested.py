"""Finds the added lines of a diff that no test runs."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from jumar.core.events import Event, EvidenceGathered, FilesChanged, Rewound
from jumar.core.types.evidence import Evidence

_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")


def current_evidence(events: Sequence[Event]) -> Evidence | None:
    """Returns the latest evidence, unless files have changed since, which may have moved its lines."""
    for event in reversed(events):
        if isinstance(event, EvidenceGathered):
            return event.evidence
        if isinstance(event, FilesChanged | Rewound) and event.deltas:
            break
    return None


def untested_lines(evidence: Evidence | None, path: str) -> set[int]:
    findings = [each for each in evidence.untested if each.path == path] if evidence else []
    return {number for each in findings for number in range(each.first_line, each.last_line + 1)}


def flag_untested(lines: Iterable[str], untested: Collection[int]) -> Iterator[tuple[str, bool]]:
    """Yields each line of one file's diff, and whether it adds one of the `untested` lines."""
    number = None
    for line in lines:
        yield line, line.startswith("+") and number in untested
        if hunk := _HUNK.match(line):
            number = int(hunk[1])
        elif number is not None and line.startswith(("+", " ")):
            number += 1
