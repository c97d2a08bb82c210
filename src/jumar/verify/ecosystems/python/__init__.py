"""Python: pytest, unittest, Django's runner and doctests, and the tools that declare how to run them."""

import re

from jumar.verify.ecosystems.base import Ecosystem, OutputReader
from jumar.verify.ecosystems.python.detect import PYTEST_FILES, detect
from jumar.verify.ecosystems.python.diagnose import diagnose
from jumar.verify.ecosystems.python.expand import SETUP_SECTIONS, expand
from jumar.verify.ecosystems.python.library_modules import library_modules
from jumar.verify.ecosystems.python.probing import instrument, select
from jumar.verify.runners import printed

_DOCTEST = re.compile(r"(?m)^[ \t]*>>> .*(?:\n(?![ \t]*(?:$|\"\"\"|''')).*)*")


ECOSYSTEM = Ecosystem(
    name="python",
    suffixes=(".py",),
    detect=detect,
    test_globs=("test_*.py", "*_test.py", "tests.py", "/test.py"),
    not_tests=library_modules,
    setup_globs=(
        "conftest.py",
        *PYTEST_FILES,
        "sitecustomize.py",
        "usercustomize.py",
        "**/sitecustomize/__init__.py",
        "**/usercustomize/__init__.py",
        "*.pth",
        "**/*.dist-info/entry_points.txt",
        "**/*.egg-info/entry_points.txt",
        "noxfile.py",
        "tox.toml",
        "poetry.toml",
    ),
    setup_sections=SETUP_SECTIONS,
    installed_runners=(
        *(f"lib/python*/site-packages/{name}" for name in ("*.pth", "sitecustomize.py", "usercustomize.py")),
        *(f"lib/python*/site-packages/{name}/**/*.py" for name in ("pytest", "_pytest", "pluggy")),
        "bin/pytest",
        "bin/python*",
    ),
    inline_tests={".py": lambda text: "\n".join(_DOCTEST.findall(text))},
    expand=expand,
    instrument=instrument,
    select=select,
    diagnose=diagnose,
    readers=(
        OutputReader(printed.PYTEST_SIGN, printed.read_pytest, fallback=True),
        OutputReader(printed.UNITTEST_SIGN, printed.read_unittest, fallback=True),
    ),
)
