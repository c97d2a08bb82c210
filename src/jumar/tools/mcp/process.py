"""Runs a stdio MCP server, which exchanges one JSON message per line."""

import asyncio
import contextlib
import json
import marshal
import os
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jumar.core.types.mcp import McpServerConfig
from jumar.util.errors import ToolError
from jumar.util.text import clean_output, os_bytes, replace_surrogates, shorten

MAX_MESSAGE_BYTES = 32 * 2**20
_MAX_LOG_BYTES = 16_384
_SHOWN_LINES = 6


class ServerProcess:
    """A server's process. `reaper.py` starts it, and kills it when the control socket closes."""

    def __init__(self, server: McpServerConfig) -> None:
        self._server = server
        self._reaper: asyncio.subprocess.Process | None = None
        self._log = bytearray()
        self._log_is_cut = False
        self.exit_reason = ""
        """How the server ended by itself, once that is known."""

    async def start(self, root: Path, environ: Mapping[str, str]) -> None:
        server = self._server
        pipe = asyncio.subprocess.PIPE
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py"))]
        self._control, child_end = socket.socketpair()
        self._control.setblocking(False)
        try:
            with child_end:
                self._reaper = await asyncio.create_subprocess_exec(
                    *command,
                    str(child_end.fileno()),
                    env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    pass_fds=[child_end.fileno()],
                    start_new_session=True,
                    limit=MAX_MESSAGE_BYTES,
                )
        except BaseException:
            self._control.close()
            raise
        self._log_task = asyncio.create_task(self._collect_log())
        variables = {os_bytes(name): os_bytes(value) for name, value in {**environ, **server.env}.items()}
        launch = (list(map(os_bytes, server.argv)), os_bytes(str(root / server.cwd)), variables)
        await asyncio.get_running_loop().sock_sendall(self._control, marshal.dumps(launch))

    async def send(self, message: dict[str, Any]) -> None:
        assert self._reaper and self._reaper.stdin
        with contextlib.suppress(OSError):  # `receive` sees the end too, and finds the cause
            self._reaper.stdin.write(json.dumps(message).encode() + b"\n")
            await self._reaper.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """Return the next message, or None at the end. Any other line is added to the log."""
        assert self._reaper and self._reaper.stdout
        while True:
            try:
                line = await self._reaper.stdout.readline()
            except ValueError:
                self.exit_reason = f"It sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB."
                return None
            if not line:
                await asyncio.wait([self._log_task], timeout=1)
                with contextlib.suppress(OSError):
                    self.exit_reason = self._control.recv(4096).decode(errors="replace")
                return None
            # An unterminated log line may come before the message.
            for start in dict.fromkeys((0, max(0, line.find(b'{"')))):
                with contextlib.suppress(ValueError, RecursionError):
                    message = replace_surrogates(json.loads(line[start:].decode(errors="replace")))
                    if isinstance(message, dict) and "jsonrpc" in message:
                        return message
            self._append_log(line)

    @property
    def last_lines(self) -> str:
        # A line that was cut may begin with a part of a hidden value.
        log = self._log.partition(b"\n")[2] if self._log_is_cut else self._log
        lines = [line for line in self._server.mask(clean_output(bytes(log))).splitlines() if line.strip()]
        return "\n".join(shorten(line, 300) for line in lines[-_SHOWN_LINES:])

    async def aclose(self) -> None:
        """Stop the server. The reaper finishes the job even if this is cancelled."""
        reaper = self._reaper
        if reaper is None:
            return
        assert reaper.stdin and reaper.stdout
        self._control.close()
        if not reaper.stdin.is_closing():
            reaper.stdin.transport.abort()
        try:
            async with asyncio.timeout(10):
                while await reaper.stdout.read(2**16):
                    pass
                await reaper.wait()
                await self._log_task
        except TimeoutError:
            raise ToolError("Its processes could not be ended.") from None
        finally:
            self._log_task.cancel()

    async def _collect_log(self) -> None:
        assert self._reaper and self._reaper.stderr
        while data := await self._reaper.stderr.read(2**20):
            self._append_log(data)

    def _append_log(self, data: bytes) -> None:
        self._log += data[-_MAX_LOG_BYTES - 1 :]
        self._log_is_cut |= len(self._log) > _MAX_LOG_BYTES
        del self._log[:-_MAX_LOG_BYTES]
