"""Which paths snapshots cover, and where each one is on disk."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from jumar.util.encoding import decode
from jumar.util.errors import ToolError
from jumar.util.files import open_regular
from jumar.util.patterns import GENERATED_FOLDERS

# Each of these is source in some projects, so it is left out only where git ignores it.
BUILD_FOLDERS = frozenset(
    [
        *("build", "_build", ".build", "dist", "dist-newstyle", "target", "out", "bin", "obj", "_site"),
        *("vendor", "deps", "Pods", "DerivedData", "bower_components", "venv", ".venv", ".eggs"),
        *("coverage", "htmlcov", ".cache", ".parcel-cache", ".turbo", ".nuxt", ".svelte-kit", ".angular"),
        *(".terraform", ".dart_tool", ".stack-work", ".zig-cache", "zig-out"),
        *("cmake-build-debug", "cmake-build-release"),
    ]
)
_MAX_IGNORE_BYTES = 1 << 20


def is_git(name: str) -> bool:
    """In any case, since some file systems ignore it."""
    return name.lower() == ".git"


def is_within(place: str, folder: str) -> bool:
    return place == folder or place.startswith(os.path.join(folder, ""))


def parted(path: str) -> tuple[str, str]:
    """`os.path.split` for a tidy path, at a fifth of the cost."""
    folder, slash, name = path.rpartition("/")
    return folder or slash, name


def joined(folder: str, name: str) -> str:
    return folder + name if folder in ("", "/") else f"{folder}/{name}"


class Scope:
    """A path is a snapshot's name for something, and a place is its absolute name."""

    def __init__(self, root: Path, folders: Iterable[Path], skip: Iterable[Path]) -> None:
        self.root = os.path.realpath(root)
        self.tops = [""]
        for folder in sorted({os.path.realpath(folder) for folder in folders}):
            if not any(is_within(folder, self.place(top)) for top in self.tops):
                self.tops.append(folder)
        self.skip = {os.path.realpath(place) for place in skip} | {"/proc", "/sys", "/dev"}

    def place(self, path: str) -> str:
        return os.path.join(self.root, path) if path else self.root

    def split(self, path: str) -> tuple[str, list[str]]:
        """The top folder's place and the names below it. Raises ValueError for what is not ours to touch."""
        place = self.place(path)
        top = next((top for top in map(self.place, self.tops) if is_within(place, top)), None)
        names = place.removeprefix(os.path.join(top or "", "")).split("/")
        if top is None or "\0" in path or not {"", ".", ".."}.isdisjoint(names):
            raise ValueError("it is outside the workspace")
        if any(map(is_git, names)):
            raise ValueError("it is part of a .git")
        if any(is_within(place, skipped) and not is_within(top, skipped) for skipped in self.skip):
            raise ValueError("it is in jumar's own state folder")
        return top, names

    def excludes(self, folder: str) -> bool:
        """By its name and place alone."""
        name = os.path.basename(folder)
        return name in GENERATED_FOLDERS or is_git(name) or self.place(folder) in self.skip

    def is_ignored_build(self, folder: str) -> bool:
        """Reads the ignore files itself: running git would run what a repository's settings name."""
        if os.path.basename(folder) not in BUILD_FOLDERS:
            return False
        from pathspec import GitIgnoreSpec

        place = Path(self.place(folder))
        for base, file in _ignore_files(place, [self.place(top) for top in self.tops]):
            with contextlib.suppress(OSError, ToolError, ValueError), open_regular(file) as opened:
                spec = GitIgnoreSpec.from_lines(decode(opened.read(_MAX_IGNORE_BYTES)).splitlines())
                ignored = spec.check_file(f"{place.relative_to(base)}/").include
                if ignored is not None:
                    return ignored
        return False


def _ignore_files(place: Path, tops: Collection[str]) -> Iterator[tuple[Path, Path]]:
    """Each with the folder that its patterns start from, the one that decides first."""
    repository = next((folder for folder in place.parents if os.path.lexists(folder / ".git")), None)
    for folder in place.parents:
        yield folder, folder / ".gitignore"
        if folder == repository:
            yield folder, folder / ".git/info/exclude"
            return
        if repository is None and str(folder) in tops:
            return
