"""Background jobs, and the tools that read and stop them: TaskOutput and TaskStop."""

import asyncio
import contextlib
import re
from typing import Annotated

from msgspec import Meta, Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.protocols.workspace import ExitStatus, SandboxProcess
from jumar.tools.base import TypedTool, with_notes
from jumar.util.errors import ToolError
from jumar.util.large_output import OutputCapture
from jumar.util.text import shorten

MAX_WAIT_MS = 600_000
_WAITING_FOR_INPUT = (
    r"EOFError|/dev/tty|not a (tty|terminal)|terminal is required|terminal prompts disabled|No editor can run"
    r"|Inappropriate ioctl|(?i:password( for [^:\n]*)?: ?$|\[y/n\])"
)


class BackgroundJob(Struct):
    """A command that is still running after its Bash call has returned."""

    command: str
    process: SandboxProcess
    capture: OutputCapture
    stopped: bool = False

    async def status(self) -> str:
        if self.process.alive:
            return "running"
        return "stopped" if self.stopped else f"finished with exit code {(await self.process.wait()).code}"


class BackgroundJobs:
    """A session's background jobs, by id."""

    def __init__(self, earlier: int = 0) -> None:
        """`earlier` is the number of jobs from before the session was resumed. Their ids are not reused."""
        self._jobs: dict[str, BackgroundJob] = {}
        self._earlier = earlier

    def add(self, command: str, process: SandboxProcess, capture: OutputCapture) -> str:
        job_id = f"job{self._earlier + len(self._jobs) + 1}"
        self._jobs[job_id] = BackgroundJob(command, process, capture)
        return job_id

    def get(self, job_id: str) -> BackgroundJob:
        if job := self._jobs.get(job_id.strip()):
            return job
        if job_id.strip() in (f"job{number + 1}" for number in range(self._earlier)):
            raise ToolError(f"{job_id} ended when the session was restarted. Start it again if you need it.")
        listed = [
            f"{name} ({'running' if job.process.alive else 'ended'}): {shorten(job.command, 80)}"
            for name, job in self._jobs.items()
        ]
        raise ToolError("\n".join([f"There is no job {job_id!r}. Jobs:", *(listed or ["none"])]))

    def close(self) -> None:
        for job in self._jobs.values():
            job.capture.close()


async def wait_until_gone(process: SandboxProcess, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await process.wait()
            while process.alive:
                await asyncio.sleep(0.01)


def input_hint(ended: ExitStatus, output: str) -> list[str]:
    """Return a note for the model if a failed command seems to have wanted input."""
    if ended.code and re.search(_WAITING_FOR_INPUT, output[-2000:], re.MULTILINE):
        return ["It seems to want input, and there is none. Use a non-interactive flag, or pipe it in."]
    return []


async def _report(job_id: str, job: BackgroundJob, context: ToolContext) -> ToolOutput:
    running = job.process.alive
    text = job.capture.take(more_to_come=running).rstrip()
    if not running:
        job.capture.close()
    notes = [f"{job_id}: {await job.status()}", *context.workspace.take_notices(text, failed=not running)]
    if not running and not job.stopped:
        notes += input_hint(await job.process.wait(), text)
    return ToolOutput(with_notes(text or "(no new output)", notes), waiting=running)


class TaskOutputArguments(Struct):
    task_id: str
    block: bool = True
    timeout: Annotated[int, Meta(ge=0, description="Milliseconds to wait for the job to end; default 0.")] = 0


class TaskOutputTool(TypedTool[TaskOutputArguments]):
    name = "TaskOutput"
    description = "Get a background job's status and its output since you last looked."
    arguments = TaskOutputArguments
    traits = ToolTraits(kind="execute", subject="task_id", read_only=True, never_asks=True)

    def __init__(self, jobs: BackgroundJobs) -> None:
        self._jobs = jobs

    async def run(self, arguments: TaskOutputArguments, context: ToolContext) -> ToolOutput:
        job = self._jobs.get(arguments.task_id)
        if arguments.block:
            # Even a call with no timeout waits a little, so that polling cannot spin.
            await wait_until_gone(job.process, max(250, min(arguments.timeout, MAX_WAIT_MS)) / 1000)
        return await _report(arguments.task_id, job, context)


class TaskStopArguments(Struct):
    task_id: str


class TaskStopTool(TypedTool[TaskStopArguments]):
    name = "TaskStop"
    description = "End a background job and every process that it started."
    arguments = TaskStopArguments
    traits = ToolTraits(kind="execute", subject="task_id", never_asks=True)

    def __init__(self, jobs: BackgroundJobs) -> None:
        self._jobs = jobs

    async def run(self, arguments: TaskStopArguments, context: ToolContext) -> ToolOutput:
        job = self._jobs.get(arguments.task_id)
        job.stopped = job.stopped or job.process.alive
        await job.process.stop()
        return await _report(arguments.task_id, job, context)
