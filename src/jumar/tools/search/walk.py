"""Walks a tree in ripgrep's order, obeying .gitignore files. This runs in the sandbox."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jumar.tools.search.globs import translate_glob

_RuleStack = tuple[tuple[str, "IgnoreRules"], ...]
"""Each set with its directory's relative path, innermost first."""


def walk(base: str, inherited: list[str] | None, depth: float) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield every entry except .git and ignored ones, with its relative path. Links are not followed.

    With `inherited` None, nothing is ignored.
    """
    rules = None if inherited is None else (("", IgnoreRules(inherited)),)
    stack = [_entries(base, "", rules)]
    while stack:
        for path, entry, inner in stack[-1]:
            yield path, entry
            if len(stack) < depth and entry.is_dir(follow_symlinks=False):
                stack.append(_entries(entry.path, f"{path}/", inner))
                break
        else:
            stack.pop()


def _entries(
    directory: str, prefix: str, rules: _RuleStack | None
) -> Iterator[tuple[str, os.DirEntry[str], _RuleStack | None]]:
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: os.fsencode(entry.name))
    except OSError as error:
        print(f"{directory}: {error.strerror}", file=sys.stderr)
        return
    own = os.path.join(directory, ".gitignore")
    if rules is not None and os.path.isfile(own):
        with contextlib.suppress(OSError), open(own, "rb") as file:
            rules = ((prefix, IgnoreRules(rule_lines(file.read()))), *rules)
    for entry in entries:
        path = prefix + entry.name
        if entry.name != ".git" and not _ignored(path, entry.is_dir(follow_symlinks=False), rules or ()):
            yield path, entry, rules


def _ignored(path: str, is_directory: bool, rules: _RuleStack) -> bool:
    for prefix, some_rules in rules:
        verdict = some_rules.verdict(path[len(prefix) :], is_directory)
        if verdict is not None:
            return verdict
    return False


class _IgnoreRule(NamedTuple):
    regex: str
    ignores: bool
    dirs_only: bool
    anchored: bool


class IgnoreRules:
    """The rules of one .gitignore file. They apply to one entry at a time, as in git and ripgrep."""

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
        regex = translate_glob(body.removeprefix("/"), as_git=True)
    except ValueError:
        return None  # git skips a malformed line too
    return _IgnoreRule(regex, not sign, bool(slash), "/" in body)
