"""Sends spans from a thread that lives only while there are some, so that a run never waits for it."""

import gzip
import ssl
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from jumar.core.version import __version__
from jumar.observability.tracing.setup import Setup
from jumar.observability.tracing.span import Span, encode
from jumar.util.network import authority, tls_context, upstream_for
from jumar.util.text import pluralize
from jumar.util.threads import in_thread

if TYPE_CHECKING:
    import httpx2

MOST_WAITING = 4096
PARTING_SECONDS = 2.0
_BATCH = 128
_RETRY_DELAYS = (0.5, 2.0)
_PASSING = (429, 502, 503, 504)


class Exporter:
    def __init__(self, setup: Setup, environ: Mapping[str, str]) -> None:
        self._setup, self._environ = setup, environ
        self._url = url = urlsplit(setup.url)
        self._host, self._port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
        self._lock = threading.Lock()
        self._waiting: list[Span] = []
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()
        self._made = self._sent = 0
        self._cause = ""

    def add(self, span: Span) -> None:
        with self._lock:
            self._made += 1
            if len(self._waiting) < MOST_WAITING:
                self._waiting.append(span)
            if self._thread is None:
                self._thread = threading.Thread(target=self._drain, name="jumar-traces", daemon=True)
                self._thread.start()

    async def aclose(self) -> str:
        """Says what was lost, if anything."""
        self._closing.set()
        if thread := self._thread:
            await in_thread(lambda: thread.join(PARTING_SECONDS))
        if self._sent == self._made:
            return ""
        return (
            f"The trace collector at {authority(self._host, self._port)} has not taken "
            f"{pluralize(self._made - self._sent, 'span')}: {self._cause or 'it is too slow'}."
        )

    def _drain(self) -> None:
        client = None
        while batch := self._next_batch():
            try:
                client = client or self._connect()
                self._send(client, batch)
            except Exception as error:  # whatever it is, it must cost no more than these spans
                self._cause = str(error).rstrip(".") or type(error).__name__
        if client:
            client.close()

    def _next_batch(self) -> list[Span]:
        if len(self._waiting) < _BATCH:
            self._closing.wait(self._setup.delay)
        with self._lock:
            batch, self._waiting = self._waiting[:_BATCH], self._waiting[_BATCH:]
            if not batch:
                self._thread = None
            return batch

    def _send(self, client: "httpx2.Client", batch: list[Span]) -> None:
        import httpx2

        setup = self._setup
        body = encode(batch, setup.resource, setup.parent.state if setup.parent else "")
        body = gzip.compress(body) if setup.gzip else body
        for delay in (*_RETRY_DELAYS, None):
            try:
                # The reply's body is left unread: it may be of any size.
                with client.stream("POST", setup.url, content=body) as reply:
                    if reply.is_success:
                        self._sent += len(batch)
                        return
                self._cause = f"HTTP {reply.status_code}"
                if reply.status_code not in _PASSING:
                    return
            except httpx2.TransportError as error:
                self._cause = str(error) or type(error).__name__
            if delay is None or self._closing.is_set():
                return
            self._closing.wait(delay * (1 + time.monotonic() % 0.5))  # many sessions do not return at once

    def _connect(self) -> "httpx2.Client":
        """It follows no redirect, so the headers go nowhere else."""
        import httpx2

        setup, proxy = self._setup, None
        if via := upstream_for(self._environ, self._url.scheme, self._host, self._port):
            proxy = via.for_httpx(self._trust)
        headers = {"content-type": "application/x-protobuf", "user-agent": f"jumar/{__version__}"}
        return httpx2.Client(
            headers=headers | ({"content-encoding": "gzip"} if setup.gzip else {}) | setup.headers,
            verify=self._trust() if self._url.scheme == "https" else False,
            proxy=proxy,
            trust_env=False,
            timeout=setup.seconds,
        )

    def _trust(self) -> ssl.SSLContext:
        setup = self._setup
        context = (
            ssl.create_default_context(cafile=setup.certificate)
            if setup.certificate
            else tls_context(self._environ)
        )
        if setup.client_certificate:
            # With no password given, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(setup.client_certificate, setup.client_key or None, password="")
        return context
