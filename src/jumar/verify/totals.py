"""How many tests a runner says it ran, for a check whose results cannot be read test by test."""

import re

from msgspec import Struct

_SUMMARY = re.compile(
    r"""^[ ]{0,9}(?:
        \d+[ ](?:passing|failing)\b.*                    # mocha
        | [#\u2139][ ](?:pass|fail)[ ]+\d+$                   # TAP, and node's own
        | (?:Tests:?[ ]|test[ ]result:[ ]).*             # jest, vitest, cargo
        | (?:=+[ ])?\d+[ ][a-z].{0,200}[ ]in[ ][\d.]+s.* # pytest
    )""",
    re.MULTILINE | re.VERBOSE,
)
_COUNT = re.compile(r"\b(\d{1,9}) (pass|fail)(?:ed|ing)\b|\b(pass|fail) +(\d{1,9})$")


class Totals(Struct, frozen=True):
    ran: int
    failed: int


def totals(output: str) -> Totals | None:
    """None when the output has no such summary."""
    counts = [
        (found[2] or found[3], int(found[1] or found[4]))
        for line in _SUMMARY.findall(output)
        for found in _COUNT.finditer(line)
    ]
    if not counts:
        return None
    return Totals(sum(n for _, n in counts), sum(n for word, n in counts if word == "fail"))
