"""Reads a range of a file's lines in bounded memory, however large the file or its lines."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from msgspec import Struct

from jumar.util.encoding import Encoding

_CHUNK_BYTES = 256 * 1024
_ENDLESS_CHARS = 32 * 1024 * 1024


class LinePage(Struct):
    """The lines that one Read call shows."""

    lines: list[str] = []
    cut: list[int] = []
    """The numbers of the lines that were truncated."""
    more: bool = False
    last: int = 0
    """The number of the last line read or skipped."""


def numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def text_chunks(file: BinaryIO, encoding: Encoding, check: Callable[[], None]) -> Iterator[str]:
    """Decode a file piece by piece. `check` is called before each piece, and raises to stop."""
    decoder = codecs.getincrementaldecoder(encoding.name)("replace")
    file.seek(len(encoding.bom))
    while data := file.read(_CHUNK_BYTES):
        check()
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def read_page(chunks: Iterable[str], first: int, count: int, width: int, budget: int) -> LinePage:
    """At most `count` lines from `first` on, of `width` characters each and `budget` in all."""
    page = LinePage()
    for number, line, endless in _lines(chunks, first, width + 2):
        if number >= first:
            cut = len(line) > width
            text = line[:width].replace("\0", "\u2400") + ("…" if cut else "")
            budget -= len(text) + len(str(number)) + 2
            if len(page.lines) == count or (budget < 0 and page.lines):
                page.more = True
                break
            page.lines.append(text)
            if cut:
                page.cut.append(number)
        page.last, page.more = number, endless
    return page


def _lines(chunks: Iterable[str], first: int, keep: int) -> Iterator[tuple[int, str, bool]]:
    """Each line's number, its start, and whether reading stopped because it seems endless.

    Most lines before `first` are only counted.
    """
    number, line, length = 1, "", 0
    for chunk in chunks:
        newlines = chunk.count("\n")
        if number + newlines < first:
            number += newlines
            yield number - 1, "", False
            line = chunk[-1].strip("\n") if chunk else line
            continue
        *ended, rest = chunk.split("\n")
        for piece in ended:
            yield number, (line + piece[:keep])[:keep].removesuffix("\r"), False
            number, line, length = number + 1, "", 0
        line, length = (line + rest[:keep])[:keep], length + len(rest)
        if length > _ENDLESS_CHARS:
            yield number, line, True
            return
    if line:
        yield number, line, False
