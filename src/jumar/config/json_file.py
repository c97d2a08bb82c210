"""Reads JSON files that users write by hand, and explains their mistakes."""

import json
import os
import re
import stat
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from jumar.util.encoding import decode
from jumar.util.errors import Flag, UsageError
from jumar.util.text import printable, replace_surrogates, shorten

Warn = Callable[[str], None]
MAX_FILE_BYTES = 2 * 2**20


def source_error(source: str, text: str) -> UsageError:
    """An error whose message begins with the settings' source, which is a file's path or a flag."""
    return UsageError(Flag(source) if source.startswith("--") else source, text)


def no_such_file(flag: str, name: str) -> UsageError:
    shown = shorten(printable(name), 80)
    return source_error(flag, f": there is no file {shown!r}. Name one, or give a JSON object in {{ }}.")


def read_text(path: Path) -> str | None:
    """Return a settings file's text, or None if there is no such file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            if os.path.samestat(status, os.stat(os.devnull)):
                return ""
            raise UsageError(f"{path} is not a regular file. Replace it with one, or remove it.")
        # It may have become a FIFO since the `stat`.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            data = file.read(min(status.st_size, MAX_FILE_BYTES) + 1) or b""
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise UsageError(f"{path} is a broken link. Fix or remove it.") from None
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it readable, or remove it.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB. Shorten it, or remove it.")
    return decode(data)


def parse_object(text: str, source: str, warn: Warn, never_repeated: Container[str] = ()) -> dict[str, Any]:
    """Parse a JSON object. A repeated key is a warning, or an error if it is in `never_repeated`."""

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built: dict[str, Any] = {}
        for written, value in pairs:
            key = written.strip()
            if built.get(key) not in (None, value) and not is_comment(key):
                repeated = f': "{printable(key)}" is given twice in one object{_lines(text, key)}'
                if key in never_repeated:
                    repeated += ", so the first would be lost. Merge them into one."
                    raise source_error(source, repeated)
                warn(f"{source}{repeated}. The last is used.")
            built[key] = value
        return built

    try:
        data: Any = replace_surrogates(json.loads(text, object_pairs_hook=build)) if text.strip() else {}
    except json.JSONDecodeError as error:
        place = f", line {error.lineno}, column {error.colno}"
        raise source_error(source, f"{place}: this is not valid JSON. {_advice(error)}.") from None
    except (RecursionError, ValueError):
        raise source_error(source, " is nested too deeply or has too long a number. Simplify it.") from None
    if not isinstance(data, dict):
        raise source_error(source, " must hold one JSON object, in { }.")
    return data


def is_comment(key: str) -> bool:
    """Whether a key, such as "//" or "_comment", stands in for the comments that JSON lacks."""
    return key.startswith(("//", "#", "_", "$"))


def _lines(text: str, key: str) -> str:
    pattern = re.compile(rf'"\s*{re.escape(key)}\s*"\s*:')
    numbers = [str(number) for number, line in enumerate(text.split("\n"), 1) if pattern.search(line)]
    return f" (see lines {', '.join(numbers[:6])})" if len(numbers) > 1 else ""


def _advice(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return "Remove the comment"
    if re.match(r",\s*[]}]", before[-1:] + after) or re.match(r",\s*[]}]", after):
        return "Remove the comma after the last entry"
    if after.startswith("```"):
        return "Remove the lines of backticks around it"
    if after.startswith(tuple("'“”‘’")):
        return 'Use plain double quotes (")'
    if error.msg.startswith("Invalid \\"):
        return "Write each backslash twice"
    if after and not after[0].isprintable():
        return f"Remove the character U+{ord(after[0]):04X}, or close the quote before it"
    return error.msg.removesuffix(" at").removesuffix(" starting")
