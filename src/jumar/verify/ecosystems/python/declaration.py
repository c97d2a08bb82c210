"""Represents the commands that a Python project declares, and reads the settings files that hold them."""

import configparser
import posixpath
import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

# Placeholders for what only the declaring tool would know. No real word holds a NUL.
ROOT = "\0root\0"
SITE_PACKAGES = "\0site\0"
UNKNOWN = "\0unknown\0"

MAX_TEXT = 20_000
MAX_COMMANDS = 100
ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_PLACEHOLDER = re.compile(r"(?<!\\)\{([^{}]*)\}")

Words = list[str]


class DeclaredTask(Struct, frozen=True):
    """What one tox environment, nox session or script runs."""

    file: str
    name: str
    """Its place in the file, for the user."""
    commands: Sequence[Words]
    """Each starts with its variables, as in a shell."""
    directory: str = "."


def read_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}


def read_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="\0")
    try:
        parser.read_string(text.removeprefix("\ufeff"))
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def assignments(variables: dict[str, Any], fill: Callable[[str], str]) -> Words:
    """Return variables as NAME=value words, with `fill` applied to each value."""
    words = [f"{name}={fill(value)}" for name, value in variables.items() if isinstance(value, str)]
    return [word for word in words if ASSIGNMENT.fullmatch(word)]


def substitute(text: str, lookup: Callable[[str], str]) -> str:
    """Replace each `{...}`, innermost first. A text that refers to itself or grows huge is unknown."""
    for _ in range(10):
        if len(text) > MAX_TEXT:
            break
        text, count = _PLACEHOLDER.subn(lambda match: lookup(match[1])[:MAX_TEXT], text, count=200)
        if not count:
            return text.replace("\\{", "{").replace("\\}", "}")
    return UNKNOWN


def from_dir(word: str, directory: str) -> str:
    """Return a word with the project's root spelled as a path from `directory`."""
    root = posixpath.relpath("/", f"/{directory}")
    return word.replace(f"{ROOT}/", "" if root == "." else f"{root}/").replace(ROOT, root)


def project_dir(word: str) -> str:
    """Return a declared working directory as a path from the root, or "." if only the tool has it."""
    directory = posixpath.normpath(from_dir(word, "."))
    return "." if "\0" in directory or directory.startswith(("/", "..", ".tox", ".nox")) else directory
