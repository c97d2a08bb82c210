"""The endpoint that webhooks go to: its secrets, and signing and sending one message."""

import asyncio
import base64
import ctypes
import hmac
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct

from jumar.core.version import __version__
from jumar.util.errors import UsageError
from jumar.util.http import async_client
from jumar.util.network import Unreachable

if TYPE_CHECKING:
    import httpx2

SECRET_VARIABLE = "JUMAR_WEBHOOK_SECRET"
_TIMEOUT_SECONDS = 15
_HINT = f'Make one with: export {SECRET_VARIABLE}="whsec_$(openssl rand -base64 32)"'


class DeliveryFailure(Struct, frozen=True):
    """Why one attempt to send a message failed."""

    reason: str
    retry_after: float = 0
    gone: bool = False
    """The receiver wants no more."""


class WebhookEndpoint:
    """The user's webhook endpoint, and the secrets that sign messages to it."""

    def __init__(self, url: str, secrets: str, environ: Mapping[str, str]) -> None:
        """`secrets` may hold several, separated by spaces. Each signs, which allows rotation."""
        self.url, self._environ = url.strip(), environ
        try:
            parts = urlsplit(self.url)
            _ = parts.port  # raises if it is not a valid number
            valid = parts.scheme in ("http", "https") and parts.hostname and self.url.isprintable()
        except ValueError:
            valid = False
        if not valid:
            raise UsageError("The webhook's URL must look like https://host/path or http://host:port/path.")
        if not secrets.strip():
            raise UsageError(f"Webhooks are signed, and {SECRET_VARIABLE} is not set. {_HINT}")
        self._keys = [_decode_secret(secret) for secret in secrets.split()]

    def signature(self, id: str, timestamp: int, body: bytes) -> str:
        content = f"{id}.{timestamp}.".encode() + body
        digests = (hmac.digest(key, content, "sha256") for key in self._keys)
        return " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)

    def connect(self) -> "httpx2.AsyncClient":
        """Make a client that follows no redirect."""
        import httpx2

        try:
            return async_client(self._environ, self.url)
        except (Unreachable, httpx2.InvalidURL) as error:
            raise UsageError(f"Webhooks cannot be sent: {error}") from None

    async def send(self, client: "httpx2.AsyncClient", id: str, body: bytes) -> DeliveryFailure | None:
        import httpx2

        now = int(time.time())
        headers = {
            "content-type": "application/json",
            "user-agent": f"jumar/{__version__}",
            "webhook-id": id,
            "webhook-timestamp": str(now),
            "webhook-signature": self.signature(id, now, body),
        }
        try:
            # The reply's body is left unread: it may be of any size.
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                client.stream("POST", self.url, content=body, headers=headers) as reply,
            ):
                status, wait = reply.status_code, reply.headers.get("retry-after", "")
        except TimeoutError:
            return DeliveryFailure(f"no answer within {_TIMEOUT_SECONDS} s")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            return DeliveryFailure(str(error) or type(error).__name__)
        if status // 100 == 2:
            return None
        reason = f"HTTP {status}, and redirects are not followed" if status // 100 == 3 else f"HTTP {status}"
        retry_after = float(wait) if wait.isascii() and wait.isdecimal() else 0
        return DeliveryFailure(reason, retry_after, gone=status == 410)


def _decode_secret(secret: str) -> bytes:
    text = secret.removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not 24 <= len(key) <= 64:
        raise UsageError(f"A webhook secret is whsec_ and then 24 to 64 random bytes in base64. {_HINT}")
    return key


def take_secret_variable(name: str) -> str:
    """Return a variable's value. Erase it, and any variable that repeats it, from /proc/PID/environ too."""
    value = os.environ.get(name, "").strip()
    secrets = [word for word in value.split() if len(word) >= 16]
    libc = ctypes.CDLL(None)
    libc.getenv.restype = ctypes.c_void_p
    for other, text in list(os.environ.items()):
        if other == name or any(secret in text for secret in secrets):
            if address := libc.getenv(os.fsencode(other)):
                ctypes.memset(address, 0, len(ctypes.string_at(address)))
            del os.environ[other]
    return value
