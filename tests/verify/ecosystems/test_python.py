"""What the Python record makes of a project's files. Nothing here runs a test runner."""

import base64
import hashlib
import shutil
from types import SimpleNamespace

import pytest

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.util.errors import UsageError
from jumar.verify.ecosystems import open_project
from jumar.verify.ecosystems.base import DetectionStrength
from jumar.verify.ecosystems.python import ECOSYSTEM
from jumar.verify.protection.check_files import find_check_files
from support.runs import write

SITE = ".venv/lib/python3.11/site-packages"
PYTEST_STYLE = {"tests/test_a.py": "def test_a(): pass"}
UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
VENV = {".venv/bin/python": "", ".venv/pyvenv.cfg": "", f"{SITE}/pytest/a": "", f"{SITE}/pip/a": ""}
CRASH = f'Traceback:\n  File "/work/{SITE}/_pytest/main.py", line 1\nAttributeError: __spec__'
NOXFILE = """
import nox
OPTIONS = ["-W", "error"]
def run_tests(session, marker="not slow"):
    arguments = ["--cov=a", f"--junitxml={session.name}.xml"]
    arguments.extend(session.posargs or ["tests"])
    if sys.platform == "win32":
        arguments.append("--windows")
    session.run("python", *OPTIONS, "-m", "pytest", "-m", marker, *arguments, env={"A": "1", "B": unknown()})
@nox.session
def lint(session):
    session.run("ruff", "check")
@nox.session(python=["3.11"], name="tests")
def all_of_them(session):
    session.install(".")
    run_tests(session)
    session.run("coverage", "report")
"""


@pytest.fixture
def open_files(project, tmp_path):
    programs = tmp_path / "system/bin"
    write(programs, {"python": "", "poetry": ""})
    for program in programs.iterdir():
        program.chmod(0o755)

    def open_files(files, **variables):
        write(project, files)
        workspace = SimpleNamespace(
            root=project,
            environment={"HOME": str(tmp_path / "home"), **variables},
            which=lambda name: shutil.which(name, path=programs),
            resolve=project.joinpath,
            open=lambda path: path.open("rb"),
        )
        return open_project(workspace)

    return open_files


def tox(settings):
    return {"tox.ini": f"[tox]\nenvlist = lint, py3{{10-12}}-{{fast,slow}}\n[testenv]\n{settings}"}


@pytest.mark.parametrize(
    ("files", "command", "source"),
    [
        (
            tox("commands = pytest --doctest-modules"),
            "python -m pytest --doctest-modules",
            "tox.ini [testenv]",
        ),
        (
            tox(
                "setenv =\n A=b c\n COVERAGE_FILE=x\ncommands =\n flake8\n"
                " - coverage run --source a -m django test --settings=t.s {posargs}\n coverage xml"
            ),
            "A='b c' python -m django test --settings=t.s",
            "tox.ini [testenv]",
        ),
        (
            tox("changedir = .tox\ncommands = py.test -xq {env_site_packages_dir}/a {tox_root}/tests")
            | {"src/a/b.py": ""},
            "PYTHONPATH=src:$PYTHONPATH python -m pytest -q src/a tests",
            "tox.ini [testenv]",
        ),
        (
            tox("changedir = tests\nsetenv = DATA={toxinidir}/d\ncommands = {envpython} -m unittest -f")
            | VENV
            | PYTEST_STYLE,
            'cd tests && DATA="$OLDPWD"/d PYTHONPATH=..:$PYTHONPATH ../.venv/bin/python -m unittest',
            "tox.ini [testenv]",
        ),
        (
            tox(
                "commands =\n py310: pytest old\n py311-!slow: pytest \\\n"
                "  {[base]more} {posargs:-n auto new} # why\n[base]\nmore = --cov a --maxfail 2"
            )
            | VENV,
            ".venv/bin/python -m pytest new",
            "tox.ini [testenv]",
        ),
        (
            tox("commands = pytest -n2 --basetemp {envtmpdir} -k '$(a); b'") | VENV | {f"{SITE}/xdist/a": ""},
            ".venv/bin/python -m pytest -n2 -k '$(a); b'",
            "tox.ini [testenv]",
        ),
        (
            {
                "setup.cfg": b"\xef\xbb\xbf[tox:tox]\r\n[testenv]\r\n"
                b"commands =\r\n  pytest a\r\n  python -m doctest README\r\n"
            },
            "python -m pytest a && python -m doctest README",
            "setup.cfg [testenv]",
        ),
        (
            {
                "tox.toml": "[env_run_base]\n"
                'commands = [["pytest", {replace = "posargs", default = ["a", "b"], extend = true}]]'
            },
            "python -m pytest a b",
            "tox.toml [env_run_base]",
        ),
        (
            {"pyproject.toml": '[tool.tox]\nlegacy_tox_ini = "[testenv]\\ncommands = pytest a"'},
            "python -m pytest a",
            "pyproject.toml [testenv]",
        ),
        (tox("commands = pytest --mypy a") | VENV, ".venv/bin/python -m pytest a", "tox.ini [testenv]"),
        (
            {"noxfile.py": NOXFILE},
            "A=1 python -W error -m pytest -m 'not slow' tests",
            "noxfile.py session tests",
        ),
        (
            {
                "hatch.toml": '[envs.default.scripts]\nrun = "coverage run -m pytest {args:tests}"\n'
                'test = ["run -v", "- coverage xml"]'
            },
            "python -m pytest tests -v",
            "hatch.toml [envs.default] test",
        ),
        (
            {"pyproject.toml": '[tool.hatch.envs.hatch-test]\nextra-args = ["-s"]'},
            "python -m pytest -s tests",
            "pyproject.toml [tool.hatch.envs.hatch-test] run",
        ),
        (
            {
                "pyproject.toml": '[tool.pdm.scripts]\na = {cmd = ["pytest", "b c"], env = {A = "1"}}\n'
                'test = {composite = ["ruff .", "a"]}'
            },
            "A=1 python -m pytest 'b c'",
            "pyproject.toml [tool.pdm.scripts] test",
        ),
        (
            {"pyproject.toml": '[tool.poe.tasks]\ntest = "mypy && uv run --group t pytest t/*.py"'},
            "python -m pytest t/*.py",
            "pyproject.toml [tool.poe.tasks] test",
        ),
        (
            {"pytest.ini": "[pytest]\naddopts = -x"} | PYTEST_STYLE,
            "python -m pytest -q --maxfail=0",
            "pytest.ini",
        ),
        ({"manage.py": "", "a/tests.py": UNITTEST}, "python manage.py test", "manage.py"),
        (
            {"web/manage.py": "", "web/a/tests.py": UNITTEST},
            "cd web && python manage.py test",
            "web/manage.py",
        ),
        ({"runtests.py": "", "tests/test_a.py": UNITTEST}, "python runtests.py", "runtests.py"),
        (
            {"setup.py": "console_scripts"} | VENV | PYTEST_STYLE,
            'PATH="$PWD"/.venv/bin:"$PATH" python -m pytest -q',
            "the test files",
        ),
    ],
)
def test_a_declared_command_is_found(open_files, files, command, source):
    (found,) = ECOSYSTEM.detect(open_files(files))
    assert (found.command, found.source, found.strength) == (command, source, DetectionStrength.DECLARED)


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (PYTEST_STYLE, "python -m pytest -q"),
        ({"setup.py": "", "tests/__init__.py": "", "tests/test_a.py": UNITTEST}, "python -m unittest"),
        ({"tests/test_a.py": UNITTEST}, "python -m unittest discover -s tests"),
        ({"a_test.py": UNITTEST}, "python -m unittest discover -p '*test*.py'"),
        ({"src/a/__init__.py": "", "test_a.py": UNITTEST}, "PYTHONPATH=src:$PYTHONPATH python -m unittest"),
        (
            {"tests/settings.py": "SECRET_KEY = 1", "tests/test_a.py": UNITTEST},
            "python -m django test --settings=tests.settings",
        ),
        (
            {".tox/py311/bin/python": "", ".tox/py311/lib/python3.11/site-packages/pytest/a": ""}
            | PYTEST_STYLE,
            ".tox/py311/bin/python -m pytest -q",
        ),
        *(
            (odd | PYTEST_STYLE, "python -m pytest -q")
            for odd in [
                tox("commands = nosetests"),
                tox("commands = python missing_test.py"),
                tox("commands = pytest {envtmpdir}/copy"),
                tox("commands = pytest 'unclosed"),
                tox("commands = pytest " + "{[testenv]commands}" * 500),
                {
                    "tox.ini": "[tox]\nenvlist = "
                    + "{a,b,1-999}" * 900
                    + "\n[testenv]\ncommands = "
                    + "a," * 9000
                },
                {"tox.ini": "no section"},
                {
                    "tox.toml": "env_list = 1\nenv = 2\n"
                    '[env_run_base]\nset_env = 3\ncommands = [4, {replace = "ref", of = 5}]'
                },
                {"noxfile.py": "def f(:"},
                {"noxfile.py": "@session\ndef tests(s):\n    tests(s)\n    tests(s)"},
                {
                    "hatch.toml": "[envs.default.scripts]\n"
                    + "\n".join(f"{name} = {list('abcdefg') * 9}" for name in ["test", *"abcdefg"])
                },
                {"hatch.toml": "envs = [1]"},
            ]
        ),
    ],
)
def test_otherwise_the_files_decide(open_files, files, command):
    (found,) = ECOSYSTEM.detect(open_files(files))
    assert (found.command, found.strength) == (command, DetectionStrength.GUESS)


@pytest.mark.parametrize(
    ("directory", "start"),
    [
        (".cache/pypoetry/virtualenvs/a-{digest}-py3.11", "poetry run python"),
        (".local/share/hatch/env/virtual/a/{digest}/hatch-test.py3.11", "{directory}/bin/python"),
        ("active", "{directory}/bin/python"),
        (".cache/pypoetry/virtualenvs/another-12345678-py3.11", "python"),
    ],
)
def test_an_environment_outside_the_project_is_found(open_files, project, tmp_path, directory, start):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project)).digest()).decode()[:8]
    directory = tmp_path / "home" / directory.format(digest=digest)
    write(directory, {"bin/python": "", "lib/python3.11/site-packages/a.pth": f"{project}/src\n"})
    opened = open_files({"src/a.py": ""} | PYTEST_STYLE, VIRTUAL_ENV=str(tmp_path / "home/active"))
    (found,) = ECOSYSTEM.detect(opened)
    path = "PYTHONPATH=src:$PYTHONPATH " if start == "python" else ""
    assert found.command == f"{path}{start.format(directory=directory)} -m pytest -q"


@pytest.mark.parametrize(
    ("check", "files", "setup"),
    [
        ("tox -e py", tox("commands = sh ci/go.sh\n[testenv:lint]\ncommands = sh ci/lint.sh"), {"ci/go.sh"}),
        (
            "uv run --no-sync python -m tox -c ci/t.ini",
            {"ci/t.ini": "[testenv]\ncommands = sh ci/go.sh"},
            {"ci/t.ini", "ci/go.sh"},
        ),
        (
            "nox -s a",
            {"noxfile.py": "@nox.session\ndef a(s): s.run('sh', 'ci/go.sh')"},
            {"noxfile.py", "ci/go.sh"},
        ),
        ("hatch run t:a", {"hatch.toml": '[envs.t.scripts]\na = "b"\nb = "sh ci/go.sh"'}, {"ci/go.sh"}),
        (
            "pdm test",
            {"pyproject.toml": '[tool.pdm.scripts]\npre_test = "sh ci/go.sh"\ntest = "pytest"'},
            {"ci/go.sh"},
        ),
        ("poetry run poe a", {"pyproject.toml": '[tool.poe.tasks]\na.shell = "sh ci/go.sh"'}, {"ci/go.sh"}),
        (
            "coverage run --source a runtests.py",
            {"runtests.py": "import unittest"},
            {".coveragerc", "runtests.py"},
        ),
        ("cd a && pytest -c own.ini -p hooks", {"a/hooks.py": "pass"}, {"a/own.ini", "a/hooks.py"}),
        ("pytest -c pyproject.toml", {}, set()),
        (
            "python -m django test --settings=a.test_settings",
            {"a/test_settings.py": "A = 1"},
            {"a/test_settings.py"},
        ),
        ("django-admin test --settings site.settings", {"site/settings.py": "A = 1"}, set()),
        ("python -m; hatch run; pdm; uv run; tox -e; coverage run", {}, {".coveragerc"}),
    ],
)
def test_what_a_tool_runs_in_turn_is_setup(check, files, setup):
    files = files | {"ci/go.sh": "pytest", "ci/lint.sh": "ruff"}
    assert find_check_files(check, lambda path: files.get(path, ""), list(files)).setup_files == setup


@pytest.mark.parametrize(
    ("file", "text", "matters"),
    [
        ("tox.ini", "[testenv]\ncommands = {[base]a}\n[base]\na = OLD", True),
        ("tox.ini", "[tox]\nenvlist = OLD", True),
        ("tox.ini", "[flake8]\nignore = OLD", False),
        ("pyproject.toml", '[tool.pdm.scripts]\ntest = "OLD"', True),
        ("pyproject.toml", '[tool.poe.tasks]\ntest = "OLD"', True),
        ("pyproject.toml", '[tool.hatch.envs.default]\ndependencies = ["OLD"]', False),
        ("hatch.toml", '[envs.hatch-test]\ndefault-args = ["OLD"]', True),
    ],
)
def test_only_some_settings_decide_how_tests_run(file, text, matters):
    section = ECOSYSTEM.setup_sections[file]
    assert (section(text) != section(text.replace("OLD", "NEW"))) is matters


def load_error(message):
    report = TestReport("pytest", (TestResult("t.py", "failed", "t.py", message, load_error=True),))
    return CheckRun(2, message, 1, report)


def printed(output):
    return CheckRun(1, output, 1)


PACKAGE = {
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["PyYAML>=5"]\n'
    'optional-dependencies.tests = ["pytest-cov"]'
}
PIP = ".venv/bin/python -m pip install"


@pytest.mark.parametrize(
    ("check", "run", "files", "fix"),
    [
        ("pytest", printed("python: No module named pytest"), {}, f"`{PIP} pytest`"),
        (
            "pytest",
            load_error("No module named 'yaml'"),
            PACKAGE | {"uv.lock": ""},
            "`uv sync --extra tests`",
        ),
        ("pytest", load_error("No module named 'six'"), {"poetry.lock": 'name = "six"'}, "`poetry install`"),
        (
            "pytest",
            load_error("No module named 'six'"),
            {"requirements/dev.txt": "six==1"},
            f"`{PIP} -r requirements/dev.txt`",
        ),
        (
            "pytest",
            load_error("No module named 'six'"),
            {"setup.py": "setup(install_requires=['six'])"},
            f"`{PIP} -e . six`",
        ),
        (
            "pytest",
            load_error("No module named 'shop'"),
            PACKAGE | {"src/shop/__init__.py": ""},
            "-e '.[tests]'`",
        ),
        (
            "pytest",
            printed("pytest: error: unrecognized arguments: --cov=a"),
            PACKAGE,
            f"`{PIP} -e '.[tests]'`",
        ),
        (
            "poetry run pytest",
            printed("Creating virtualenv a\nCommand not found: pytest"),
            {},
            "`poetry install`",
        ),
        (
            "python -m unittest",
            load_error("but settings are not configured."),
            tox("commands = django-admin test"),
            "-m django test`",
        ),
        (
            "tox -e py",
            printed("ERROR: No matching distribution found"),
            tox("commands = pytest a"),
            "-m pytest a`",
        ),
        ("pytest", load_error("PackageNotFoundError: shop"), PACKAGE, "-e '.[tests]'`"),
        ("pytest", load_error("No module named 'yamll'"), PACKAGE, None),
        ("pytest", load_error("No module named 'yaml.nothing'"), PACKAGE, None),
        ("pytest", load_error("No module named 'shop'"), PACKAGE | {"uv.lock": 'name = "shop"'}, None),
        ("pytest", load_error("No module named 'shop.new'"), PACKAGE | {"src/shop/__init__.py": ""}, None),
        ("pytest", load_error("ImportError: cannot import name 'new' from 'shop'"), PACKAGE, None),
        (
            "pytest",
            load_error("No module named 'yaml'\nDuring handling of the above exception"),
            PACKAGE,
            None,
        ),
        ("pytest", printed(CRASH), PACKAGE, "a version of pytest"),
        ("pytest", printed(f'{CRASH}\n  File "/work/shop/plugin.py", line 1'), PACKAGE, None),
        ("pytest", load_error("SyntaxError: invalid syntax"), PACKAGE, None),
    ],
)
def test_a_setup_problem_is_told_from_a_bug_in_the_code(open_files, check, run, files, fix):
    problem = ECOSYSTEM.diagnose(check, run, open_files(VENV | files))
    assert fix in problem.fix if fix else problem is None


def test_a_module_named_test_is_a_test_only_if_it_holds_some(open_files):
    files = {"web/test.py": "class Client: pass", "web/testing.py": "", "shop/test.py": UNITTEST}
    assert open_files(files).test_files == []
    assert find_check_files("pytest", lambda path: files.get(path, ""), list(files)).test_files == {
        "shop/test.py"
    }


async def test_a_pyproject_that_does_not_parse_is_named(workspace, project):
    write(project, PYTEST_STYLE | {"pyproject.toml": "[tool.pdm.scripts]\ntest = pytest"})
    with pytest.raises(UsageError, match=r"pyproject.toml cannot be read .*line 2"):
        list(ECOSYSTEM.detect(open_project(workspace)))


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"test.py": UNITTEST}, "python -m unittest"),
        ({"test.py": UNITTEST} | VENV, ".venv/bin/python -m pytest test.py"),
        ({"test.py": f"{UNITTEST}def test_b(): pass"}, "python -m pytest test.py"),
    ],
)
def test_unittest_stands_in_for_a_missing_pytest_if_it_runs_the_same_tests(open_files, files, command):
    (found,) = ECOSYSTEM.detect(open_files(tox("commands = pytest test.py") | files))
    assert found.command == command
