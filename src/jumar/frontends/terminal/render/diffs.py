"""Draws a unified diff, with line numbers and colours."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from jumar.frontends.terminal.render.rows import INDENT, RowRenderer, styled

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_STYLES = {"+": "added", "-": "removed"}
_UNTESTED = ("!".ljust(len(INDENT)), "warn")


class _DiffLine(NamedTuple):
    """One line of a diff. Its `kind` is "+", "-", " ", "file", "gap" or "note"."""

    kind: str
    text: str = ""
    number: int = 0


def count_changes(diff: str) -> tuple[int, int]:
    """Return the numbers of added and removed lines."""
    kinds = [line.kind for line in _parse(diff)]
    return kinds.count("+"), kinds.count("-")


def diff_rows(
    renderer: RowRenderer, diff: str, *, names: bool = False, untested: Collection[int] = ()
) -> list[str]:
    """Draw a diff. Added lines whose numbers are in `untested` get a mark in the margin."""
    lines, rows = list(_parse(diff)), []
    digits = max([4, *(len(str(line.number)) for line in lines)])
    for kind, text, number in lines:
        if kind == "file":
            rows += renderer.wrapped(styled((text, "bold")), INDENT * 2) if names else []
        elif kind in ("gap", "note"):
            indent = digits + (1 if kind == "gap" else 5)
            rows += renderer.wrapped(styled((text or "…", "faint")), " " * indent)
        else:
            style = _STYLES.get(kind, "")
            mark = _UNTESTED if kind == "+" and number in untested else INDENT
            margin = styled(mark, (f"{number:>{digits}} ", "faint"), (f"{kind} ", style))
            # A wrapped line repeats its sign, and keeps its indentation if there is room.
            rest = styled(INDENT, " " * (digits + 1), (f"{kind} ", style))
            body = text.lstrip(" ")
            depth = len(text) - len(body)
            if cell_len(text) <= renderer.width - margin.cell_len or depth > renderer.width // 3:
                rows += renderer.wrapped(styled((text, style)), margin, rest)
            else:
                first, rest = styled(margin, " " * depth), styled(rest, " " * depth)
                rows += renderer.wrapped(styled((body, style)), first, rest)
    if any(line.kind == "+" and line.number in untested for line in lines):
        rows += renderer.wrapped(styled(_UNTESTED, ("marks the lines that no test runs", "faint")))
    return rows


def _parse(diff: str) -> Iterator[_DiffLine]:
    """Parse a diff. Hunk lengths are counted, since a removed line may look like a file header."""
    old = new = old_left = new_left = 0
    name, first = "", True
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        sign = line[:1]
        if (old_left > 0 or new_left > 0) and sign in ("+", "-", " "):
            yield _DiffLine(sign, line[1:], old if sign == "-" else new)
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if not first:
                yield _DiffLine("gap")
            first = False
        elif line.startswith("--- "):
            name, first = line[4:].removeprefix("a/"), True
        elif line.startswith("+++ "):
            yield _DiffLine("file", name if line == "+++ /dev/null" else line[4:].removeprefix("b/"))
        else:
            if sign != "\\":
                old_left = new_left = 0
            yield _DiffLine("note", line)
