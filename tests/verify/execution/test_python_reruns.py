"""Running single tests, early stops, and the ways in which the probe gets to Python."""

import os
import py_compile
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from jumar.core.protocols.snapshots import FileState, Snapshot
from jumar.verify.ecosystems.python import ECOSYSTEM
from jumar.verify.execution.bytecode_cache import prepare_bytecode
from jumar.verify.execution.environment import keep_probes

SUITE = """
    import unittest
    class A(unittest.TestCase):
        def test_1(self): self.fail()
        def test_2(self): pass
"""
BOTH = {"test_a.py::A::test_1": "failed", "test_a.py::A::test_2": "passed"}


def rerun(checkout, command, ids):
    tests = [checkout.tests[name] for name in ids]
    selection = ECOSYSTEM.select(command, checkout.report, tests, SimpleNamespace(root=checkout.root))
    return checkout.check(selection.command, **selection.env)


@pytest.mark.parametrize(
    ("command", "test"),
    [
        ("pytest other && cd tests && pytest -p xdist -n 2", "tests/test_a.py::A::test_2"),
        ("python -m unittest discover other && python -m unittest discover tests", "test_a.A.test_2"),
    ],
)
def test_a_rerun_loads_and_runs_only_the_given_tests(checkout, command, test):
    checkout.write({"tests/test_a.py": SUITE, "other/test_c.py": SUITE.replace("self.fail()", "pass")})
    checkout.check(command.replace("-n 2", ""))
    checkout.write({"tests/test_b.py": "raise ImportError"})
    assert rerun(checkout, command, [test]) == {test: "passed"}
    assert checkout.exit_code == 0


def test_a_rerun_takes_hundreds_of_ids_as_text(checkout):
    names = "[f'{n} $(touch x) \\'::[ #2' + 'long' * n for n in range(250)]"
    checkout.write({"test_a.py": f"import pytest\n@pytest.mark.parametrize('a', {names})\ndef test(a): pass"})
    ids = list(checkout.check("pytest"))[1:]
    assert list(rerun(checkout, "pytest", ids)) == ids


@pytest.mark.parametrize(
    ("command", "more", "partial"),
    [
        ("pytest -x", "", True),
        ("pytest -x -k test_1", "", False),
        ("pytest", "import missing", True),
        ("python -m unittest -f", "", True),
        ("python -m unittest", "import missing", False),
        (
            "python -m unittest",
            "import os\n" + SUITE.replace("\n    ", "\n").replace("self.fail()", "os._exit(0)"),
            True,
        ),
    ],
)
def test_a_run_that_stops_early_says_so(checkout, command, more, partial):
    checkout.write({"test_a.py": SUITE, "test_b.py": more})
    checkout.check(command)
    assert checkout.report.partial is partial


def test_a_python_called_by_its_path_gives_results_though_pythonpath_is_replaced(checkout):
    command = f"PYTHONPATH=src {sys.executable} -m pytest -q"
    checkout.write({"test_a.py": SUITE, "run.sh": command})
    assert checkout.check("sh run.sh") == BOTH
    assert checkout.check(keep_probes(command)) == BOTH
    assert "test_a.py" in checkout.tests["test_a.py::A::test_1"].trace and "PASSED" not in checkout.output
    assert keep_probes("echo ' PYTHONPATH=a' MY_PYTHONPATH=b") == "echo ' PYTHONPATH=a' MY_PYTHONPATH=b"


def test_the_probe_gets_through_tox(checkout):
    checkout.needs("tox")
    settings = "skip_install = true\nsetenv = PYTHONPATH=src\ncommands = python -m unittest"
    checkout.write({"test_a.py": SUITE, "tox.ini": f"[testenv]\n{settings}"})
    statuses = checkout.check("tox -e py", VIRTUALENV_NO_SEED="1")
    assert statuses == {"test_a.A.test_1": "failed", "test_a.A.test_2": "passed"}


def test_doctest_by_itself(checkout):
    checkout.write(
        {"a.py": 'def f():\n    """\n    >>> 1\n    1\n    """\ndef g():\n    """\n    >>> 1\n    2\n    """'}
    )
    assert checkout.check("python -m doctest a.py") == {"a.f": "passed", "a.g": "failed"}
    assert "Expected:\n    2" in checkout.tests["a.g"].message and checkout.exit_code == 1


def test_bytecode_is_kept_only_from_the_first_run_and_for_the_same_source(checkout, tmp_path):
    checkout.write({"a.py": "print('old')", "b.py": "print('same')"})
    cache = tmp_path / "bytecode"
    cache.mkdir()
    while cache.stat().st_ctime_ns <= (checkout.root / "b.py").stat().st_ctime_ns:
        cache.touch()

    def run(script):
        states = {name: FileState(0o100644, (checkout.root / name).read_text()) for name in ("a.py", "b.py")}
        checkout.check(script, **prepare_bytecode(cache, checkout.root, Snapshot(states)))
        return checkout.output.split()

    assert run("PYTHONDONTWRITEBYTECODE= python -c 'import a, b'") == ["old", "same"]
    times = (checkout.root / "a.py").stat()
    checkout.write({"a.py": "print('new')"})
    os.utime(checkout.root / "a.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    (compiled,) = cache.rglob("b.*.pyc")
    assert run("python -c 'import a, b'") == ["new", "same"] and compiled.exists()
    compiled.write_bytes(compiled.read_bytes().replace(b"same", b"fake"))
    assert run("python -c 'import b'") == ["same"]


@pytest.mark.parametrize(("session_starts_after", "printed"), [(1, "cached"), (0, "source")])
def test_bytecode_in_the_projects_virtualenv_must_predate_the_session(
    checkout, session_starts_after, printed
):
    venv.create(checkout.root / ".venv", symlinks=True)
    module = next(checkout.root.glob(".venv/lib/*/site-packages")) / "installed.py"
    module.write_text("print('source')")
    compiled = Path(py_compile.compile(module, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP))
    compiled.write_bytes(compiled.read_bytes().replace(b"source", b"cached"))
    checkout.check(
        ".venv/bin/python -c 'import installed'",
        PYTHONPYCACHEPREFIX=str(checkout.directory / "bytecode"),
        JUMAR_CHECKED_FOLDER=str(checkout.root),
        JUMAR_SESSION_START=str(compiled.stat().st_ctime_ns + session_starts_after),
    )
    assert checkout.output.strip() == printed
