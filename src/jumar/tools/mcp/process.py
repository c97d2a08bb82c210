"""A server that speaks on its standard input and output, one JSON message to a line."""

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
from jumar.util.text import plain_output, replace_surrogates, shorten

LARGEST_MESSAGE = 32 * 2**20
_KEPT_BYTES, _SHOWN_LINES = 16_384, 6


class ServerProcess:
    def __init__(self, server: McpServerConfig) -> None:
        self._server = server
        self._keeper: asyncio.subprocess.Process | None = None
        self._log = bytearray()
        self._log_is_cut = False
        self.ending = ""
        """How it ended by itself, once that is known."""

    async def start(self, root: Path, environ: Mapping[str, str]) -> None:
        server, pipe = self._server, asyncio.subprocess.PIPE
        self._lifeline, theirs = socket.socketpair()
        self._lifeline.setblocking(False)
        try:
            with theirs:
                self._keeper = await asyncio.create_subprocess_exec(
                    *(
                        sys.executable,
                        "-I",
                        "-S",
                        Path(__file__).with_name("reaper.py"),
                        str(theirs.fileno()),
                    ),
                    env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                    limit=LARGEST_MESSAGE,
                )
        except BaseException:
            self._lifeline.close()
            raise
        self._logging = asyncio.create_task(self._keep_log())
        orders = (list(server.argv), str(root / server.cwd), {**environ, **server.env})
        await asyncio.get_running_loop().sock_sendall(self._lifeline, marshal.dumps(orders))

    async def send(self, message: dict[str, Any]) -> None:
        assert self._keeper and self._keeper.stdin
        with contextlib.suppress(OSError):  # `receive` meets the end too, and learns why
            self._keeper.stdin.write(json.dumps(message).encode() + b"\n")
            await self._keeper.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """None at the end. What is no message is taken as a line of its log."""
        assert self._keeper and self._keeper.stdout
        while True:
            try:
                line = await self._keeper.stdout.readline()
            except ValueError:
                self.ending = f"It sent a message of over {LARGEST_MESSAGE >> 20} MiB."
                return None
            if not line:
                await asyncio.wait([self._logging], timeout=1)
                with contextlib.suppress(OSError):
                    self.ending = self._lifeline.recv(4096).decode(errors="replace")
                return None
            # A log's line that was left open may stand before it.
            for start in dict.fromkeys((0, max(0, line.find(b'{"')))):
                with contextlib.suppress(ValueError, RecursionError):
                    message = replace_surrogates(json.loads(line[start:].decode(errors="replace")))
                    if isinstance(message, dict) and "jsonrpc" in message:
                        return message
            self._note(line)

    @property
    def last_lines(self) -> str:
        # A line that was cut may begin with a part of a hidden value.
        log = self._log.partition(b"\n")[2] if self._log_is_cut else self._log
        lines = [line for line in self._server.mask(plain_output(bytes(log))).splitlines() if line.strip()]
        return "\n".join(shorten(line, 300) for line in lines[-_SHOWN_LINES:])

    async def aclose(self) -> None:
        """The keeper does the rest even if this is cancelled."""
        if (keeper := self._keeper) is None:
            return
        assert keeper.stdin and keeper.stdout
        self._lifeline.close()
        if not keeper.stdin.is_closing():
            keeper.stdin.transport.abort()
        try:
            async with asyncio.timeout(10):
                while await keeper.stdout.read(2**16):
                    pass
                await keeper.wait()
                await self._logging
        except TimeoutError:
            raise ToolError("Its processes could not be ended.") from None
        finally:
            self._logging.cancel()

    async def _keep_log(self) -> None:
        assert self._keeper and self._keeper.stderr
        while data := await self._keeper.stderr.read(2**20):
            self._note(data)

    def _note(self, data: bytes) -> None:
        self._log += data[-_KEPT_BYTES - 1 :]
        self._log_is_cut |= len(self._log) > _KEPT_BYTES
        del self._log[:-_KEPT_BYTES]
