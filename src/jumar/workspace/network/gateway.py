"""Sets up a sandbox's network access: the proxy, granted host ports and published ports."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Mapping

from jumar.util.errors import Flag, JumarError, UsageError
from jumar.workspace.network.connections import ConnectionAcceptor, TcpStream, pipe, wrap_socket
from jumar.workspace.network.proxy import FilteringProxy, proxy_environment
from jumar.workspace.processes import SupervisorClient
from jumar.workspace.setup import WorkspaceSetup

_LOOPBACK = "127.0.0.1"


class SandboxNetwork:
    """Owns the proxy and the port relays for one run of the sandbox."""

    def __init__(self, setup: WorkspaceSetup, environ: Mapping[str, str], refused_hosts: list[str]) -> None:
        self._setup = setup
        self._proxy = FilteringProxy(setup.gate, environ, refused_hosts=refused_hosts) if setup.gate else None
        self._relay = PortRelay()
        self.environment: dict[str, str] = {}

    def open_on_host(self) -> tuple[int, ...]:
        """Start the proxy for a sandbox that shares the host's loopback. Returns the ports to allow."""
        return (self._serve_proxy(socket.socket()),) if self._proxy else ()

    def open_inside(self, supervisor: SupervisorClient, host_ports: tuple[int, ...]) -> None:
        """Listen on sockets that the supervisor makes in its own network, so no relay runs in there."""

        async def inside() -> socket.socket:
            return supervisor.new_socket()

        for port in host_ports:
            self._relay.forward(_listen(supervisor.new_socket(), port, Flag("--allow-port")), port)
        for port in self._setup.published_ports:
            self._relay.forward(_listen(socket.socket(), port, Flag("--publish-port")), port, inside)
        if self._proxy:
            self._serve_proxy(supervisor.new_socket())

    def take_refusals(self) -> list[str]:
        return self._proxy.take_refusals() if self._proxy else []

    async def aclose(self) -> None:
        await self._relay.aclose()
        if self._proxy:
            await self._proxy.aclose()

    def _serve_proxy(self, listener: socket.socket) -> int:
        assert self._proxy
        port: int = _listen(listener, 0, "the proxy's port").getsockname()[1]
        self._proxy.serve(listener)
        self.environment = proxy_environment(port)
        return port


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
                await asyncio.get_running_loop().sock_connect(connection, (_LOOPBACK, port))
                with contextlib.closing(await wrap_socket(connection)) as server:
                    await pipe(client, server)

        self._acceptor.listen(listener, handle)

    async def aclose(self) -> None:
        await self._acceptor.aclose()


def _listen(listener: socket.socket, port: int, purpose: str) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((_LOOPBACK, port))
        listener.listen(128)
    except OSError as error:
        listener.close()
        raise UsageError(
            purpose, f" {port} cannot be opened: {error.strerror}. Choose another port."
        ) from None
    return listener
