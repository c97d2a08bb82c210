"""A proposed repair: new lines for one place in one file."""

import bisect
from collections.abc import Sequence

from msgspec import Struct
from tree_sitter import Node

from jumar.util.text import one_line, shorten
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import split_lines
from jumar.verify.repair.source import BLOCKS, CodeUnit, SourceFile

_MAX_QUOTE_CHARS = 70
_EXITS = ("return_statement", "break_statement", "continue_statement", *syntax.THROWS)


class Candidate(Struct, frozen=True):
    """Replaces `rows` of a file with `lines`. Equal changes are equal candidates, however they were made."""

    source: SourceFile
    rows: range
    lines: tuple[bytes, ...]
    first_row: int
    """All empty ranges are equal, so `rows` alone would not tell two insertions apart."""

    @classmethod
    def of_lines(cls, source: SourceFile, rows: range, lines: Sequence[bytes]) -> "Candidate":
        """Leave out the lines at either end that stay the same."""
        old, start, end = source.raw_lines, rows.start, rows.stop
        lines = list(lines)
        while lines and start < end and lines[0] == old[start]:
            start += 1
            del lines[0]
        while lines and start < end and lines[-1] == old[end - 1]:
            end -= 1
            del lines[-1]
        return cls(source, range(start, end), tuple(lines), start)

    @classmethod
    def of_bytes(cls, source: SourceFile, start: int, end: int, text: str) -> "Candidate":
        """Replace the bytes from `start` to `end`. Line breaks in `text` become the file's own."""
        data, offsets = source.data, source.offsets
        rows = range(
            bisect.bisect_right(offsets, start) - 1, min(bisect.bisect_right(offsets, end), len(offsets) - 1)
        )
        newline = "\r\n" if source.raw_lines[0].endswith(b"\r\n") else "\n"
        new = text.replace("\r\n", "\n").replace("\n", newline).encode(errors="replace")
        lines = split_lines(data[offsets[rows.start] : start] + new + data[end : offsets[rows.stop]])
        return cls.of_lines(source, rows, lines)

    @classmethod
    def of_rows(cls, source: SourceFile, rows: range, lines: Sequence[str]) -> "Candidate":
        """Replace whole lines, or with no `rows` insert lines before `rows.start`."""
        old = source.raw_lines
        newline = b"\r\n" if old[0].endswith(b"\r\n") else b"\n"
        # An unchanged line keeps its bytes, whatever the file's encoding is.
        kept = {source.lines[row]: old[row].rstrip(b"\r\n") for row in rows}
        new = [kept.get(line, line.encode(errors="replace")) + newline for line in lines]
        if new and rows.stop == len(old) and not old[-1].endswith(b"\n"):
            new[-1] = new[-1].removesuffix(newline)
            if not rows:
                return cls.of_lines(source, range(rows.start - 1, rows.stop), [old[-1] + newline, *new])
        return cls.of_lines(source, rows, new)

    @property
    def is_empty(self) -> bool:
        return not self.rows and not self.lines

    @property
    def content(self) -> bytes:
        return self.within(range(len(self.source.raw_lines)))

    @property
    def old_text(self) -> str:
        return "".join(f"{self.source.lines[row]}\n" for row in self.rows)

    @property
    def new_text(self) -> str:
        return b"".join(self.lines).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    @property
    def unit(self) -> CodeUnit | None:
        """The unit that holds the whole change."""
        if self.rows:
            unit = self.source.unit_at(self.rows.start)
            return unit if unit and self.rows.stop <= unit.rows.stop else None
        is_indented = bool(self.lines) and self.lines[0][:1].isspace()
        return self.source.unit_at(self.rows.start - 1) if is_indented else None

    @property
    def is_sound(self) -> bool:
        """Whether it parses, and adds no `return` or the like that cuts off the statements after it."""
        unit, source = self.unit, self.source
        old, code = source.tree, self.content
        if unit and source.is_python:  # much quicker to parse than a long file
            old, code = unit.node, self.within(unit.rows)
        new = syntax.parse(
            source.path, b"if 1:\n" + code if source.is_python and code[:1] in b" \t" else code
        )
        return new is not None and _count_cut_offs(new) <= _count_cut_offs(old)

    def within(self, rows: range) -> bytes:
        """These lines of the file, with the change made."""
        old = self.source.raw_lines
        return b"".join([*old[rows.start : self.rows.start], *self.lines, *old[self.rows.stop : rows.stop]])

    def undone_in(self, content: bytes) -> bytes | None:
        """Return a later version of the file without this change, if the change is still plainly there."""
        rows = range(max(0, self.rows.start - 1), self.rows.stop)
        old, new = b"".join(self.source.raw_lines[rows.start : rows.stop]), self.within(rows)
        return content.replace(new, old) if content.count(new) == 1 else None

    def quote(self) -> str:
        """The change in a few words, for one line of output."""
        if self.new_text.strip():
            return f"`{shorten(one_line(self.new_text), _MAX_QUOTE_CHARS)}`"
        return f"removing `{shorten(one_line(self.old_text), _MAX_QUOTE_CHARS)}`"


def _count_cut_offs(root: Node) -> int:
    blocks = (node for node in syntax.walk(root) if node.type in BLOCKS)
    return sum(statement.type in _EXITS for block in blocks for statement in syntax.parts(block)[:-1])
