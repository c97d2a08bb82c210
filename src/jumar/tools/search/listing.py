"""Turns a search's output into one page of results as it streams, in bounded memory."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from jumar.core.protocols.workspace import Workspace
from jumar.tools.paths import display_path
from jumar.tools.search.query import GrepQuery, OutputMode

MAX_LINE_CHARS = 500
_LEAD_BYTES = 100
_KEPT_BYTES = 4 * MAX_LINE_CHARS + 8
_BINARY = re.compile(rb"([^\0]*?): (?:binary file matches|WARNING: stopped searching binary)[^\n\0]*\n")
_HIT_PREFIXES = {
    "files_with_matches": re.compile(rb"([^\0]+)\0"),
    "count": re.compile(rb"([^\0]+)\0(\d+)\r?\n"),
    "content": re.compile(rb"([^\0]+)\0(\d+)(?::(\d+):|-)"),
}


class GrepHit(Struct):
    """One result line from a search."""

    path: bytes
    number: int = 0
    """The line number, or in count mode the number of matching lines."""
    is_match: bool = True
    text: str = ""
    cut: bool = False
    binary: bool = False


class HitParser:
    """Parses ripgrep's output incrementally."""

    def __init__(self, mode: OutputMode, *, columns: bool) -> None:
        self._mode = mode
        self._columns = columns
        self._buffer = b""
        self._current: GrepHit | None = None
        self._text = b""
        self._skip = 0

    def feed(self, data: bytes) -> Iterator[GrepHit]:
        data, position = self._buffer + data, 0
        while position < len(data):
            if self._current is not None:
                newline = data.find(b"\n", position)
                self._append_text(data[position : newline if newline >= 0 else None])
                position = newline + 1 or len(data)
                if newline >= 0:
                    yield self._finish_hit(self._current)
            elif match := _BINARY.match(data, position):
                position = match.end()
                yield GrepHit(match[1], binary=True)
            elif match := _HIT_PREFIXES[self._mode].match(data, position):
                position = match.end()
                if self._mode == "content":
                    self._begin(match)
                else:
                    yield GrepHit(match[1], int(match[2]) if self._mode == "count" else 0)
            else:
                break
        self._buffer = data[position:]

    def _begin(self, head: re.Match[bytes]) -> None:
        column = int(head[3]) if head[3] and self._columns else 0
        # A match far into a line is shown with what surrounds it.
        self._skip = column - _LEAD_BYTES if column > MAX_LINE_CHARS - _LEAD_BYTES else 0
        self._current = GrepHit(head[1], int(head[2]), is_match=bool(head[3]), cut=self._skip > 0)

    def _append_text(self, piece: bytes) -> None:
        self._text += piece[self._skip : self._skip + _KEPT_BYTES - len(self._text)]
        self._skip = max(0, self._skip - len(piece))

    def _finish_hit(self, hit: GrepHit) -> GrepHit:
        text = self._text.removesuffix(b"\r").decode(errors="replace")
        text = "…" + text.lstrip("\ufffd") if hit.cut else text
        hit.cut |= len(text) > MAX_LINE_CHARS
        hit.text = text[:MAX_LINE_CHARS] + "…" if len(text) > MAX_LINE_CHARS else text
        self._current, self._text = None, b""
        return hit


class GrepListing:
    """One page of Grep's results. An entry is a file, or in content mode a line."""

    def __init__(
        self,
        workspace: Workspace,
        query: GrepQuery,
        mode: OutputMode,
        wanted: Callable[[Path], bool],
        *,
        entries: range,
        budget: int,
        numbers: bool,
    ) -> None:
        self._workspace, self._query, self._mode, self._wanted = workspace, query, mode, wanted
        self._entries, self._budget, self._numbers = entries, budget, numbers
        self._parser = HitParser(query.mode, columns=not query.multiline)
        self._path, self._name = b"", ""
        self._previous = GrepHit(b"")
        self.lines: list[str] = []
        self.count = 0
        """The number of entries skipped or listed."""
        self.more = False
        self.cut = False

    def take(self, data: bytes) -> bool:
        """Add a piece of the search's output. Returns True once the page is full."""
        for hit in self._parser.feed(data):
            if hit.path != self._path:
                path = self._workspace.root / os.fsdecode(hit.path)
                allowed = self._wanted(path) and self._workspace.can_read(path)
                self._path = hit.path
                self._name = display_path(self._workspace, path) if allowed else ""
            if self._name:
                self._add(hit)
            if self.more:
                break
        return self.more

    def _add(self, hit: GrepHit) -> None:
        previous, self._previous = self._previous, hit
        same_file = hit.path == previous.path
        if self._mode == "count" and self._query.mode == "content":
            hit.number = previous.number + 1 if same_file else 1
            if same_file:
                self.lines[-1:] = [self._line(hit)] if self.lines else []
                return
        if self.count >= self._entries.start:
            lines = [self._line(hit)]
            apart = not same_file or hit.number != previous.number + 1
            if self.lines and apart and (self._query.before or self._query.after):
                lines.insert(0, "--")
            self._budget -= sum(len(line) + 1 for line in lines)
            if self.count >= self._entries.stop or (self._budget < 0 and self.lines):
                self.more = True
                return
            self.lines += lines
            self.cut |= hit.cut and self._mode == "content"
        self.count += 1

    def _line(self, hit: GrepHit) -> str:
        if self._mode != "content":
            return f"{self._name}:{hit.number}" if self._mode == "count" else self._name
        if hit.binary:
            return f"{self._name}: matches, but holds binary data; use `grep -a` in Bash to see all of it"
        mark = ":" if hit.is_match else "-"
        return mark.join([self._name, str(hit.number), hit.text] if self._numbers else [self._name, hit.text])
