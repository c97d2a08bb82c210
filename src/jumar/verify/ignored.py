"""Which of a project's files its .gitignore files name. Git is not run: its settings could run code."""

from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from jumar.util.encoding import decode
from jumar.verify.runners.untrusted import read_beneath


class Ignored:
    """A set of paths from the root: those that builds and test runs write, and that nobody commits."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._specs: dict[PurePosixPath, GitIgnoreSpec] = {}

    def __contains__(self, path: str) -> bool:
        file = PurePosixPath(path)
        for folder in file.parents:  # the nearest rule decides
            ignored = self._spec(folder).check_file(str(file.relative_to(folder))).include
            if ignored is not None:
                return ignored
        return False

    def _spec(self, folder: PurePosixPath) -> GitIgnoreSpec:
        if folder not in self._specs:
            lines = decode(read_beneath(self._root, Path(folder, ".gitignore"))).splitlines()
            try:
                self._specs[folder] = GitIgnoreSpec.from_lines(lines)
            except ValueError:
                self._specs[folder] = GitIgnoreSpec([])
        return self._specs[folder]
