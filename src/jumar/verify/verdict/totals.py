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

# A project's own runner: a line of nothing but counts, as in "Tests failed: 5" or "12 tests, 1 failure".
_WORD = r"""(?:tests?|cases?|checks?|assertions?|examples?|specs?|suites?|results?|summary|total|run|ran|ok
    |pass(?:ed|es)?|fail(?:ed|ures?|s)?|errors?|skip(?:ped)?|ignored|pending|out|of|and|with|number)"""
_OWN_SUMMARY = re.compile(rf"(?:{_WORD}\b|\d{{1,9}}\b|[^\w\n]){{2,80}}+", re.IGNORECASE | re.VERBOSE)
_FAILURES_THEN_NUMBER = re.compile(r"(?i)\bfail(?:ed|ures?|s)?(?: tests?)? *[:=] *(\d+)")
_NUMBER_THEN_FAILURES = re.compile(r"(?i)(?<![:=] )\b(\d+)(?: *(?:/|of|out of) *\d+)? (?:tests? )?fail")
# jasmine, RSpec, uvu, and others that print the like.
_OWN_TOTAL = re.compile(
    r"(?im)^ {0,9}(?:(\d{1,9}) (?:spec|test|example|assertion|check)s?,? \d+ (?:fail|pass)"
    r"|(?:total(?: tests)?|tests run): +(\d{1,9})(?:$|,))"
)
_LAST_LINES = 30
_CUT = re.compile(r"\n\[[\d,]+ bytes left out\. ")


class Totals(Struct, frozen=True):
    ran: int | None
    """None when only the failures could be counted."""
    failed: int


def totals(output: str) -> Totals | None:
    """None when the output has no such summary."""
    counts = [
        (found[2] or found[3], int(found[1] or found[4]))
        for line in _SUMMARY.findall(output)
        for found in _COUNT.finditer(line)
    ]
    if counts:
        return Totals(sum(n for _, n in counts), sum(n for word, n in counts if word == "fail"))
    failed = _own_failures(output)
    ran = [int(first or second) for first, second in _OWN_TOTAL.findall(output)]
    if ran:
        return Totals(sum(ran), failed)
    return Totals(None, failed) if failed else None


def is_cut(output: str) -> bool:
    """Whether the middle of the output is left out, and a summary perhaps with it."""
    return _CUT.search(output) is not None


def _own_failures(output: str) -> int:
    """The most failures that a summary at the end of the output counts."""
    most = 0
    for line in output.rstrip().split("\n")[-_LAST_LINES:]:
        if _OWN_SUMMARY.fullmatch(line.strip(" =-*#")):
            found = _FAILURES_THEN_NUMBER.search(line) or _NUMBER_THEN_FAILURES.search(line)
            most = max(most, int(found[1]) if found else 0)
    return most
