"""Python: pytest and unittest."""

import os
import re
import tomllib

from jumar.verify.ecosystems.base import Ecosystem, Launch, OutputReader
from jumar.verify.ecosystems.python.detect import detect
from jumar.verify.runners import printed
from jumar.verify.runners.probing import copy_probes, prepend

_DOCTEST = re.compile(r"(?m)^[ \t]*>>> .*(?:\n(?![ \t]*(?:$|\"\"\"|''')).*)*")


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
    detect=detect,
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
