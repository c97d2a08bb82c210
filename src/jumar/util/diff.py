"""Unified diffs whose cost is bounded."""

import re
from collections.abc import Iterator, Sequence

_CONTEXT = 3
_MOST_COMPARED = 5_000
LEFT_OUT = "[The rest of the diff is left out.]"


def unified_diff(name: str, before: str | None, after: str | None) -> list[str]:
    """The diff's lines, without their endings. None stands for a file that does not exist."""
    from jumar.util.line_matcher import LineMatcher

    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (before, after))
    head = max(0, shared_length(old, new) - _CONTEXT)
    old, new = old[head:], new[head:]
    tail = max(0, shared_length(old[::-1], new[::-1]) - 2 * _CONTEXT)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    lines = []
    for hunk in LineMatcher(old[:_MOST_COMPARED], new[:_MOST_COMPARED]).get_grouped_opcodes(_CONTEXT):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_span(head, old_start, old_end)} +{_span(head, new_start, new_end)} @@")
        for tag, start, end, first, last in hunk:
            same = tag == "equal"
            lines += _marked(" " if same else "-", old[start:end])
            lines += () if same else _marked("+", new[first:last])
    if lines:
        lines[:0] = [
            "--- /dev/null" if before is None else f"--- a/{name}",
            "+++ /dev/null" if after is None else f"+++ b/{name}",
        ]
    return [*lines, LEFT_OUT] if max(len(old), len(new)) > _MOST_COMPARED else lines


def shared_length(old: Sequence[str], new: Sequence[str]) -> int:
    """How many items the two begin with in common."""
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _span(skipped: int, start: int, end: int) -> str:
    """An empty one is named by the line before it."""
    length = end - start
    return f"{skipped + start + bool(length)}" + ("" if length == 1 else f",{length}")


def _marked(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
