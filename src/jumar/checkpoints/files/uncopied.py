"""Remembers the files that snapshots know only by their metadata: hidden files and bulk data."""

import os
from collections.abc import Iterable, Mapping, Set

from jumar.checkpoints.files import file_state as reading
from jumar.checkpoints.files.hidden import HiddenFiles
from jumar.checkpoints.files.scope import SnapshotScope
from jumar.core.protocols.snapshots import Delta


class UncopiedFiles:
    """The files that are not copied. They stay so when renamed, which lets undo move them back."""

    def __init__(self, scope: SnapshotScope, hidden: HiddenFiles) -> None:
        self._scope = scope
        self.hidden = hidden
        self._identities: set[str] = set()
        self._directories: set[tuple[int, int, int]] = set()

    def recall(self, deltas: Iterable[Delta]) -> None:
        """Go on treating files as the process that recorded these changes did."""
        for delta in deltas:
            self._identities.update(filter(None, map(reading.identity_of, (delta.before, delta.after))))
            if delta.hidden and reading.identity_of(delta.after):
                self.hidden.add(self._scope.absolute(delta.path))
            elif delta.hidden:
                self.hidden.forget(self._scope.absolute(delta.path))

    def has(self, abs_path: str) -> bool:
        """Whether one file is not to be copied. It needs no scan."""
        self.hidden.apply_rules()
        if self.hidden.covers(abs_path):
            return True
        directory, name = os.path.split(abs_path)
        try:
            return bool(self.among(directory, {name: os.lstat(abs_path)}, set()))
        except OSError:
            return False

    def among(self, directory: str, files: Mapping[str, os.stat_result], bulk: Set[str]) -> set[str]:
        """Return the names of the files not to copy from a directory, given by its absolute path."""
        self._identities.update(_identity(files[name]) for name in bulk)
        names = self.hidden.among(directory, files)
        if self._identities:
            names.update(name for name, status in files.items() if _identity(status) in self._identities)
        return names

    def add_directory(self, status: os.stat_result) -> None:
        """Note a directory of data that is too large to list."""
        self._directories.add((status.st_dev, status.st_ino, status.st_mtime_ns))

    def has_directory(self, status: os.stat_result) -> bool:
        return (status.st_dev, status.st_ino, status.st_mtime_ns) in self._directories


def _identity(status: os.stat_result) -> str:
    return reading.identity_of(reading.uncaptured_state(status))
