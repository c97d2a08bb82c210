"""Records when a session last worked, so that changes made just before a kill can be attributed."""

import asyncio
import contextlib
import os
from pathlib import Path

_BEAT_SECONDS = 0.1
_SLACK_SECONDS = 0.5
"""A beat may come late, and a command takes a moment to die."""


class WorkHeartbeat:
    """Keeps a file's modification time fresh while the agent may be changing files."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._next: asyncio.TimerHandle | None = None

    def worked_until(self) -> float | None:
        """Return when the last process stopped working, or None unless it ended mid-work."""
        try:
            last = self._file.stat().st_mtime
        except OSError:
            return None
        return last + _SLACK_SECONDS if last else None

    def start(self) -> None:
        if self._next is None:
            self._beat()

    def stop(self) -> None:
        self.abandon()
        with contextlib.suppress(OSError):
            os.utime(self._file, (0, 0))

    def abandon(self) -> None:
        """Stop beating but leave the last time in place, as a kill would."""
        if self._next:
            self._next.cancel()
        self._next = None

    def _beat(self) -> None:
        with contextlib.suppress(OSError):
            self._file.touch(0o600)
        self._next = asyncio.get_running_loop().call_later(_BEAT_SECONDS, self._beat)
