"""Parses and matches .gitignore rules. They apply to one entry of a walk at a time, as in git and ripgrep."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jumar.tools.search.globs import translate_glob


class _IgnoreRule(NamedTuple):
    regex: str
    ignores: bool
    dirs_only: bool
    anchored: bool


class IgnoreRules:
    """The rules of one .gitignore file."""

    def __init__(self, lines: Iterable[str]) -> None:
        rules = list(filter(None, map(_parsed, lines)))[::-1]
        self._rules = [(re.compile(rule.regex), rule) for rule in rules]
        # Most entries match no rule, which two searches can tell.
        self._any_name, self._any_path = (
            re.compile("|".join(rule.regex for rule in rules if rule.anchored == anchored) or "(?!)")
            for anchored in (False, True)
        )

    def verdict(self, path: str, is_directory: bool) -> bool | None:
        """Whether a path, relative to the rules' directory, is ignored. None if no rule matches it."""
        name = path.rpartition("/")[2]
        if self._any_name.match(name) or self._any_path.match(path):
            for regex, rule in self._rules:
                if (is_directory or not rule.dirs_only) and regex.match(path if rule.anchored else name):
                    return rule.ignores
        return None


def rule_lines(data: bytes) -> list[str]:
    lines = (line.removesuffix("\r") for line in data.decode("utf-8-sig", "replace").split("\n"))
    return [_trimmed(line) for line in lines if line.strip() and line[0] != "#"]


def rebased(lines: Sequence[str], directory: str) -> list[str]:
    """The same rules as they would be written inside a subdirectory."""
    result = []
    for line in lines:
        sign, body, slash = _parts(line)
        if "/" not in body:
            result.append(line)
            continue
        first, _, rest = re.sub(r"(?<![^/])(\*\*+/)+", "**/", body.removeprefix("/")).partition("/")
        if re.fullmatch(r"\*\*+", first):
            result.append(line)
            first, _, rest = rest.partition("/")
        if rest and IgnoreRules([f"/{first}"]).verdict(directory, True):
            result.append(f"{sign}/{rest}{slash}")
    return list(dict.fromkeys(reversed(result)))[::-1]


def _trimmed(line: str) -> str:
    bare = line.rstrip()
    escapes_a_blank = (len(bare) - len(bare.rstrip("\\"))) % 2
    return line[: len(bare) + escapes_a_blank]


def _parts(line: str) -> tuple[str, str, str]:
    sign = "!" if line.startswith("!") else ""
    slash = "/" if line.endswith("/") else ""
    return sign, line.removeprefix(sign).removesuffix(slash), slash


def _parsed(line: str) -> _IgnoreRule | None:
    sign, body, slash = _parts(line)
    try:
        return _IgnoreRule(
            translate_glob(body.removeprefix("/"), as_git=True), not sign, bool(slash), "/" in body
        )
    except ValueError:
        return None  # git skips a malformed line too
