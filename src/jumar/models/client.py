"""The HTTP client for one model endpoint. It reports every network error as a `RequestFailure`.

httpx2 is imported on first use, because `import jumar` reaches this module.
"""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from jumar.core.version import __version__
from jumar.models.endpoint import Endpoint
from jumar.models.failures import RequestFailure
from jumar.util.http import async_transport
from jumar.util.network import Unreachable, describe_os_error, normalize_host, proxy_for

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 20
_KEEP_ALIVE_SECONDS = 120
_DEFAULT_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"jumar/{__version__}",
}
_CERTIFICATE_FIX = "To trust your own certificate authority, name its file in SSL_CERT_FILE."


class EndpointClient:
    """Sends requests over kept-alive connections. It follows no redirect, so the key goes nowhere else."""

    def __init__(self, endpoint: Endpoint) -> None:
        import httpx2

        url, environ = urlsplit(endpoint.url), endpoint.environ
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS)
        try:
            self._host = normalize_host(url.hostname or "")
            port = url.port or (443 if url.scheme == "https" else 80)
            self._proxy = proxy_for(environ, url.scheme, self._host, port)
            self._transport = async_transport(environ, url.scheme, self._proxy, limits=limits)
        except ValueError as error:
            raise RequestFailure("network", f"is not a usable address: {error}", permanent=True) from None
        except Unreachable as error:
            cause = f"cannot be reached with this proxy or certificate setting: {error}"
            raise RequestFailure("network", cause, permanent=True, fix="Correct that variable.") from None
        self._headers = {**_DEFAULT_HEADERS, **endpoint.headers}

    @contextlib.asynccontextmanager
    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator["httpx2.Response"]:
        """Send a POST, or a GET if there is no body, and give the response for streaming."""
        import httpx2

        try:
            target = httpx2.URL(url.encode(errors="replace").decode(), host=self._host)
            method = "POST" if body else "GET"
            request = httpx2.Request(method, target, headers={**self._headers, **headers}, content=body)
            async with contextlib.aclosing(await self._send(request)) as response:
                yield response
        except httpx2.InvalidURL as error:
            raise RequestFailure("network", f"is not a usable address: {error}", permanent=True) from None
        except httpx2.ProxyError as error:
            refused = str(error).startswith(("401", "403", "407"))
            cause = f"cannot be reached: the proxy answered {error}"
            raise RequestFailure("network", cause, permanent=refused) from None
        except httpx2.DecodingError:
            raise RequestFailure("network", "sent a compressed answer that cannot be unpacked") from None
        except httpx2.TransportError as error:
            raise RequestFailure("network", f"dropped the connection: {_describe(error)}") from None

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _send(self, request: "httpx2.Request", *, may_resend: bool = True) -> "httpx2.Response":
        import httpx2

        trace = request.extensions["trace"] = _ConnectionTrace()
        try:
            async with trace.connect_deadline:
                return await self._transport.handle_async_request(request)
        except (httpx2.NetworkError, httpx2.RemoteProtocolError, OSError) as error:
            if not trace.sending:
                raise self._connect_failure(error) from None
            if trace.new_connection or not may_resend:
                raise
        # A server may close a kept-alive connection just as it is reused, as llama-server does.
        return await self._send(request, may_resend=False)

    def _connect_failure(self, error: Exception) -> RequestFailure:
        route = " through the proxy" if self._proxy else ""
        cause = f"cannot be reached{route}: {_describe(error)}"
        if isinstance(_os_error(error), ssl.SSLError) and "certificate" in _describe(error).lower():
            return RequestFailure("network", cause, permanent=True, fix=_CERTIFICATE_FIX)
        return RequestFailure("network", cause)


class _ConnectionTrace:
    """Follows how far one request got, through httpx2's `trace` extension."""

    def __init__(self) -> None:
        # httpx2's own connect timeout does not cover the wait for a proxy's answer.
        self.connect_deadline = asyncio.timeout(_CONNECT_SECONDS)
        self.new_connection = False
        self.sending = False

    async def __call__(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self.new_connection = True
            # httpx2 reads nothing until it has sent everything, so it would miss an early 413 from a server
            # that stops reading. With a large write buffer it reads at once. No public setting does this.
            with contextlib.suppress(AttributeError):
                info["return_value"]._stream._transport.set_write_buffer_limits(2**31)
        elif event == "http11.send_request_headers.started" and info["request"].method != b"CONNECT":
            self.sending = True
            if not self.connect_deadline.expired():
                self.connect_deadline.reschedule(None)


def _describe(error: Exception) -> str:
    os_error = _os_error(error)
    return describe_os_error(os_error) if os_error else str(error) or "the server closed it"


def _os_error(error: BaseException | None) -> OSError | None:
    """The innermost system error. The ones that wrap it say only that "all attempts failed", or nothing."""
    found = None
    while error is not None and not isinstance(found, ssl.SSLError):
        if isinstance(error, OSError):
            found = error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[-1]
        elif error.args and isinstance(error.args[0], BaseException):
            error = error.args[0]
        else:
            error = error.__cause__
    return found
