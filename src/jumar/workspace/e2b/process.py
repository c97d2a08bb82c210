"""The client of guest/reaper.py: follows a command in the VM until its changes are synced back."""

import asyncio
import base64
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from jumar.core.protocols.workspace import ExitStatus, OutputSink
from jumar.util.errors import ToolError
from jumar.workspace.e2b.vm import VM, GuestProgram, VMLost
from jumar.workspace.e2b.vm_manager import Notify, VMManager
from jumar.workspace.processes import read_status

_MAX_LINE_CHARS = 4 << 20
_INTERRUPTED_SECONDS = 0.9
_STOP_SECONDS = 15


def sync_timeout() -> float | None:
    """Return how long to wait for a sync: without limit, unless the caller is being cancelled."""
    task = asyncio.current_task()
    return _INTERRUPTED_SECONDS if task and task.cancelling() else None


class RemoteProcess:
    """A command in the VM and its descendants."""

    def __init__(
        self,
        manager: VMManager,
        vm: VM,
        request: Mapping[str, object],
        cwd: Path,
        sink: OutputSink,
        notify: Notify,
    ) -> None:
        self._manager, self._vm, self._cwd, self._sink, self._notify = manager, vm, cwd, sink, notify
        self._partial = ""
        self._left_processes = False
        self._exit: ExitStatus | OSError | ToolError | None = None
        self._reported, self._finished, self._stopping = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.started = asyncio.Event()
        manager.commands += 1
        self.task = manager.detach(self._follow(request))
        self.task.add_done_callback(self._end)

    @property
    def alive(self) -> bool:
        return not self.task.done()

    async def wait(self) -> ExitStatus:
        await self._finished.wait()
        if isinstance(self._exit, ExitStatus):
            return self._exit
        if isinstance(self._exit, VMLost) and self._vm is self._manager.vm:
            self._manager.loss_reported = True
        raise self._exit or ToolError("The command was ended with its VM.")

    def ask_to_stop(self) -> None:
        self._stopping.set()

    async def stop(self) -> None:
        self.ask_to_stop()
        if self.alive:
            await asyncio.wait([self.task], timeout=sync_timeout())

    async def _follow(self, request: Mapping[str, object]) -> None:
        try:
            program = await self._vm.start("reaper", request, self._read_messages)
            self.started.set()
            reaper = self._manager.detach(program.wait())
            reaper.add_done_callback(lambda _: self._reported.set())
            stopper = self._manager.detach(self._stop_when_asked(program, reaper))
            try:
                await self._reported.wait()
                if self._left_processes:
                    await self._manager.collect(self._vm, self._notify)
                    self._finished.set()
                await asyncio.wait([reaper])
            finally:
                stopper.cancel()
                reaper.cancel()
            if not reaper.cancelled():
                reaper.result()
            await self._manager.collect(self._vm, self._notify)
        except ToolError as error:
            if not self._finished.is_set():
                self._exit = error

    async def _stop_when_asked(self, program: GuestProgram, reaper: "asyncio.Task[None]") -> None:
        await self._stopping.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await program.request_stop()
                await asyncio.wait([reaper])
        if not reaper.done():
            # For example one run by sudo. Fetch its changes before the VM is destroyed.
            with contextlib.suppress(ToolError):
                await self._manager.collect(self._vm, self._notify)
            self._vm.mark_lost("a command in it could not be stopped")
            reaper.cancel()

    def _end(self, _: object) -> None:
        self._manager.commands -= 1
        self.started.set()
        self._finished.set()

    def _read_messages(self, text: str) -> None:
        *lines, self._partial = (self._partial + text).split("\n")
        if len(self._partial) > _MAX_LINE_CHARS:
            raise ValueError("it sent an endless line")
        for line in lines:
            match line.split(" "):
                case ["out", data]:
                    self._sink(base64.b64decode(data))
                case ["exit", code, left, status]:
                    self._exit = read_status(int(code), base64.b64decode(status))
                    self._left_processes = left == "1"
                    self._reported.set()
                case ["error", number]:
                    self._exit = OSError(int(number), os.strerror(int(number)), str(self._cwd))
