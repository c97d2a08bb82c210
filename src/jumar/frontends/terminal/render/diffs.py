"""A unified diff, with line numbers and colours."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len

from jumar.frontends.terminal.render.rows import INDENT, Page, styled

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_STYLES = {"+": "added", "-": "removed"}


class _Line(NamedTuple):
    kind: str
    """One of + - and a space, or `file`, `gap` or `note`."""
    text: str = ""
    number: int = 0


def counts(diff: str) -> tuple[int, int]:
    """Lines added, and removed."""
    kinds = [line.kind for line in _lines(diff)]
    return kinds.count("+"), kinds.count("-")


def diff_rows(page: Page, diff: str, *, names: bool = False) -> list[str]:
    lines, rows = list(_lines(diff)), []
    digits = max([4, *(len(str(line.number)) for line in lines)])
    for kind, text, number in lines:
        if kind == "file":
            rows += page.wrapped(styled((text, "bold")), INDENT * 2) if names else []
        elif kind in ("gap", "note"):
            rows += page.wrapped(styled((text or "…", "faint")), " " * (digits + (1 if kind == "gap" else 5)))
        else:
            style = _STYLES.get(kind, "")
            margin = styled(INDENT, (f"{number:>{digits}} ", "faint"), (f"{kind} ", style))
            # The rest of a long line keeps its sign, and its depth where there is room.
            rest = styled(INDENT, " " * (digits + 1), (f"{kind} ", style))
            body = text.lstrip(" ")
            depth = len(text) - len(body)
            if cell_len(text) <= page.width - margin.cell_len or depth > page.width // 3:
                rows += page.wrapped(styled((text, style)), margin, rest)
            else:
                first, rest = styled(margin, " " * depth), styled(rest, " " * depth)
                rows += page.wrapped(styled((body, style)), first, rest)
    return rows


def _lines(diff: str) -> Iterator[_Line]:
    """Hunks are counted out, since a removed line may look like a file's heading."""
    old = new = old_left = new_left = 0
    name, first = "", True
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        sign = line[:1]
        if (old_left > 0 or new_left > 0) and sign in ("+", "-", " "):
            yield _Line(sign, line[1:], old if sign == "-" else new)
            old, old_left = old + (sign != "+"), old_left - (sign != "+")
            new, new_left = new + (sign != "-"), new_left - (sign != "-")
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if not first:
                yield _Line("gap")
            first = False
        elif line.startswith("--- "):
            name, first = line[4:].removeprefix("a/"), True
        elif line.startswith("+++ "):
            yield _Line("file", name if line == "+++ /dev/null" else line[4:].removeprefix("b/"))
        else:
            old_left, new_left = (old_left, new_left) if sign == "\\" else (0, 0)
            yield _Line("note", line)
