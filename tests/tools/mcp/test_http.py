"""Against a server on the official SDK, on loopback."""

import asyncio
import gzip
import json
import logging
import socket
from contextlib import asynccontextmanager

import pytest

from jumar.util.errors import ToolError
from support.mcp_client import connected, until

TOKEN = "dummy-token-1234"


@pytest.fixture(autouse=True)
def logging_as_it_was():
    """The SDK's server sets up the root logger."""
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    yield
    root.handlers[:], root.level = handlers, level


@asynccontextmanager
async def serving(kind, port=0, refuse_handshake=False):
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("sums")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    inner = server.sse_app() if kind == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        headers, refusal = dict(scope.get("headers", ())), None
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {TOKEN}".encode():
            refusal = 401, {"error": "who are you?"}
        elif scope["type"] == "http" and refuse_handshake and b"mcp-method" not in headers:
            refusal = 400, {"jsonrpc": "2.0", "id": 0, "error": {"code": -32601, "message": "No handshake"}}
        if refusal is None:
            return await inner(scope, receive, send)
        kind = [(b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": refusal[0], "headers": kind})
        return await send({"type": "http.response.body", "body": json.dumps(refusal[1]).encode()})

    with socket.create_server(("127.0.0.1", port)) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1))
        web.config.load()
        web.lifespan = web.config.lifespan_class(web.config)
        await web.startup([listener])
        try:
            await until(lambda: web.started)
            yield listener.getsockname()[1]
        finally:
            await web.shutdown([listener])
            await asyncio.sleep(0)


def entry(kind, port):
    url = f"http://127.0.0.1:{port}/{'sse' if kind == 'sse' else 'mcp'}"
    return {"type": kind, "url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_the_header_decides(project, environ, kind):
    async with serving(kind) as port:
        async with connected(project, environ | {"TOKEN": TOKEN}, entry(kind, port)) as rig:
            assert (await rig.call("add", a=2, b=3)).text == "5"
            assert (await rig.call("add", a=2, b="x")).is_error
        async with connected(project, environ | {"TOKEN": "wrong-token"}, entry(kind, port)) as rig:
            assert rig.status.state == "needs-auth" and "HTTP 401" in rig.status.error
            assert "wrong-token" not in str([rig.status, rig.warnings])


async def test_a_server_of_the_newer_protocol_alone(project, environ):
    async with (
        serving("http", refuse_handshake=True) as port,
        connected(project, environ | {"TOKEN": TOKEN}, entry("http", port)) as rig,
    ):
        assert (await rig.call("add", a=2, b=3)).text == "5"


async def test_a_server_that_went_away_is_reconnected_on_the_next_use(project, environ):
    first = serving("http")
    port = await first.__aenter__()
    async with connected(project, environ | {"TOKEN": TOKEN}, entry("http", port)) as rig:
        await first.__aexit__(None, None, None)
        async with serving("http", port):
            with pytest.raises(ToolError, match="not repeated"):
                await rig.call("add", a=1, b=1)
            assert (await rig.call("add", a=1, b=1)).text == "2"


async def test_a_closed_port(project, environ):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with connected(
            project, environ | {"TOKEN": TOKEN}, entry("http", unheard.getsockname()[1])
        ) as rig:
            assert rig.status.state == "failed" and "cannot be reached" in rig.status.error


async def test_a_json_reply_over_the_limit_is_refused_however_well_it_is_packed(project, environ):
    async def answer(reader, writer):
        await reader.readuntil(b"}")
        writer.write(b"HTTP/1.0 200 OK\r\ncontent-type: application/json\r\ncontent-encoding: gzip\r\n\r\n")
        writer.write(gzip.compress(b" " * 2**20) * 600)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with connected(project, environ | {"TOKEN": TOKEN}, entry("http", port)) as rig:
            assert "over the limit of 32 MiB" in rig.status.error
