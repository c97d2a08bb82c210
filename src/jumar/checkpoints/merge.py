"""Joining two changes to one text."""

_MOST_LINES = 20_000
_Edit = tuple[int, int, tuple[bytes, ...]]
"""The lines that go, from the first up to the last, and those that come."""


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None when they touch the same or neighbouring lines, or are no text."""
    versions = [data.splitlines(keepends=True) for data in (base, ours, theirs)]
    if any(b"\0" in data for data in (base, ours, theirs)) or max(map(len, versions)) > _MOST_LINES:
        return None
    lines, result, done = versions[0], [], -1
    for start, end, new in sorted(_edits(lines, versions[1]) | _edits(lines, versions[2])):
        if start <= done:
            return None
        result += [*lines[max(done, 0) : start], *new]
        done = end
    return b"".join([*result, *lines[max(done, 0) :]])


def _edits(old: list[bytes], new: list[bytes]) -> set[_Edit]:
    from jumar.util.line_matcher import LineMatcher

    codes = LineMatcher(old, new).get_opcodes()
    return {(start, end, tuple(new[first:last])) for tag, start, end, first, last in codes if tag != "equal"}
