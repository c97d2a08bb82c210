"""A trial of a candidate, and what the tests made of it."""

import re
from typing import Literal

from msgspec import Struct

from jumar.core.types.checks import TestResult
from jumar.verify.repair.candidate import Candidate

_VARYING = re.compile(r"0x[0-9a-f]+|/tmp\S*|pytest-\d+")


Effect = Literal["passes", "further", "other", "same", "crash"]
"""What became of a candidate's own test: it may fail later, with other values, or with another error."""


class Trial(Struct, frozen=True):
    """A candidate, and the failing test that it must fix to be worth more tests."""

    candidate: Candidate
    test: TestResult
    is_fast: bool
    """Whether it can take effect in a process that has loaded the old code."""


class Outcome(Struct, frozen=True):
    """What the tests made of a candidate."""

    fixed: frozenset[str] = frozenset()
    is_complete: bool = False
    """No test that was tried still fails."""
    broke: str = ""
    """A passing test that it makes fail."""
    effect: Effect = "crash"

    @property
    def helps(self) -> bool:
        return bool(self.fixed) and not self.broke


def effect_of(before: str, after: str) -> Effect:
    """Compare two failures. One from the screen begins with the test's line, in brackets."""
    before, after = _VARYING.sub("", before), _VARYING.sub("", after)
    if before == after:
        return "same"
    lines = [int(match[1]) for failure in (before, after) if (match := re.match(r"\[(\d+)", failure))]
    if len(lines) == 2 and lines[1] > lines[0]:
        return "further"
    return "other" if before.partition(":")[0] == after.partition(":")[0] else "crash"
