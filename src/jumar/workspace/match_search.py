"""Finds the files that deny rules match, cheaply enough to repeat before any output is passed on."""

import os
import time
from pathlib import Path

from msgspec import Struct

from jumar.util.editor_copies import original_paths
from jumar.util.path_rules import PathRules
from jumar.util.patterns import GENERATED_DIRS, marked_as_generated

_SECOND_NS = 10**9
_CLOCK_TICK_NS = 20 * 10**6


class _Listing(Struct, frozen=True):
    """What a directory held when it was last read."""

    stamp: tuple[int, int] | None
    """Its inode and change time. None if it must be read again."""
    matches: list[str]
    subdirectories: list[str]


class MatchSearch:
    """Lists the current matches of some rules, and editors' copies of them.

    Each search stats every directory, and reads only those that have changed. Dependency directories are
    skipped. A glob based above `root` is searched only in its own directory and under `root`.
    """

    def __init__(self, rules: PathRules, root: Path) -> None:
        self._literals = set(map(str, rules.literal_paths))
        self._patterns = [(os.path.join(base, ""), globs) for base, globs in rules.patterns_by_base.items()]
        above = {base for base in rules.patterns_by_base if base in root.parents}
        self._trees = {str(root if base in above else base) for base in rules.patterns_by_base}
        self._single_dirs = {*map(str, above), *map(os.path.dirname, self._literals)}
        self._listings: dict[str, _Listing] = {}

    def matches(self) -> set[str]:
        listings: dict[str, _Listing] = {}
        pending = list(self._trees)
        while pending:
            directory = pending.pop()
            if directory not in listings:
                listings[directory] = self._listing(directory)
                pending += listings[directory].subdirectories
        for directory in self._single_dirs - listings.keys():
            listings[directory] = self._listing(directory)
        self._listings = listings
        return {path for listing in listings.values() for path in listing.matches}

    def _listing(self, directory: str) -> _Listing:
        try:
            status = os.stat(directory)
            stamp = (status.st_ino, status.st_ctime_ns)
            known = self._listings.get(directory)
            if known and known.stamp == stamp:
                return known
            is_settled = _is_settled(status.st_ctime_ns)
            return _Listing(stamp if is_settled else None, *self._read(directory))
        except OSError:
            return _Listing(None, [], [])

    def _read(self, directory: str) -> tuple[list[str], list[str]]:
        entries = list(os.scandir(directory))
        is_named = directory in self._trees or directory in self._single_dirs
        if not is_named and marked_as_generated([entry.name for entry in entries]):
            return [], []
        matches, subdirectories = [], []
        for entry in entries:
            if self._matches_entry(entry):
                matches.append(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in GENERATED_DIRS:
                subdirectories.append(entry.path)
        return matches, subdirectories

    def _matches_entry(self, entry: os.DirEntry[str]) -> bool:
        path = entry.path
        if path in self._literals:
            return True
        is_directory = os.path.isdir(path) if entry.is_symlink() else entry.is_dir()
        # A directory counts only if everything that it could hold matches.
        if is_directory and self._matches(f"{path}/\0") and self._matches(f"{path}/\0/\0"):
            return True
        if entry.is_dir(follow_symlinks=False):
            return False
        return self._matches(path) or any(map(self._matches, original_paths(path)))

    def _matches(self, path: str) -> bool:
        if path in self._literals:
            return True
        return any(path.startswith(base) and path[len(base) :] in globs for base, globs in self._patterns)


def _is_settled(changed_ns: int) -> bool:
    """Whether a further change would get a later time. Some file systems count only in seconds."""
    tick = _CLOCK_TICK_NS if changed_ns % _SECOND_NS else 2 * _SECOND_NS
    return time.time_ns() - changed_ns > tick
