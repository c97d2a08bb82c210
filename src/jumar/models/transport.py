"""One streamed POST over a kept-alive connection."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from jumar.core.types.progress import Emit
from jumar.models.adapters.base import Reader
from jumar.models.connection import Client
from jumar.models.endpoint import Endpoint
from jumar.models.failures import Failure, from_response
from jumar.models.http import Head
from jumar.models.retry import RetryPolicy
from jumar.util.text import replace_surrogates

_DRAIN_SECONDS = 1
_ERROR_BYTES = 64 * 1024


class Transport:
    def __init__(self, endpoint: Endpoint, patience: RetryPolicy) -> None:
        self._endpoint = endpoint
        self._patience = patience
        self._client: Client | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    async def stream(
        self, url: str, headers: Mapping[str, str], body: bytes, reader: Reader, show: Emit
    ) -> None:
        """Feed the reader a complete reply, or raise `Failure`."""
        watch = _Watch(reader, show, self._patience)
        try:
            async with watch.deadline, self._connect().request(url, headers, body) as (head, chunks):
                await watch.follow(head, chunks)
            failure = Failure("protocol", "ended its reply before it was complete")
        except TimeoutError:
            failure = watch.stall()
        except Failure as error:
            if error.kind != "network":
                raise
            failure = error
        if not reader.complete:
            raise failure

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None and self._loop is asyncio.get_running_loop():
            await client.aclose()

    def _connect(self) -> Client:
        # Connections belong to the event loop that opened them, and sync callers start one per call.
        if self._client is None or self._loop is not asyncio.get_running_loop():
            self._client = Client(self._endpoint)
            self._loop = asyncio.get_running_loop()
        return self._client


class _Watch:
    """Reads a response, and moves the deadline with each token. Pings do not move it."""

    def __init__(self, reader: Reader, show: Emit, patience: RetryPolicy) -> None:
        self._reader = reader
        self._show = show
        self._patience = patience
        self._events = 0
        self._writing = False
        self.deadline = asyncio.timeout(patience.first_token)

    async def follow(self, head: Head, chunks: AsyncIterator[bytes]) -> None:
        beginning = b""
        async for chunk in chunks:
            if head.ok:
                self._read(self._reader.splitter.feed(chunk))
            if not self._events:
                beginning = (beginning + chunk)[:_ERROR_BYTES]
                if not head.ok and len(beginning) == _ERROR_BYTES:
                    break
        # Bytes after the last blank line are a whole event only if they parse as one.
        with contextlib.suppress(_Unreadable):
            self._read(self._reader.splitter.finish())
        kind = head.headers.get("content-type", "")
        # Some servers label an error in plain JSON as a stream.
        labelled = "ndjson" in kind or ("event-stream" in kind and not beginning.startswith(b"{"))
        if not head.ok or not (self._events or labelled):
            raise from_response(head.status, head.headers, beginning)

    def stall(self) -> Failure:
        if self._writing:
            return Failure("stalled", f"stopped writing for {self._patience.idle:g} s")
        return Failure("stalled", f"did not begin to reply within {self._patience.first_token:g} s")

    def _read(self, events: list[bytes]) -> None:
        for event in events:
            if self._reader.closed or not event.strip():
                continue
            try:
                tokens = list(self._reader.read(event))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                cause = f"sent an event that cannot be read: {event.decode(errors='replace')}"
                raise _Unreadable("protocol", cause) from None
            self._events += 1
            for token in filter(None, tokens):
                self._show(type(token)(replace_surrogates(token.text)))
            self._writing = self._writing or bool(tokens)
            if tokens or self._reader.closed:
                # The connection can be used again only once the body has been read to its end.
                wait = _DRAIN_SECONDS if self._reader.closed else self._patience.idle
                if not self.deadline.expired():
                    self.deadline.reschedule(asyncio.get_running_loop().time() + wait)


class _Unreadable(Failure):
    pass
