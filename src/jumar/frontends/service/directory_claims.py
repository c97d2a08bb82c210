"""Keeps two runs from working in overlapping directories."""

from pathlib import Path


class DirectoryClaims:
    """Records which run holds which directory. A claim also blocks its parents and subdirectories."""

    def __init__(self) -> None:
        self._folders: dict[str, Path] = {}
        self._holder_at: dict[Path, str] = {}
        self._holders_below: dict[Path, set[str]] = {}

    def __contains__(self, run: str) -> bool:
        return run in self._folders

    def holder(self, folder: Path) -> str | None:
        """Return a run whose claim overlaps this directory, if any."""
        for path in (folder, *folder.parents):
            if path in self._holder_at:
                return self._holder_at[path]
        return next(iter(self._holders_below.get(folder, ())), None)

    def take(self, run: str, folder: Path) -> None:
        self._folders[run] = folder
        self._holder_at[folder] = run
        for path in folder.parents:
            self._holders_below.setdefault(path, set()).add(run)

    def release(self, run: str) -> None:
        if (folder := self._folders.pop(run, None)) is None:
            return
        del self._holder_at[folder]
        for path in folder.parents:
            self._holders_below[path].discard(run)
            if not self._holders_below[path]:
                del self._holders_below[path]
