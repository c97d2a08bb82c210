"""The fields between two `---` lines at the top of a Markdown file.

Real files often hold invalid YAML, such as a colon in an unquoted description. So each field is read by
itself, on demand, and YAML is asked only about the forms that need it.
"""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

_OPENING = r"[\s\ufeff]*---[^\S\n]*\n"
_CLOSING = r"(?m)^(?: ?---|\.\.\.)[^\S\n]*$"
_INDENTED_CLOSING = r"(?m)^[^\S\n]*---[^\S\n]*$"
_KEY = r""" ?["']?([A-Za-z][\w-]*)["']?[^\S\n]*:(?!//)(.*)"""
_SIMPLY_QUOTED = r""""([^"\\\n]*)"|'([^'\n]*)'|“([^”\n]*)”"""
_COMMENT = r"(?:^|\s)#(?:\s.*)?$"
_FLAGS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)
_LARGEST_YAML = 16_000


def plain_key(key: str) -> str:
    """`allowed-tools`, `allowed_tools` and `allowedTools` are one field."""
    return re.sub(r"[-_\s]", "", key).lower()


class FrontMatter:
    def __init__(self, text: str) -> None:
        self.body = text.strip()
        self.faults: list[str] = []
        """What could not be understood so far, each with its fix."""
        self._written: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}
        if not (opening := re.match(_OPENING, text)):
            return
        text = text[opening.end() :]
        closing = re.search(_CLOSING, text) or re.search(_INDENTED_CLOSING, text)
        lines: list[str] = []
        for line in textwrap.dedent(text[: closing.start() if closing else None]).split("\n"):
            if (match := re.match(_KEY, line)) and not (line[0] == " " and lines and _opens_block(lines[0])):
                self._written[plain_key(match[1])] = match[1]
                lines = self._lines[plain_key(match[1])] = [match[2].strip()]
            elif not line.startswith("#"):
                if not closing and not line.strip() and self._lines:
                    break
                lines.append(line.rstrip())
        if self._lines and closing:  # with no field, the dashes were rules around prose
            self.body = text[closing.end() :].strip()
        elif self._lines:
            self.faults.append("its front matter is not closed. Add a line of --- after the fields")

    def others(self, known: Iterable[str]) -> list[str]:
        """The fields beyond these, as written."""
        plain = set(map(plain_key, known))
        return [written for key, written in self._written.items() if key not in plain]

    def text(self, key: str) -> str:
        """Brackets stay, as in `argument-hint: [file] [line]`."""
        return _scalar(self._raw(key))

    def items(self, key: str, *, spaces: bool = True) -> tuple[str, ...] | None:
        """A YAML list, or one string parted by commas and `spaces`. None if it is absent or blank."""
        raw = self._raw(key)
        lines = [line for line in map(str.strip, raw.split("\n")) if line and not line.startswith("#")]
        if not lines or raw in ("null", "~"):
            return None
        if lines[0].startswith("- "):
            found = [_scalar(item.strip()) for item in re.split(r"(?m)^-(?=\s|$)", "\n".join(lines))]
            return tuple(part for item in found for part in split_list(item, spaces=spaces))
        text = _scalar("\n".join(lines) if raw[0] not in "|>" else raw)
        if text.startswith("[") and text.endswith("]"):
            listed = _yaml(raw) if "\\" in text or "''" in text else None
            if isinstance(listed, list) and all(isinstance(item, str) for item in listed):
                return tuple(listed)
            text = text[1:-1]
        return tuple(map(_scalar, split_list(text, spaces=spaces)))

    def flag(self, key: str, *, default: bool, unclear: bool) -> bool:
        if not (word := self.text(key).lower()):
            return default
        if word not in _FLAGS:
            self.faults.append(f"{key} must be true or false, and is taken as {str(unclear).lower()}")
        return _FLAGS.get(word, unclear)

    def _raw(self, key: str) -> str:
        return "\n".join(self._lines.get(plain_key(key), ())).strip()


def split_list(text: str, *, spaces: bool = True) -> list[str]:
    """Nothing is split inside brackets of any kind, or inside an item's own quotes."""
    parts, start, depth, quote = [], 0, 0, ""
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


def _opens_block(value: str) -> bool:
    return not value or value[0] in "|>"


def _scalar(raw: str) -> str:
    if match := re.fullmatch(_SIMPLY_QUOTED, raw):
        return next(group for group in match.groups() if group is not None).strip()
    if raw.startswith(tuple("\"'|>")):
        if isinstance(value := _yaml(raw), str):
            return value.strip()
        raw = re.sub(r"^[|>][-+\d]*\s*\n", "", raw)
    return " ".join(re.sub(_COMMENT, "", line).strip() for line in raw.split("\n")).strip()


def _yaml(raw: str) -> Any:
    """Strings, lists and maps only. None if it is not valid."""
    if len(raw) > _LARGEST_YAML:
        return None
    import yaml

    try:
        # No alias is expanded and no tag is obeyed: only a flat list or a string is of use.
        value = yaml.load(f"key: {raw}", yaml.BaseLoader)["key"]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    if isinstance(value, list):
        return [_unescaped(item) for item in value]
    return _unescaped(value)


def _unescaped(value: object) -> str | None:
    """JSON, which is YAML too, writes an emoji as two escapes. PyYAML leaves them apart."""
    if not isinstance(value, str):
        return None
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "")
