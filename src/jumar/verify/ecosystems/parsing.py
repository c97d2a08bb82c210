"""Helpers for parsing a project's files and its runner's output."""

import os
import re
from collections import deque
from pathlib import Path
from textwrap import dedent
from typing import Any

from jumar.core.types.checks import TestResult
from jumar.verify.ecosystems.base import TestTotals

REPEAT_COUNTER = re.compile(r" #\d+$")
"""The suffix that makes a repeated test id unique."""
_COUNT = re.compile(r"\b(\d{1,9}) (pass|fail)(?:ed|ing)\b|\b(pass|fail) +(\d{1,9})$")


class OutputExcerpt:
    """Keeps the first and last lines of a text of any length."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=30)

    def add(self, line: str) -> None:
        if line.strip():
            (self._head if len(self._head) < 30 else self._tail).append(line[:500])

    def __str__(self) -> str:
        return dedent("\n".join([*self._head, *self._tail]))


def relative_file(root: Path, file: str) -> str:
    """Return `file` as a path from `root`, or "" if it lies outside."""
    if not file or "\0" in file:
        return ""
    for base in (root, root.resolve()):
        path = Path(os.path.normpath(base / file))
        if path.is_relative_to(base) and path != base:
            return path.relative_to(base).as_posix()
    return ""


def unfinished_test(test_id: str, file: str = "", trace: str = "", details: str = "") -> TestResult:
    """Return the result of a test that was still running when its runner exited or was killed."""
    return TestResult(test_id, "failed", file, f"did not finish\n{details}".strip(), trace, unfinished=True)


def table(value: object, *keys: str) -> dict[str, Any]:
    """Return the table under these keys, or an empty one if something else is there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    """Return a setting that may be one string or a list, as a list."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def end_of_brackets(text: str, start: int, opener: str, closer: str) -> int:
    """Return the position after the closer that matches the first opener from `start`, or the text's end."""
    depth = 0
    for bracket in re.compile(f"{re.escape(opener)}|{re.escape(closer)}").finditer(text, start):
        depth += 1 if bracket[0] == opener else -1
        if depth == 0:
            return bracket.end()
    return len(text)


def summary_totals(line_pattern: str, output: str) -> list[TestTotals]:
    """Read each count, such as "3 passed" or "fail 1", in the lines that start with the pattern."""
    totals = []
    for line in re.findall(rf"(?m)^ {{0,9}}(?:{line_pattern})", output):
        for count in _COUNT.finditer(line):
            number, word = int(count[1] or count[4]), count[2] or count[3]
            totals.append(TestTotals(ran=number, failed=number if word == "fail" else 0))
    return totals
