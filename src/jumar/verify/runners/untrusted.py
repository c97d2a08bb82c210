"""Reading files that the code under test could have written, replaced or booby-trapped."""

import io
import os
import re
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from jumar.util.text import plain_output

FILE_LIMIT = 64 * 1024 * 1024
_LINE_LIMIT = 256 * 1024
_OVERLONG = re.compile(r"^(.{4000}).+", re.MULTILINE)
_SEARCHED_FOLDERS = 2000
_UNSEARCHED = frozenset({"node_modules", "target", "vendor", "testdata", "__pycache__"})


def open_beneath(base: Path, path: Path) -> BinaryIO:
    """Open a regular file under `base`. Anything else, or a path through a symlink, reads as empty."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    try:
        parts = (base / path).relative_to(base).parts
        descriptor = os.open(base, os.O_RDONLY | os.O_DIRECTORY)
    except (OSError, ValueError):
        return io.BytesIO()
    try:
        for part in parts:
            parent, descriptor = descriptor, os.open(part, flags, dir_fd=descriptor)
            os.close(parent)
        if ".." not in parts and stat.S_ISREG(os.fstat(descriptor).st_mode):
            return os.fdopen(os.dup(descriptor), "rb")
    except (OSError, ValueError):
        pass
    finally:
        os.close(descriptor)
    return io.BytesIO()


def read_beneath(base: Path, path: Path, limit: int = 1024 * 1024) -> bytes:
    with open_beneath(base, path) as file:
        return file.read(limit)


def lines_beneath(base: Path, path: Path) -> Iterator[bytes]:
    """A file's lines without their endings, in bounded memory. Of an overlong line, only the start."""
    with open_beneath(base, path) as file:
        at_line_start = True
        while file.tell() <= FILE_LIMIT and (piece := file.readline(_LINE_LIMIT)):
            if at_line_start:
                yield piece.rstrip(b"\r\n")
            at_line_start = piece.endswith(b"\n")


def text_blocks(path: Path) -> Iterator[str]:
    """Command output as plain text, in blocks of whole lines. Of an overlong line, only the start."""
    with open_beneath(path.parent, Path(path.name)) as file:
        while file.tell() <= FILE_LIMIT and (block := file.read(_LINE_LIMIT)):
            block += file.readline(_LINE_LIMIT)
            yield _OVERLONG.sub(r"\1", plain_output(block)).removesuffix("\n")


def text_lines(path: Path) -> Iterator[str]:
    """Command output line by line. A line repeated at once comes once, so a print loop costs little."""
    for block in text_blocks(path):
        for line, _ in groupby(block.split("\n")):
            yield line


def find_files(root: Path, pattern: str) -> list[Path]:
    """The project's files with such a name, relative to `root`, from a search of the nearest folders."""
    found = []
    folders = [Path()]
    for folder in folders:
        for entry in entries(root / folder):
            if fnmatchcase(entry.name, pattern):
                found.append(folder / entry.name)
            elif entry.is_dir(follow_symlinks=False) and len(folders) < _SEARCHED_FOLDERS:
                searched = entry.name not in _UNSEARCHED and not entry.name.startswith(".")
                folders += [folder / entry.name] if searched else []
    return found


def entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return []
