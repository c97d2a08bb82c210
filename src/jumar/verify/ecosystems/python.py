"""Python: pytest and unittest."""

import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator
from pathlib import PurePosixPath

from jumar.verify.ecosystems.base import Candidate, Ecosystem, Launch, OutputReader, Strength
from jumar.verify.ecosystems.project import Project
from jumar.verify.runners import printed
from jumar.verify.runners.probing import copy_probes, prepend

_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py")
_PYTEST_SECTION = re.compile(r"(?m)^\[(tool[.:])?pytest\b")
_PYTEST_STYLE = re.compile(
    r"(?m)^(async )?def test|^[ \t]*(import|from) pytest|^class Test\w*(\((object)?\))?:"
)
_DOCTEST = re.compile(r"(?m)^[ \t]*>>> .*(?:\n(?![ \t]*(?:$|\"\"\"|''')).*)*")


def _detect(project: Project) -> Iterator[Candidate]:
    tests = [
        path
        for path in project.test_files
        if re.fullmatch(r"test.*\.py|.*_test\.py", PurePosixPath(path).name)
    ]
    if tests:
        is_package = any(project.read(name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))
        yield Candidate(
            _python_check(project, tests),
            "the test files",
            Strength.DECLARED if is_package else Strength.GUESS,
        )


def _python_check(project: Project, tests: list[str]) -> str:
    own = [
        f"{name}/bin/python" for name in (".venv", "venv") if (project.root / name / "bin/python").exists()
    ]
    active = ["python"] if "VIRTUAL_ENV" in project.environment and project.which("python") else []
    usual = [name for name in ("python", "python3") if project.which(name)]
    python = shlex.quote([*own, *active, *usual, sys.executable][0])
    settings = "\n".join(project.read(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    is_set_up = _PYTEST_SECTION.search(settings) or any(
        (project.root / name).exists() for name in _PYTEST_FILES
    )
    if (project.root / "manage.py").exists() and not is_set_up and "pytest" not in settings:
        return f"{python} manage.py test"
    # Or the tests would find no package, or an installed release of it that no change reaches.
    if any(project.root.glob("src/*/__init__.py")) and not (project.root / "src/__init__.py").exists():
        python = f"PYTHONPATH=src:$PYTHONPATH {python}"
    if is_set_up or any(_PYTEST_STYLE.search(project.read(path)) for path in tests):
        return f"{python} -m pytest -q"
    # unittest needs no install, but only looks into packages, and only for test*.py.
    folders = {PurePosixPath(path).parent for path in tests}
    names = [PurePosixPath(path).name for path in tests]
    pattern = "" if all(name.startswith("test") for name in names) else " -p '*test*.py'"
    below = [place for folder in folders for place in (folder, *folder.parents) if place.name]
    if all((project.root / place / "__init__.py").exists() for place in below):
        return f"{python} -m unittest{pattern and ' discover' + pattern}"
    if len(folders) == 1:
        return f"{python} -m unittest discover -s {shlex.quote(str(folders.pop()))}{pattern}"
    return f"{python} -m pytest -q"


def _pyproject(text: str) -> object:
    tools = tomllib.loads(text).get("tool", {})
    return [tools.get(name) for name in ("pytest", "tox")]


def _ini(text: str) -> object:
    return [part.strip() for part in re.findall(r"(?ms)^\[(?:tool:pytest|pytest|testenv).*?(?=^\[|\Z)", text)]


def _instrument(launch: Launch) -> dict[str, str]:
    folder = launch.scratch / "python"
    package = copy_probes("python", folder / "_jumar_probe")
    (package / "sitecustomize.py").rename(folder / "sitecustomize.py")
    return {
        "PYTHONPATH": prepend(str(folder), launch.environ.get("PYTHONPATH"), os.pathsep),
        "PYTHONDONTWRITEBYTECODE": "1",
    }


ECOSYSTEM = Ecosystem(
    name="python",
    suffixes=(".py",),
    detect=_detect,
    test_globs=("test_*.py", "*_test.py", "tests.py", "test.py"),
    setup_globs=(
        "conftest.py",
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "sitecustomize.py",
        "usercustomize.py",
        "**/sitecustomize/__init__.py",
        "**/usercustomize/__init__.py",
        "*.pth",
        "**/*.dist-info/entry_points.txt",
        "**/*.egg-info/entry_points.txt",
        "noxfile.py",
    ),
    setup_sections={"pyproject.toml": _pyproject, "setup.cfg": _ini, "tox.ini": _ini},
    installed_runners=(
        *(f"lib/python*/site-packages/{name}" for name in ("*.pth", "sitecustomize.py", "usercustomize.py")),
        *(f"lib/python*/site-packages/{name}/**/*.py" for name in ("pytest", "_pytest", "pluggy")),
        "bin/pytest",
        "bin/python*",
    ),
    inline_tests={".py": lambda text: "\n".join(_DOCTEST.findall(text))},
    instrument=_instrument,
    readers=(
        OutputReader(printed.PYTEST_SIGN, printed.read_pytest, fallback=True),
        OutputReader(printed.UNITTEST_SIGN, printed.read_unittest, fallback=True),
    ),
)
