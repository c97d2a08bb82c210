"""The proxy refuses a request, or passes on what a second parser reads as that one request and no more."""

import asyncio

import h11
from hypothesis import given
from hypothesis import strategies as st

from jumar.workspace.network.messages import BadHttpMessage, ProxyRequest, read_head

NEXT = b"GET http://other.test/ HTTP/1.1\r\n\r\n"
REQUESTS = [
    b"GET http://site.test:81/a?b#c HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n\r\n",
    b"POST http://user@[::1]/ HTTP/1.0\r\nConnection: content-length\r\nContent-Length: 3\r\n\r\nabc",
    b"PUT http://site.test HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n1\r\nc\r\n0\r\n\r\n",
    b"CONNECT site.test:443 HTTP/1.1\r\n\r\n",
]
SCRAPS = [b"\r\n", b"\n", b"\r", b" ", b"\t", b":", b"[", b"@", b"%", b".", b"0", b"\xc3\x9f", b"\x85"]
SCRAPS += [b"\r\nContent-Length: 1", b"\r\nTransfer-Encoding: chunked", b"\r\nHost: other.test"]
DAMAGE = st.tuples(st.integers(0, 99), st.integers(0, 2), st.sampled_from(SCRAPS) | st.binary(max_size=2))


class Bytes:
    """Both ends of the proxy, with no socket."""

    def __init__(self, data):
        self.reader, self.sent = asyncio.StreamReader(), b""
        self.reader.feed_data(data)
        self.reader.feed_eof()

    async def send(self, data):
        self.sent += data

    async def discard(self):
        pass

    def finish(self):
        pass


async def passed_on(data):
    stream = Bytes(data)
    request = ProxyRequest.parse(await read_head(stream))
    await stream.send(request.outgoing(None).encode())
    await request.send_body(stream, stream)
    return request, stream.sent


@given(st.sampled_from(REQUESTS), st.lists(DAMAGE, max_size=3))
def test_what_is_passed_on_is_one_request_for_the_vetted_host(data, damage):
    for place, cut, put in damage:
        place %= len(data)
        data = data[:place] + put + data[place + cut :]
    try:
        request, sent = asyncio.run(passed_on(data + NEXT))
    except BadHttpMessage:
        assert damage
        return
    server = h11.Connection(h11.SERVER)
    server.receive_data(sent)
    try:
        head = server.next_event()
    except h11.RemoteProtocolError:
        assert not request.path.isascii()  # curl sends such a path as it is, and many servers take it
        return
    while isinstance(event := server.next_event(), h11.Data):
        pass
    assert isinstance(event, h11.EndOfMessage) and server.trailing_data[0] == b""
    assert request.host in dict(head.headers)[b"host"].decode() and 0 < request.port < 65_536
    assert not any(name.startswith(b"proxy-") for name, _ in head.headers)
