"""Running tests once more without root, whose rights hide bugs that every real user would meet."""

import contextlib
import ctypes
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from jumar.workspace.environment import PACKAGE_DIR

TESTS = Path(__file__).resolve().parents[1]
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@contextlib.contextmanager
def without_root_powers():
    """Modes do not bind root, so this thread, and those that it starts, go without root's powers."""
    if os.geteuid() != 0:
        yield
        return
    libc = ctypes.CDLL(None)
    header, powers = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, powers) == 0
    effective, powers[0] = powers[0], 0
    assert libc.capset(header, powers) == 0
    try:
        yield
    finally:
        powers[0] = effective
        assert libc.capset(header, powers) == 0


def rerun_as_ordinary_user(*tests):
    """Run these tests, named from the tests' directory, as `nobody`, from a copy that it can read."""
    if os.geteuid() != 0:
        pytest.skip("these tests are already running as an ordinary user")
    try:
        user = pwd.getpwnam("nobody")
    except KeyError:
        pytest.skip("there is no user named nobody")
    with tempfile.TemporaryDirectory(prefix="ordinary-") as name:
        home = Path(name)
        shutil.copytree(PACKAGE_DIR, home / "src/jumar")
        shutil.copytree(TESTS / "support", home / "tests/support")
        for file in {"conftest.py", *(test.partition("::")[0] for test in tests)}:
            (home / "tests" / file).parent.mkdir(exist_ok=True)
            shutil.copy(TESTS / file, home / "tests" / file)
        shutil.copy(TESTS.parent / "pyproject.toml", home)
        for path in (home, *home.rglob("*")):
            os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)
        libraries = [entry for entry in sys.path if entry.endswith("-packages")]
        env = {
            "PATH": _SYSTEM_PATH,
            "HOME": name,
            "LANG": "C.UTF-8",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": os.pathsep.join([f"{name}/src", *libraries]),
        }

        def run(*argv):
            who = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            return subprocess.run(argv, cwd=home, env=env, capture_output=True, text=True, **who)

        options = ["-q", "-p", "anyio.pytest_plugin", f"--basetemp={name}/tmp"]
        result = run(_usable_python(run), "-m", "pytest", *options, *(f"tests/{test}" for test in tests))
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout + result.stderr


def _usable_python(run):
    """This Python may live under /root. Another of the same version can use its libraries."""
    same_version = shutil.which("python{}.{}".format(*sys.version_info), path=_SYSTEM_PATH)
    for python in filter(None, (sys.executable, same_version)):
        try:
            if run(python, "-c", "import msgspec").returncode == 0:
                return python
        except (OSError, subprocess.SubprocessError):
            continue
    pytest.skip("nobody cannot run a Python that has the test libraries")
