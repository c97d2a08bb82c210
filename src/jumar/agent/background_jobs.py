"""The background jobs that one agent has started, and holding an agent that may only run things."""

import asyncio
from typing import Protocol

from msgspec import Struct

from jumar.core.gateway import Interceptor
from jumar.core.protocols.tool import ToolOutput
from jumar.core.types.messages import ToolCall
from jumar.tools.jobs import Job, Jobs
from jumar.verify.protection.guard import ProtectionGuard


class OwnJobs(Interceptor):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._own: dict[str, Job] = {}

    @property
    def running(self) -> list[str]:
        return [name for name, job in self._own.items() if job.process.alive]

    async def after(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        if name := output.details.get("job"):
            self._own[name] = self._jobs.get(name)
        return output

    def forget_ended(self) -> bool:
        """Returns whether any has run since this was last asked."""
        had, self._own = bool(self._own), {name: self._own[name] for name in self.running}
        return had

    async def stop(self) -> list[str]:
        for name in (names := self.running):
            self._own[name].stopped = True
        await asyncio.gather(*(self._own[name].process.stop() for name in names))
        return names


class Files(Protocol):
    async def hold(self) -> None:
        """Take the files as they are for how they should be."""
        ...

    async def put_back(self) -> str | None:
        """Returns what was undone, if anything."""
        ...


class ProjectFiles(Struct, frozen=True):
    guard: ProtectionGuard

    async def hold(self) -> None:
        await self.guard.before_call()

    async def put_back(self) -> str | None:
        return (await self.guard.enforce(everything=True))[1]


class NoChanges:
    """Watches an agent whose commands may build and test, but leave no tracked file changed."""

    def __init__(self, files: Files, jobs: OwnJobs) -> None:
        self._files, self._jobs = files, jobs
        self._undone: str | None = None

    async def sweep(self) -> None:
        """A job also writes between calls, when a change is otherwise taken for the user's."""
        if self._jobs.forget_ended():
            self._undone = await self._files.put_back() or self._undone

    async def before_call(self) -> None:
        await self.sweep()
        await self._files.hold()

    async def after_call(self) -> str | None:
        earlier, self._undone = self._undone, None
        return await self._files.put_back() or earlier
