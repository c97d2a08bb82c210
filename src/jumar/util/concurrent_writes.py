"""Keeps what someone else writes to a file at the very moment that jumar replaces or deletes it.

Editors and shells take no locks, so the file is compared just before, and the old file again just after.
"""

import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Callable

from jumar.util.errors import ToolError

_MAX_WAIT_SECONDS = 0.1


class ChangedMeanwhile(ToolError):
    """Someone else changed the file, and their version stays."""


class ReplacedFile:
    """A file that is about to be replaced. `fd` is open on it, for reading only."""

    def __init__(self, fd: int, directory: int, name: str, is_expected: Callable[[bytes], bool]) -> None:
        self._fd, self._directory, self._name, self._is_expected = fd, directory, name, is_expected

    def require_unchanged(self) -> None:
        """Call it as the last step before the rename or the deletion."""
        is_expected = self._is_expected(self._read())
        if not is_expected or not self._still_has_its_name():
            raise self.error()

    def late_content(self) -> bytes | None:
        """Return the replaced file's content, if it has changed after all."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while self._has_a_writer() and time.monotonic() < deadline:
            time.sleep(0.002)
        content = self._read()
        return None if self._is_expected(content) else content

    def error(self) -> ChangedMeanwhile:
        return ChangedMeanwhile(
            f"{self._name} changed just now, so nothing was written. Read it and try again."
        )

    def _still_has_its_name(self) -> bool:
        return os.path.samestat(os.fstat(self._fd), os.lstat(self._name, dir_fd=self._directory))

    def _read(self) -> bytes:
        with open(self._fd, "rb", closefd=False) as file:
            file.seek(0)
            return file.read()

    def _has_a_writer(self) -> bool:
        """Linux refuses a read lease on a file that any process has open for writing."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._fd, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease must not kill jumar
                try:
                    fcntl.fcntl(self._fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                except BlockingIOError:
                    return True
                fcntl.fcntl(self._fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        return False
