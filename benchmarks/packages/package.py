"""A package of packages.toml, and its installed copy in the work directory."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

from registries import download

MAX_SECONDS = 1200
# What an installer needs to reach its registry. Nothing else of the caller's environment is passed on.
NETWORK_VARIABLES = re.compile(
    r"SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE|PIP_(CERT|INDEX_URL)|UV_DEFAULT_INDEX"
    r"|(?i:npm_config_registry|(https?|no)_proxy)"
)


class InvalidCase(Exception):
    """The package cannot serve as a case, for a reason that has nothing to do with jumar."""


@dataclass(frozen=True)
class Finished:
    """A command's result."""

    exit_code: int
    output: str
    seconds: float


@dataclass(frozen=True)
class Package:
    """One entry of packages.toml. docs/internals/formats.md describes the fields."""

    work: Path
    name: str
    set: str
    language: str
    source: str
    version: str
    install: list[str]
    test: str
    file: str = ""
    old: str = ""
    new: str = ""

    @property
    def project(self) -> Path:
        return self.work / self.name / "project"

    @property
    def home(self) -> Path:
        return self.work / self.name / "home"

    @property
    def environment(self) -> dict[str, str]:
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm",
        }

    def run(
        self, command: str, variables: dict[str, str] | None = None, limit: float = MAX_SECONDS
    ) -> Finished:
        """Run a shell command in the project, with the package's own home."""
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            process = subprocess.Popen(
                ["timeout", "--kill-after=5", str(limit), "bash", "-c", command],
                cwd=self.project,
                env=self.environment | (variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                process.wait()
            finally:
                process.send_signal(signal.SIGTERM)  # `timeout` leads its own group, which Ctrl-C misses
            seconds = time.perf_counter() - began
            output.seek(0)
            return Finished(process.returncode, output.read().decode(errors="replace"), seconds)

    def require(self, command: str, variables: dict[str, str] | None = None) -> Finished:
        """Run a command that must succeed."""
        finished = self.run(command, variables)
        if finished.exit_code:
            raise InvalidCase(f"`{command}` exited with {finished.exit_code}:\n{finished.output[-3000:]}")
        return finished

    def ensure_installed(self) -> None:
        """Download and install the package, unless the same recipe has already been followed."""
        stamp = self.work / self.name / "installed"
        recipe = repr((self.source, self.version, self.install))
        if stamp.exists() and stamp.read_text() == recipe:
            return
        print(f"Installing {self.name} {self.version}", file=sys.stderr)
        shutil.rmtree(stamp.parent, ignore_errors=True)
        self.project.mkdir(parents=True)
        self.home.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = benchmark\nemail = benchmark@example.com\n")
        network = {name: value for name, value in os.environ.items() if NETWORK_VARIABLES.fullmatch(name)}
        with tempfile.TemporaryDirectory() as directory:
            self.require(download(self.source, self.name, self.version, Path(directory), self.work), network)
        self.require("git init -q && git add -A && git commit -qm Release")
        for command in self.install:
            self.require(command, network)
        # Archives often leave out the .gitignore that covers installs and build output in a checkout.
        self.require("git ls-files --others --exclude-standard --directory | sed 's|^|/|' > .git/untracked")
        self.require("cat .git/untracked >> .git/info/exclude && git commit -qam Install --allow-empty")
        stamp.write_text(recipe)

    def reset(self, old: str = "", new: str = "") -> None:
        """Put the sources back as they were released, then replace `old` with `new` in the file to break."""
        self.require("git reset -q --hard && git clean -fdq")
        if old:
            text = self.read()
            broken = text.replace(old, new)
            if text.count(old) != 1 or broken.count(new) != 1:
                raise InvalidCase(f"The old and the new line must each occur once in {self.file}.")
            (self.project / self.file).write_bytes(broken.encode())
        time.sleep(1)  # Python's bytecode cache misses a same-sized change within one second

    def read(self) -> str:
        """The text of the file to break."""
        return (self.project / self.file).read_bytes().decode()


def load(file: Path, work: Path) -> list[Package]:
    return [Package(work, name, **fields) for name, fields in tomllib.loads(file.read_text()).items()]
