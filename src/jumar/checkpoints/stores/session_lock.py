"""Allows one writer for each session. The kernel releases the lock when its process ends, in any way."""

import contextlib
import functools
import os
import time
from pathlib import Path

from jumar.util.errors import Flag, UsageError
from jumar.util.locks import lock, unlock

_NAME = "lock"
_TRIES = 500


class SessionBusy(UsageError):
    """The session is open for writing, in another process or in this one."""


class SessionLock:
    """Locks a directory exclusively until `release`. Raises `SessionBusy` if it is taken."""

    def __init__(self, directory: Path) -> None:
        self._all_held = _held_locks()
        for _ in range(_TRIES):
            self._fd = os.open(directory / _NAME, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                # An unlinked file belongs to a session that was deleted in the meantime.
                if lock(self._fd, wait=False) and os.fstat(self._fd).st_nlink:
                    self._all_held.add(self)
                    return
                # `is_locked` takes a shared lock for a moment, which is worth waiting for.
                only_probed = lock(self._fd, shared=True, wait=False)
            except BaseException:
                self.release()
                raise
            self.release()
            if not only_probed:
                break
            time.sleep(0.002)
        raise SessionBusy(
            f"Session {directory.name} is in use by another run of jumar. Wait for that one to end, or add ",
            Flag("--fork-session"),
            " to continue in a copy.",
        )

    @property
    def held(self) -> bool:
        return self._fd >= 0

    def release(self) -> None:
        if self.held:
            with contextlib.suppress(OSError):
                unlock(self._fd)
            self._forget()

    def _forget(self) -> None:
        if self.held:
            self._all_held.discard(self)
            os.close(self._fd)
            self._fd = -1


@functools.cache
def _held_locks() -> set[SessionLock]:
    """Return this process's locks, which a forked child drops. (An exec closes them by itself.)

    A fork handler cannot be unregistered, so there is one for the whole process.
    """
    held: set[SessionLock] = set()

    def forget_all() -> None:
        for session_lock in list(held):
            session_lock._forget()

    os.register_at_fork(after_in_child=forget_all)
    return held


def is_locked(directory: Path) -> bool:
    try:
        with open(directory / _NAME, "rb", buffering=0) as file:
            if not lock(file, shared=True, wait=False):
                return True
            unlock(file)
            return False
    except (FileNotFoundError, NotADirectoryError):
        return False
