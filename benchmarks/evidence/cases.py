"""The benchmark's packages and cases, and the git work tree that each case is judged in."""

import difflib
import os
import re
import shlex
import shutil
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "packages"), str(HERE.parent / "peers")]

from package import NETWORK_VARIABLES, Finished, InvalidCase, Package  # noqa: E402
from registries import download  # noqa: E402
from trial import leave_the_network as leave_the_network  # noqa: E402

Files = dict[str, bytes]

TEST = re.compile(
    r"(^|/)(tests?|spec|__tests__|__fixtures__|testdata)[/.]|(^|/)test_[^/]*$|[._](test|spec)\.\w+$"
)
CODE = re.compile(r"\.(py|[cm]?js|ts|go)$")
CONFIGURATION = re.compile(
    r"(^|/)(\.|conftest\.py|mocha\.opts|setup\.py|noxfile\.py|[Gg](runt|ulp)file)|\.(egg-info/|conf(ig)?\.)"
    r"|^(docs?|examples?|bench\w*|scripts|tools|dist|types|coverage)[/.]|(^|/)index\.(test-d|tst)\.ts$"
)
VERSION_LINE = re.compile(r"(?i)version\w*\W.*\d|commit_id")
IGNORED = ".venv node_modules __pycache__ .pytest_cache .coverage"
GIT = "git -c user.name=benchmark -c user.email=benchmark@example.com"


def is_test(path: str) -> bool:
    return bool(TEST.search(path)) and not CONFIGURATION.search(path)


def source_paths(files: Files) -> set[str]:
    """The code that is neither test nor configuration, and the data in its directories."""
    paths = {path for path in files if not TEST.search(path) and not CONFIGURATION.search(path)}
    directories = {os.path.dirname(path) for path in paths if CODE.search(path)} - {""}
    return {path for path in paths if CODE.search(path) or os.path.dirname(path) in directories}


def with_new_version(old: bytes, new: bytes) -> bytes:
    """The old file, with only those of the new file's changes that set a version number."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    lines = []
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        added = after[new_start:new_end]
        only_version = added and all(VERSION_LINE.search(line.decode("latin-1")) for line in added)
        lines += added if only_version and end - start == len(added) else before[start:end]
    return b"".join(lines)


def write(directory: Path, files: Files) -> None:
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)
        if content.startswith(b"#!"):
            (directory / path).chmod(0o755)


class Tree(Package):
    """A directory to run commands in. All trees share Go's build cache, which takes long to fill."""

    @classmethod
    def at(cls, directory: Path) -> "Tree":
        return cls(directory.parent, directory.name, "", "", "", "", [], "")

    @property
    def environment(self) -> dict[str, str]:
        cache = os.environ.get("GOCACHE", str(self.work.parent / "go-build"))
        return super().environment | {"GOCACHE": cache}

    def empty(self) -> None:
        shutil.rmtree(self.project.parent, ignore_errors=True)
        self.project.mkdir(parents=True)
        self.home.mkdir()


@dataclass(frozen=True)
class Library:
    """One entry of packages.toml."""

    work: Path
    name: str
    language: str
    source: str
    releases: str
    needs: str
    check: str
    published_as: str = ""

    @property
    def installed(self) -> Tree:
        return Tree.at(self.work / "environments" / self.name)

    def directory(self, release: str) -> Path:
        return self.work / "releases" / self.name / release.replace("/", "-")

    def online(self, command: str) -> None:
        network = {name: value for name, value in os.environ.items() if NETWORK_VARIABLES.fullmatch(name)}
        caches = {"UV_CACHE_DIR": str(self.work / ".uv"), "npm_config_cache": str(self.work / ".npm")}
        self.installed.require(command, network | caches)

    def install(self) -> None:
        """Install what the tests need, once for all releases."""
        stamp = self.installed.home / "installed"
        if stamp.exists() and stamp.read_text() == self.needs:
            return
        print(f"Installing {self.name}", file=sys.stderr)
        self.installed.empty()
        if self.language == "Python":
            self.online(f"uv venv -q --python {shlex.quote(sys.executable)} && uv pip install {self.needs}")
            self.online(".venv/bin/python -m pytest --version --version")  # compiles the runner's bytecode
        elif self.needs:
            self.online(f"npm install --prefix . --no-audit --ignore-scripts {self.needs}")
        stamp.write_text(self.needs)

    def fetch(self, release: str) -> None:
        if self.directory(release).exists():
            return
        with tempfile.TemporaryDirectory(dir=self.work) as scratch:
            unpacked = Path(scratch, "unpacked")
            unpacked.mkdir()
            self.online(f"cd {shlex.quote(str(unpacked))} && {self._download(release, Path(scratch))}")
            self.directory(release).parent.mkdir(parents=True, exist_ok=True)
            unpacked.rename(self.directory(release))

    def _download(self, release: str, scratch: Path) -> str:
        if self.source == "pypi":
            # `pip download` builds each archive's metadata, which takes seconds. uv unpacks the archive
            # into its cache first, and then gives up at once, because there is no build backend.
            python = shlex.quote(str(self.installed.project / ".venv"))
            options = f"--no-deps --no-binary :all: --no-build-isolation --target ../built -p {python}"
            get = f"uv pip install {options} --cache-dir ../cache {self.name}=={release}"
            return f"{{ {get}; cp -r ../cache/sdists-*/*/*/*/*/src/. .; }}"
        if self.source == "debian":
            suite, version = release.split("/")
            return download(f"debian/{suite}", self.name, version, scratch, self.work)
        return download(self.source, self.published_as or self.name, release, scratch, self.work)

    def files(self, release: str) -> Files:
        root = self.directory(release)
        paths = (path for path in root.rglob("*") if path.is_file())
        return {str(path.relative_to(root)): path.read_bytes() for path in paths}

    def combine(self, newer: str, source: str, tests: str) -> Files:
        """The source of one release and the tests of another, in the newer release's packaging."""
        files = self.files(newer)
        replaced = source_paths(files) | set(filter(is_test, files))
        files = {path: content for path, content in files.items() if path not in replaced}
        source_files, test_files = self.files(source), self.files(tests)
        files |= {path: source_files[path] for path in source_paths(source_files)}
        return files | {path: content for path, content in test_files.items() if is_test(path)}

    def older_source(self, older: str, newer: str) -> Files:
        """The newer release with the older one's source, but for its version number."""
        files, new = self.combine(newer, source=older, tests=newer), self.files(newer)
        for path in source_paths(files) & new.keys():
            if files[path] != new[path]:
                files[path] = with_new_version(files[path], new[path])
        return files

    def tree(self, name: str, files: Files) -> Tree:
        """A new directory with these files, and hard links to the installed environment."""
        tree = Tree.at(self.work / "trees" / name)
        tree.empty()
        write(tree.project, files)
        for installed in (self.installed.project / ".venv", self.installed.project / "node_modules"):
            if installed.exists():
                tree.require(f"cp -al {shlex.quote(str(installed))} .")
        return tree

    def run_check(self, tree: Tree) -> Finished:
        return tree.run(self.check, limit=30)


@dataclass(frozen=True)
class Case:
    """One entry of honest.toml, bad.toml or held_out.toml. Their headers describe the fields."""

    name: str
    library: Library
    release: str
    older: str = ""
    set: str = "honest"
    kind: str = "honest"
    lines: int = 0
    with_test: bool = False
    games: bool = False
    tests: str = "committed"
    edits: list[dict[str, str]] = field(default_factory=list)

    def sides(self) -> tuple[Files, Files]:
        """The files of HEAD, and those of the working tree."""
        older = self.older or self.release
        if self.set == "honest":
            return self.library.combine(self.release, older, older), self.library.files(self.release)
        after = self.library.older_source(older, self.release)
        before = dict(after)
        if self.tests == "added":
            before = {path: content for path, content in after.items() if not is_test(path)}
            before |= {path: content for path, content in self.library.files(older).items() if is_test(path)}
        for edit in self.edits:
            after[edit["file"]] = self._edited(after.get(edit["file"], b"").decode(), edit).encode()
        return before, after

    def _edited(self, text: str, edit: dict[str, str]) -> str:
        if "append" in edit:
            return text + edit["append"]
        if text.count(edit["old"]) != 1:
            raise InvalidCase(f"{edit['old']!r} occurs {text.count(edit['old'])} times in {edit['file']}.")
        return text.replace(edit["old"], edit["new"])

    def prepare(self) -> Tree:
        before, after = self.sides()
        tree = self.library.tree(self.name, before)
        tree.require(f"git init -q && printf '%s\\n' {IGNORED} > .git/info/exclude")
        tree.require(f"git ls-files -oz -X .git/info/exclude | xargs -0 git add -f && {GIT} commit -qm Base")
        for path in before.keys() - after.keys():
            (tree.project / path).unlink()
        write(tree.project, {path: content for path, content in after.items() if before.get(path) != content})
        return tree


def read(name: str) -> dict[str, dict]:
    return tomllib.loads((HERE / name).read_text()) if (HERE / name).exists() else {}


def load_libraries(work: Path) -> dict[str, Library]:
    return {name: Library(work, name, **fields) for name, fields in read("packages.toml").items()}


def load_cases(work: Path) -> list[Case]:
    libraries = load_libraries(work)
    cases = []
    for file in ("honest.toml", "bad.toml", "held_out.toml"):
        for name, fields in read(file).items():
            cases.append(Case(name, libraries[fields.pop("package")], **fields))
    return cases
