"""Parses front matter: the fields between two `---` lines at the top of a Markdown file.

Real files often have invalid YAML, such as a colon in an unquoted description. So each field is parsed
separately, on demand, and PyYAML is used only for the forms that need it.
"""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

from jumar.core.protocols.model_settings import MODEL_ALIASES
from jumar.util.text import one_line

_OPENING = r"[\s\ufeff]*---[^\S\n]*\n"
_CLOSING = r"(?m)^(?: ?---|\.\.\.)[^\S\n]*$"
_INDENTED_CLOSING = r"(?m)^[^\S\n]*---[^\S\n]*$"
_KEY = r""" ?["']?([A-Za-z][\w-]*)["']?[^\S\n]*:(?!//)(.*)"""
_SIMPLY_QUOTED = r""""([^"\\\n]*)"|'([^'\n]*)'|“([^”\n]*)”"""
_COMMENT = r"(?:^|\s)#(?:\s.*)?$"
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")
_MAX_YAML_CHARS = 16_000


def normalize_key(key: str) -> str:
    """Map `allowed-tools`, `allowed_tools` and `allowedTools` to the same key."""
    return re.sub(r"[-_\s]", "", key).lower()


class FrontMatter:
    """A Markdown file, split into its fields and its `body`."""

    def __init__(self, text: str) -> None:
        self.body = text.strip()
        self.errors: list[str] = []
        """The problems found in the fields read so far, each with its fix."""
        self._original_keys: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}
        opening = re.match(_OPENING, text)
        if not opening:
            return
        text = text[opening.end() :]
        closing = re.search(_CLOSING, text) or re.search(_INDENTED_CLOSING, text)
        lines: list[str] = []
        for line in textwrap.dedent(text[: closing.start() if closing else None]).split("\n"):
            match = re.match(_KEY, line)
            in_block = line.startswith(" ") and lines and lines[0][:1] in ("", "|", ">")
            if match and not in_block:
                self._original_keys[normalize_key(match[1])] = match[1]
                lines = self._lines[normalize_key(match[1])] = [match[2].strip()]
            elif not line.startswith("#"):
                if not closing and not line.strip() and self._lines:
                    break
                lines.append(line.rstrip())
        if self._lines and closing:  # without any field, the dashes are just horizontal rules
            self.body = text[closing.end() :].strip()
        elif self._lines:
            self.errors.append("its front matter is not closed. Add a line of --- after the fields")

    def unknown_keys(self, known: Iterable[str]) -> list[str]:
        """Return the keys that are not among `known`, as the file spells them."""
        plain = set(map(normalize_key, known))
        return [written for key, written in self._original_keys.items() if key not in plain]

    def text(self, key: str) -> str:
        """Return a field as a string. Brackets are kept, as in `argument-hint: [file] [line]`."""
        return _parse_scalar(self._raw(key))

    def items(self, key: str, *, spaces: bool = True) -> tuple[str, ...] | None:
        """Return a YAML list, or a string split at commas and `spaces`. None if absent or blank."""
        raw = self._raw(key)
        lines = [line for line in map(str.strip, raw.split("\n")) if line and not line.startswith("#")]
        if not lines or raw in ("null", "~"):
            return None
        if lines[0].startswith("- "):
            found = [_parse_scalar(item.strip()) for item in re.split(r"(?m)^-(?=\s|$)", "\n".join(lines))]
            return tuple(part for item in found for part in split_list(item, spaces=spaces))
        text = _parse_scalar("\n".join(lines) if raw[0] not in "|>" else raw)
        if text.startswith("[") and text.endswith("]"):
            listed = _parse_yaml(raw) if "\\" in text or "''" in text else None
            if isinstance(listed, list) and all(isinstance(item, str) for item in listed):
                return tuple(listed)
            text = text[1:-1]
        return tuple(map(_parse_scalar, split_list(text, spaces=spaces)))

    def flag(self, key: str, *, default: bool, if_invalid: bool) -> bool:
        word = self.text(key).lower()
        if not word:
            return default
        if word in _TRUE or word in _FALSE:
            return word in _TRUE
        self.errors.append(f"{key} must be true or false, and is taken as {str(if_invalid).lower()}")
        return if_invalid

    def _raw(self, key: str) -> str:
        return "\n".join(self._lines.get(normalize_key(key), ())).strip()


def parse_model_field(value: str) -> str | None:
    """Return the model that a skill's or agent's `model` field names. None means the session's model."""
    name = one_line(value)
    if name.lower() in ("", "inherit", "default"):
        return None
    return name.lower() if name.lower() in MODEL_ALIASES else name


def model_needs_trust(model: object) -> bool:
    """Whether this is a full name, which unlike an alias could send the project to another provider."""
    return isinstance(model, str) and model not in MODEL_ALIASES


def split_list(text: str, *, spaces: bool = True) -> list[str]:
    """Split at commas, newlines and `spaces`, except inside brackets or a quoted item."""
    parts = []
    start = depth = 0
    quote = ""
    for at, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "\"'" and at == start:
            quote = character
        elif character in "({[":
            depth += 1
        elif character in ")}]":
            depth = max(depth - 1, 0)
        elif not depth and (character in ",\n" or (character.isspace() and (spaces or at == start))):
            parts.append(text[start:at])
            start = at + 1
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _parse_scalar(raw: str) -> str:
    if match := re.fullmatch(_SIMPLY_QUOTED, raw):
        return next(group for group in match.groups() if group is not None).strip()
    if raw.startswith(tuple("\"'|>")):
        value = _parse_yaml(raw)
        if isinstance(value, str):
            return value.strip()
        raw = re.sub(r"^[|>][-+\d]*\s*\n", "", raw)
    return " ".join(re.sub(_COMMENT, "", line).strip() for line in raw.split("\n")).strip()


def _parse_yaml(raw: str) -> Any:
    """Parse one value as strings, lists and maps only. Returns None if it is invalid."""
    if len(raw) > _MAX_YAML_CHARS:
        return None
    import yaml

    try:
        # BaseLoader ignores tags. Only a string or a flat list is used, so aliases are never expanded.
        value = yaml.load(f"key: {raw}", yaml.BaseLoader)["key"]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    if isinstance(value, list):
        return [_join_surrogates(item) for item in value]
    return _join_surrogates(value)


def _join_surrogates(value: object) -> str | None:
    """Join the two escapes that JSON writes for an emoji, which PyYAML leaves separate."""
    if not isinstance(value, str):
        return None
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "")
