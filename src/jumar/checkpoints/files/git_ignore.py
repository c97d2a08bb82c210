"""Says what git ignores. It reads the ignore files itself: git could run programs that a repository names."""

import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.util.encoding import decode
from jumar.util.errors import ToolError
from jumar.util.files import open_regular

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_BYTES = 1 << 20

_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]
"""Each ignore file's base directory and patterns, highest precedence first."""


class GitIgnore:
    """The ignore rules below `roots`, each read once. All paths are absolute."""

    def __init__(self, roots: Collection[str]) -> None:
        self._roots = roots
        self._rules: dict[str, _Rules] = {}

    def ignores(self, directory: str, name: str) -> bool:
        """Whether an entry of this directory is ignored. A subdirectory's name must end with a slash."""
        return _matches(self._rules_in(directory), os.path.join(directory, name))

    def note_listing(self, directory: str, names: Collection[str]) -> None:
        """Use a directory's listing to avoid looking for ignore files that it does not have."""
        if ".gitignore" not in names and ".git" not in names and directory not in self._roots:
            self._rules[directory] = self._rules_in(os.path.dirname(directory))

    def _rules_in(self, directory: str) -> _Rules:
        unknown = []
        while directory not in self._rules and not self._is_top(directory):
            unknown.append(directory)
            directory = os.path.dirname(directory)
        if directory not in self._rules:
            self._rules[directory] = _load(directory, ".gitignore") + _load(directory, ".git/info/exclude")
        rules = self._rules[directory]
        for inner in reversed(unknown):
            # A workspace that is itself ignored, as under a home directory in git, is still source.
            if inner in self._roots and _matches(rules, f"{inner}/"):
                rules = ()
            rules = self._rules[inner] = _load(inner, ".gitignore") + rules
        return rules

    def _is_top(self, directory: str) -> bool:
        """Whether no ignore file above this directory applies in it."""
        if directory == "/" or _is_repository(directory):
            return True
        return directory in self._roots and not any(map(_is_repository, Path(directory).parents))


def _is_repository(directory: str | Path) -> bool:
    return os.path.lexists(os.path.join(directory, ".git"))


def _matches(rules: _Rules, path: str) -> bool:
    for base, spec in rules:
        ignored = spec.check_file(path.removeprefix(base)).include
        if ignored is not None:
            return ignored
    return False


def _load(directory: str, name: str) -> _Rules:
    try:
        with open_regular(Path(directory, name)) as file:
            lines = decode(file.read(_MAX_BYTES)).splitlines()
        patterns = tuple(line for line in lines if line and not line.startswith("#"))
        return ((os.path.join(directory, ""), _compile(patterns)),) if patterns else ()
    except (OSError, ToolError, ValueError):
        return ()


@lru_cache(maxsize=64)
def _compile(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import

    return GitIgnoreSpec.from_lines(patterns)
