"""Splits a source file into code units whose lines can be replaced, leaving every other byte as it is."""

import io
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from jumar.core.types.checks import TestResult


class CodeUnit(Struct, frozen=True):
    """A function, or an assignment outside any."""

    path: str
    name: str
    """With its class: `Stack.push`."""
    first: int
    """The line index of its first decorator or comment."""
    signature: int
    body: int
    """The line index of what follows the docstring."""
    end: int

    @property
    def is_function(self) -> bool:
        return self.body > self.signature

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class SourceFile(ABC):
    """A parsed source file. Raises `SyntaxError` or `ValueError` if it is not in its language."""

    language: ClassVar[str]
    comment: ClassVar[str]
    units: list[CodeUnit]

    def __init__(self, path: str, data: bytes, encoding: str) -> None:
        self.path = path
        self._encoding = encoding
        self._raw = io.StringIO(data.decode(encoding), newline="").readlines()
        self.lines = [line.rstrip("\r\n") for line in self._raw]

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a text that is the same for files that differ only in comments and layout."""

    @abstractmethod
    def test_source(self, test: TestResult) -> str: ...

    @abstractmethod
    def stops(self, function: CodeUnit) -> tuple[str, ...]:
        """Return the stop sequences that end a reply after a function's body."""

    def at(self, line: int) -> CodeUnit | None:
        """Return the unit that holds this line, counted from 1."""
        return next((each for each in self.units if each.first < line <= each.end), None)

    def text(self, start: int, end: int) -> str:
        return textwrap.dedent("\n".join(self.lines[start:end]))

    def code_lines(self, unit: CodeUnit) -> list[int]:
        """Return the indexes of the body's lines that hold more than a comment, a bracket or a keyword."""
        trivial = re.compile(rf"\W*(?:(?:else|try|finally)\W*)?|\s*{self.comment}.*")
        return [index for index in range(unit.body, unit.end) if not trivial.fullmatch(self.lines[index])]

    def lead_in(self, unit: CodeUnit, max_chars: int) -> int:
        """Return the first line to show before a unit: the file's if that is near, else another unit's."""
        starts = (0, *(other.first for other in self.units))
        near = (start for start in starts if sum(map(len, self.lines[start : unit.first])) <= max_chars)
        return next(near)

    def outline(self) -> str:
        """Return the file without the bodies of its functions."""
        lines = list(self.lines)
        for unit in reversed(self.units):
            if unit.is_function:
                lines[unit.body : unit.end] = [f"{indent_of(lines[unit.end - 1])}..."]
        return "\n".join(filter(str.strip, lines))

    def with_line(self, index: int, line: str) -> bytes | None:
        return self._spliced(index, index + 1, [line.rstrip()])

    def with_body(self, function: CodeUnit, reply: str) -> bytes | None:
        """Return the file with the body that `reply` begins with, or None if that is not usable code."""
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
        file_indent = indent_of(next(filter(str.strip, self.lines[function.body : function.end]), body[-1]))
        if file_indent.endswith("\t"):
            body = [re.sub(r"^( {4})+", lambda spaces: "\t" * (len(spaces[0]) // 4), line) for line in body]
        reply_indent = indent_of(next(filter(None, body)))
        body = [line and file_indent + line.removeprefix(reply_indent) for line in body]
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
