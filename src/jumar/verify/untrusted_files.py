"""Reads files that the code under test could have written, replaced or booby-trapped."""

import contextlib
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pathspec import GitIgnoreSpec

from jumar.util.encoding import decode
from jumar.util.text import clean_output

MAX_FILE_BYTES = 64 * 1024 * 1024
_MAX_LINE_BYTES = 256 * 1024
_OVERLONG = re.compile(r"^(.{4000}).+", re.MULTILINE)
_MAX_DIRS_SEARCHED = 2000
_UNSEARCHED = frozenset({"node_modules", "target", "vendor", "testdata", "__pycache__"})


def open_beneath(base: Path, path: str | Path) -> BinaryIO:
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


def read_beneath(base: Path, path: str | Path, limit: int = 1024 * 1024) -> bytes:
    """Read the start of a file under `base`, with the safeguards of `open_beneath`."""
    with open_beneath(base, path) as file:
        return file.read(limit)


def read_text_beneath(base: Path, path: str | Path) -> str:
    return decode(read_beneath(base, path))


def lines_beneath(base: Path, path: Path) -> Iterator[bytes]:
    """Yield a file's lines without their endings, in bounded memory. Overlong lines are truncated."""
    with open_beneath(base, path) as file:
        at_line_start = True
        while file.tell() <= MAX_FILE_BYTES and (piece := file.readline(_MAX_LINE_BYTES)):
            if at_line_start:
                yield piece.rstrip(b"\r\n")
            at_line_start = piece.endswith(b"\n")


def text_blocks(path: Path) -> Iterator[str]:
    """Yield command output as plain text, in blocks of whole lines. Overlong lines are truncated."""
    with open_beneath(path.parent, path.name) as file:
        while file.tell() <= MAX_FILE_BYTES and (block := file.read(_MAX_LINE_BYTES)):
            block += file.readline(_MAX_LINE_BYTES)
            yield _OVERLONG.sub(r"\1", clean_output(block)).removesuffix("\n")


def text_lines(path: Path) -> Iterator[str]:
    """Yield command output line by line. Consecutive repeats come once, so a print loop costs little."""
    for block in text_blocks(path):
        yield from (line for line, _ in groupby(block.split("\n")))


def find_files(root: Path, pattern: str) -> list[Path]:
    """Find files by name, nearest directories first. The paths are relative to `root`."""
    found = []
    directories = [Path()]
    for directory in directories:
        for entry in list_entries(root / directory):
            is_wanted = entry.name not in _UNSEARCHED and not entry.name.startswith(".")
            if fnmatchcase(entry.name, pattern):
                found.append(directory / entry.name)
            elif is_wanted and entry.is_dir(follow_symlinks=False) and len(directories) < _MAX_DIRS_SEARCHED:
                directories.append(directory / entry.name)
    return found


def list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as listing:
            return sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return []


def change_times(root: Path, paths: Iterable[str]) -> dict[str, int]:
    """Return each readable path's ctime in nanoseconds. It is the one timestamp that no program can set."""
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = (root / path).lstat().st_ctime_ns
    return times


class GitIgnoredPaths:
    """The paths that a project's .gitignore files match. Git is not run, since its config could run code."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._specs: dict[PurePosixPath, GitIgnoreSpec] = {}

    def __contains__(self, path: str) -> bool:
        file = PurePosixPath(path)
        for directory in file.parents:  # the nearest rule decides
            ignored = self._spec(directory).check_file(str(file.relative_to(directory))).include
            if ignored is not None:
                return ignored
        return False

    def _spec(self, directory: PurePosixPath) -> GitIgnoreSpec:
        if directory not in self._specs:
            lines = read_text_beneath(self._root, Path(directory, ".gitignore")).splitlines()
            try:
                self._specs[directory] = GitIgnoreSpec.from_lines(lines)
            except ValueError:
                self._specs[directory] = GitIgnoreSpec([])
        return self._specs[directory]
