"""The harness's side of guest/keeper.py: a command in the VM, which ends when its changes are back."""

import asyncio
import base64
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from jumar.core.protocols.workspace import Exit, Sink
from jumar.util.errors import ToolError
from jumar.workspace.e2b.remote import Remark, Remote
from jumar.workspace.e2b.vm import VM, Running, VMLost
from jumar.workspace.processes import read_status

_LONGEST_LINE = 4 << 20
_INTERRUPTED_SECONDS = 0.9
_STOP_SECONDS = 15


def patience() -> float | None:
    """How long to wait for a sync: to its end, unless the caller is being interrupted."""
    task = asyncio.current_task()
    return _INTERRUPTED_SECONDS if task and task.cancelling() else None


class RemoteProcess:
    def __init__(
        self, remote: Remote, vm: VM, request: Mapping[str, object], cwd: Path, sink: Sink, remark: Remark
    ) -> None:
        self._remote, self._vm, self._cwd, self._sink, self._remark = remote, vm, cwd, sink, remark
        self._partial = ""
        self._left_some = False
        self._exit: Exit | OSError | ToolError | None = None
        self._reported, self._settled, self._stopping = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.started = asyncio.Event()
        remote.commands += 1
        self.task = remote.detach(self._follow(request))
        self.task.add_done_callback(self._end)

    @property
    def alive(self) -> bool:
        return not self.task.done()

    async def wait(self) -> Exit:
        await self._settled.wait()
        if isinstance(self._exit, Exit):
            return self._exit
        if isinstance(self._exit, VMLost) and self._vm is self._remote.vm:
            self._remote.loss_told = True
        raise self._exit or ToolError("The command was ended with its VM.")

    def ask_to_stop(self) -> None:
        self._stopping.set()

    async def stop(self) -> None:
        self.ask_to_stop()
        if self.alive:
            await asyncio.wait([self.task], timeout=patience())

    async def _follow(self, request: Mapping[str, object]) -> None:
        try:
            running = await self._vm.start("keeper", request, self._listen)
            self.started.set()
            keeper = self._remote.detach(running.wait())
            keeper.add_done_callback(lambda _: self._reported.set())
            stopper = self._remote.detach(self._stop_when_asked(running, keeper))
            try:
                await self._reported.wait()
                if self._left_some:
                    await self._remote.collect(self._vm, self._remark)
                    self._settled.set()
                await asyncio.wait([keeper])
            finally:
                stopper.cancel()
                keeper.cancel()
            if not keeper.cancelled():
                keeper.result()
            await self._remote.collect(self._vm, self._remark)
        except ToolError as error:
            if not self._settled.is_set():
                self._exit = error

    async def _stop_when_asked(self, running: Running, keeper: "asyncio.Task[None]") -> None:
        await self._stopping.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await running.nudge()
                await asyncio.wait([keeper])
        if not keeper.done():
            # Such as one run by sudo. Its work is fetched before it goes down with the VM.
            with contextlib.suppress(ToolError):
                await self._remote.collect(self._vm, self._remark)
            self._vm.lose("a command in it could not be stopped")
            keeper.cancel()

    def _end(self, _: object) -> None:
        self._remote.commands -= 1
        self.started.set()
        self._settled.set()

    def _listen(self, text: str) -> None:
        *lines, self._partial = (self._partial + text).split("\n")
        if len(self._partial) > _LONGEST_LINE:
            raise ValueError("it sent an endless line")
        for line in lines:
            match line.split(" "):
                case ["out", data]:
                    self._sink(base64.b64decode(data))
                case ["exit", code, left, status]:
                    self._exit = read_status(int(code), base64.b64decode(status))
                    self._left_some = left == "1"
                    self._reported.set()
                case ["error", number]:
                    self._exit = OSError(int(number), os.strerror(int(number)), str(self._cwd))
