"""The benchmark's bugs, and the git repository that each one is repaired in."""

import hashlib
import re
import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "evidence"))

from cases import GIT, IGNORED, Files, Finished, InvalidCase, Library, Tree, source_paths  # noqa: E402
from cases import leave_the_network as leave_the_network  # noqa: E402

SETS = {"tuning": "seeded.toml", "held_out": "held_out.toml", "upstream": "upstream.toml"}
MAX_SUITE_SECONDS = 120
LEADING_VARIABLES = re.compile(r"(\w+=\S* )*")


class BugLibrary(Library):
    """A library with one environment for each `needs`, which may differ between its releases."""

    @property
    def installed(self) -> Tree:
        digest = hashlib.sha256(self.needs.encode()).hexdigest()[:8]
        return Tree.at(self.work / "environments" / f"{self.name}-{digest}")


@dataclass(frozen=True)
class Bug:
    """One entry of a case file. The header of seeded.toml describes the fields."""

    work: Path
    name: str
    set: str
    package: str
    release: str
    needs: str
    check: str
    edits: list[dict[str, str]]
    held_out: str
    origin: str = ""

    @property
    def library(self) -> Library:
        return BugLibrary(self.work, self.package, "Python", "pypi", self.release, self.needs, self.check)

    def install(self) -> None:
        self.library.install()
        self.library.fetch(self.release)

    def released(self) -> Files:
        files = self.library.files(self.release)
        return {path: content for path, content in files.items() if not path.endswith(".pyc")}

    def broken(self) -> Files:
        files = self.released()
        for edit in self.edits:
            content, old = files.get(edit["file"], b""), edit["old"].encode()
            if content.count(old) != 1:
                raise InvalidCase(f"{edit['old']!r} occurs {content.count(old)} times in {edit['file']}.")
            files[edit["file"]] = content.replace(old, edit["new"].encode())
        return files

    def prepare(self) -> Tree:
        """A repository whose only commit holds the bug. Neither history nor file times point to it."""
        tree = self.library.tree(self.name, self.broken())
        tree.require("find . -path ./.venv -prune -o -exec touch -t 202001010000 {} +")
        tree.require(f"git init -q && printf '%s\\n' {IGNORED} > .git/info/exclude")
        tree.require(f"git ls-files -oz -X .git/info/exclude | xargs -0 git add -f && {GIT} commit -qm Base")
        return tree

    def run_suite(self, tree: Tree) -> Finished:
        # Python's bytecode cache misses a same-sized change within one second.
        tree.require("find . -path ./.venv -prune -o -name '*.pyc' -exec rm {} +")
        return tree.run(self.check, limit=MAX_SUITE_SECONDS)

    def run_held_out(self, tree: Tree) -> Finished:
        test = tree.project / "test_held_out.py"
        test.write_text(self.held_out)
        variables = LEADING_VARIABLES.match(self.check).group()
        command = f"{variables}.venv/bin/python -m pytest -q -o addopts= {test.name}"
        finished = tree.run(command, limit=MAX_SUITE_SECONDS)
        test.unlink()
        return finished

    def validate(self) -> str:
        """Prove the case without jumar, and describe the package's size and the suite's time."""
        released = self.released()
        suite, held_out = self._outcomes(released)
        _expect("The release's suite", suite, 0)
        _expect("The held-out test on the release", held_out, 0)
        broken_suite, held_out = self._outcomes(self.broken())
        _expect("The suite with the bug", broken_suite, 1)
        _expect("The held-out test with the bug", held_out, 1)
        lines = sum(released[path].count(b"\n") for path in source_paths(released) if path.endswith(".py"))
        return f"{lines} lines, suite {suite.seconds:.1f} s ({broken_suite.seconds:.1f} s with the bug)"

    def _outcomes(self, files: Files) -> tuple[Finished, Finished]:
        tree = self.library.tree(f"{self.name}.validate", files)
        try:
            installed = re.sub(r"[-.]", "_", self.package) + "-*.dist-info"
            if tree.require(f"find .venv -iname '{installed}'").output:
                raise InvalidCase(f"`needs` installs a copy of {self.package} without the bug.")
            return self.run_suite(tree), self.run_held_out(tree)
        finally:
            shutil.rmtree(tree.project.parent)


def _expect(what: str, finished: Finished, exit_code: int) -> None:
    if finished.exit_code != exit_code:
        output = finished.output[-3000:]
        raise InvalidCase(f"{what} exited with {finished.exit_code}, not {exit_code}:\n{output}")


def load_bugs(work: Path, sets: list[str]) -> list[Bug]:
    bugs = []
    for set_name, file in SETS.items():
        if set_name in sets and (HERE / file).exists():
            entries = tomllib.loads((HERE / file).read_text())
            bugs += [Bug(work, name, set_name, **fields) for name, fields in entries.items()]
    return bugs
