"""Manages all of a session's MCP servers."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from jumar.core.types.mcp import McpServerConfig, McpServerStatus
from jumar.tools.mcp.catalogue import McpPrompt
from jumar.tools.mcp.connection import McpConnection, McpHost
from jumar.util.errors import ToolError, UsageError
from jumar.util.text import join_truncated, printable

__all__ = ["DEFAULT_WAIT", "McpHost", "McpServers"]

DEFAULT_WAIT = 30.0
_LISTING_WAIT = 2.0


class McpServers:
    """A session's MCP connections, which its agents share."""

    def __init__(
        self,
        servers: Sequence[McpServerConfig],
        host: McpHost,
        *,
        wait: float | None = None,
        remember: Callable[[McpServerConfig, bool], None] | None = None,
    ) -> None:
        self._host, self._remember = host, remember
        self._wait = DEFAULT_WAIT if wait is None else wait
        self.untrusted: list[str] = []
        self.connections = _connections(servers, host)

    async def confirm_trust(self) -> None:
        """Ask about scripts that have changed. A server that is not trusted fails when it is started."""
        for server in (each.server for each in self.connections if each.server.enabled):
            try:
                await self._host.require_trust(server, True)
            except ToolError:
                self.untrusted.append(server.name)

    def start(self) -> None:
        """Start the enabled servers in the background."""
        for connection in self.connections:
            if connection.server.enabled:
                connection.start()

    async def ready(self) -> None:
        """Wait a limited time for servers that are starting (only once) and for lists that have changed."""
        if self._wait and self.connections:
            seconds = self._wait
            await self.wait_for_startup(seconds)
            self._wait = 0
            if late := [each.server.name for each in self.connections if each.state == "pending"]:
                names = printable(join_truncated(late))
                self._host.warn(f"Still starting after {seconds:g} s, to join later: MCP server {names}.")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_WAIT):
                for connection in self.connections:
                    if connection.state == "connected":
                        await connection.listed.wait()

    async def wait_for_startup(self, seconds: float | None = None) -> None:
        """Wait until every server has connected or failed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for connection in self.connections:
                    await connection.settled.wait()

    def status(self) -> list[McpServerStatus]:
        return [connection.status for connection in self.connections]

    def prompts(self) -> list[McpPrompt]:
        return [prompt for connection in self.connections for prompt in connection.catalogue.prompts]

    async def reconnect(self, name: str) -> McpServerStatus:
        """Raises `UsageError` if it is unknown, off or not trusted. Any other failure is in the status."""
        connection = self._named(name)
        if connection.state == "disabled":
            raise UsageError(f"The MCP server {printable(name)} is turned off. Turn it on first.")
        return await self._connect(connection)

    async def toggle(self, name: str, enabled: bool) -> McpServerStatus:
        connection = self._named(name)
        if not enabled:
            await connection.disable()
        elif connection.state == "disabled":
            await self._connect(connection)
        if self._remember:
            self._remember(connection.server, enabled)
        return connection.status

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.aclose() for connection in self.connections))

    async def _connect(self, connection: McpConnection) -> McpServerStatus:
        try:
            await connection.reconnect()
        except ToolError as error:
            raise UsageError(str(error)) from None
        return connection.status

    def _named(self, name: str) -> McpConnection:
        named = {connection.server.name: connection for connection in self.connections}
        if name not in named:
            known = f"Choose one of: {', '.join(named)}." if named else "Add one with `jumar mcp add`."
            raise UsageError(printable(f"There is no MCP server named {name!r}. {known}"))
        return named[name]


def _connections(servers: Sequence[McpServerConfig], host: McpHost) -> list[McpConnection]:
    by_prefix: dict[str, McpConnection] = {}
    for connection in (McpConnection(server, host) for server in servers):
        first = by_prefix.setdefault(connection.prefix, connection)
        if first is not connection:
            clash = f"its tools would have the names of {first.server.name}'s. Rename one"
            host.warn(printable(f"The MCP server {connection.server.name} is left out, since {clash}."))
    return [by_prefix[prefix] for prefix in sorted(by_prefix)]
