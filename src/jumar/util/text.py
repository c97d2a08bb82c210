"""Makes text from files, commands and models safe to store, send and show."""

import os
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def replace_surrogates(value: Any) -> Any:
    """Replace lone surrogates, which no encoder accepts, in a string or in JSON-like data."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {replace_surrogates(key): replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_surrogates(item) for item in value]
    return value


def os_bytes(text: str) -> bytes:
    """Encode an argument, variable or path for the system: as UTF-8 if the locale's encoding cannot."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape")


def os_text(text: str) -> str:
    """Spell a path as Python lists it in this locale, so that it can be opened and compared."""
    try:
        return text if text.isascii() else os.fsdecode(os_bytes(text))
    except UnicodeEncodeError:  # no file has such a name
        return text


def clean_output(data: bytes) -> str:
    """Decode command output, dropping colours and control codes and keeping each progress bar's end."""
    text = _ESCAPE_SEQUENCE.sub("", data.decode(errors="replace"))
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _CONTROL.sub("", text)


def printable(text: str) -> str:
    """Escape the characters that a terminal would interpret, so that untrusted text is safe to print."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Collapse whitespace and escape control characters, for a name or description in a list."""
    return printable(" ".join(replace_surrogates(text).split()))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def join_truncated(items: list[str] | tuple[str, ...], most: int = 5) -> str:
    """Join the first `most` items with commas, and say how many more there are."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
