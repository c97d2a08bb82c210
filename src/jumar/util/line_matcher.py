"""Lining up two versions of a text, in a time that grows little faster than their length."""

from collections.abc import Hashable, Sequence
from difflib import Match, SequenceMatcher

_THOROUGH_LINES = 50_000
_FIRST_REACH = 16


class LineMatcher(SequenceMatcher[Hashable]):
    """difflib reads all that is left for each run of equal lines, so many short runs take quadratic time.

    Once that has cost enough, this takes the longest run near the middle, which halves what is left.
    """

    bpopular: set[Hashable]

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new)
        self._old, self._read = old, 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        ahi = len(self._old) if ahi is None else ahi
        self._read += ahi - alo
        middle, reach = (alo + ahi) // 2, _FIRST_REACH
        while self._read > _THOROUGH_LINES and middle - reach > alo:
            near = super().find_longest_match(middle - reach, middle + reach, blo, bhi)
            # Lines as common as a blank one agree by chance.
            if not self.bpopular.issuperset(self._old[near.a : near.a + near.size]):
                return near
            reach *= 2
        return super().find_longest_match(alo, ahi, blo, bhi)
