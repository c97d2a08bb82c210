"""The transports to an MCP server, in the form that the SDK's client takes."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from jumar.core.types.mcp import InProcessTransport, McpServerConfig
from jumar.core.version import __version__
from jumar.tools.mcp.process import MAX_MESSAGE_BYTES
from jumar.util.http import async_client
from jumar.util.network import tls_context
from jumar.util.text import replace_surrogates

Streams = tuple[Any, Any]
_Message = dict[str, Any]


@asynccontextmanager
async def over_tunnel(name: str, tunnel: InProcessTransport) -> AsyncIterator[Streams]:
    """Connect to a server that lives in the program that started the session."""
    reply_queue, replies = anyio.create_memory_object_stream[_Message](float("inf"))

    async def exchange(message: _Message) -> None:
        try:
            reply = replace_surrogates(await tunnel(name, message))
        except Exception as error:
            reply = _error_reply(None, str(error) or type(error).__name__)
        if "id" in message and "method" in message:
            reply = reply if isinstance(reply, dict) else _error_reply(None, "It gave no reply")
            reply_queue.send_nowait({"jsonrpc": "2.0", **reply, "id": message["id"]})

    async def send(message: _Message) -> None:
        group.start_soon(exchange, message)

    with reply_queue, replies:
        async with (
            anyio.create_task_group() as group,
            bridge(send, replies.receive, lambda: None) as streams,
        ):
            try:
                yield streams
            finally:
                group.cancel_scope.cancel()


@asynccontextmanager
async def over_http(
    server: McpServerConfig, environ: Mapping[str, str], on_status: Callable[[int], None]
) -> AsyncIterator[Streams]:
    """Connect over HTTP or SSE. The SDK follows redirects only within the origin, so headers cannot leak."""

    async def on_response(response: httpx2.Response) -> None:
        if response.request.method == "POST" or server.kind == "sse":
            on_status(response.status_code)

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

    if server.kind == "sse":
        async with sse_client(
            server.url, httpx_client_factory=client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams:
            yield streams
        return
    async with (
        client() as http,
        streamable_http_client(
            server.url,
            http_client=http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def bridge(
    send: Callable[[_Message], Awaitable[None]],
    receive: Callable[[], Awaitable[_Message | None]],
    ended: Callable[[], None],
) -> AsyncIterator[Streams]:
    """Adapt a pair of send and receive functions to the SDK's streams."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](0)

    async def read() -> None:
        with to_client, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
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


def _parsed(message: _Message) -> SessionMessage | None:
    """Parse a message. A malformed reply becomes an error, or its request would wait until it times out."""
    try:
        return SessionMessage(types.jsonrpc_message_adapter.validate_python(message, by_name=False))
    except ValueError:
        if "method" in message or type(message.get("id")) not in (int, str):
            return None
        return _parsed(_error_reply(message["id"], "Its reply is not valid JSON-RPC"))


def _error_reply(request: int | str | None, text: str) -> _Message:
    return {"jsonrpc": "2.0", "id": request, "error": {"code": types.INTERNAL_ERROR, "message": text}}
