"""The connection to a model, against servers that write their answers byte by byte."""

import asyncio
import contextlib
import gzip
import socket
import ssl
import zlib

import pytest

from jumar.models.adapters import make_reader
from jumar.models.client import EndpointClient, StreamTransport
from jumar.models.endpoint import Endpoint
from jumar.models.failures import RequestFailure
from jumar.models.providers import PROVIDERS
from jumar.models.retry import RetryPolicy
from jumar.models.sse import MAX_EVENT_BYTES, LineSplitter

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
HOST = "model.invalid"  # only a proxy knows where it is
PACKED = b"HTTP/1.0 200 OK\r\ncontent-encoding: %b\r\n\r\n%b"


@contextlib.asynccontextmanager
async def serving(handle, tls=None):
    async def serve(reader, writer):
        # TypeError is what asyncio 3.11.7 raises for a failed inner handshake.
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, TypeError):
            await handle(reader, writer)

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def read_request(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    await reader.readexactly(int(head.lower().partition("content-length: ")[2].partition("\r")[0] or 0))
    return head


def client_for(url, **environ):
    return contextlib.aclosing(EndpointClient(Endpoint(PROVIDERS[1], url, "dummy-key", {}, environ)))


async def post(client, url, body=b"{}"):
    async with client.request(url, {}, body) as response:
        return response.status_code, b"".join([chunk async for chunk in response.aiter_bytes()])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, b"ok"),
        (b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n", b"ok"),
        (b"HTTP/1.0 200 OK\r\n\r\nok", b"ok"),
        (b"", "without sending a response"),
        (b"SSH-2.0\r\n\r\n", "illegal status line"),
        (OK[:-1], "without sending complete message body"),
        (b"HTTP/1.1 200 OK\r\nx: " + b"x" * 2**20, "too long"),
        (PACKED % (b"gzip", gzip.compress(b"ok" * 2**17)), b"ok" * 2**17),
        (PACKED % (b"Deflate", zlib.compress(b"ok")), b"ok"),
        (PACKED % (b"gzip", b"not gzip"), "cannot be unpacked"),
    ],
    ids=range(10),
)
async def test_every_way_to_end_an_answer(answer, expected):
    async def handle(reader, writer):
        await read_request(reader)
        writer.write(answer)

    async with serving(handle) as address, client_for(url := f"http://{address}/v1") as client:
        if isinstance(expected, bytes):
            assert await post(client, url) == (200, expected)
        else:
            with pytest.raises(RequestFailure) as raised:
                await post(client, url)
            assert expected in raised.value.cause


@pytest.mark.parametrize("after", ["stays", "sends 408 while idle", "hangs up on the next"])
async def test_a_connection_is_kept_while_its_server_keeps_it(after):
    connections, idle, ready = [], asyncio.Event(), asyncio.Event()

    async def handle(reader, writer):
        connections.append(writer)
        await read_request(reader)
        writer.write(OK)
        if after == "sends 408 while idle":
            await idle.wait()
            writer.write(b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n")
        ready.set()
        await read_request(reader)
        writer.write(OK if after == "stays" else b"")

    async with serving(handle) as address, client_for(url := f"http://{address}/v1") as client:
        await post(client, url)
        idle.set()
        await ready.wait()
        idle.clear()
        assert await post(client, url) == (200, b"ok")
    assert len(connections) == (1 if after == "stays" else 2)


@pytest.mark.parametrize("reads_on", [False, True])
async def test_a_refusal_may_end_with_the_servers_half_of_the_connection(reads_on):
    received, drained = asyncio.Event(), asyncio.Event()

    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 413 Too Large\r\n\r\nbig")
        writer.write_eof()
        try:
            await (reader.read() if reads_on else received.wait())
        finally:
            drained.set()

    async with (
        serving(handle) as address,
        client_for(url := f"http://{address}/v1") as client,
        asyncio.timeout(20),
        client.request(url, {}, b"x" * 2**24) as response,
    ):
        assert (response.status_code, [chunk async for chunk in response.aiter_bytes()]) == (413, [b"big"])
        received.set()
        await drained.wait()


async def test_a_request_that_is_cancelled_as_it_connects_leaves_no_socket_open(monkeypatch):
    made = []

    class Recorded(socket.socket):
        def connect(self, address):
            made.append(self)
            super().connect(address)

    monkeypatch.setattr(socket, "socket", Recorded)
    async with serving(lambda reader, _: reader.read()) as address:
        for rounds in range(60):
            async with client_for(url := f"http://{address}/v1") as client:
                request = asyncio.create_task(post(client, url))
                for _ in range(rounds):
                    await asyncio.sleep(0)
                request.cancel()
                await asyncio.wait([request])
    assert made and not [one for one in made if one.fileno() >= 0]


@pytest.mark.parametrize("first", ["refuses", "is silent"])
async def test_the_next_address_of_a_name_is_tried_if_the_first(first, monkeypatch):
    async def handle(reader, writer):
        await read_request(reader)
        writer.write(OK)

    async with serving(handle) as address:
        with socket.socket() as dead, socket.socket() as filler:
            port = int(address.partition(":")[2])
            dead.bind(("127.0.0.2", port))
            if first == "is silent":
                dead.listen(0)
                filler.connect(dead.getsockname())
            places = [dead.getsockname(), ("127.0.0.1", port)]
            found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", place) for place in places]
            monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
            async with client_for(url := f"http://{HOST}:{port}/v1") as client:
                assert await post(client, url) == (200, b"ok")


async def test_a_refusal_is_read_while_a_long_request_is_still_being_sent():
    received = asyncio.Event()

    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 413 Too Large\r\ncontent-length: 3\r\n\r\nbig")
        await received.wait()

    async with serving(handle) as address, client_for(url := f"http://{address}/v1") as client:
        assert await post(client, url, b"x" * 2**25) == (413, b"big")
        received.set()


async def test_a_closed_port_and_a_silent_proxy_are_named_as_the_cause(monkeypatch):
    monkeypatch.setattr("jumar.models.client._CONNECT_SECONDS", 0.5)
    async with serving(lambda reader, _: reader.read()) as address:
        async with client_for(url := f"https://{HOST}/v1", https_proxy=address) as client:
            with pytest.raises(RequestFailure) as raised:
                await post(client, url)
        assert raised.value.cause == "cannot be reached through the proxy: no answer in time"
    async with client_for(url := f"http://{address}/v1") as client:
        with pytest.raises(RequestFailure) as raised:
            await post(client, url)
    assert raised.value.cause == "cannot be reached: Connection refused" and raised.value.retryable


async def test_plain_http_goes_to_a_proxy_by_its_whole_address():
    heads = []

    async def handle(reader, writer):
        heads.append(await read_request(reader))
        writer.write(OK)

    url = f"http://{HOST}:81/é v1"
    async with serving(handle) as proxy, client_for(url, http_proxy=f"me:pw@{proxy}") as client:
        assert await post(client, url) == (200, b"ok")
    assert heads[0].startswith(f"POST http://{HOST}:81/%C3%A9%20v1 ") and "Basic bWU6cHc=" in heads[0]


@pytest.mark.parametrize("name", [HOST, "other.invalid"])
async def test_tls_inside_a_proxys_tls_checks_the_name_of_each(name, tmp_path):
    import trustme

    issuer, outer, inner = trustme.CA(), *(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for _ in range(2))
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    issuer.issue_cert("127.0.0.1").configure_cert(outer)
    issuer.issue_cert(name).configure_cert(inner)
    heads = []

    async def handle(reader, writer):
        heads.append(await read_request(reader))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(inner)
        heads.append(await read_request(reader))
        writer.write(OK)

    url, trusted = f"https://{HOST}/v1", str(tmp_path / "ca.pem")
    async with (
        serving(handle, outer) as proxy,
        client_for(url, https_proxy=f"https://me:pw@{proxy}", SSL_CERT_FILE=trusted) as client,
    ):
        if name == HOST:
            assert await post(client, url) == (200, b"ok")
            assert "dummy-key" in heads[1] and "Basic" not in heads[1]
        else:
            asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # that TypeError again
            with pytest.raises(RequestFailure) as raised:
                await post(client, url)
            assert "certificate" in raised.value.cause and not raised.value.retryable
    assert heads[0].startswith(f"CONNECT {HOST}:443 ") and "dummy-key" not in heads[0]


@pytest.mark.parametrize(
    ("piece", "expected"),
    [
        (b"x" * 2**16, "a stream event of more than 32 MiB"),
        (b"x" * 2**16 + b"\ndata: ", "a stream event of more than 32 MiB"),
        (b"\n\n: " + b"x" * 2**16, "a reply of more than 40 MiB"),
    ],
    ids=["line", "event", "reply"],
)
async def test_an_endless_stream_is_refused_at_a_limit_and_not_retried(piece, expected, monkeypatch):
    async def handle(reader, writer):
        await read_request(reader)
        writer.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: ")
        while True:
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(0)

    monkeypatch.setattr("jumar.models.client.MAX_REPLY_BYTES", 40 << 20)
    async with serving(handle) as address:
        endpoint = Endpoint(PROVIDERS[1], f"http://{address}/v1", "dummy-key", {}, {})
        async with contextlib.aclosing(StreamTransport(endpoint, RetryPolicy())) as transport:
            with pytest.raises(RequestFailure) as raised:
                await transport.stream(endpoint.url, {}, b"{}", make_reader(endpoint), print)
    assert expected in raised.value.cause and not raised.value.retryable


def test_a_json_line_has_the_same_limit():
    splitter = LineSplitter()
    assert splitter.feed(bytes(MAX_EVENT_BYTES)) == []
    with pytest.raises(RequestFailure):
        splitter.feed(b"x")
