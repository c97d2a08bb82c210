"""Engines, which supply the workers that run a batch's tasks: in this process, or in subprocesses."""

import asyncio
import contextlib
import pickle
import sys
from collections.abc import Mapping
from typing import Protocol

import msgspec

from jumar.batch.results import JobOutput
from jumar.batch.runner import BatchJob, OnSpend, TaskRunner

_LENGTH_BYTES = 8
"""Each message to or from a worker follows its length, in this many bytes. An empty one means stop."""
_GRACE_SECONDS = 10


class WorkerLost(Exception):
    """A worker's process or machine has died."""


class BatchWorker(Protocol):
    """Runs one task at a time."""

    async def run(self, job: BatchJob, spend: OnSpend) -> JobOutput: ...

    def stop(self) -> None: ...

    async def aclose(self) -> None: ...


class BatchEngine(Protocol):
    """Supplies workers."""

    async def worker(self) -> BatchWorker:
        """Start a worker, once there is room for one."""
        ...


class InProcessEngine:
    """Runs tasks in this process, for options that hold Python objects such as a model or tools."""

    async def worker(self) -> BatchWorker:
        return TaskRunner()


class SubprocessEngine:
    """Runs each worker in its own process."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    async def worker(self) -> "ProcessWorker":
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "jumar.batch.worker"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=self._environ,
            start_new_session=True,  # the batch handles Ctrl-C itself
        )
        return ProcessWorker(process)


class ProcessWorker:
    """A worker's process. It cleans up and exits when its input closes, so it cannot outlive the batch."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout

    async def run(self, job: BatchJob, spend: OnSpend) -> JobOutput:
        self._input.write(framed(pickle.dumps(job)))
        while (message := await next_message(self._output)) is not None:
            event: float | JobOutput = msgspec.msgpack.decode(message, type=float | JobOutput)
            if isinstance(event, JobOutput):
                return event
            spend(event)
        raise WorkerLost(f"its process ended with code {await self._process.wait()}")

    def stop(self) -> None:
        self._input.write(framed(b""))

    async def aclose(self) -> None:
        self._input.close()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.communicate(), _GRACE_SECONDS)
        finally:
            if self._process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    self._process.kill()
                await self._process.wait()


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(_LENGTH_BYTES) + message


async def next_message(stream: asyncio.StreamReader) -> bytes | None:
    try:
        return await stream.readexactly(int.from_bytes(await stream.readexactly(_LENGTH_BYTES)))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None
