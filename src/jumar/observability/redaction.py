"""Events as plain data that may leave the machine: no secrets, no images, and no text past a limit."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from jumar.util.secrets import REDACTED, SecretScanner
from jumar.util.text import replace_surrogates, shorten

_BINARY_FIELDS = ("base64", "opaque")
_OVERLAP = 4096
"""How far to read past the limit, so that a secret which truncation would split is still recognised."""
_MIN_SECRET_CHARS = 4


class Redaction:
    """Removes known secrets from text and data, and truncates long text."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._known: dict[str, str] = {}
        self.learn(environ)

    def learn(self, environ: Mapping[str, str]) -> None:
        """Also redact the secret values among these variables."""
        for name, value in environ.items():
            self._known[f"{name}_{len(self._known)}" if name in self._known else name] = value
            if name.endswith("_HEADERS"):
                for header in value.split(","):
                    self._known[f"HEADER_TOKEN_{len(self._known)}"] = unquote(header.partition("=")[2])
        self._secrets = SecretScanner(self._known)

    def text(self, text: str, limit: int, label: str = "") -> str:
        """Redact and truncate. A `label` such as "password" marks text as secret that would not look so."""
        if len(text) < _MIN_SECRET_CHARS:
            return str(replace_surrogates(text))
        cleaned = self._secrets.redact(f"{label}={text[: limit + _OVERLAP]}")
        cleaned = cleaned.removeprefix(f"{label}=") if cleaned.startswith(f"{label}=") else REDACTED
        if len(text) > limit + _OVERLAP:
            cleaned += "…"
        return str(replace_surrogates(shorten(cleaned, limit)))

    def data(self, value: Any, limit: int, label: str = "") -> Any:
        if isinstance(value, str):
            return self.text(value, limit, label)
        if isinstance(value, dict):
            keys = [key for key in value if key not in _BINARY_FIELDS]
            return {replace_surrogates(key): self.data(value[key], limit, str(key)) for key in keys}
        if isinstance(value, list | tuple):
            return [self.data(item, limit, label) for item in value]
        return value
