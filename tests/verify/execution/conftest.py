import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from jumar.verify.execution.environment import instrument
from jumar.verify.execution.results import read_results
from support.programs import usable

SAMPLES = Path(__file__).parent / "samples"


class Checkout:
    """A directory in which real checks run, with a home and an environment of its own."""

    def __init__(self, directory):
        self.directory = directory
        self.root = directory / "my project"
        self.root.mkdir()
        (directory / "home").mkdir()
        self.environ = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(directory / "home"),
            "LANG": "C.UTF-8",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "npm_config_update_notifier": "false",
        }

    def needs(self, program):
        if not usable(program):
            pytest.skip(f"{program} is not on PATH")

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def copy_sample(self, name):
        shutil.copytree(SAMPLES / name, self.root, dirs_exist_ok=True)

    def files(self):
        return {path for path in self.root.rglob("*") if path.is_file()}

    def check(self, command, **variables):
        scratch = Path(tempfile.mkdtemp(prefix="scratch ", dir=self.directory))
        environ = self.environ | variables
        before = self.files()
        with open(self.directory / "output", "wb") as output:
            self.exit_code = subprocess.run(
                ["bash", "-c", command],
                cwd=self.root,
                env=environ | instrument(command, self.root, scratch, environ),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=240,
            ).returncode
        self.output = (self.directory / "output").read_text(errors="replace")
        print(self.output)
        self.written = sorted(self.files() - before)
        return self._keep(read_results(self.root, scratch, self.directory / "output", self.written))

    def read(self, output=b"", written=()):
        """Read what a command printed and wrote, with `self.scratch` as it stands."""
        (self.directory / "output").write_bytes(output)
        return self._keep(read_results(self.root, self.scratch, self.directory / "output", written))

    def replay(self, sample):
        return self.read((SAMPLES / sample).read_bytes())

    @property
    def scratch(self):
        (self.directory / "scratch").mkdir(exist_ok=True)
        return self.directory / "scratch"

    def _keep(self, report):
        self.report = report
        self.tests = {test.id: test for test in report.tests} if report else {}
        return report and {test.id: test.status for test in report.tests}


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)
