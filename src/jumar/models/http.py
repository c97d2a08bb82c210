"""One HTTP/1.1 connection: h11 on an asyncio transport.

httpx2 serves jumar's other requests. On the way to the model it would cost a quarter of the start-up time.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator, Mapping
from typing import cast

import h11
from msgspec import Struct

from jumar.util.network import cause_of

_LARGEST_HEAD = 128 * 1024
_LARGEST_PIECE = 64 * 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Broken(Exception):
    """The connection ended, or carried something that is not HTTP."""


class Head(Struct, frozen=True):
    status: int
    reason: str
    headers: dict[str, str]
    """Their names are in lower case."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Connection(asyncio.Protocol):
    """Carries one exchange at a time: `ask`, then `body` to its end, then `rest` before the next."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT, _LARGEST_HEAD)
        self._news = asyncio.Event()
        self._fault: Exception | None = None
        self.ended = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._http.our_state is h11.IDLE:
            self.close()  # a server's farewell must not be taken for the next answer
        else:
            self._http.receive_data(data)
            self._news.set()

    def eof_received(self) -> None:
        self.close()  # asyncio would wait to send the rest of a request that has been refused

    def connection_lost(self, fault: Exception | None) -> None:
        self.ended, self._fault = True, fault
        self._news.set()

    async def ask(self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> Head:
        sized = [*headers.items(), *([("content-length", str(len(body)))] if body else [])]
        self.transport.write(self._http.send(h11.Request(method=method, target=target, headers=sized)))
        for piece in self._http.send_with_data_passthrough(h11.Data(body)) or ():
            self.transport.write(piece)
        self._http.send(h11.EndOfMessage())
        while not isinstance(head := await self._next(), h11.Response):
            pass  # 100 Continue and the like
        given = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        return Head(head.status_code, head.reason.decode("latin-1"), given)

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next(), h11.Data):
            yield bytes(event.data)

    def rest(self) -> bool:
        """Make it ready for another exchange, if it can carry one."""
        done = self._http.our_state is self._http.their_state is h11.DONE
        if self.ended or not done or self._http.trailing_data[0] or self.transport.get_write_buffer_size():
            return False
        self._http.start_next_cycle()
        return True

    def close(self) -> None:
        if not self.ended:
            self.ended = True
            self.transport.abort()

    async def _next(self) -> object:
        """What came before a reset still counts: a server may refuse a long request and hang up."""
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                if not self.ended:
                    self._news.clear()
                    await self._news.wait()
                elif fault := self._fault:
                    raise Broken(cause_of(fault) if isinstance(fault, OSError) else str(fault))
                elif self._http.their_state is h11.SEND_RESPONSE:
                    raise Broken("the connection was closed with no answer")
                else:
                    self._http.receive_data(b"")
        except h11.RemoteProtocolError as error:
            raise Broken(str(error)) from None
        return event


def unpacked(head: Head, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Some gateways compress a body though they were asked not to."""
    packed = head.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    return _inflated(chunks) if packed else chunks


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        async for chunk in chunks:
            while piece := stream.decompress(chunk, _LARGEST_PIECE):
                yield piece
                chunk = stream.unconsumed_tail
    except zlib.error:
        raise Broken("its compressed answer cannot be unpacked") from None
