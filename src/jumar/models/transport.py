"""Streams one model reply over HTTP, with deadlines for the first token and for silence."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from jumar.core.types.progress import Emit
from jumar.models.adapters.base import ReplyReader
from jumar.models.client import EndpointClient
from jumar.models.endpoint import Endpoint
from jumar.models.failures import RequestFailure, from_response
from jumar.models.retry import RetryPolicy
from jumar.util.text import replace_surrogates

if TYPE_CHECKING:
    import httpx2

_DRAIN_SECONDS = 1
_MAX_ERROR_BYTES = 64 * 1024


class StreamTransport:
    """Posts a model's requests, and feeds each streamed response to a `ReplyReader`."""

    def __init__(self, endpoint: Endpoint, retry_policy: RetryPolicy) -> None:
        self._endpoint = endpoint
        self._retry_policy = retry_policy
        self._client: EndpointClient | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    async def stream(
        self, url: str, headers: Mapping[str, str], body: bytes, reader: ReplyReader, emit: Emit
    ) -> None:
        """Feed the reader a complete reply, or raise `RequestFailure`."""
        pump = _ResponsePump(reader, emit, self._retry_policy)
        try:
            async with pump.deadline, self._loop_client().request(url, headers, body) as response:
                await pump.run(response)
            failure = RequestFailure("protocol", "ended its reply before it was complete")
        except TimeoutError:
            failure = pump.stall_failure()
        except RequestFailure as error:
            if error.kind != "network":
                raise
            failure = error
        if not reader.complete:
            raise failure

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None and self._loop is asyncio.get_running_loop():
            await client.aclose()

    def _loop_client(self) -> EndpointClient:
        # Connections belong to the event loop that opened them, and sync callers start one loop per call.
        if self._client is None or self._loop is not asyncio.get_running_loop():
            self._client = EndpointClient(self._endpoint)
            self._loop = asyncio.get_running_loop()
        return self._client


class _ResponsePump:
    """Passes a response to the reader, and extends the deadline with each token. Pings do not extend it."""

    def __init__(self, reader: ReplyReader, emit: Emit, retry_policy: RetryPolicy) -> None:
        self._reader = reader
        self._emit = emit
        self._retry_policy = retry_policy
        self._events = 0
        self._writing = False
        self.deadline = asyncio.timeout(retry_policy.first_token)

    async def run(self, response: "httpx2.Response") -> None:
        beginning = b""
        async for chunk in response.aiter_bytes():
            if response.is_success:
                self._read(self._reader.splitter.feed(chunk))
            if not self._events:
                beginning = (beginning + chunk)[:_MAX_ERROR_BYTES]
                if not response.is_success and len(beginning) == _MAX_ERROR_BYTES:
                    break
        # Bytes after the last blank line are a whole event only if they parse as one.
        with contextlib.suppress(_UnreadableEvent):
            self._read(self._reader.splitter.finish())
        kind = response.headers.get("content-type", "")
        # Some servers label an error in plain JSON as a stream.
        is_stream = "ndjson" in kind or ("event-stream" in kind and not beginning.startswith(b"{"))
        if not response.is_success or not (self._events or is_stream):
            raise from_response(response.status_code, response.headers, beginning)

    def stall_failure(self) -> RequestFailure:
        policy = self._retry_policy
        if self._writing:
            return RequestFailure("stalled", f"stopped writing for {policy.idle:g} s")
        return RequestFailure("stalled", f"did not begin to reply within {policy.first_token:g} s")

    def _read(self, events: list[bytes]) -> None:
        for event in events:
            if self._reader.closed or not event.strip():
                continue
            try:
                tokens = list(self._reader.read(event))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                cause = f"sent an event that cannot be read: {event.decode(errors='replace')}"
                raise _UnreadableEvent("protocol", cause) from None
            self._events += 1
            for token in filter(None, tokens):
                self._emit(type(token)(replace_surrogates(token.text)))
            self._writing = self._writing or bool(tokens)
            if tokens or self._reader.closed:
                # The connection can be reused only after the body has been read to its end.
                wait = _DRAIN_SECONDS if self._reader.closed else self._retry_policy.idle
                if not self.deadline.expired():
                    self.deadline.reschedule(asyncio.get_running_loop().time() + wait)


class _UnreadableEvent(RequestFailure):
    """An event that is not in the adapter's format."""
