"""Reads which mounts a running sandbox still has."""

import os
import re
from pathlib import Path


class MountTable:
    """A sandbox's /proc/self/mountinfo, read from outside through a descriptor.

    The kernel drops a mount when the host replaces or deletes the file under it. Comparing inode numbers
    would miss that, since the next save often gets the old number back.
    """

    def __init__(self, fd: int) -> None:
        self._file = os.fdopen(fd, "rb", buffering=0)
        self._text = b""
        self._points: frozenset[Path] = frozenset()

    def points(self) -> frozenset[Path]:
        """Return the paths that have a mount on them now. Once it is closed, there are none."""
        if self._file.closed:
            return frozenset()
        self._file.seek(0)
        text = self._file.readall()
        if text != self._text:
            self._text = text
            self._points = frozenset(_unescaped(line.split(b" ")[4]) for line in text.split(b"\n") if line)
        return self._points

    def close(self) -> None:
        self._file.close()


def _unescaped(field: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)))
