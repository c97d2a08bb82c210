"""Events as plain data that may leave the machine: no secrets, no images, and no text past a limit."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from jumar.util.secrets import REDACTED, Secrets
from jumar.util.text import replace_surrogates, shorten

_BULK = ("base64", "opaque")
_OVERLAP = 4096
"""Read past the cut, so that a secret which the cut would halve is still known for one."""
_SHORTEST_SECRET = 4


class Redaction:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._known: dict[str, str] = {}
        self.learn(environ)

    def learn(self, environ: Mapping[str, str]) -> None:
        for name, value in environ.items():
            self._known[f"{name}_{len(self._known)}" if name in self._known else name] = value
            if name.endswith("_HEADERS"):
                for header in value.split(","):
                    self._known[f"HEADER_TOKEN_{len(self._known)}"] = unquote(header.partition("=")[2])
        self._secrets = Secrets(self._known)

    def text(self, text: str, limit: int, label: str = "") -> str:
        """A `label` such as "password" tells what the text alone would not."""
        if len(text) < _SHORTEST_SECRET:
            return str(replace_surrogates(text))
        cleaned = self._secrets.redact(f"{label}={text[: limit + _OVERLAP]}")
        cleaned = cleaned.removeprefix(f"{label}=") if cleaned.startswith(f"{label}=") else REDACTED
        return str(replace_surrogates(shorten(cleaned + "…" * (len(text) > limit + _OVERLAP), limit)))

    def data(self, value: Any, limit: int, label: str = "") -> Any:
        if isinstance(value, str):
            return self.text(value, limit, label)
        if isinstance(value, dict):
            return {
                replace_surrogates(k): self.data(item, limit, str(k))
                for k, item in value.items()
                if k not in _BULK
            }
        if isinstance(value, list | tuple):
            return [self.data(item, limit, label) for item in value]
        return value
