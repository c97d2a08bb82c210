"""Matches up the lines of two versions of a text, in nearly linear time."""

from collections.abc import Hashable, Sequence
from difflib import Match, SequenceMatcher

_MAX_EXACT_SCAN = 50_000
_INITIAL_RADIUS = 16


class LineMatcher(SequenceMatcher[Hashable]):
    """A `SequenceMatcher` that avoids quadratic time.

    difflib rescans the remaining lines for each run of equal ones. After too much scanning, this takes the
    longest run near the middle instead, which halves what remains.
    """

    bpopular: set[Hashable]

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new)
        self._old = old
        self._lines_scanned = 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        ahi = len(self._old) if ahi is None else ahi
        self._lines_scanned += ahi - alo
        middle = (alo + ahi) // 2
        radius = _INITIAL_RADIUS
        while self._lines_scanned > _MAX_EXACT_SCAN and middle - radius > alo:
            near = super().find_longest_match(middle - radius, middle + radius, blo, bhi)
            # Very common lines, such as blank ones, match by chance.
            if not self.bpopular.issuperset(self._old[near.a : near.a + near.size]):
                return near
            radius *= 2
        return super().find_longest_match(alo, ahi, blo, bhi)
