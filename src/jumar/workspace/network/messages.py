"""Parses as much HTTP/1.1 as a proxy needs, and refuses what two parsers could read differently.

h11 does not fit: it accepts folded headers, and Content-Length with Transfer-Encoding, yet refuses a CONNECT
without Host and the non-ASCII paths that curl sends.
"""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from jumar.util.network import UpstreamProxy, authority, normalize_host
from jumar.workspace.network.connections import CHUNK, TcpStream

MAX_HEAD_BYTES = 64 * 1024

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_FRAMING = {"content-length", "transfer-encoding"}
_HOP_BY_HOP = {"connection", "keep-alive", "upgrade", "te", "host"}


class BadHttpMessage(ConnectionError):
    """A request or response is malformed or ambiguous."""


class MessageHead(Struct, frozen=True):
    """The first line and the headers of a request or response."""

    line: str
    fields: list[tuple[str, str]]

    def values(self, name: str) -> list[str]:
        return [value.lower() for field, value in self.fields if field.lower() == name]

    def forwarded_fields(self) -> list[tuple[str, str]]:
        """Return the headers to forward: all but the hop-by-hop ones, such as proxy credentials."""
        named = {word.strip() for value in self.values("connection") for word in value.split(",")}
        dropped = (_HOP_BY_HOP | named) - _FRAMING
        return [
            (name, value)
            for name, value in self.fields
            if name.lower() not in dropped and not name.lower().startswith("proxy-")
        ]

    def status(self) -> int:
        if not (match := re.match(r"HTTP/1\.[01] ([0-9]{3})( |$)", self.line)):
            raise BadHttpMessage("the answer is not HTTP")
        return int(match[1])

    def encode(self) -> bytes:
        lines = [self.line, *(f"{name}: {value}" for name, value in self.fields), "", ""]
        return "\r\n".join(lines).encode("latin-1")


class ProxyRequest(Struct, frozen=True):
    """A validated request to the proxy."""

    head: MessageHead
    method: str
    version: str
    host: str
    port: int
    path: str
    length: int | None
    """The body's length. None if it is chunked."""

    @classmethod
    def parse(cls, head: MessageHead) -> "ProxyRequest":
        match = re.fullmatch(rf"({_TOKEN}) (\S+) (HTTP/1\.[01])", head.line, re.ASCII)
        if not match:
            raise BadHttpMessage("the request is not HTTP/1")
        method, target, version = match.groups()
        pattern = r"()([^/?#]+:[0-9]+)()" if method == "CONNECT" else r"(?i)(http://)([^/?#]+)([^#]*).*"
        parts = re.fullmatch(pattern, target)
        if not parts:
            raise BadHttpMessage("a proxy takes CONNECT host:port, or a whole http:// URL")
        try:
            url = urlsplit(f"//{parts[2].encode('latin-1').decode()}")
            host = normalize_host(url.hostname or "")
            port = 80 if url.port is None else url.port
        except ValueError as error:
            raise BadHttpMessage(str(error)) from None
        if port == 0:
            raise BadHttpMessage("the port is 0")
        return cls(head, method, version, host, port, "/" + parts[3].removeprefix("/"), _body_length(head))

    def outgoing(self, upstream: UpstreamProxy | None) -> MessageHead:
        """Return the head for the next hop. Its Host is the checked one, whatever the client sent."""
        host = authority(self.host, None if self.port == 80 else self.port)
        target = f"http://{host}{self.path}" if upstream else self.path
        login = upstream.credentials if upstream else {}
        fields = [("Host", host), *self.head.forwarded_fields(), *login.items(), ("Connection", "close")]
        return MessageHead(f"{self.method} {target} {self.version}", fields)

    async def send_body(self, client: TcpStream, server: TcpStream) -> None:
        """Forward this request's body and not a byte more: what follows may be meant for another host."""
        if self.length is not None:
            await _send_exactly(self.length, client, server)
        else:
            while size := await _chunk_size(client):
                await server.send(b"%x\r\n" % size)
                await _send_exactly(size, client, server)
                if await _read_line(client):
                    raise BadHttpMessage("a chunk is longer than it says")
                await server.send(b"\r\n")
            await server.send(b"0\r\n\r\n")
        await client.discard()
        server.finish()


async def read_head(stream: TcpStream) -> MessageHead:
    first = await _read_line(stream)
    size = len(first)
    fields = []
    while line := await _read_line(stream):
        size += len(line) + 2
        if size > MAX_HEAD_BYTES:
            raise BadHttpMessage(f"the headers are over {MAX_HEAD_BYTES >> 10} KiB")
        name, colon, value = line.partition(":")
        if not colon or not re.fullmatch(_TOKEN, name, re.ASCII):
            raise BadHttpMessage("a header is malformed")
        fields.append((name, value.strip(" \t")))
    return MessageHead(first, fields)


async def _read_line(stream: TcpStream) -> str:
    try:
        data = await stream.reader.readline()
    except ValueError:
        raise BadHttpMessage(f"a line is over {CHUNK >> 10} KiB") from None
    if not data.endswith(b"\n"):
        raise BadHttpMessage("the message ended early")
    line = data[:-1].removesuffix(b"\r").decode("latin-1")
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", line):
        raise BadHttpMessage("a line holds a control character")
    return line


def _body_length(head: MessageHead) -> int | None:
    lengths, codings = head.values("content-length"), head.values("transfer-encoding")
    if codings == ["chunked"] and not lengths and head.line.endswith("1.1"):
        return None
    if codings or len(lengths) > 1 or (lengths and not re.fullmatch("[0-9]{1,18}", lengths[0])):
        raise BadHttpMessage("the length of the body is unclear")
    return int(lengths[0]) if lengths else 0


async def _chunk_size(stream: TcpStream) -> int:
    match = re.fullmatch(r"([0-9a-fA-F]{1,16})[ \t]*(;.*)?", await _read_line(stream))
    if not match:
        raise BadHttpMessage("a chunk has no size")
    return int(match[1], 16)


async def _send_exactly(size: int, source: TcpStream, target: TcpStream) -> None:
    while size:
        if not (data := await source.reader.read(min(size, CHUNK))):
            raise BadHttpMessage("the body ended early")
        size -= len(data)
        await target.send(data)
