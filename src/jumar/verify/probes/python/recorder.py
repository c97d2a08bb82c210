"""Writes the records that `execution/results.py` reads."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
import traceback
from typing import Any

DIR_VARIABLE = "JUMAR_TEST_RECORDS"
WHOLE_RUN = "run"
_MAX_TEXT_CHARS = 8000
_RUNNER_PACKAGES = ("_pytest", "pluggy", "unittest", "importlib", "_frozen_importlib", "_jumar_probe")


class Recorder:
    """Records one run of a runner. It unsets the records variable meanwhile, so nested runs are ignored."""

    def __init__(self, directory: str, runner: str) -> None:
        self.directory = directory
        self._pid = os.getpid()
        self._path = os.path.join(directory, f"{time.time_ns()}-{self._pid}.jsonl")
        self._marker = _marker(directory, self._pid)
        # Tests patch these, and their patches may be in force when a result arrives.
        self._calls = (os.getpid, os.open, os.write, os.close, json.dumps)
        self.write(runner=runner)
        with contextlib.suppress(OSError):
            os.close(os.open(self._marker, os.O_WRONLY | os.O_CREAT, 0o644))

    @classmethod
    def claim(cls, runner: str) -> Recorder | None:
        directory = os.environ.get(DIR_VARIABLE)
        if not directory or _inside_a_run(directory):
            return None
        del os.environ[DIR_VARIABLE]
        return cls(directory, runner)

    def release(self) -> None:
        os.environ[DIR_VARIABLE] = self.directory
        with contextlib.suppress(OSError):
            os.unlink(self._marker)

    def note_partial(self) -> None:
        """Say that the runner stopped before its last test."""
        self.write(key="partial", partial=True)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)

    def write(self, message: str = "", trace: str = "", **record: Any) -> None:
        getpid, open_file, write, close, dumps = self._calls
        if getpid() != self._pid:  # a test forked
            return
        hits = getattr(sys, "_jumar_hit", None)
        if hits and record.get("status") == "running":
            hits.follow(record.get("file", ""), record["name"])
        line = dumps({**record, "message": message[:_MAX_TEXT_CHARS], "trace": trace[-_MAX_TEXT_CHARS:]})
        # Opened anew each time, since tests close descriptors that they do not know.
        with contextlib.suppress(OSError):
            descriptor = open_file(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
            try:
                write(descriptor, line.encode() + b"\n")
            finally:
                close(descriptor)


def _marker(directory: str, pid: int) -> str:
    return os.path.join(directory, f"{pid}.running")


def _inside_a_run(directory: str) -> bool:
    """Catches a nested run that was given a copy of the environment from before the outer run began."""
    pid = os.getpid()
    while pid > 0:
        if os.path.exists(_marker(directory, pid)):
            return True
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                pid = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, ValueError, IndexError):
            break
    return os.path.exists(_marker(directory, os.getppid()))


def describe(error: BaseException) -> dict[str, str]:
    """Return an exception's message, and its traceback without the runner's own frames."""
    try:
        summary = traceback.TracebackException.from_exception(error)
        packages = [
            str(frame.f_globals.get("__name__")).partition(".")[0]
            for frame, _ in traceback.walk_tb(error.__traceback__)
        ]
        summary.stack[:] = [
            frame
            for index, frame in enumerate(summary.stack)
            if packages[index] not in _RUNNER_PACKAGES and not frame.filename.startswith("<frozen ")
        ]
        # A long message would push the frames out of the trace, whose end is what is kept.
        trace = "".join(part if len(part) < 1500 else part[:1500] + "...\n" for part in summary.format())
        texts = {"message": "".join(summary.format_exception_only()).strip(), "trace": trace}
        # A lone surrogate would crash an xdist worker.
        return {name: text.encode(errors="backslashreplace").decode() for name, text in texts.items()}
    except Exception:
        return {"message": type(error).__name__, "trace": ""}
