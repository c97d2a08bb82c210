"""The handle through which a `@tool` function works in the agent's sandbox, under the same limits."""

import asyncio
import os
from pathlib import Path

from msgspec import Struct

from jumar.core.protocols.tool import ToolContext
from jumar.core.protocols.workspace import wait_and_stop
from jumar.util.encoding import decode
from jumar.util.errors import ToolError

_TIMED_OUT = 124
_MAX_READ_BYTES = 32 << 20


class Ran(Struct, frozen=True):
    """The result of a command that a `Sandbox` ran."""

    exit_code: int
    """124 when it ran out of time."""
    output: str
    """Standard output and errors together. The middle of a long one is left out, with a note."""

    def __str__(self) -> str:
        return f"{self.output.rstrip()}\n[Exit code {self.exit_code}]".lstrip()


class Sandbox:
    """Reads, writes and runs commands in the sandbox for the length of one call.

    A `@tool` function gets one by declaring a parameter of this type.
    """

    def __init__(self, context: ToolContext, *, read_only: bool) -> None:
        self._context, self._read_only = context, read_only
        self._workspace = context.workspace
        self._loop = asyncio.get_running_loop()
        self._commands: set[asyncio.Task[Ran]] = set()
        self._closed = False

    @property
    def root(self) -> Path:
        """The workspace's directory, where relative paths start and commands run."""
        return self._workspace.root

    def read(self, path: str | os.PathLike[str]) -> str:
        self._require(changes=False)
        with self._workspace.open(self._workspace.resolve(os.fspath(path))) as file:
            data = file.read(_MAX_READ_BYTES + 1)
        if len(data) > _MAX_READ_BYTES:
            raise ToolError(f"{path} is over {_MAX_READ_BYTES >> 20} MiB. Use a command to read part of it.")
        return decode(data)

    def write(self, path: str | os.PathLike[str], text: str) -> None:
        self._require(changes=True)
        self._workspace.write(self._workspace.resolve(os.fspath(path)), text.encode())

    def run(self, command: str, timeout: float = 120) -> Ran:
        """Run a bash command, and end whatever it leaves running. `timeout` is in seconds."""
        try:
            on_the_loop = asyncio.get_running_loop() is self._loop
        except RuntimeError:
            on_the_loop = False
        if on_the_loop:
            raise ToolError("In an async tool, write `await sandbox.arun(...)` in place of sandbox.run.")
        self._require(changes=True)
        return asyncio.run_coroutine_threadsafe(self.arun(command, timeout), self._loop).result()

    async def arun(self, command: str, timeout: float = 120) -> Ran:
        self._require(changes=True)
        running = asyncio.create_task(self._run(command, timeout))
        self._commands.add(running)
        running.add_done_callback(self._commands.discard)
        return await running

    async def _close(self) -> None:
        """A thread cannot be stopped, but its commands can, and it can be kept from starting more."""
        self._closed = True
        if commands := set(self._commands):
            for command in commands:
                command.cancel()
            await asyncio.wait(commands)

    async def _run(self, command: str, seconds: float) -> Ran:
        capture = self._context.outputs.capture()
        try:
            ended = await wait_and_stop(await self._workspace.shell(command, capture.write), seconds)
        finally:
            capture.close()
        output = capture.take()
        notes = self._workspace.take_notices(output, failed=bool(ended and ended.code))
        notes += [] if ended else [f"Timed out after {seconds:g} s and was ended."]
        return Ran(ended.code if ended else _TIMED_OUT, output + "".join(f"\n[{note}]" for note in notes))

    def _require(self, *, changes: bool) -> None:
        if self._closed:
            raise ToolError("The call that this sandbox was given to has ended.")
        if changes and self._read_only:
            raise ToolError("A tool with read_only=True can neither write nor run commands. Remove it.")
