"""Forwards loopback ports into or out of the sandbox."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable

from jumar.util.errors import JumarError
from jumar.workspace.network.connections import ConnectionAcceptor, TcpStream, pipe, wrap_socket


class PortRelay:
    """Pipes the connections of listening sockets to ports on the other side of the sandbox."""

    def __init__(self) -> None:
        self._acceptor = ConnectionAcceptor()

    def forward(
        self,
        listener: socket.socket,
        port: int,
        new_socket: Callable[[], Awaitable[socket.socket]] | None = None,
    ) -> None:
        """Pipe each connection to 127.0.0.1:port, or reset it if nothing listens there.

        That port is the host's, or that of the network in which `new_socket` makes its unconnected
        AF_INET sockets. The relay closes the listener when it ends.
        """

        async def handle(client: TcpStream) -> None:
            try:
                connection = await new_socket() if new_socket else socket.socket()
            except JumarError as error:
                raise ConnectionError from error
            with connection:
                connection.setblocking(False)
                await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", port))
                with contextlib.closing(await wrap_socket(connection)) as server:
                    await pipe(client, server)

        self._acceptor.listen(listener, handle)

    async def aclose(self) -> None:
        await self._acceptor.aclose()
