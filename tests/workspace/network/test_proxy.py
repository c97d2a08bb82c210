import asyncio
import base64
import socket

import pytest

from jumar.util.errors import JournalError
from jumar.workspace.network import connections
from jumar.workspace.network import proxy as proxy_module
from jumar.workspace.network.proxy import FilteringProxy
from support.network import Grants, Site, certificate


@pytest.fixture
def grants():
    return Grants({"127.0.0.2": "named"})


@pytest.fixture
def site():
    with Site() as site:
        site.pages["/"] = b"hello"
        yield site


@pytest.fixture
def settings():
    return {}


@pytest.fixture
async def proxy(grants, settings):
    proxy = FilteringProxy(lambda host, port: grants.gate(host, port), settings, grants.resolve)
    listener = socket.create_server(("127.0.0.1", 0))
    proxy.address = listener.getsockname()
    proxy.serve(listener)
    yield proxy
    await proxy.aclose()


async def send(proxy, text):
    reader, writer = await asyncio.open_connection(*proxy.address)
    writer.write(text.encode())
    return reader, writer


async def exchange(proxy, text):
    reader, writer = await send(proxy, text)
    try:
        return (await asyncio.wait_for(reader.read(), 10)).decode()
    finally:
        writer.close()


def get(url, headers=""):
    return f"GET {url} HTTP/1.1\r\n{headers}\r\n"


def connect(target):
    return f"CONNECT {target} HTTP/1.1\r\n\r\n"


def recorder(received):
    """A server that answers at once, offers to keep the connection, and notes all that it is sent."""

    async def handle(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok")
        received.put_nowait(await reader.read())

    return handle


async def test_the_server_gets_the_vetted_host_and_no_proxy_credentials(proxy, site):
    headers = (
        "Host: other.test\r\nProxy-Authorization: Basic eDp5\r\nConnection: x-hop\r\nX-Hop: 1\r\nX-A: b\r\n"
    )
    assert (await exchange(proxy, get(f"http://0x7f.2:{site.port}", headers))).endswith("\r\n\r\nhello")
    [(path, seen)] = site.requests
    assert (path, seen.items()) == ("/", [("Host", site.url[7:]), ("X-A", "b"), ("Connection", "close")])


@pytest.mark.parametrize(
    "body",
    ["\r\n", "Content-Length: 3\r\n\r\nabc", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"],
)
async def test_a_connection_carries_one_request(proxy, serve, body):
    received = asyncio.Queue()
    port = await serve(recorder(received))
    with Site("127.0.0.3") as other:
        reader, writer = await send(
            proxy, f"POST http://127.0.0.2:{port}/ HTTP/1.1\r\n{body}{get(other.url)}"
        )
        answer = await reader.readuntil(b"ok")
        writer.close()
        sent = await received.get()
    assert b"Connection: close" in answer and b"keep-alive" not in answer
    assert sent.partition(b"\r\n\r\n")[2].decode() == body.partition("\r\n\r\n")[2]
    assert other.requests == []


async def test_a_client_may_wait_for_100_continue(proxy, serve):
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + await reader.readexactly(3))

    url = f"http://127.0.0.2:{await serve(handle)}/"
    reader, writer = await send(
        proxy, f"PUT {url} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n"
    )
    assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
    writer.write(b"abc")
    assert (await reader.read()).endswith(b"\r\n\r\nabc")
    writer.close()


async def test_a_tunnel_keeps_early_bytes_and_half_closes(proxy, serve):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())

    reader, writer = await send(proxy, connect(f"127.0.0.2:{await serve(shout)}") + "early")
    writer.write_eof()
    assert await reader.read() == b"HTTP/1.1 200 Connection established\r\n\r\nEARLY"
    writer.close()


async def test_a_refusal_names_the_host_and_the_gates_reason_once(proxy, grants):
    for request in (get("http://Other.TEST./x"), connect("other.test:443")):
        answer = await exchange(proxy, request)
        assert answer.startswith("HTTP/1.1 403 The sandbox refused a connection to other.test")
    assert proxy.take_refusals() == ["The sandbox refused a connection to other.test: The user said no."]
    assert proxy.take_refusals() == []
    assert grants.looked_up == []


async def test_refusals_are_capped_and_say_so(proxy):
    for number in range(30):
        await exchange(proxy, get(f"http://host{number}.test/"))
    *named, rest = proxy.take_refusals()
    assert len(named) == proxy_module.MAX_REFUSALS and "further hosts" in rest


@pytest.mark.parametrize("reach", ["public", "named"])
async def test_a_granted_name_does_not_lead_to_loopback(proxy, grants, site, reach):
    grants.reach["site.test"], grants.names["site.test"] = reach, ["127.0.0.2"]
    assert "403" in await exchange(proxy, get(f"http://site.test:{site.port}/"))
    assert "WebFetch(domain:127.0.0.2)" in proxy.take_refusals()[0]
    assert site.requests == []


async def test_each_address_of_one_look_up_is_tried(proxy, grants, site):
    grants.reach["localhost"], grants.names["localhost"] = "named", ["127.0.0.3", "127.0.0.2"]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.3", site.port))
        assert (await exchange(proxy, get(f"http://localhost:{site.port}/"))).endswith("hello")
    assert grants.looked_up == ["localhost"]


async def test_failures_are_502_and_not_blamed_on_the_sandbox(proxy, grants, serve, dead_port):
    async def babble(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"220 mail\r\n\r\n")

    grants.reach["gone.test"] = "public"
    for request, cause in [
        (connect(f"127.0.0.2:{dead_port}"), "Connection refused"),
        (get("http://gone.test/"), "cannot be looked up"),
        (get(f"http://127.0.0.2:{await serve(babble)}/"), "not HTTP"),
    ]:
        answer = await exchange(proxy, request)
        assert answer.startswith("HTTP/1.1 502") and cause in answer
    assert proxy.take_refusals() == []


async def test_a_gate_that_fails_opens_nothing(proxy, grants, site):
    async def broken(host, port):
        raise JournalError("The disk is full.")

    grants.gate = broken
    assert (await exchange(proxy, get(site.url))).startswith("HTTP/1.1 502 The disk is full.")
    assert site.requests == []


@pytest.mark.parametrize(
    "request_",
    [
        "hello\r\n\r\n",
        get("/"),
        get("https://a.test/"),
        get("http://a..test/"),
        get("http://a.test:99999/"),
        get("http://a.test:0/"),
        get("http://[a.test/"),
        connect("a.test"),
        get("http://a.test/", "X: a\rHost: b.test\r\n"),
        get("http://a.test/", "Host : b.test\r\n"),
        get("http://a.test/", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"),
        get("http://a.test/", "Content-Length: 1\r\nContent-Length: 2\r\n"),
        get("http://a.test/", "Content-Length: -1\r\n"),
        pytest.param(get("http://a.test/", "X: y\r\n" * 20_000), id="many headers"),
        pytest.param(get("http://a.test/" + "x" * 200_000), id="long line"),
    ],
)
async def test_bad_requests_get_400_and_no_question(proxy, grants, request_):
    assert (await exchange(proxy, request_)).startswith("HTTP/1.1 400 The sandbox's proxy cannot read")
    assert grants.asked == []


async def test_headers_have_a_time_limit(proxy, monkeypatch):
    monkeypatch.setattr(proxy_module, "HEAD_SECONDS", 0.05)
    assert (await exchange(proxy, "GET http://a.test/ HTTP/1.1\r\n")).startswith("HTTP/1.1 408")


async def test_connections_past_the_cap_wait_their_turn(proxy, site, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)
    idle = [await send(proxy, "") for _ in range(2)]
    waiting = asyncio.create_task(exchange(proxy, get(site.url)))
    assert not (await asyncio.wait([waiting], timeout=0.2))[0]
    idle[0][1].close()
    assert (await waiting).endswith("hello")
    idle[1][1].close()


async def test_one_question_serves_all_and_outlives_its_client(proxy, grants, site):
    questions, answer = asyncio.Queue(), asyncio.get_running_loop().create_future()

    async def ask(host, port):
        questions.put_nowait(host)
        return await answer

    grants.gate = ask
    _, impatient = await send(proxy, connect(site.url[7:]))
    await questions.get()
    impatient.transport.abort()
    others = asyncio.gather(*(exchange(proxy, get(site.url)) for _ in range(3)))
    await asyncio.sleep(0.2)
    assert questions.empty() and not answer.cancelled()
    answer.set_result("named")
    assert all(text.endswith("hello") for text in await others)


async def test_closing_ends_questions_and_connections(proxy, grants):
    questions = asyncio.Queue()

    async def ask(host, port):
        questions.put_nowait(asyncio.current_task())
        await asyncio.Event().wait()

    grants.gate = ask
    reader, writer = await send(proxy, connect("a.test:443"))
    question = await questions.get()
    await proxy.aclose()
    assert question.cancelled()
    with pytest.raises(ConnectionResetError):
        await reader.read()
    writer.close()


async def test_a_new_listener_replaces_the_old(proxy, site):
    old, new = socket.create_server(("127.0.0.1", 0)), socket.create_server(("127.0.0.1", 0))
    proxy.serve(old)
    proxy.serve(new)
    proxy.address = new.getsockname()
    assert (await exchange(proxy, get(site.url))).endswith("hello")
    assert old.fileno() == -1


async def test_requests_chain_through_the_users_proxy(proxy, grants, settings, site):
    def tunnel(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\ntunnelled")

    settings["HTTP_PROXY"] = settings["https_proxy"] = f"http://me:p%40ss@127.0.0.2:{site.port}"
    grants.reach |= {"far.test": "public", "near.test": "public"}
    grants.names["near.test"] = ["127.0.0.3"]
    site.pages |= {"http://far.test/a?b": b"chained", "far.test:443": tunnel}
    assert (await exchange(proxy, get("http://far.test/a?b", "Proxy-Authorization: x\r\n"))).endswith(
        "chained"
    )
    assert (await exchange(proxy, connect("far.test:443"))).endswith("established\r\n\r\ntunnelled")
    assert "502 The upstream proxy refused far.test:444" in await exchange(proxy, connect("far.test:444"))
    for refused in ("other.test", "near.test"):
        assert "403" in await exchange(proxy, get(f"http://{refused}/"))
    settings["NO_PROXY"] = "far.test"
    assert "cannot be looked up" in await exchange(proxy, get("http://far.test/a?b"))
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert [headers.get_all("Proxy-Authorization") for _, headers in site.requests] == [[login]] * 3


async def test_the_users_proxy_may_speak_tls(proxy, grants, settings, tmp_path):
    tls, trusted = certificate(tmp_path, "proxy.test")
    grants.reach["far.test"], grants.names["proxy.test"] = "public", ["127.0.0.2"]
    with Site(tls=tls) as upstream:
        upstream.pages["http://far.test/"] = b"chained"
        settings["http_proxy"] = f"https://proxy.test:{upstream.port}"
        assert "certificate verify failed" in await exchange(proxy, get("http://far.test/"))
        settings["SSL_CERT_FILE"] = str(trusted)
        assert (await exchange(proxy, get("http://far.test/"))).endswith("chained")
