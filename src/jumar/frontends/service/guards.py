"""What every request passes before it reaches a route: Host, Origin, token, rate and size."""

import hmac
import math
import re
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jumar.frontends.service.config import MAX_BODY, ServiceConfig
from jumar.frontends.service.errors import Refusal

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
_ALWAYS = {"x-content-type-options": "nosniff", "cache-control": "no-store", "referrer-policy": "no-referrer"}


class Guards:
    def __init__(self, app: ASGIApp, config: ServiceConfig) -> None:
        self._app, self._config = app, config
        self._allowance, self._since = float(config.requests_per_minute), time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _ALWAYS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        async def receive_again() -> Message:
            return body.pop() if body else await receive()

        headers = Headers(scope=scope)
        try:
            self._check_place(headers)
            # The page's own files hold no data, and a browser cannot send a header for them.
            if scope["path"].startswith("/v1") or scope["method"] not in ("GET", "HEAD"):
                self._check_token(headers)
                self._check_rate()
            body = [await _whole_body(headers, receive)]
        except Refusal as refusal:
            await refusal.response()(scope, receive, send_marked)
        else:
            await self._app(scope, receive_again, send_marked)

    def _check_place(self, headers: Headers) -> None:
        host, named = headers.get("host", "").lower(), self._config.hosts
        if _name_in(host) not in (*_LOOPBACK, *named):
            raise Refusal("forbidden", "The service is not known by that Host. Name it with --allow-host.")
        if (origin := headers.get("origin")) is not None:
            scheme, _, authority = origin.lower().partition("://")
            # A proxy in front may have rewritten Host.
            ours = authority == host or (authority in named and authority not in _LOOPBACK)
            if scheme not in ("http", "https") or not ours:
                fix = "If that Origin is a proxy in front of the service, name it with --allow-host."
                raise Refusal("forbidden", f"Requests from other sites' pages are refused. {fix}")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(token.strip().encode(), self._config.token.encode())
        if scheme.lower() != "bearer" or not matches:
            message = "Send the service's token in the header Authorization: Bearer TOKEN."
            if scheme.lower() == "bearer" and token.strip():
                message = "That is not the service's token. The service says at its start where that is kept."
            raise Refusal("unauthorized", message, {"www-authenticate": "Bearer"})

    def _check_rate(self) -> None:
        """Only requests with the token count, so that a stranger cannot use up the allowance."""
        most, now = self._config.requests_per_minute, time.monotonic()
        self._allowance, self._since = min(most, self._allowance + (now - self._since) * most / 60), now
        if self._allowance < 1:
            wait = str(math.ceil((1 - self._allowance) * 60 / most))
            raise Refusal("too_many", f"The limit is {most} requests a minute.", {"retry-after": wait})
        self._allowance -= 1


def _name_in(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else None


async def _whole_body(headers: Headers, receive: Receive) -> Message:
    too_large = Refusal("too_large", f"A request may have up to {MAX_BODY >> 20} MiB.")
    if int(headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            raise too_large
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message
