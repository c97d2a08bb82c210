"""Makes every httpx2 client, so that all of them use the user's proxy and trust the same certificates.

httpx2 is slow to import, so it is imported only when a client is made.
"""

import contextlib
import ssl
from collections.abc import AsyncIterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from jumar.util.network import UpstreamProxy, proxy_for, tls_context

if TYPE_CHECKING:
    import httpx2


def preload_http() -> None:
    """Import everything that the first request needs, for a caller that has time to spare now."""
    import_module("httpx2")
    import_module("httpcore2")
    with contextlib.suppress(ImportError):  # a private module, which anyio loads at the first connection
        import_module("anyio._backends._asyncio")


def async_client(
    environ: Mapping[str, str], url: str, *, tls: ssl.SSLContext | None = None, **options: Any
) -> "httpx2.AsyncClient":
    """A client for the server at `url`. By default it follows no redirect and has no time limit.

    `tls` replaces the certificates that `environ` names, and `options` go to httpx2.
    Raises `Unreachable` for a bad proxy or certificate setting, and `ValueError` for a bad URL.
    """
    import httpx2

    return httpx2.AsyncClient(**_client_options(environ, url, tls) | options)


def sync_client(
    environ: Mapping[str, str], url: str, *, tls: ssl.SSLContext | None = None, **options: Any
) -> "httpx2.Client":
    """The blocking counterpart of `async_client`."""
    import httpx2

    return httpx2.Client(**_client_options(environ, url, tls) | options)


def async_transport(
    environ: Mapping[str, str], scheme: str, proxy: UpstreamProxy | None, **options: Any
) -> "httpx2.AsyncHTTPTransport":
    """A bare transport, with no cookies or redirect handling, for a caller that has chosen the route."""
    import httpx2

    return httpx2.AsyncHTTPTransport(**_transport_options(environ, scheme, proxy, None) | options)


def limit_body(response: "httpx2.Response", max_bytes: int) -> None:
    """Make reading a response raise `StreamError` past a size, for one that another library reads."""
    import httpx2

    unlimited = response.aiter_bytes

    async def limited(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in unlimited(chunk_size):
            size += len(chunk)
            if size > max_bytes:
                raise httpx2.StreamError(f"it is over the limit of {max_bytes >> 20} MiB")
            yield chunk

    # Wrapping `response.stream` instead would count the bytes before they are decompressed.
    response.aiter_bytes = limited  # type: ignore[method-assign,assignment]


def _client_options(environ: Mapping[str, str], url: str, tls: ssl.SSLContext | None) -> dict[str, Any]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    proxy = proxy_for(environ, parts.scheme, parts.hostname or "", port)
    return {"timeout": None, **_transport_options(environ, parts.scheme, proxy, tls)}


def _transport_options(
    environ: Mapping[str, str], scheme: str, proxy: UpstreamProxy | None, tls: ssl.SSLContext | None
) -> dict[str, Any]:
    import httpx2

    if tls is None:
        # Certificates are slow to load, so plain HTTP gets an empty context, which trusts nobody.
        needed = scheme == "https" or (proxy is not None and proxy.tls)
        tls = tls_context(environ) if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    options: dict[str, Any] = {"verify": tls, "trust_env": False}
    if proxy:
        address = httpx2.URL(scheme="https" if proxy.tls else "http", host=proxy.host, port=proxy.port)
        options["proxy"] = httpx2.Proxy(address, auth=proxy.login, ssl_context=tls if proxy.tls else None)
    return options
