"""The client of probes/python/screen.py, which tries patches in a runner that has its tests collected."""

import contextlib
import os
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from jumar.util.files import open_dir, write_file_at
from jumar.verify.evidence.trials import TrialRunner
from jumar.verify.evidence.worker import WarmWorker
from jumar.verify.repair.candidate import Candidate
from jumar.verify.untrusted_files import read_beneath

_MAX_RESULT_BYTES = 64 << 20
_MAX_PARALLEL = 4


class Patch(Struct, frozen=True):
    """The new text of the unit on rows `first` to `end` of a file."""

    path: str
    first: int
    end: int
    text: str
    name: str
    owner: str
    is_function: bool
    changes_signature: bool


class Job(Struct, frozen=True):
    """Tests to run in one fork, until one fails that is not in `may_fail`. With none, it reports imports."""

    tests: Sequence[str]
    test_seconds: float
    wall_seconds: float
    patch: Patch | None = None
    may_fail: Sequence[str] = ()
    trace: Literal["", "lines", "details"] = ""


class Call(Struct, frozen=True):
    """The last call of a function in a test, and the types that its variables had."""

    file: str
    line: int
    arguments: dict[str, str] = {}
    types: dict[str, list[str]] = {}


class Trace(Struct, frozen=True):
    """What one test ran."""

    lines: list[tuple[str, int, int, int, int]]
    """A file, a line number, how often it ran, and the test's own line the first and the last time."""
    calls: list[Call]


class TestRun(Struct, frozen=True):
    """A line of the results. A later one replaces an earlier one for the same job and test."""

    job: int
    test: str = ""
    failure: str = ""
    seconds: float = 0
    trace: Trace | None = None
    problem: Literal["", "invalid", "unpatchable"] = ""


JobResult = dict[str, TestRun]
"""The tests that ran, by id. The entry "" is about the job as a whole."""


class Screen:
    """A waiting runner in a scratch copy."""

    def __init__(self, trials: TrialRunner, worker: WarmWorker) -> None:
        self._trials, self._worker = trials, worker

    @property
    def alive(self) -> bool:
        return self._worker.alive

    async def stop(self) -> None:
        await self._worker.stop()

    async def run(self, jobs: Sequence[Job], seconds: float, *, parallel: bool = False) -> list[JobResult]:
        """Return the results of the jobs that began within `seconds`."""
        directory = self._worker.directory
        batch = {
            "jobs": jobs,
            "seconds": seconds,
            "parallel": min(_MAX_PARALLEL, os.cpu_count() or 1) if parallel else 1,
        }
        with open_dir(str(directory)) as opened:
            for name in ("jobs", "results"):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=opened)
            write_file_at(opened, "jobs", msgspec.json.encode(batch))
        await self._trials.wake(self._worker, seconds + max(job.wall_seconds for job in jobs) + 10)
        results: dict[int, JobResult] = {}
        decoder = msgspec.json.Decoder(TestRun)
        for line in read_beneath(directory, "results", _MAX_RESULT_BYTES).splitlines():
            with contextlib.suppress(msgspec.DecodeError):
                run = decoder.decode(line)
                results.setdefault(run.job, {})[run.test] = run
        return [results.get(number, {}) for number in range(min(len(jobs), len(results)))]


def patch_for(candidate: Candidate) -> Patch | None:
    """Return None for a change that is not within one Python function or assignment."""
    unit, source = candidate.unit, candidate.source
    if unit is None or not source.is_python:
        return None
    text = candidate.within(unit.rows).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    changes_signature = unit.is_function and candidate.rows.start < source.statements(unit)[0].rows.stop
    rows = unit.rows
    return Patch(
        source.path,
        rows.start,
        rows.stop,
        text,
        unit.short_name,
        unit.owner,
        unit.is_function,
        changes_signature,
    )
