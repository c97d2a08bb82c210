"""Python: pytest, unittest, Django's runner and doctests, and the tools that declare how to run them."""

import re
from functools import partial

from jumar.verify.ecosystems.base import Ecosystem, OutputReader
from jumar.verify.ecosystems.parsing import summary_totals
from jumar.verify.ecosystems.python import output
from jumar.verify.ecosystems.python.detection import PYTEST_FILES, detect, library_modules
from jumar.verify.ecosystems.python.diagnosis import diagnose
from jumar.verify.ecosystems.python.expansion import SETUP_SECTIONS, expand
from jumar.verify.ecosystems.python.launch import RUNNERS, instrument, select

_DOCTEST = re.compile(r"(?m)^[ \t]*>>> .*(?:\n(?![ \t]*(?:$|\"\"\"|''')).*)*")


ECOSYSTEM = Ecosystem(
    name="python",
    suffixes=(".py",),
    test_programs=("pytest", "unittest"),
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
    probed_runners=RUNNERS,
    # pytest's summary, but not mocha's.
    totals=partial(summary_totals, r"(?!\d+ (?:passing|failing)\b)(?:=+ )?\d+ [a-z].{0,200} in [\d.]+s.*"),
    select=select,
    diagnose=diagnose,
    readers=(
        OutputReader(output.PYTEST_MARKER, output.read_pytest, fallback=True),
        OutputReader(output.UNITTEST_MARKER, output.read_unittest, fallback=True),
    ),
)
