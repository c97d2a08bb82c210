"""The ways through a sandbox's network wall: the proxy, granted host ports and published ports."""

import socket
from collections.abc import Mapping

from jumar.util.errors import UsageError
from jumar.workspace.network.proxy import Proxy, proxy_environment
from jumar.workspace.network.relay import Relay
from jumar.workspace.processes import Supervisor
from jumar.workspace.setup import WorkspaceSetup

_LOOPBACK = "127.0.0.1"


class SandboxNetwork:
    """They last as long as one run of the sandbox."""

    def __init__(self, setup: WorkspaceSetup, environ: Mapping[str, str], refused_hosts: list[str]) -> None:
        self._setup = setup
        self._proxy = Proxy(setup.gate, environ, refused_hosts=refused_hosts) if setup.gate else None
        self._relay = Relay()
        self.environment: dict[str, str] = {}

    def open_on_host(self) -> tuple[int, ...]:
        """For a sandbox that shares the host's loopback. Returns the port that it must let through."""
        return (self._serve_proxy(socket.socket()),) if self._proxy else ()

    def open_inside(self, supervisor: Supervisor, host_ports: tuple[int, ...]) -> None:
        """The supervisor hands out sockets of its own network, so no relay has to run in there."""

        async def inside() -> socket.socket:
            return supervisor.new_socket()

        for port in host_ports:
            self._relay.forward(_listen(supervisor.new_socket(), port, "--allow-port"), port)
        for port in self._setup.published_ports:
            self._relay.forward(_listen(socket.socket(), port, "--publish-port"), port, inside)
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


def _listen(listener: socket.socket, port: int, purpose: str) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((_LOOPBACK, port))
        listener.listen(128)
    except OSError as error:
        listener.close()
        raise UsageError(
            f"{purpose} {port} cannot be opened: {error.strerror}. Choose another port."
        ) from None
    return listener
