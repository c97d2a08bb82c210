"""Walks a tree in ripgrep's order. This runs in the sandbox, so it uses the file system directly."""

import contextlib
import os
import sys
from collections.abc import Iterator

from jumar.tools.search.ignore import IgnoreRules, rule_lines

_RuleStack = tuple[tuple[str, IgnoreRules], ...]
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
