"""A tiny project with one bug, and the scripted steps that work on it."""

from jumar import events
from jumar.testing import call

TESTS = """\
import unittest

import calc


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)

    def test_double(self):
        self.assertEqual(calc.double(4), 8)
"""
BUGGY = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
FIX = call("Edit", file_path="calc.py", old_string="a - b", new_string="a + b")
ADD, DOUBLE = "tests.test_calc.Calc.test_add", "tests.test_calc.Calc.test_double"
CLAIM = "All tests pass."


def bash(command):
    return call("Bash", command=command)


def create(path, content):
    return call("Write", file_path=path, content=content)


def full_runs(run):
    """The phases in which the whole suite really ran."""
    return [ran.phase for ran in run.of(events.CheckRan) if ran.phase != "rerun" and not ran.reused]
