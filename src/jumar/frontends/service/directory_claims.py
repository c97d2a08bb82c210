"""Keeps two runs from working in overlapping directories."""

from pathlib import Path


class DirectoryClaims:
    """Records which run holds which directory. A claim also blocks its parents and subdirectories."""

    def __init__(self) -> None:
        self._directories: dict[str, Path] = {}
        self._holder_at: dict[Path, str] = {}
        self._holders_below: dict[Path, set[str]] = {}

    def __contains__(self, run: str) -> bool:
        return run in self._directories

    def holder(self, directory: Path) -> str | None:
        """Return a run whose claim overlaps this directory, if any."""
        for path in (directory, *directory.parents):
            if path in self._holder_at:
                return self._holder_at[path]
        return next(iter(self._holders_below.get(directory, ())), None)

    def take(self, run: str, directory: Path) -> None:
        self._directories[run] = directory
        self._holder_at[directory] = run
        for path in directory.parents:
            self._holders_below.setdefault(path, set()).add(run)

    def release(self, run: str) -> None:
        if (directory := self._directories.pop(run, None)) is None:
            return
        del self._holder_at[directory]
        for path in directory.parents:
            self._holders_below[path].discard(run)
            if not self._holders_below[path]:
                del self._holders_below[path]
