"""Where a remote model is served, and the key and headers that go there."""

import hashlib
import ipaddress
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from jumar.core.protocols.model_settings import VARIABLE_IN_HEADER
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.models.providers import Provider

_BEARER_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_SET_BY_HTTP = ("content-length", "transfer-encoding", "connection")


class Endpoint:
    """Not a Struct, whose repr would show the key. `environ` is for proxies and certificates."""

    def __init__(
        self,
        provider: "Provider",
        url: str,
        key: str,
        extra_headers: Mapping[str, str],
        environ: Mapping[str, str],
    ) -> None:
        self.provider, self.url, self.key = provider, url, key
        self.extra_headers, self.environ = extra_headers, environ

    @property
    def address(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def hosted(self) -> bool:
        """The provider's own service, not a gateway or a compatible server."""
        own = urlsplit(self.provider.url).hostname
        return not self.provider.self_hosted and urlsplit(self.url).hostname == own

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def wire(self) -> str:
        usual = "responses" if self.hosted and self.provider.name == "openai" else self.provider.wire
        return self.provider.given.api or usual

    @property
    def headers(self) -> dict[str, str]:
        name = {"messages": "x-api-key", "gemini": "x-goog-api-key"}.get(self.wire)
        key = {name: self.key} if name else {"authorization": f"Bearer {self.key}"}
        version = {"anthropic-version": "2023-06-01"} if self.wire == "messages" else {}
        return {**version, **(key if self.key else {}), **self.extra_headers}

    @property
    def secrets(self) -> list[str]:
        words = [self.key, *(word for value in self.extra_headers.values() for word in value.split())]
        # A key of a few letters is a stand-in, and hiding it would garble a message.
        return [word for word in words if len(word) > 7]

    @property
    def url_setting(self) -> str:
        return _url_setting(self.provider)

    @property
    def key_setting(self) -> str:
        return self.provider.key_variable or f"providers.{self.provider.name}.apiKeyEnv"

    def origin(self, model: str) -> str:
        """Names who can verify a reply's signatures, in a form that is safe to store."""
        account = hashlib.sha256(f"{self.wire}\n{self.url}\n{self.key}".encode()).hexdigest()[:8]
        return f"{self.provider.name}/{model}@{self.address}#{account}"


def setting(environ: Mapping[str, str], variable: str) -> str:
    """A variable without the spaces, quotes or byte-order mark that pasting and .env files leave on it."""
    return environ.get(variable, "").strip(" \t\r\n\ufeff\xa0\"'")


def given_url(provider: "Provider", environ: Mapping[str, str]) -> str:
    """The address that the user chose, if it is not the provider's own."""
    url = (provider.given.base_url or setting(environ, provider.url_variable)).rstrip("/")
    return "" if url == provider.url and not provider.self_hosted else url


def given_key(provider: "Provider", environ: Mapping[str, str]) -> str | None:
    """The name of the variable that holds a key for it."""
    names = [provider.key_variable, *([_BEARER_TOKEN] if provider.name == "anthropic" else [])]
    return next((name for name in names if setting(environ, name)), None)


def find_endpoint(provider: "Provider", environ: Mapping[str, str]) -> Endpoint:
    key = setting(environ, provider.key_variable)
    if not all("!" <= character <= "~" for character in key):
        raise UsageError(
            f"{provider.key_variable} holds a space or a character that is not ASCII. Copy the key again."
        )
    endpoint = Endpoint(provider, _base_url(provider, environ), key, _headers(provider, environ), environ)
    if (endpoint.hosted or provider.given.api_key_env) and not given_key(provider, environ):
        other = f"point {endpoint.url_setting} at a server that needs no key, or " if endpoint.hosted else ""
        raise UsageError(f"{provider.key_variable} is not set. Set it, or {other}use --model local/default.")
    return endpoint


def _url_setting(provider: "Provider") -> str:
    in_settings = provider.given.base_url or not provider.url_variable
    return f"providers.{provider.name}.baseUrl" if in_settings else provider.url_variable


def _base_url(provider: "Provider", environ: Mapping[str, str]) -> str:
    url = given_url(provider, environ) or provider.url
    if provider.kind == "ollama" and url:
        url = _ollama_url(url)
    if not _is_base_url(url):
        # The value is not repeated: it may hold a password, or be a key in the wrong variable.
        raise UsageError(
            f"{_url_setting(provider)} is not a base URL. Give http:// or https://, a host, and any port and "
            f"path, with no user name or query, as in {provider.url or 'https://example.com/v1'}"
        )
    wire = provider.given.api or provider.wire
    if wire == "ollama":
        return url.removesuffix("/v1")
    return f"{url}/v1" if provider.self_hosted and not urlsplit(url).path else url


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST also tells the server where to listen, so it may lack a scheme, a host or a port."""
    if "://" not in host:
        place, slash, path = host.partition("/")
        port = "" if re.search(r":\d+$", place) else ":11434"
        host = f"http://{'127.0.0.1' if place.startswith(':') else ''}{place}{port}{slash}{path}"
    return re.sub(r"://(0\.0\.0\.0|\[::\])(?=[:/]|$)", "://127.0.0.1", host)


def _is_base_url(url: str) -> bool:
    if not url.isprintable() or any(character in url for character in " ?#"):
        return False
    try:
        parts = urlsplit(url)
        reachable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and parts.scheme in ("http", "https") and "@" not in parts.netloc


def _headers(provider: "Provider", environ: Mapping[str, str]) -> dict[str, str]:
    where = f"providers.{provider.name}.headers"

    def expand(match: re.Match[str]) -> str:
        if value := setting(environ, match[1]):
            return value
        raise UsageError(f"{match[1]} is not set, and {where} needs it. Set it.")

    given = []
    if provider.name == "anthropic":
        if token := setting(environ, _BEARER_TOKEN):
            given.append(("authorization", f"Bearer {token}", _BEARER_TOKEN))
        for line in filter(str.strip, setting(environ, "ANTHROPIC_CUSTOM_HEADERS").splitlines()):
            name, _, value = line.partition(":")
            given.append((name, value, "ANTHROPIC_CUSTOM_HEADERS"))
    given += [
        (name, VARIABLE_IN_HEADER.sub(expand, value), where) for name, value in provider.given.headers.items()
    ]
    headers = {}
    for name, value, source in given:
        name, value = name.strip().lower(), value.strip()
        if not (re.fullmatch("[a-z0-9_.-]+", name) and re.fullmatch("[ -~]+", value)) or name in _SET_BY_HTTP:
            raise UsageError(
                f"{source} holds a header that cannot be sent. Give each a plain name, other than "
                f"{', '.join(_SET_BY_HTTP)}, and one line of ASCII as its value."
            )
        headers[name] = value
    return headers
