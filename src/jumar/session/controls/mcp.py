"""What a front end may do with a session's MCP servers."""

from typing import Any

from msgspec import Struct

from jumar.core.types.mcp import McpServerStatus
from jumar.session.runtime import SessionRuntime
from jumar.tools.mcp.catalogue import McpPrompt
from jumar.tools.mcp.servers import McpServers
from jumar.util.errors import ToolError


class McpToolInfo(Struct, frozen=True):
    """One tool of an MCP server."""

    server: str
    name: str
    name_on_server: str
    description: str
    tokens: int
    is_loaded: bool
    """Whether the model is currently shown its definition."""


class McpControls:
    """Lists, restarts and calls MCP servers. The session must be open."""

    def __init__(self, runtime: SessionRuntime) -> None:
        self._runtime = runtime

    @property
    def _servers(self) -> McpServers:
        return self._runtime.require_main().services.mcp

    def status(self) -> list[McpServerStatus]:
        return self._servers.status()

    def prompts(self) -> list[McpPrompt]:
        return self._servers.prompts()

    def tools(self) -> list[McpToolInfo]:
        loaded = {spec.name for spec in self._runtime.require_main().toolset.specs}
        tools = []
        for connection in self._servers.connections:
            for tool in connection.catalogue.tools:
                server, name, text = connection.server.name, tool.spec.name, tool.spec.description
                tools.append(McpToolInfo(server, name, tool.remote_name, text, tool.tokens, name in loaded))
        return tools

    async def load_tools(self) -> None:
        """Wait for servers that are starting, and give the main agent their tools."""
        await self._runtime.require_main().toolset.before_request()

    async def reconnect(self, name: str) -> McpServerStatus:
        return await self._servers.reconnect(name)

    async def toggle(self, name: str, enabled: bool) -> McpServerStatus:
        return await self._servers.toggle(name, enabled)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a tool for the front end itself, and return the server's raw result."""
        await self._servers.ready()
        for connection in self._servers.connections:
            for tool in connection.catalogue.tools:
                if tool.spec.name == name:
                    return await connection.call(tool.remote_name, arguments)
        raise ToolError(f"No connected MCP server has the tool {name}. See `jumar doctor`.")
