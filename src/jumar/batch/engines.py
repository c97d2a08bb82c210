"""Engines, which supply the workers that run a batch's tasks: in this process, or in subprocesses."""

import asyncio
import contextlib
import os
import pickle
import sys
from collections.abc import Mapping
from typing import Protocol

import msgspec

from jumar.batch.copies import sweep_copies
from jumar.batch.results import JobOutput
from jumar.batch.runner import BatchJob, OnSpend, TaskRunner
from jumar.config.state_directory import state_dir
from jumar.util import import_path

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
            *(sys.executable, "-P", "-m", "jumar.batch.engines"),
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
        self._input.write(_framed(pickle.dumps(job)))
        while (message := await _next_message(self._output)) is not None:
            event: float | JobOutput = msgspec.msgpack.decode(message, type=float | JobOutput)
            if isinstance(event, JobOutput):
                return event
            spend(event)
        raise WorkerLost(f"its process ended with code {await self._process.wait()}")

    def stop(self) -> None:
        self._input.write(_framed(b""))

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


def _framed(message: bytes) -> bytes:
    return len(message).to_bytes(_LENGTH_BYTES) + message


async def _next_message(stream: asyncio.StreamReader) -> bytes | None:
    try:
        return await stream.readexactly(int.from_bytes(await stream.readexactly(_LENGTH_BYTES)))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


async def _serve() -> None:
    """Be a worker's process: jobs come in on stdin, and costs and results go out on stdout."""
    # Keep stdin and stdout for the protocol, so that nothing else reads or prints there.
    given = open(os.dup(0), "rb")  # noqa: SIM115
    output = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    jobs = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(jobs), given)

    def send(event: float | JobOutput) -> None:
        with contextlib.suppress(BrokenPipeError), open(output, "wb", closefd=False) as pipe:
            pipe.write(_framed(msgspec.msgpack.encode(event)))

    async def run(job: BatchJob) -> None:
        send(await runner.run(job, send))

    sweep_copies(state_dir(os.environ))
    async with contextlib.aclosing(TaskRunner()) as runner, asyncio.TaskGroup() as group:
        running = None
        while (message := await _next_message(jobs)) is not None:
            if message:
                running = group.create_task(run(pickle.loads(message)))
            else:
                await asyncio.sleep(0)  # a job that came just before has to begin first
                runner.stop()
        if running:
            running.cancel()


if __name__ == "__main__":
    import_path.enable_protection()
    asyncio.run(_serve())
