"""Converts a replacement from the model's indentation to the file's."""

from bisect import bisect_left
from collections import Counter
from itertools import pairwise

from jumar.tools.files.text_file import Replacement
from jumar.util.diff import LineMatcher

_TAB_WIDTHS = (4, 2, 8)


def reindent(text: str, start: int, end: int, old: str, new: str) -> Replacement:
    """Replace `text[start:end]`, which equals `old` except for whitespace, with `new` in the file's style."""
    line_start = text.rfind("\n", 0, start) + 1
    prefix = text[line_start:start]
    found, old_lines, new_lines = (part.split("\n") for part in (text[line_start:end], old, new))
    if len(old_lines) > 1 and not old_lines[-1].strip() and new_lines[-1] == old_lines[-1]:
        old_lines[-1] = new_lines[-1] = ""  # The next line's indent is not part of the match.
    if prefix.strip() or not old_lines[0] or (new and _quoted_from_first_word(old_lines, found)):
        old_lines[0], new_lines[0] = prefix + old_lines[0], prefix + new_lines[0]
    style = _IndentMap(text, found, old_lines, new_lines)
    result = []
    for line, place in zip(new_lines, _align_lines(old_lines, new_lines), strict=True):
        if line == old_lines[place]:
            result.append(found[place])
        else:
            result.append(style.indent_for(line, place) + line.lstrip(" \t") if line.strip() else "")
    return Replacement(line_start, end, "\n".join(result))


class _IndentMap:
    """Maps the indents that the model wrote to the file's, learning from the lines that matched."""

    def __init__(self, text: str, found: list[str], old: list[str], new: list[str]) -> None:
        self._pairs = {i: (_indent(line), _indent(found[i])) for i, line in enumerate(old) if line.strip()}
        indents = "".join(actual for _, actual in self._pairs.values())
        self._tabs = "\t" in indents if indents else text.count("\n\t") > text.count("\n  ")
        self._tab = min(_TAB_WIDTHS, key=self._tab_error)
        given, actual = ([_width(pair[side], self._tab) for pair in self._pairs.values()] for side in (0, 1))
        self._lines = list(self._pairs)
        self._lines_by_width: dict[int, list[int]] = {}
        for number, width in zip(self._lines, given, strict=True):
            self._lines_by_width.setdefault(width, []).append(number)
        self._scale = 1.0
        if max(given) > min(given) and max(actual) > min(actual):
            self._scale = (max(actual) - min(actual)) / (max(given) - min(given))
        elif given[0] * _indent_step(text.split("\n", 2_000)[:-1]) == actual[0] * _indent_step(new) != 0:
            self._scale = actual[0] / given[0]

    def indent_for(self, line: str, place: int) -> str:
        """Follow the nearest matched line of the same depth, or else measure from the nearest of all."""
        width = _width(line, self._tab)
        lines = self._lines_by_width.get(width, self._lines)
        after = bisect_left(lines, place)
        nearest = min(lines[max(0, after - 1) : after + 1], key=lambda number: abs(number - place))
        given, actual = self._pairs[nearest]
        deeper = width - _width(given, self._tab)
        if not deeper:
            return actual
        columns = max(0, _width(actual, self._tab) + round(deeper * self._scale))
        return "\t" * (columns // self._tab) + " " * (columns % self._tab) if self._tabs else " " * columns

    def _tab_error(self, tab: int) -> tuple[int, bool]:
        shifts = {_width(actual, tab) - _width(given, tab) for given, actual in self._pairs.values()}
        return len(shifts), any(shifts)


def _quoted_from_first_word(old: list[str], found: list[str]) -> bool:
    """Whether only the first line lacks its indent, as opposed to the whole block being moved left."""
    return all(_width(a, 4) == _width(b, 4) for a, b in zip(old[1:], found[1:], strict=True) if a.strip())


def _align_lines(old: list[str], new: list[str]) -> list[int]:
    """For each new line, the old line that it keeps, replaces or follows."""
    places: list[int] = []
    for _, first, end, new_first, new_end in LineMatcher(old, new).get_opcodes():
        places += [max(0, min(first + step, end - 1)) for step in range(new_end - new_first)]
    return places


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _width(line: str, tab: int) -> int:
    return len(_indent(line).expandtabs(tab))


def _indent_step(lines: list[str]) -> int:
    """The most common width of one level of indentation, or 0."""
    widths = [_width(line, 4) for line in lines if line.strip()]
    steps = Counter(after - before for before, after in pairwise(widths) if after > before)
    return steps.most_common(1)[0][0] if steps else 0
