"""A worker's process: jobs come in on stdin, and costs and results go out on stdout."""

import asyncio
import contextlib
import os
import pickle
import sys

import msgspec

from jumar.batch.copies import sweep_copies
from jumar.batch.engines import framed, next_message
from jumar.batch.results import JobOutput
from jumar.batch.runner import BatchJob, TaskRunner
from jumar.config.state_directory import state_dir
from jumar.util import import_path


async def serve() -> None:
    # Keep stdin and stdout for the protocol, so that nothing else reads or prints there.
    given = open(os.dup(0), "rb")  # noqa: SIM115
    output = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    jobs = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(jobs), given)

    def send(event: float | JobOutput) -> None:
        with contextlib.suppress(BrokenPipeError), open(output, "wb", closefd=False) as pipe:
            pipe.write(framed(msgspec.msgpack.encode(event)))

    async def run(job: BatchJob) -> None:
        send(await runner.run(job, send))

    sweep_copies(state_dir(os.environ))
    async with contextlib.aclosing(TaskRunner()) as runner, asyncio.TaskGroup() as group:
        running = None
        while (message := await next_message(jobs)) is not None:
            if message:
                running = group.create_task(run(pickle.loads(message)))
            else:
                await asyncio.sleep(0)  # a job that came just before has to begin first
                runner.stop()
        if running:
            running.cancel()


if __name__ == "__main__":
    import_path.enable_protection()
    asyncio.run(serve())
