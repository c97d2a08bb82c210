"""Matches up the lines of two texts, and writes unified diffs, in bounded time."""

import re
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

_CONTEXT = 3
_MAX_LINES = 5_000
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


def unified_diff(name: str, before: str | None, after: str | None) -> list[str]:
    """Return the diff's lines, without line endings. None means that the file does not exist."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (before, after))
    head = max(0, common_prefix_length(old, new) - _CONTEXT)
    old, new = old[head:], new[head:]
    tail = max(0, common_prefix_length(old[::-1], new[::-1]) - 2 * _CONTEXT)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    lines = []
    for hunk in LineMatcher(old[:_MAX_LINES], new[:_MAX_LINES]).get_grouped_opcodes(_CONTEXT):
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
    return [*lines, DIFF_TRUNCATED] if max(len(old), len(new)) > _MAX_LINES else lines


def common_prefix_length(old: Sequence[str], new: Sequence[str]) -> int:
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
