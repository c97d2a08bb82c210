"""Chooses which git-ignored files to copy: a few local files are covered, and bulk data is not.

Ignored files are judged in groups. A group is an ignored directory with all that is below it, or the
ignored files of a directory that is not ignored itself.
"""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from jumar.checkpoints.files.file_state import MAX_FILE_BYTES, SMALL_BYTES
from jumar.checkpoints.files.git_ignore import GitIgnore
from jumar.checkpoints.files.scope import BUILD_DIRS, SnapshotScope, join_path, split_path

MAX_GROUP_ENTRIES = 10_000
"""Past this, a group's directories are not even listed."""
MAX_GROUP_BYTES = 16 << 20
"""A larger group is bulk data."""
_MAX_BYTES_PER_SCAN = 32 << 20
_MAX_BULK_BYTES_PER_SCAN = 1 << 20  # for the notes and scripts among the data
_SAMPLES = 50


class IgnoredData:
    """Knows the groups of ignored files in a `SnapshotScope`, and how large each is."""

    def __init__(self, scope: SnapshotScope, quota: int) -> None:
        self._scope = scope
        self._max_bytes = min(_MAX_BYTES_PER_SCAN, quota // 16)
        self._groups: dict[str, str] = {}
        """The group of each ignored directory."""
        self._partly_ignored: set[str] = set()
        self._entries: Counter[str] = Counter()
        self._sizes: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._totals: Counter[str] = Counter()
        self.begin_scan()

    def begin_scan(self) -> None:
        self._git = GitIgnore([self._scope.absolute(top) for top in self._scope.roots])
        self._bytes_left = self._max_bytes
        self._bulk_bytes: Counter[str] = Counter()

    def is_ignored(self, directory: str) -> bool:
        return directory in self._groups

    def is_build_output(self, directory: str) -> bool:
        """Whether a directory that was just classified is ignored, and has a build directory's name."""
        return self.is_ignored(directory) and split_path(directory)[1] in BUILD_DIRS

    def classify(self, directory: str) -> None:
        """Find out whether a directory that is not tracked yet is ignored."""
        parent, name = split_path(directory)
        if parent in self._groups:
            self._groups[directory] = self._groups[parent]
        elif self._git.ignores(self._scope.absolute(parent), f"{name}/"):
            # Under a pattern such as `data/*`, all of the parent is one group.
            is_whole_parent = self._git.ignores(self._scope.absolute(parent), "\0")
            self._groups[directory] = parent if is_whole_parent else directory
        else:
            self._groups.pop(directory, None)

    def is_full(self, directory: str) -> bool:
        return directory in self._groups and self._entries[self._groups[directory]] >= MAX_GROUP_ENTRIES

    def admit(self, directory: str, fd: int, names: Sequence[str], *, new: bool) -> bool:
        """Take note of a directory's listing. Returns False if it is new, and too much data to track."""
        abs_path = self._scope.absolute(directory)
        self._git.note_listing(abs_path, names)
        if ".git" in names:  # a repository of its own holds source
            self._groups.pop(directory, None)
        group = self._groups.get(directory)
        if group is None:
            return self._admit_source(directory, names) or not new
        if new:
            self._entries[group] += len(names)
            if self._entries[group] > MAX_GROUP_ENTRIES:
                return False
            for name in names:
                with contextlib.suppress(OSError):
                    self._count(group, join_path(directory, name), os.lstat(name, dir_fd=fd).st_size)
        return True

    def to_skip(self, directory: str, files: Mapping[str, os.stat_result]) -> set[str]:
        """Return the names of those among a directory's files that are not to be copied."""
        group = self._groups.get(directory, directory)
        sizes = {name: files[name].st_size for name in self._ignored_among(directory, files)}
        for name, size in sizes.items():
            self._count(group, join_path(directory, name), size)
        return {
            name for name in sorted(sizes, key=sizes.__getitem__) if not self._reserve(group, sizes[name])
        }

    def _admit_source(self, directory: str, names: Sequence[str]) -> bool:
        # Matching every name would double the time of a scan, so samples say where it is worth it.
        abs_path = self._scope.absolute(directory)
        if not names or not self._git.ignores(abs_path, names[len(names) // 2]):
            return True
        self._partly_ignored.add(directory)
        if len(names) <= MAX_GROUP_ENTRIES:
            return True
        return not all(self._git.ignores(abs_path, name) for name in names[:: len(names) // _SAMPLES + 1])

    def _ignored_among(self, directory: str, files: Mapping[str, os.stat_result]) -> list[str]:
        names = list(files)
        if directory in self._groups:
            return names
        if directory not in self._partly_ignored:
            names = [name for name in names if files[name].st_size > SMALL_BYTES]
        return [name for name in names if self._git.ignores(self._scope.absolute(directory), name)]

    def _count(self, group: str, path: str, size: int) -> None:
        if size <= MAX_FILE_BYTES:
            self._totals[group] += size - self._sizes[group].get(path, 0)
            self._sizes[group][path] = size

    def _reserve(self, group: str, size: int) -> bool:
        if size > min(self._bytes_left, MAX_FILE_BYTES):
            return False
        if self._totals[group] > MAX_GROUP_BYTES:
            if size > SMALL_BYTES or self._bulk_bytes[group] + size > _MAX_BULK_BYTES_PER_SCAN:
                return False
            self._bulk_bytes[group] += size
        self._bytes_left -= size
        return True
