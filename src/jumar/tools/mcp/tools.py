"""The tools through which the model calls MCP servers and reads their resources."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.types.mcp import LIST_RESOURCES, READ_RESOURCE
from jumar.tools.base import TypedTool
from jumar.tools.mcp import content
from jumar.tools.mcp.catalogue import McpToolDefinition
from jumar.tools.mcp.connection import McpConnection
from jumar.util.errors import ToolError
from jumar.util.threads import in_thread

Reachable = Callable[[], Sequence[McpConnection]]


class McpTool:
    """One tool of an MCP server."""

    traits = ToolTraits()
    """A server's read-only hint is not trusted: the server runs outside the sandbox."""

    def __init__(self, connection: McpConnection, definition: McpToolDefinition) -> None:
        self.connection, self._definition = connection, definition
        self.spec, self.tokens = definition.spec, definition.tokens

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if missing := [name for name in self.spec.parameters.get("required", ()) if name not in arguments]:
            known = ", ".join(self.spec.parameters["properties"])
            raise ToolError(f"{', '.join(missing)} must be given. {self.spec.name} takes: {known}.")
        return {self._definition.renamed.get(name, name): value for name, value in arguments.items()}

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        result = await self.connection.call(self._definition.remote_name, arguments)
        return await in_thread(partial(content.from_result, result, self.connection.server, context))


class ListResourcesArguments(Struct, frozen=True):
    server: Annotated[str, Meta(description="Only this server's")] = ""


class ReadResourceArguments(Struct, frozen=True):
    server: str
    uri: str


class ListResources(TypedTool[ListResourcesArguments]):
    name = LIST_RESOURCES
    description = "List the documents and data that MCP servers offer for reading."
    arguments = ListResourcesArguments
    traits = ToolTraits(read_only=True, never_asks=True, for_small_models=False)

    def __init__(self, reachable: Reachable) -> None:
        self._reachable = reachable

    async def run(self, arguments: ListResourcesArguments, context: ToolContext) -> ToolOutput:
        connections = self._reachable()
        parts = []
        for connection in [_named(connections, arguments.server)] if arguments.server else connections:
            try:
                resources = await connection.ask(lambda link: link.resources())
                listing = "\n".join(map(content.describe, resources)) or "(none)"
            except ToolError as error:
                listing = str(error)
            parts.append(f"{connection.server.name}:\n{connection.server.mask(listing, for_model=True)}")
        return ToolOutput("\n\n".join(parts))


class ReadResource(TypedTool[ReadResourceArguments]):
    name = READ_RESOURCE
    description = "Read one resource of an MCP server. Fill in the {parts} of a template first."
    arguments = ReadResourceArguments
    traits = ToolTraits(read_only=True, for_small_models=False)

    def __init__(self, reachable: Reachable) -> None:
        self._reachable = reachable

    async def run(self, arguments: ReadResourceArguments, context: ToolContext) -> ToolOutput:
        connection = _named(self._reachable(), arguments.server)
        result = await connection.ask(lambda link: link.read(arguments.uri))
        return await in_thread(partial(content.from_blocks, result["contents"], connection.server, context))


def _named(connections: Sequence[McpConnection], name: str) -> McpConnection:
    for connection in connections:
        if name == connection.server.name:
            return connection
    known = ", ".join(connection.server.name for connection in connections)
    raise ToolError(f"No server named {name!r} has resources. These do: {known}.")
