"""Accepts connections and pipes data between them, for the proxy and the relays."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

CHUNK = 64 * 1024
MAX_CONNECTIONS = 256
HALF_CLOSED_SECONDS = 300
_RETRY_SECONDS = 0.2


class TcpStream:
    """One TCP connection, of which at most a few chunks are ever in memory."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.sent = 0
        # With no buffer, `send` returns only once the OS has the data, so closing loses nothing.
        writer.transport.set_write_buffer_limits(0 if writer.can_write_eof() else CHUNK)

    @classmethod
    async def open(cls, *address: Any, **options: Any) -> "TcpStream":
        return cls(*await asyncio.open_connection(*address, limit=CHUNK, **options))

    async def send(self, data: bytes) -> None:
        self.sent += len(data)
        self.writer.write(data)
        await self.writer.drain()

    def finish(self) -> None:
        """Half-close: stop sending, but keep receiving."""
        if self.writer.can_write_eof():
            self.writer.write_eof()

    async def discard(self) -> None:
        while await self.reader.read(CHUNK):
            pass

    def reset(self) -> None:
        """Make `close` send a reset, so that the peer does not mistake a broken transfer for a whole one."""
        with contextlib.suppress(OSError):
            if connection := self.writer.get_extra_info("socket"):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def close(self) -> None:
        self.writer.transport.abort()


ConnectionHandler = Callable[[TcpStream], Awaitable[None]]
Flow = Callable[[TcpStream, TcpStream], Coroutine[Any, Any, None]]


async def copy(source: TcpStream, target: TcpStream) -> None:
    while data := await source.reader.read(CHUNK):
        await target.send(data)
    target.finish()


async def pipe(client: TcpStream, server: TcpStream, up: Flow = copy, down: Flow = copy) -> None:
    """Run both directions until both have ended, one fails, or one has ended and the other is silent."""
    flows = [asyncio.create_task(up(client, server)), asyncio.create_task(down(server, client))]
    try:
        done, running = await asyncio.wait(flows, return_when=asyncio.FIRST_COMPLETED)
        while True:
            for flow in done:
                flow.result()
            if not running:
                return
            before = client.sent + server.sent
            done, running = await asyncio.wait(running, timeout=HALF_CLOSED_SECONDS)
            if running and client.sent + server.sent == before:
                raise TimeoutError
    finally:
        for flow in flows:
            flow.cancel()
        await asyncio.gather(*flows, return_exceptions=True)


class ConnectionAcceptor:
    """Runs a handler for each connection. Past the limit, new ones wait in their listener's queue."""

    def __init__(self) -> None:
        self._listeners: dict[socket.socket, ConnectionHandler] = {}
        self._open: set[asyncio.Task[None]] = set()

    def listen(self, listener: socket.socket, handle: ConnectionHandler) -> None:
        """Accept connections on a listening socket, which the acceptor now owns and closes."""
        listener.setblocking(False)
        self._listeners[listener] = handle
        self._watch()

    def close_listeners(self) -> None:
        self._pause()
        while self._listeners:
            self._listeners.popitem()[0].close()

    async def aclose(self) -> None:
        self.close_listeners()
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _watch(self) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def _pause(self) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().remove_reader(listener)

    def _accept(self, listener: socket.socket) -> None:
        if len(self._open) >= MAX_CONNECTIONS:
            self._pause()
            return
        try:
            connection, _ = listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:
            # Out of file descriptors, most likely. The listener stays readable, so do not spin on it.
            self._pause()
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._watch)
            return

        def ended(task: asyncio.Task[None]) -> None:
            connection.close()
            if len(self._open) >= MAX_CONNECTIONS:
                self._watch()
            self._open.discard(task)

        task = asyncio.create_task(_serve(connection, self._listeners[listener]))
        self._open.add(task)
        task.add_done_callback(ended)


async def _serve(connection: socket.socket, handle: ConnectionHandler) -> None:
    with contextlib.suppress(OSError, EOFError), contextlib.closing(await wrap_socket(connection)) as client:
        try:
            await handle(client)
        except BaseException:
            client.reset()
            raise


async def wrap_socket(connection: socket.socket) -> TcpStream:
    # asyncio does this only for sockets that it made. Without it, small writes wait 40 ms for each other.
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return await TcpStream.open(sock=connection)
