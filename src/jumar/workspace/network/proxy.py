"""The sandbox's way to the network: an HTTP proxy on the host that connects only where the gate allows."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping

from jumar.util.errors import AccessDenied, JumarError
from jumar.util.network import (
    HostGate,
    Reach,
    Resolver,
    Unreachable,
    UpstreamProxy,
    authority,
    cause_of,
    look_up,
    tls_context,
)
from jumar.util.text import printable, shorten
from jumar.workspace.network.connections import Acceptor, Stream, copy, pipe
from jumar.workspace.network.messages import BadMessage, Head, Request, read_head

HEAD_SECONDS = 30
MAX_REFUSALS = 20
_CONNECT_SECONDS = 10
_PARTING_SECONDS = 2


def proxy_environment(port: int) -> dict[str, str]:
    """What makes a command use the proxy at 127.0.0.1:port for all but its own loopback servers."""
    url, direct = f"http://127.0.0.1:{port}", "localhost,127.0.0.1,::1,0.0.0.0"
    usual = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        # A proxy in the configuration files of npm or cargo would win over the usual variables.
        "npm_config_proxy": url,
        "npm_config_https_proxy": url,
        "npm_config_noproxy": direct,
        "CARGO_HTTP_PROXY": url,
    }


class Proxy:
    def __init__(
        self,
        gate: HostGate,
        environ: Mapping[str, str],
        resolve: Resolver = look_up,
        *,
        refused_hosts: list[str] | None = None,
    ) -> None:
        """The first `MAX_REFUSALS` refused hosts are added to `refused_hosts`, which outlives the proxy."""
        self._refused_hosts = [] if refused_hosts is None else refused_hosts
        self._gate = gate
        self._environ = environ
        self._resolve = resolve
        self._acceptor = Acceptor()
        self._questions: dict[tuple[str, int], asyncio.Future[Reach]] = {}
        self._refusals: dict[str, str] = {}
        self._more_refusals = False

    def serve(self, listener: socket.socket) -> None:
        """Accept on a listening socket, in place of any earlier one. The proxy closes both."""
        self._acceptor.close_listeners()
        self._acceptor.listen(listener, self._handle)

    def take_refusals(self) -> list[str]:
        """One sentence for each host refused since the last call."""
        refusals = list(self._refusals.values())
        if self._more_refusals:
            refusals.append("The sandbox refused further hosts too.")
        self._refusals, self._more_refusals = {}, False
        return refusals

    async def aclose(self) -> None:
        await self._acceptor.aclose()
        for question in self._questions.values():
            question.cancel()
        await asyncio.gather(*self._questions.values(), return_exceptions=True)

    async def _handle(self, client: Stream) -> None:
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                request = Request.parse(await read_head(client))
        except TimeoutError:
            return await _answer(client, 408, f"No whole request came within {HEAD_SECONDS} s.")
        except BadMessage as error:
            return await _answer(client, 400, f"The sandbox's proxy cannot read this request: {error}.")
        try:
            await self._carry(request, client)
        except AccessDenied as error:
            await _answer(client, 403, self._refuse(request.host, error))
        except JumarError as error:
            await _answer(client, 502, str(error))
        except OSError as error:
            if client.sent:
                raise
            where = authority(request.host, request.port)
            await _answer(client, 502, f"The connection to {where} failed: {cause_of(error)}.")

    async def _carry(self, request: Request, client: Stream) -> None:
        from jumar.util.address_policy import route

        tunnel = request.method == "CONNECT"
        scheme = "https" if tunnel and request.port != 80 else "http"
        way = await route(self._ask, self._environ, scheme, request.host, request.port, self._resolve)
        upstream = way if isinstance(way, UpstreamProxy) else None
        server = await (self._reach(way) if isinstance(way, UpstreamProxy) else _connect(way, request.port))
        with contextlib.closing(server):
            if tunnel:
                if upstream:
                    await _open_tunnel(server, upstream, authority(request.host, request.port))
                await client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
                await pipe(client, server)
            else:
                head = request.outgoing(whole_url=upstream is not None, fields=_credentials(upstream))
                await server.send(head.encode())
                await pipe(client, server, request.send_body, _send_response)

    async def _ask(self, host: str, port: int) -> Reach:
        """Installers open many connections at once. They share one question, which outlives them."""
        key = host, port
        if key not in self._questions:
            self._questions[key] = asyncio.ensure_future(self._gate(host, port))
            self._questions[key].add_done_callback(lambda _: self._questions.pop(key))
        return await asyncio.shield(self._questions[key])

    async def _reach(self, upstream: UpstreamProxy) -> Stream:
        from jumar.util.address_policy import locate

        found = await locate(upstream.host, self._resolve)
        tls = {"ssl": tls_context(self._environ), "server_hostname": upstream.host} if upstream.tls else {}
        try:
            return await _connect(found, upstream.port, **tls)
        except OSError as error:
            where = authority(upstream.host, upstream.port)
            raise Unreachable(f"The upstream proxy {where} cannot be reached: {cause_of(error)}.") from None

    def _refuse(self, host: str, error: AccessDenied) -> str:
        """Only the gate knows whether a grant would help, so its reason is passed on as it is."""
        reason = str(error).rstrip(".")
        sentence = f"The sandbox refused a connection to {host}" + (f": {reason}" if reason else "")
        if host not in self._refused_hosts and len(self._refused_hosts) < MAX_REFUSALS:
            self._refused_hosts.append(host)
        if host in self._refusals or len(self._refusals) < MAX_REFUSALS:
            self._refusals[host] = f"{sentence}."
        else:
            self._more_refusals = True
        return f"{sentence}."


async def _connect(addresses: list[str], port: int, **tls: object) -> Stream:
    async def attempt(address: str) -> Stream:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await Stream.open(address, port, **tls)

    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return await attempt(address)
    return await attempt(addresses[-1])


def _credentials(upstream: UpstreamProxy | None) -> list[tuple[str, str]]:
    return list(upstream.credentials.items()) if upstream else []


async def _open_tunnel(server: Stream, upstream: UpstreamProxy, target: str) -> None:
    async with asyncio.timeout(HEAD_SECONDS):
        await server.send(
            Head(f"CONNECT {target} HTTP/1.1", [("Host", target), *_credentials(upstream)]).encode()
        )
        answer = await read_head(server)
    if answer.status() // 100 != 2:
        raise Unreachable(f"The upstream proxy refused {target}: {shorten(answer.line, 200)}.")


async def _send_response(server: Stream, client: Stream) -> None:
    """Tell the client that the connection ends here, so that its next request is judged afresh."""
    while (head := await read_head(server)).status() < 200:
        await client.send(head.encode())
    await client.send(Head(head.line, [*head.passed_on(), ("Connection", "close")]).encode())
    await copy(server, client)


async def _answer(client: Stream, status: int, reason: str) -> None:
    body = f"{reason}\n".encode(errors="replace")
    # Of a refused tunnel, clients show the status line at most.
    phrase = printable(shorten(" ".join(reason.split()), 400)).encode("ascii", "replace").decode()
    fields = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    await client.send(Head(f"HTTP/1.1 {status} {phrase}", [*fields, ("Connection", "close")]).encode() + body)
    client.finish()
    # Closing with input unread would reset the connection, and the answer could be lost.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PARTING_SECONDS):
            await client.discard()
