"""Reading a search's output as it streams, in bounded memory however long its lines."""

import re
from collections.abc import Iterator

from msgspec import Struct

from jumar.tools.grep import Mode

MAX_LINE_CHARS = 500
_LEAD_BYTES = 100
_KEPT_BYTES = 4 * MAX_LINE_CHARS + 8
_BINARY = re.compile(rb"([^\0]*?): (?:binary file matches|WARNING: stopped searching binary)[^\n\0]*\n")
_HEADS = {
    "files_with_matches": re.compile(rb"([^\0]+)\0"),
    "count": re.compile(rb"([^\0]+)\0(\d+)\r?\n"),
    "content": re.compile(rb"([^\0]+)\0(\d+)(?::(\d+):|-)"),
}


class Hit(Struct):
    path: bytes
    number: int = 0
    """Of the line, or in count mode of the matching lines."""
    is_match: bool = True
    text: str = ""
    cut: bool = False
    binary: bool = False


class HitParser:
    def __init__(self, mode: Mode, *, columns: bool) -> None:
        self._mode = mode
        self._columns = columns
        self._buffer = b""
        self._open: Hit | None = None
        self._text = b""
        self._skip = 0

    def feed(self, data: bytes) -> Iterator[Hit]:
        data, position = self._buffer + data, 0
        while position < len(data):
            if self._open is not None:
                newline = data.find(b"\n", position)
                self._keep(data[position : newline if newline >= 0 else None])
                position = newline + 1 or len(data)
                if newline >= 0:
                    yield self._closed(self._open)
            elif match := _BINARY.match(data, position):
                position = match.end()
                yield Hit(match[1], binary=True)
            elif match := _HEADS[self._mode].match(data, position):
                position = match.end()
                if self._mode == "content":
                    self._begin(match)
                else:
                    yield Hit(match[1], int(match[2]) if self._mode == "count" else 0)
            else:
                break
        self._buffer = data[position:]

    def _begin(self, head: re.Match[bytes]) -> None:
        column = int(head[3]) if head[3] and self._columns else 0
        # A match far into a line is shown with what surrounds it.
        self._skip = column - _LEAD_BYTES if column > MAX_LINE_CHARS - _LEAD_BYTES else 0
        self._open = Hit(head[1], int(head[2]), is_match=bool(head[3]), cut=self._skip > 0)

    def _keep(self, piece: bytes) -> None:
        self._text += piece[self._skip : self._skip + _KEPT_BYTES - len(self._text)]
        self._skip = max(0, self._skip - len(piece))

    def _closed(self, hit: Hit) -> Hit:
        text = self._text.removesuffix(b"\r").decode(errors="replace")
        text = "…" + text.lstrip("\ufffd") if hit.cut else text
        hit.cut |= len(text) > MAX_LINE_CHARS
        hit.text = text[:MAX_LINE_CHARS] + "…" if len(text) > MAX_LINE_CHARS else text
        self._open, self._text = None, b""
        return hit
