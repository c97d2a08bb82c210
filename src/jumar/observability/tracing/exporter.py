"""Sends spans through the OpenTelemetry SDK, which batches, encodes and retries them on its own thread."""

import ssl
import threading
from collections.abc import Mapping, Sequence
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from jumar.core.version import __version__
from jumar.observability.tracing.config import TraceConfig, sdk_logging_muted
from jumar.util.http import sync_client
from jumar.util.network import authority, tls_context
from jumar.util.text import pluralize
from jumar.util.threads import in_thread

MAX_QUEUED_SPANS = 4096
CLOSE_SECONDS = 2.0
_BATCH_SIZE = 128


class TraceExporter(OTLPSpanExporter):
    """Queues a session's spans for the collector, and counts those that do not arrive."""

    def __init__(self, config: TraceConfig, environ: Mapping[str, str]) -> None:
        self._adapter, session = _CollectorAdapter(config, environ), requests.Session()
        session.trust_env = False
        session.mount("http://", self._adapter)
        session.mount("https://", self._adapter)
        compression = Compression.Gzip if config.gzip else Compression.NoCompression
        with sdk_logging_muted():
            super().__init__(config.url, timeout=config.timeout, compression=compression, session=session)
        self._url = urlsplit(config.url)
        self._added = self._queued = self._attempted = self._delivered = 0
        self._processor = BatchSpanProcessor(
            self, MAX_QUEUED_SPANS, config.delay_ms, _BATCH_SIZE, config.timeout * 1000
        )

    def add(self, span: ReadableSpan) -> None:
        self._added += 1
        if self._queued - self._attempted < MAX_QUEUED_SPANS:  # the SDK would print a warning for each
            self._queued += 1
            self._processor.on_end(span)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with sdk_logging_muted():
            result = super().export(spans)
        self._attempted += len(spans)
        if result is SpanExportResult.SUCCESS:
            self._delivered += len(spans)
        return result

    async def aclose(self) -> str:
        """Send the remaining spans, for a limited time. Return a warning if any were lost."""
        self._adapter.retry = False
        # The SDK waits up to 30 s, and a daemon thread does not keep the process alive for that.
        flush = threading.Thread(target=self._processor.shutdown, name="jumar-traces", daemon=True)
        flush.start()
        await in_thread(lambda: flush.join(CLOSE_SECONDS))
        if self._delivered == self._added:
            return ""
        port = self._url.port or (443 if self._url.scheme == "https" else 80)
        return (
            f"The trace collector at {authority(self._url.hostname or '', port)} has not taken "
            f"{pluralize(self._added - self._delivered, 'span')}: {self._adapter.error or 'it is too slow'}."
        )


class _CollectorAdapter(requests.adapters.BaseAdapter):
    """Makes the SDK's requests with the session's headers, proxy and certificates, not the process's."""

    def __init__(self, config: TraceConfig, environ: Mapping[str, str]) -> None:
        self._config, self._environ = config, environ
        self._client: httpx2.Client | None = None
        self.retry = True
        self.error = ""

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        """The SDK retries after a `requests.ConnectionError`, and gives up after any other exception."""
        response = requests.Response()
        try:
            self._client = self._client or self._connect()
            # The reply's body is left unread, since it may be of any size.
            with self._client.stream("POST", self._config.url, content=cast(bytes, request.body)) as reply:
                response.status_code = reply.status_code
                response.headers["retry-after"] = reply.headers.get("retry-after", "")
        except Exception as error:
            self.error = str(error).rstrip(".") or type(error).__name__
            if self.retry and isinstance(error, httpx2.TransportError):
                raise requests.ConnectionError from error
            raise
        if not reply.is_success:
            self.error = f"HTTP {reply.status_code}"
            if not self.retry or not reply.is_error:  # the SDK would count a redirect as delivered
                raise requests.HTTPError(self.error)
        return response

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connect(self) -> httpx2.Client:
        """The client follows no redirect, so the headers go nowhere else."""
        config, tls = self._config, None
        if config.url.lower().startswith("https:"):
            cafile = config.certificate
            tls = ssl.create_default_context(cafile=cafile) if cafile else tls_context(self._environ)
            if config.client_certificate:
                # With no password given, OpenSSL would ask for one at the terminal.
                tls.load_cert_chain(config.client_certificate, config.client_key or None, password="")
        headers = {"content-type": "application/x-protobuf", "user-agent": f"jumar/{__version__}"}
        if config.gzip:
            headers["content-encoding"] = "gzip"
        headers |= config.headers
        return sync_client(self._environ, config.url, tls=tls, headers=headers, timeout=config.timeout)
