"""Holds a runner that has collected its tests, and forks it for each candidate repair.

A trial takes milliseconds, since nothing is imported or collected again. `repair/screen.py` writes the
jobs and reads the results, which never affect a verdict.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import signal
import time
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from . import worker
from .hot_patch import LoadedCode
from .tracer import Tracer

VARIABLE = "JUMAR_SCREEN"
_MAX_MESSAGE_CHARS = 300


class Screen:
    """Created before the runner imports the project, so that it sees what runs on import."""

    def __init__(self) -> None:
        self._directory = os.environ[VARIABLE]
        self._root = os.path.realpath(os.environ["JUMAR_SCREEN_ROOT"])
        self._imports = Tracer(self._root, details=False)
        self._imports.start()
        self._results = os.path.join(self._directory, "results")
        self._calls = (os.open, os.write, os.close, json.dumps)  # tests patch these

    def serve(self, tests: Collection[str], run_test: Callable[[str, str], str]) -> NoReturn:
        """`run_test` gets a test's id and the next one's, and returns its failure, or "" if it passed."""
        on_import = self._imports.stop()
        code = LoadedCode(self._root)
        worker.serve(VARIABLE)
        with open(os.path.join(self._directory, "jobs")) as file:
            batch = json.load(file)
        deadline = time.monotonic() + batch["seconds"]
        running: dict[int, tuple[int, float]] = {}
        for number, job in enumerate(batch["jobs"]):
            while len(running) >= batch["parallel"]:
                _wait_for_one(running)
            if number and time.monotonic() > deadline:
                break
            self._write(job=number, trace=None if job["tests"] else on_import)
            job["tests"] = [test for test in job["tests"] if test in tests]
            reading, writing = os.pipe()  # it closes when the child ends
            child = os.fork()
            if child == 0:
                try:
                    os.setpgid(0, 0)
                    self._work(number, job, code, run_test)
                finally:
                    os._exit(0)
            os.close(writing)
            running[reading] = child, time.monotonic() + job["wall_seconds"]
        while running:
            _wait_for_one(running)
        os._exit(0)

    def _work(
        self, number: int, job: dict[str, Any], code: LoadedCode, run_test: Callable[[str, str], str]
    ) -> None:
        try:
            if job["patch"]:
                code.apply(job["patch"])
        except Exception as error:
            self._write(job=number, problem="invalid" if isinstance(error, SyntaxError) else "unpatchable")
            return
        for test, following in zip(job["tests"], [*job["tests"][1:], ""]):  # noqa: B905 (Python 3.8)
            self._write(job=number, test=test, failure="it hangs")  # unless a later line replaces this
            tracer = self._start_tracing(number, test, job) if job["trace"] else None
            # Processor time, so that a busy machine does not make a right repair look like a hang.
            signal.setitimer(signal.ITIMER_PROF, job["test_seconds"] * (2 if tracer else 1))
            started = time.monotonic()
            failure = run_test(test, following)[:_MAX_MESSAGE_CHARS]
            trace = tracer.stop() if tracer else None
            self._write(
                job=number, test=test, failure=failure, seconds=time.monotonic() - started, trace=trace
            )
            if failure and test not in job["may_fail"]:
                return

    def _start_tracing(self, number: int, test: str, job: dict[str, Any]) -> Tracer:
        tracer = Tracer(self._root, details=job["trace"] == "details")

        def report_hang(*_: object) -> None:
            self._write(job=number, test=test, failure="it hangs", trace=tracer.stop())
            os._exit(0)

        signal.signal(signal.SIGALRM, report_hang)
        signal.setitimer(signal.ITIMER_REAL, job["test_seconds"])
        tracer.start()
        return tracer

    def _write(self, **record: Any) -> None:
        open_file, write, close, dumps = self._calls
        descriptor = open_file(self._results, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        write(descriptor, dumps(record).encode() + b"\n")
        close(descriptor)


def _wait_for_one(running: dict[int, tuple[int, float]]) -> None:
    """Wait until a child has ended or is overdue, and end whatever it started."""
    first = min(running, key=lambda pipe: running[pipe][1])
    ended = select.select(list(running), [], [], max(0, running[first][1] - time.monotonic()))[0]
    pipe = ended[0] if ended else first
    child = running.pop(pipe)[0]
    os.close(pipe)
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def describe_failure(error: BaseException) -> str:
    """Return an error's message, after the test's line, which tells one assertion from another."""
    lines: list[int] = []
    traceback = error.__traceback__
    while traceback and len(lines) < 50:
        frame = traceback.tb_frame
        # unittest has a `testPartExecutor` of its own.
        if frame.f_code.co_name.startswith("test") and "__unittest" not in frame.f_globals:
            lines.append(traceback.tb_lineno)
        traceback = traceback.tb_next
    try:
        return f"{lines} {type(error).__name__}: {error}"
    except Exception:
        return f"{lines} {type(error).__name__}"


def open_screen() -> Screen | None:
    """Return the process's one screen, or None in an ordinary run."""
    return _the_screen() if VARIABLE in os.environ else None


@functools.lru_cache(maxsize=1)
def _the_screen() -> Screen:
    return Screen()
