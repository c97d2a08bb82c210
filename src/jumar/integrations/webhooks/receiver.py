"""Where messages go, and one signed attempt to get one there."""

import asyncio
import base64
import hmac
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct

from jumar.core.version import __version__
from jumar.util.errors import UsageError
from jumar.util.network import Unreachable, tls_context, upstream_for

if TYPE_CHECKING:
    import httpx2

SECRET_VARIABLE = "JUMAR_WEBHOOK_SECRET"
_SECONDS = 15
_HOW = f'Make one with: export {SECRET_VARIABLE}="whsec_$(openssl rand -base64 32)"'


class Undelivered(Struct, frozen=True):
    why: str
    retry_after: float = 0
    gone: bool = False
    """The receiver wants no more."""


class Receiver:
    def __init__(self, url: str, secrets: str, environ: Mapping[str, str]) -> None:
        """With several secrets, apart by spaces, each signs: so one can be replaced without a gap."""
        self.url, self._environ = url.strip(), environ
        try:
            self._parts = parts = urlsplit(self.url)
            self._port = parts.port or (443 if parts.scheme == "https" else 80)
            valid = parts.scheme in ("http", "https") and parts.hostname and self.url.isprintable()
        except ValueError:
            valid = False
        if not valid:
            raise UsageError("The webhook's URL must look like https://host/path or http://host:port/path.")
        if not secrets.strip():
            raise UsageError(f"Webhooks are signed, and {SECRET_VARIABLE} is not set. {_HOW}")
        self._keys = [_key(secret) for secret in secrets.split()]

    def signature(self, id: str, timestamp: int, body: bytes) -> str:
        content = f"{id}.{timestamp}.".encode() + body
        digests = (hmac.digest(key, content, "sha256") for key in self._keys)
        return " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)

    def connect(self) -> "httpx2.AsyncClient":
        """It follows no redirect."""
        import httpx2

        scheme, environ, proxy = self._parts.scheme, self._environ, None
        try:
            if upstream := upstream_for(environ, scheme, self._parts.hostname or "", self._port):
                proxy = upstream.for_httpx(lambda: tls_context(environ))
            verify = tls_context(environ) if scheme == "https" else False
        except (Unreachable, httpx2.InvalidURL) as error:
            raise UsageError(f"Webhooks cannot be sent: {error}") from None
        return httpx2.AsyncClient(verify=verify, proxy=proxy, trust_env=False, timeout=None)

    async def send(self, client: "httpx2.AsyncClient", id: str, body: bytes) -> Undelivered | None:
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
                asyncio.timeout(_SECONDS),
                client.stream("POST", self.url, content=body, headers=headers) as reply,
            ):
                status, wait = reply.status_code, reply.headers.get("retry-after", "")
        except TimeoutError:
            return Undelivered(f"no answer within {_SECONDS} s")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            return Undelivered(str(error) or type(error).__name__)
        if status // 100 == 2:
            return None
        why = f"HTTP {status}" + ", and redirects are not followed" * (status // 100 == 3)
        return Undelivered(why, float(wait) if wait.isascii() and wait.isdecimal() else 0, status == 410)


def _key(secret: str) -> bytes:
    text = secret.removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not 24 <= len(key) <= 64:
        raise UsageError(f"A webhook secret is whsec_ and then 24 to 64 random bytes in base64. {_HOW}")
    return key
