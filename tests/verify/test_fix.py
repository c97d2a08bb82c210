"""`fix` with a model that uses tools. tests/verify/repair has the tests of guided repair."""

import pytest

from jumar.testing import call
from jumar.util.errors import UsageError
from jumar.verify.ecosystems import find_check
from support.runs import UNITTEST, write

SHAPES = '''\
def area(width, height):
    """The area of a rectangle."""
    return width + height


def perimeter(width, height):
    return 2 * (width + height)


def unused():
    return None


def describe(width, height):
    return area(width, height), perimeter(width, height)
'''
TESTS = """\
import unittest

from geo import shapes


class Shapes(unittest.TestCase):
    def test_first(self):
        self.assertEqual(shapes.describe(3, 4)[0], 12)

    def test_second(self):
        self.assertEqual(shapes.perimeter(3, 4), 14)

    def test_third(self):
        self.assertEqual(shapes.area(2, 2), 4)
"""


@pytest.fixture
def geo(project):
    write(project, {"geo/__init__.py": "", "geo/shapes.py": SHAPES, "test_geo.py": TESTS})
    return project


async def test_a_capable_model_starts_in_the_loop_with_tests_protected(harness, geo):
    steps = [
        call("Edit", file_path="test_geo.py", old_string="12", new_string="7"),
        call("Write", file_path="test_more.py", content=TESTS),
        call("Edit", file_path="geo/shapes.py", old_string="return width +", new_string="return width *"),
    ]
    run = await harness.run([*steps, "Done."], "", fix=True)
    assert "test_first" in run.model.requests[0].messages[0].text and "Put back" in run.results[0]
    assert run.report.verdict == "verified" and len(run.report.after.tests) == 6


async def test_no_model_is_called_when_the_check_passes_or_cannot_run(harness, geo):
    passing = await harness.run([], "", fix=True, check=f"{UNITTEST} -k second")
    missing = await harness.run([], "", fix=True, check="no-such-runner")
    assert passing.report.done and "already passes" in passing.report.text
    assert not missing.report.done and "no-such-runner: command not found" in missing.report.text


async def test_with_no_tests_the_error_names_the_flag(workspace):
    with pytest.raises(UsageError, match="--check"):
        find_check(workspace)
