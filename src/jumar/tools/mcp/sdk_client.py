"""One live connection to an MCP server through the official SDK, and the transports that it runs over."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import BaseModel, ValidationError

from jumar.core.types.mcp import InProcessTransport, McpServerConfig
from jumar.core.version import __version__
from jumar.tools.mcp.process import MAX_MESSAGE_BYTES, ServerProcess
from jumar.util.errors import JumarError, ToolError
from jumar.util.http import async_client, limit_body
from jumar.util.network import tls_context
from jumar.util.text import replace_surrogates

Data = dict[str, Any]
Callback = Callable[[], None]
_MAX_PAGES = 1_000
_MAX_ITEMS = 10_000
_NO_HANDSHAKE = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
Streams = tuple[Any, Any]


class McpLink:
    """Wraps the SDK's client, and returns only plain data."""

    _client: Client

    def __init__(self, server: McpServerConfig, changed: Callback, ended: Callback) -> None:
        self._server, self._changed, self._ended = server, changed, ended
        self._tools: list[Any] = []
        self._http_status = 200

    @asynccontextmanager
    async def open(
        self, process: ServerProcess | None, tunnel: InProcessTransport | None, environ: Mapping[str, str]
    ) -> AsyncIterator[None]:
        def client(mode: str) -> Client:
            if process:
                transport = _bridge(process.send, process.receive, self._ended)
            elif self._server.kind == "sdk":
                if tunnel is None:
                    raise ToolError("It lives in the program that started this session, which is not here.")
                transport = _over_tunnel(self._server.name, tunnel)
            else:
                transport = _over_http(self._server, environ, self._on_status)
            return Client(
                transport,
                mode=mode,
                client_info=types.Implementation(name="jumar", version=__version__),
                message_handler=self._on_message,
                middleware=[self._capture_tools],
                validate_tool_results=False,
                cache=None,
            )

        # With no handler, Python would print the SDK's tracebacks, addresses and all.
        for logger in map(logging.getLogger, ("mcp", "client")):
            if not logger.handlers:
                logger.addHandler(logging.NullHandler())
        async with AsyncExitStack() as stack:
            # The handshake comes first, since some older servers exit at the newer protocol's probe.
            try:
                self._client = await stack.enter_async_context(client("legacy"))
            except Exception as error:
                cause = _innermost(error)
                if not isinstance(cause, MCPError) or cause.code not in _NO_HANDSHAKE:
                    raise
                self._client = await stack.enter_async_context(client("auto"))
            yield

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    @property
    def has_resources(self) -> bool:
        return self._client.server_capabilities.resources is not None

    @property
    def needs_auth(self) -> bool:
        return self._http_status in (401, 403)

    async def tools(self) -> list[Any]:
        """Return the tools as the server sent them, unchecked."""
        self._tools = []
        if self._client.server_capabilities.tools is not None:
            await _all_pages(self._client.list_tools, "tools")
        return self._tools

    async def prompts(self) -> list[Data]:
        offered = self._client.server_capabilities.prompts is not None
        return await _all_pages(self._client.list_prompts, "prompts") if offered else []

    async def resources(self) -> list[Data]:
        fixed = await _all_pages(self._client.list_resources, "resources")
        return fixed + await _all_pages(self._client.list_resource_templates, "resourceTemplates")

    async def read(self, uri: str) -> Data:
        return _to_data(await self._client.read_resource(uri))

    async def prompt(self, name: str, arguments: dict[str, str]) -> Data:
        return _to_data(await self._client.get_prompt(name, arguments))

    async def call(self, name: str, arguments: Data, notify_progress: Callback) -> Data:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            notify_progress()

        return _to_data(await self._client.call_tool(name, arguments, progress_callback=on_progress))

    async def is_alive(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                await self._client.session.send_ping()
        except Exception as error:
            return isinstance(error, MCPError) and not self.is_broken_by(error)
        return True

    def is_broken_by(self, error: Exception) -> bool:
        if isinstance(error, ConnectionClosedError | SessionNotFoundError) or self._http_status >= 400:
            return True
        return not isinstance(error, MCPError | ValidationError | JumarError)

    def explain(self, error: BaseException) -> str:
        error = _innermost(error)
        if self.needs_auth:
            return (
                f"It refused access (HTTP {self._http_status}). jumar has no OAuth login: "
                'give a valid token in the entry\'s "headers".'
            )
        cause = error.__cause__ or error
        if isinstance(cause, httpx2.RequestError):
            return f"It cannot be reached: {str(cause).rstrip('.') or type(cause).__name__}."
        if self._http_status >= 400:
            detail = f" ({error})" if isinstance(error, MCPError) else ""
            return f'It answered HTTP {self._http_status}{detail}. Check its "url" and "type".'
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            return f"Its reply is not valid MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}."
        return f"{str(error).rstrip('.') or type(error).__name__}."

    def _on_status(self, status: int) -> None:
        self._http_status = status

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            self._changed()

    async def _capture_tools(self, message: Any, call_next: Callable[[Any], Awaitable[Data]]) -> Data:
        """Save the raw tool list, and pass on an outline: the SDK rejects a whole list for one bad tool."""
        result = await call_next(message)
        tools = result.get("tools")
        if message.method != "tools/list" or not isinstance(tools, list):
            return result
        self._tools += tools
        return {**result, "tools": list(map(_outline, tools))}


def _outline(tool: Any) -> Data:
    """Return only what the SDK needs from a tool to set its HTTP headers."""
    try:
        fields = {key: one for key, one in tool["inputSchema"]["properties"].items() if isinstance(one, dict)}
        return {"name": str(tool["name"]), "inputSchema": {"type": "object", "properties": fields}}
    except (TypeError, KeyError, AttributeError):
        return {"name": "unnamed", "inputSchema": {"type": "object"}}


async def _all_pages(fetch: Callable[..., Awaitable[BaseModel]], key: str) -> list[Data]:
    items: list[Data] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= _MAX_PAGES and len(items) <= _MAX_ITEMS:
        try:
            page = _to_data(await fetch(cursor=cursors[-1]))
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                return items
            raise
        items += page[key]
        cursor = page.get("nextCursor")
        if not cursor or cursor in cursors:
            return items
        cursors.append(cursor)
    raise ToolError(f"Its list of {key} has over {_MAX_PAGES:,} pages or {_MAX_ITEMS:,} entries.")


def _to_data(result: BaseModel) -> Data:
    return result.model_dump(by_alias=True, mode="json", exclude_none=True)


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def _over_tunnel(name: str, tunnel: InProcessTransport) -> AsyncIterator[Streams]:
    """Connect to a server that lives in the program that started the session."""
    reply_queue, replies = anyio.create_memory_object_stream[Data](float("inf"))

    async def exchange(message: Data) -> None:
        try:
            reply = replace_surrogates(await tunnel(name, message))
        except Exception as error:
            reply = _error_reply(None, str(error) or type(error).__name__)
        if "id" in message and "method" in message:
            reply = reply if isinstance(reply, dict) else _error_reply(None, "It gave no reply")
            reply_queue.send_nowait({"jsonrpc": "2.0", **reply, "id": message["id"]})

    async def send(message: Data) -> None:
        group.start_soon(exchange, message)

    with reply_queue, replies:
        transport = _bridge(send, replies.receive, lambda: None)
        async with anyio.create_task_group() as group, transport as streams:
            try:
                yield streams
            finally:
                group.cancel_scope.cancel()


@asynccontextmanager
async def _over_http(
    server: McpServerConfig, environ: Mapping[str, str], on_status: Callable[[int], None]
) -> AsyncIterator[Streams]:
    """Connect over HTTP or SSE. The SDK follows redirects only within the origin, so headers cannot leak."""

    async def on_response(response: httpx2.Response) -> None:
        if response.request.method == "POST" or server.kind == "sse":
            on_status(response.status_code)
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            limit_body(response, MAX_MESSAGE_BYTES)  # the SDK limits only events

    def client(*_: Any, **__: Any) -> httpx2.AsyncClient:
        http_client = async_client(
            environ,
            server.url,
            tls=tls_context(environ),
            headers={"user-agent": f"jumar/{__version__}"},
            timeout=httpx2.Timeout(None, connect=20),
            event_hooks={"response": [on_response]},
        )
        http_client.headers.update(server.headers)
        return http_client

    size_limit: dict[str, Any] = {"max_sse_event_size": MAX_MESSAGE_BYTES}
    if server.kind == "sse":
        async with sse_client(server.url, httpx_client_factory=client, **size_limit) as streams:
            yield streams
    else:
        async with client() as http:
            options = {"http_client": http, "keep_open_on_network_error": True, **size_limit}
            async with streamable_http_client(server.url, **options) as streams:
                yield streams


@asynccontextmanager
async def _bridge(
    send: Callable[[Data], Awaitable[None]], receive: Callable[[], Awaitable[Data | None]], ended: Callback
) -> AsyncIterator[Streams]:
    """Adapt a pair of send and receive functions to the SDK's streams."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](0)

    async def read() -> None:
        with to_client, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            while (message := await receive()) is not None:
                if parsed := _parsed(message):
                    await to_client.send(parsed)
            ended()

    async def write() -> None:
        async for item in from_client:
            await send(item.message.model_dump(by_alias=True, mode="json", exclude_unset=True))

    with to_client, incoming, outgoing, from_client:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            try:
                yield incoming, outgoing
            finally:
                group.cancel_scope.cancel()


def _parsed(message: Data) -> SessionMessage | None:
    """Parse a message. A malformed reply becomes an error, or its request would wait until it times out."""
    try:
        return SessionMessage(types.jsonrpc_message_adapter.validate_python(message, by_name=False))
    except ValueError:
        if "method" in message or type(message.get("id")) not in (int, str):
            return None
        return _parsed(_error_reply(message["id"], "Its reply is not valid JSON-RPC"))


def _error_reply(request: int | str | None, text: str) -> Data:
    return {"jsonrpc": "2.0", "id": request, "error": {"code": types.INTERNAL_ERROR, "message": text}}
