"""Matches up the lines of two texts, and writes unified diffs, in bounded time."""

import bisect
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

_CONTEXT = 3
_MAX_LINES = 5_000
"""The most lines that `LineMatcher` is given at once."""
_MAX_SEARCHED_LINES = 50_000
_SHORT_GAP_LINES = 20
_MAX_EXACT_SCAN = 50_000
_INITIAL_RADIUS = 16
DIFF_TRUNCATED = "[The rest of the diff is left out.]"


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


class _LongTextMatcher(SequenceMatcher[str]):
    """Matches texts of any length. It pairs the lines that occur once in both, and searches between them.

    After `_MAX_SEARCHED_LINES`, longer gaps count as replaced. The diff is then correct, but not minimal.
    """

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new
        self._lines_left = _MAX_SEARCHED_LINES

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for match in self._matches():
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (match.a, match.b):
                blocks[-1] = Match(last.a, last.b, last.size + match.size)
            elif match.size:
                blocks.append(match)
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _matches(self) -> Iterator[Match]:
        old_start = new_start = 0
        for old_end, new_end in _unique_pairs(self._old, self._new):
            yield from self._matches_in_gap(old_start, old_end, new_start, new_end)
            yield Match(old_end, new_end, 1)
            old_start, new_start = old_end + 1, new_end + 1
        yield from self._matches_in_gap(old_start, len(self._old), new_start, len(self._new))

    def _matches_in_gap(self, old_start: int, old_end: int, new_start: int, new_end: int) -> Iterator[Match]:
        for a, b in zip(
            range(old_start, old_end, _MAX_LINES), range(new_start, new_end, _MAX_LINES), strict=False
        ):
            old, new = (
                self._old[a : min(a + _MAX_LINES, old_end)],
                self._new[b : min(b + _MAX_LINES, new_end)],
            )
            if old == new:
                yield Match(a, b, len(old))
            elif self._lines_left > 0 or len(old) + len(new) <= _SHORT_GAP_LINES:
                self._lines_left -= max(len(old), len(new))
                for match in LineMatcher(old, new).get_matching_blocks():
                    yield Match(a + match.a, b + match.b, match.size)


def _unique_pairs(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the positions of lines that occur once in both texts: the most that are in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    in_new = {line: index for index, line in enumerate(new) if new_counts[line] == old_counts[line] == 1}
    in_old = {in_new[line]: index for index, line in enumerate(old) if line in in_new}
    # The longest increasing subsequence of the new positions, taken in the old order.
    ends: list[int] = []
    previous: dict[int, int] = {}
    for position in in_old:
        length = bisect.bisect_left(ends, position)
        previous[position] = ends[length - 1] if length else -1
        ends[length : length + 1] = [position]
    pairs = []
    position = ends[-1] if ends else -1
    while position >= 0:
        pairs.append((in_old[position], position))
        position = previous[position]
    return pairs[::-1]


def unified_diff(name: str, before: str | None, after: str | None) -> list[str]:
    """Return the diff's lines, without line endings. None means that the file does not exist."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (before, after))
    head = max(0, common_prefix_length(old, new) - _CONTEXT)
    old, new = old[head:], new[head:]
    tail = max(0, common_prefix_length(old[::-1], new[::-1]) - 2 * _CONTEXT)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    lines = []
    is_long = max(len(old), len(new)) > _MAX_LINES
    # The shared first lines get keys that no line equals. Otherwise an added function that ends like the
    # one above it is shown as starting with that one's closing braces.
    shared = [f"\n{index}" for index in range(common_prefix_length(old, new))]
    old_keys, new_keys = shared + old[len(shared) :], shared + new[len(shared) :]
    matcher = _LongTextMatcher(old_keys, new_keys) if is_long else LineMatcher(old_keys, new_keys)
    for hunk in matcher.get_grouped_opcodes(_CONTEXT):
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        lines.append(f"@@ -{_range(head, old_start, old_end)} +{_range(head, new_start, new_end)} @@")
        for tag, start, end, first, last in hunk:
            lines += _prefixed(" " if tag == "equal" else "-", old[start:end])
            if tag != "equal":
                lines += _prefixed("+", new[first:last])
    if lines:
        lines.insert(0, "--- /dev/null" if before is None else f"--- a/{name}")
        lines.insert(1, "+++ /dev/null" if after is None else f"+++ b/{name}")
    return lines


def count_lines(lines: Sequence[str]) -> tuple[int, int]:
    """Return how many lines a result of `unified_diff` adds, and how many it removes."""
    signs = Counter(line[:1] for line in lines[2:])
    return signs["+"], signs["-"]


def truncate_diff(diff: str, max_chars: int) -> str:
    """Return the whole lines that fit in `max_chars`, and a note if any are left out."""
    if len(diff) <= max_chars:
        return diff
    kept = diff[: diff.rfind("\n", 0, max_chars) + 1]
    return f"{kept}{DIFF_TRUNCATED}\n"


def common_prefix_length(old: Sequence[object], new: Sequence[object]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _range(skipped: int, start: int, end: int) -> str:
    length = end - start
    first = skipped + start + 1 if length else skipped + start  # an empty range names the line before it
    return str(first) if length == 1 else f"{first},{length}"


def _prefixed(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
