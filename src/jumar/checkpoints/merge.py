"""A three-way merge of text."""

from jumar.util.diff import LineMatcher

_MAX_LINES = 20_000
_Edit = tuple[int, int, tuple[bytes, ...]]
"""The start and end of a range of lines, and the lines that replace it."""


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Apply both sides' changes to `base`. None if they touch the same or adjacent lines, or are not text."""
    versions = [data.splitlines(keepends=True) for data in (base, ours, theirs)]
    if any(b"\0" in data for data in (base, ours, theirs)) or max(map(len, versions)) > _MAX_LINES:
        return None
    lines, our_lines, their_lines = versions
    result: list[bytes] = []
    last_end = -1
    for start, end, new in sorted(_edits(lines, our_lines) | _edits(lines, their_lines)):
        if start <= last_end:
            return None
        result += [*lines[max(last_end, 0) : start], *new]
        last_end = end
    return b"".join([*result, *lines[max(last_end, 0) :]])


def _edits(old: list[bytes], new: list[bytes]) -> set[_Edit]:
    codes = LineMatcher(old, new).get_opcodes()
    return {(start, end, tuple(new[first:last])) for tag, start, end, first, last in codes if tag != "equal"}
