"""One writer to a session. The kernel holds the lock, so it ends with its process, however that ends."""

import contextlib
import fcntl
import functools
import os
import time
from pathlib import Path

from jumar.util.errors import UsageError

_NAME = "lock"
_TRIES = 500


class SessionBusy(UsageError):
    """The session is open for writing, in another process or in this one."""


class SessionLock:
    def __init__(self, folder: Path) -> None:
        self._fd, self._all_held = -1, _held_locks()
        for _ in range(_TRIES):
            self._fd = os.open(folder / _NAME, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                # A file with no name belongs to a session that was deleted while we waited.
                if _take(self._fd, fcntl.LOCK_EX) and os.fstat(self._fd).st_nlink:
                    self._all_held.add(self)
                    return
                only_watched = _take(self._fd, fcntl.LOCK_SH)  # `is_locked` holds it for a moment
            except BaseException:
                self.release()
                raise
            self.release()
            if not only_watched:
                break
            time.sleep(0.002)
        raise SessionBusy(
            f"Session {folder.name} is in use by another run of jumar. "
            "Wait for that one to end, or add --fork-session to go on in a copy."
        )

    @property
    def held(self) -> bool:
        return self._fd >= 0

    def release(self) -> None:
        if self.held:
            with contextlib.suppress(OSError):
                fcntl.flock(self._fd, fcntl.LOCK_UN)  # also for a child that is between fork and exec
            self._forget()

    def _forget(self) -> None:
        if self.held:
            self._all_held.discard(self)
            os.close(self._fd)
            self._fd = -1


@functools.cache
def _held_locks() -> set[SessionLock]:
    """A program that we start loses their descriptors by itself, but a bare fork would keep them.

    A fork's handler can never be taken back, so there is one for the whole process.
    """
    held: set[SessionLock] = set()

    def forget_all() -> None:
        for lock in list(held):
            lock._forget()

    os.register_at_fork(after_in_child=forget_all)
    return held


def is_locked(folder: Path) -> bool:
    try:
        with open(folder / _NAME, "rb", buffering=0) as file:
            if not _take(file.fileno(), fcntl.LOCK_SH):
                return True
            fcntl.flock(file, fcntl.LOCK_UN)
            return False
    except (FileNotFoundError, NotADirectoryError):
        return False


def _take(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
