"""A source file as pieces whose lines can be swapped, leaving every other byte as it is."""

import io
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from jumar.core.types.checks import TestResult


class Piece(Struct, frozen=True):
    """A function, or an assignment outside any."""

    path: str
    name: str
    """With its class: `Stack.push`."""
    first: int
    """Line indexes: of its first decorator, of its signature, of what follows the docstring, past its end."""
    signature: int
    body: int
    end: int

    @property
    def is_function(self) -> bool:
        return self.body > self.signature

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class SourceFile(ABC):
    """Raises `SyntaxError` or `ValueError` for a file that is not in its language."""

    language: ClassVar[str]
    comment: ClassVar[str]
    pieces: list[Piece]

    def __init__(self, path: str, data: bytes, encoding: str) -> None:
        self.path = path
        self._encoding = encoding
        self._raw = io.StringIO(data.decode(encoding), newline="").readlines()
        self.lines = [line.rstrip("\r\n") for line in self._raw]

    @abstractmethod
    def fingerprint(self) -> str:
        """The same for two files that differ only in comments and layout."""

    @abstractmethod
    def test_source(self, test: TestResult) -> str: ...

    @abstractmethod
    def stops(self, function: Piece) -> tuple[str, ...]:
        """What follows a function's body, and so ends a reply."""

    def at(self, line: int) -> Piece | None:
        """The piece that holds this line, counted from 1."""
        return next((each for each in self.pieces if each.first < line <= each.end), None)

    def text(self, start: int, end: int) -> str:
        return textwrap.dedent("\n".join(self.lines[start:end]))

    def code_lines(self, piece: Piece) -> list[int]:
        """Those of its body that hold more than a comment, a bracket or a bare keyword."""
        idle = re.compile(rf"\W*(?:(?:else|try|finally)\W*)?|\s*{self.comment}.*")
        return [index for index in range(piece.body, piece.end) if not idle.fullmatch(self.lines[index])]

    def lead_in(self, piece: Piece, most_chars: int) -> int:
        """The first line to show before a piece: the file's own if it is near, else that of a piece."""
        starts = (0, *(other.first for other in self.pieces))
        near = (start for start in starts if sum(map(len, self.lines[start : piece.first])) <= most_chars)
        return next(near)

    def outline(self) -> str:
        """The file without the bodies of its functions."""
        lines = list(self.lines)
        for piece in reversed(self.pieces):
            if piece.is_function:
                lines[piece.body : piece.end] = [f"{indent_of(lines[piece.end - 1])}..."]
        return "\n".join(filter(str.strip, lines))

    def with_line(self, index: int, line: str) -> bytes | None:
        return self._spliced(index, index + 1, [line.rstrip()])

    def with_body(self, function: Piece, reply: str) -> bytes | None:
        """The file with the body that `reply` begins with, or None if that is no usable code."""
        margin = len(indent_of(self.lines[function.signature]))
        body: list[str] = []
        for line in reply.split("\n")[1:]:
            if line.strip() and len(indent_of(line)) <= margin:
                break  # small models run on past the function
            body.append(line.rstrip())
        while body and not body[-1]:
            body.pop()
        if not body:
            return None
        ours = indent_of(next(filter(str.strip, self.lines[function.body : function.end]), body[-1]))
        if ours.endswith("\t"):
            body = [re.sub(r"^( {4})+", lambda spaces: "\t" * (len(spaces[0]) // 4), line) for line in body]
        theirs = indent_of(next(filter(None, body)))
        body = [line and ours + line.removeprefix(theirs) for line in body]
        return self._spliced(function.body, function.end, body)

    def parsed(self, data: bytes) -> "SourceFile":
        return type(self)(self.path, data, self._encoding)

    def _spliced(self, start: int, end: int, lines: Sequence[str]) -> bytes | None:
        def ending(index: int) -> str:
            return self._raw[index][len(self.lines[index]) :]

        newline = ending(max(0, start - 1)) or "\n"
        text = newline.join(lines) + (ending(end - 1) if end > start else newline)
        try:
            data = "".join([*self._raw[:start], text, *self._raw[end:]]).encode(self._encoding)
            self.parsed(data)
        except (SyntaxError, ValueError):
            return None
        return data


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
