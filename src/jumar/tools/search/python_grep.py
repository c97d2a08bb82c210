"""The process behind Grep where ripgrep is missing. It prints what `query.py` has ripgrep print."""

import codecs
import math
import os
import re
import sys
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

from jumar.tools.search.globs import POSIX_CLASSES, compile_globs
from jumar.tools.search.walk import walk

BAD_PATTERN = 4
_CHUNK_BYTES = 64 * 1024
_MAX_LINE_CHARS = 32 * 1024 * 1024
Line = tuple[int, str, int | None]
"""A line's number, its text, and where its first match starts."""


def main(
    pattern: str,
    base: str,
    inherited: list[str] | None,
    names: list[str],
    mode: str,
    ignore_case: bool,
    multiline: bool,
    before: int,
    after: int,
    max_file_bytes: int | None,
) -> None:
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    regex = _regex(pattern, flags | re.MULTILINE | re.DOTALL if multiline else flags)
    explicit = not os.path.isdir(base)
    for path in [base] if explicit else _files(base, inherited, names):
        try:
            if max_file_bytes and os.path.getsize(path) > max_file_bytes:
                continue
            with open(path, "rb") as file:
                source = _FileLines(file, path, explicit)
                lines = _across_lines(regex, source) if multiline else _by_line(regex, source)
                sys.stdout.buffer.writelines(_report(source, lines, mode, before, after))
            sys.stdout.buffer.flush()
        except OSError as error:
            print(f"{path}: {error.strerror}", file=sys.stderr)


def _regex(pattern: str, flags: int) -> re.Pattern[str]:
    """Compile a pattern that is written in ripgrep's syntax."""

    def to_python(match: re.Match[str]) -> str:
        if match["posix"]:
            return POSIX_CLASSES.get(match["posix"], match[0])
        if match["code"]:
            return f"\\U{match['code']:0>8}"
        return {r"\z": r"\Z", "(?<": "(?P<"}.get(match[0], match[0])

    dialect = r"\\x\{(?P<code>[0-9a-fA-F]+)\}|\\.|\[:(?P<posix>\w+):\]|\(\?<(?=\w)"
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(re.sub(dialect, to_python, pattern), flags)
    except (re.error, OverflowError, RecursionError) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_PATTERN)


def _files(base: str, inherited: list[str] | None, names: list[str]) -> Iterator[str]:
    wanted = compile_globs(names or ["*"]).match
    for _, entry in walk(base, inherited, math.inf):
        if wanted(entry.name) and entry.is_file(follow_symlinks=False):
            yield entry.path


class _FileLines:
    """A file's lines. A NUL makes it binary: that ends the search, unless the file was named."""

    def __init__(self, file: BinaryIO, path: str, explicit: bool) -> None:
        self._file = file
        self.name = os.fsencode(path)
        self.explicit = explicit
        self.binary = False

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._batches())

    def _batches(self) -> Iterator[list[str]]:
        data = self._file.read(_CHUNK_BYTES)
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            decoder = codecs.getincrementaldecoder("utf-16")("replace")
        else:
            decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
        unfinished: list[str] = []
        while data:
            text = decoder.decode(data)
            if "\0" in text:
                self.binary = True
                if not self.explicit:
                    return
                text = "\n" if text == "\0" * len(text) else text.replace("\0", "\n")
            *ended, rest = text.split("\n")
            if ended:
                ended[0], unfinished = "".join([*unfinished, ended[0]]), []
                yield [line.removesuffix("\r") for line in ended]
            if len(unfinished) * _CHUNK_BYTES < _MAX_LINE_CHARS:
                unfinished.append(rest)
            data = self._file.read(_CHUNK_BYTES)
        if last := "".join(unfinished) + decoder.decode(b"", final=True):
            yield [last]


def _by_line(regex: re.Pattern[str], source: _FileLines) -> Iterator[Line]:
    for number, line in enumerate(source, 1):
        match = regex.search(line)
        yield number, line, match.start() if match else None


def _across_lines(regex: re.Pattern[str], source: _FileLines) -> Iterator[Line]:
    lines = list(source)
    text = "\n".join([*lines, ""])
    matched: set[int] = set()
    number, position = 1, 0
    for match in regex.finditer(text):
        number += text.count("\n", position, match.start())
        position = match.start()
        matched.update(range(number, number + text.count("\n", position, max(position, match.end() - 1)) + 1))
    return ((number, line, 0 if number in matched else None) for number, line in enumerate(lines, 1))


def _report(source: _FileLines, lines: Iterable[Line], mode: str, before: int, after: int) -> Iterator[bytes]:
    if mode == "content":
        yield from _content(source, lines, before, after)
    elif mode == "count":
        count = sum(start is not None for _, _, start in lines)
        if count and (source.explicit or not source.binary):
            yield b"%b\0%d\n" % (source.name, count)
    elif any(start is not None for _, _, start in lines):
        yield source.name + b"\0"


def _content(source: _FileLines, lines: Iterable[Line], before: int, after: int) -> Iterator[bytes]:
    earlier: deque[tuple[int, str]] = deque(maxlen=before)
    last_match = 0
    for number, line, start in lines:
        if start is not None:
            if source.binary:
                yield source.name + b": binary file matches\n"
                return
            yield from (b"%b\0%d-%b\n" % (source.name, n, os.fsencode(text)) for n, text in earlier)
            earlier.clear()
            column = len(os.fsencode(line[:start])) + 1
            yield b"%b\0%d:%d:%b\n" % (source.name, number, column, os.fsencode(line))
            last_match = number
        elif last_match and number <= last_match + after and not source.binary:
            yield b"%b\0%d-%b\n" % (source.name, number, os.fsencode(line))
        elif before:
            earlier.append((number, line))
    if last_match and source.binary and not source.explicit:
        yield source.name + b": WARNING: stopped searching binary file\n"
