"""Which run has which folder. A folder cannot be had while one above or below it is."""

from pathlib import Path


class Claims:
    def __init__(self) -> None:
        self._folders: dict[str, Path] = {}
        self._at: dict[Path, str] = {}
        self._below: dict[Path, set[str]] = {}

    def __contains__(self, run: str) -> bool:
        return run in self._folders

    def holder(self, folder: Path) -> str | None:
        for place in (folder, *folder.parents):
            if place in self._at:
                return self._at[place]
        return next(iter(self._below.get(folder, ())), None)

    def take(self, run: str, folder: Path) -> None:
        self._folders[run], self._at[folder] = folder, run
        for place in folder.parents:
            self._below.setdefault(place, set()).add(run)

    def release(self, run: str) -> None:
        if (folder := self._folders.pop(run, None)) is None:
            return
        del self._at[folder]
        for place in folder.parents:
            self._below[place].discard(run)
            if not self._below[place]:
                del self._below[place]
