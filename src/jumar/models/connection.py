"""Kept-alive connections to one endpoint, through the user's proxy, with the certificates that they trust."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from functools import cached_property
from urllib.parse import quote, urlsplit

from jumar.core.version import __version__
from jumar.models.dialling import dial
from jumar.models.endpoint import Endpoint, setting
from jumar.models.failures import Failure
from jumar.models.http import Broken, Connection, Head, unpacked
from jumar.util.network import Unreachable, authority, cause_of, normal_host, tls_context, upstream_for

_CONNECT_SECONDS = 20
_KEEP_ALIVE_SECONDS = 120
_MORE_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_USUAL_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"jumar/{__version__}",
}


class Client:
    """It follows no redirect, so a key goes nowhere else. Whatever goes wrong raises `Failure`."""

    def __init__(self, endpoint: Endpoint) -> None:
        url = urlsplit(endpoint.url)
        self._environ = endpoint.environ
        self._secure = url.scheme == "https"
        self._port = url.port or (443 if self._secure else 80)
        try:
            self._host = normal_host(url.hostname or "")
            self._proxy = upstream_for(self._environ, url.scheme, self._host, self._port)
        except ValueError as error:
            raise Failure("network", f"is not a usable address: {error}", lasting=True) from None
        except Unreachable as error:
            raise _badly_set(error) from None
        self._headers = {"host": authority(self._host, url.port), **_USUAL_HEADERS, **endpoint.headers}
        self._login = self._proxy.credentials if self._proxy else {}
        self._idle: list[tuple[Connection, float]] = []

    @contextlib.asynccontextmanager
    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        """A POST, or with no body a GET. Gives the response's head, and its body as it comes."""
        target = quote("/" + url.split("/", 3)[3], safe="/?=&%:@!$'()*+,;", errors="replace")
        headers = {**self._headers, **headers}
        if self._proxy and not self._secure:
            target = f"http://{authority(self._host, self._port)}{target}"
            headers |= self._login
        method, head, connection = "POST" if body else "GET", None, self._kept()
        try:
            if connection:
                try:
                    head = await connection.ask(method, target, headers, body)
                except Broken:
                    # A server may close a kept connection just as it is used again, as llama-server does.
                    connection.close()
            if not connection or not head:
                connection = await self._connect()
                head = await connection.ask(method, target, headers, body)
            yield head, unpacked(head, connection.body())
        except Broken as error:
            raise Failure("network", f"broke off: {error}") from None
        finally:
            if connection and connection.rest():
                self._idle.append((connection, time.monotonic()))
            elif connection:
                connection.close()

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()
        await asyncio.sleep(0)  # the sockets close on the loop's next round

    def _kept(self) -> Connection | None:
        while self._idle:
            connection, since = self._idle.pop()
            if not connection.ended and time.monotonic() - since < _KEEP_ALIVE_SECONDS:
                return connection
            connection.close()
        return None

    async def _connect(self) -> Connection:
        proxy, loop = self._proxy, asyncio.get_running_loop()
        host, port, tls = (
            (proxy.host, proxy.port, proxy.tls) if proxy else (self._host, self._port, self._secure)
        )
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                trusted, name = (self._trusted, host) if tls else (None, None)
                _, connection = await loop.create_connection(
                    Connection, sock=await dial(host, port), ssl=trusted, server_hostname=name
                )
                return await self._tunnel(connection) if proxy and self._secure else connection
        except Unreachable as error:
            raise _badly_set(error) from None
        except (OSError, Broken) as error:
            cause = cause_of(error) if isinstance(error, OSError) else str(error)
            cause = f"cannot be reached{' through the proxy' if proxy else ''}: {cause}"
            raise Failure("network", cause, lasting="certificate" in cause.lower()) from None

    async def _tunnel(self, outer: Connection) -> Connection:
        try:
            place = authority(self._host, self._port)
            head = await outer.ask("CONNECT", place, {"host": place, **self._login})
            if not head.ok:
                cause = f"cannot be reached: the proxy answered {head.status} {head.reason}"
                raise Failure("network", cause, lasting=head.status in (401, 403, 407))
            inner = Connection()
            secured = await asyncio.get_running_loop().start_tls(
                outer.transport, inner, self._trusted, server_hostname=self._host
            )
            if secured is None:
                raise Broken("the tunnel was closed")
            inner.connection_made(secured)
            return inner
        except BaseException as error:
            outer.close()
            # In Python 3.11.7, asyncio trips over a handshake that fails inside another TLS connection.
            if isinstance(error, TypeError) and isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        context = tls_context(self._environ)
        context.set_alpn_protocols(["http/1.1"])
        for variable in _MORE_CERTIFICATES:
            if file := setting(self._environ, variable):
                try:
                    context.load_verify_locations(file)
                except OSError as error:
                    cause = f"{variable} ({file}) gives no certificates: {cause_of(error)}."
                    raise Unreachable(cause) from None
        return context


def _badly_set(error: Unreachable) -> Failure:
    return Failure(
        "network", f"cannot be reached with this proxy or certificate setting: {error}", lasting=True
    )
