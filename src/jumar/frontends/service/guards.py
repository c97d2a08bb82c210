"""Checks that every request must pass before it reaches a route."""

import hmac
import math
import re
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jumar.frontends.service.config import MAX_BODY, ServiceConfig
from jumar.frontends.service.schemas import ApiError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
_SECURITY_HEADERS = {
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
}


class RequestGuards:
    """ASGI middleware that checks the Host, the Origin, the token, the request rate and the body size."""

    def __init__(self, app: ASGIApp, config: ServiceConfig) -> None:
        self._app, self._config = app, config
        self._allowance, self._refilled_at = float(config.requests_per_minute), time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _SECURITY_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        async def replay_body() -> Message:
            return body.pop() if body else await receive()

        headers = Headers(scope=scope)
        try:
            self._check_host_and_origin(headers)
            # The page's own files hold no data, and a browser cannot send a header for them.
            if scope["path"].startswith("/v1") or scope["method"] not in ("GET", "HEAD"):
                self._check_token(headers)
                self._check_rate()
            body = [await _read_body(headers, receive)]
        except ApiError as error:
            await error.response()(scope, receive, send_with_headers)
        else:
            await self._app(scope, replay_body, send_with_headers)

    def _check_host_and_origin(self, headers: Headers) -> None:
        host, allowed = headers.get("host", "").lower(), self._config.hosts
        parsed = _AUTHORITY.fullmatch(host)
        if not parsed or (parsed[1] or parsed[2]) not in (*_LOOPBACK, *allowed):
            raise ApiError("forbidden", "That Host is not allowed. Add it with --allow-host.")
        if (origin := headers.get("origin")) is not None:
            scheme, _, authority = origin.lower().partition("://")
            # A proxy in front may have rewritten Host.
            same_site = authority == host or (authority in allowed and authority not in _LOOPBACK)
            if scheme not in ("http", "https") or not same_site:
                fix = "If that Origin is a proxy in front of the service, name it with --allow-host."
                raise ApiError("forbidden", f"Requests from other sites' pages are refused. {fix}")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(token.strip().encode(), self._config.token.encode())
        if scheme.lower() != "bearer" or not matches:
            message = "Send the service's token in the header Authorization: Bearer TOKEN."
            if scheme.lower() == "bearer" and token.strip():
                message = "That is not the service's token. It prints the token's location when it starts."
            raise ApiError("unauthorized", message, {"www-authenticate": "Bearer"})

    def _check_rate(self) -> None:
        """A token bucket. Only authenticated requests count, so that a stranger cannot empty it."""
        limit, now = self._config.requests_per_minute, time.monotonic()
        self._allowance = min(limit, self._allowance + (now - self._refilled_at) * limit / 60)
        self._refilled_at = now
        if self._allowance < 1:
            wait = str(math.ceil((1 - self._allowance) * 60 / limit))
            raise ApiError("too_many", f"The limit is {limit} requests a minute.", {"retry-after": wait})
        self._allowance -= 1


async def _read_body(headers: Headers, receive: Receive) -> Message:
    too_large = ApiError("too_large", f"A request body may be at most {MAX_BODY >> 20} MiB.")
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
