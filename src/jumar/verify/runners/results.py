"""Putting every runner's results into one shape."""

import os
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path
from textwrap import dedent

from msgspec.structs import replace

from jumar.core.types.checks import RunnerCommand, TestReport, TestResult
from jumar.util.text import plain_output, replace_surrogates, shorten

DID_NOT_FINISH = "did not finish"
TRACE_LIMIT = 4000
_MESSAGE_LIMIT = 1000
_MESSAGE_LINES = 12
_ID_LIMIT = 1000


class Excerpt:
    """The first and last lines of a text of any length."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=30)

    def add(self, line: str) -> None:
        if line.strip():
            (self._head if len(self._head) < 30 else self._tail).append(line[:500])

    def __str__(self) -> str:
        return dedent("\n".join([*self._head, *self._tail]))


def relative_file(root: Path, file: str) -> str:
    """`file` as a path from `root`, or "" if it lies outside."""
    if not file or "\0" in file:
        return ""
    for base in (root, root.resolve()):
        path = Path(os.path.normpath(base / file))
        if path.is_relative_to(base) and path != base:
            return path.relative_to(base).as_posix()
    return ""


def tidy(test: TestResult) -> TestResult:
    """Cap a result's texts, and make them safe to store."""
    message = "\n".join(_plain(test.message).split("\n")[:_MESSAGE_LINES]).rstrip()
    trace = _plain(test.trace)
    return replace(
        test,
        id=shorten(replace_surrogates(test.id), _ID_LIMIT),
        file=replace_surrogates(test.file),
        message=shorten(message, _MESSAGE_LIMIT),
        trace=trace if len(trace) <= TRACE_LIMIT else "…" + trace[1 - TRACE_LIMIT :],
    )


def merge(reports: Iterable[TestReport]) -> TestReport | None:
    """One report for all the runs of a command. A repeated id gets a counter."""
    runners: dict[str, None] = {}
    tests: dict[str, TestResult] = {}
    repeats: Counter[str] = Counter()
    partial = False
    commands: list[RunnerCommand] = []
    for report in reports:
        partial = partial or report.partial
        commands += report.commands
        runners[report.runner] = None
        for test in map(tidy, report.tests):
            unique = test.id
            while unique in tests:
                repeats[test.id] += 1
                unique = f"{test.id} #{repeats[test.id] + 1}"
            tests[unique] = replace(test, id=unique)
    return TestReport("+".join(runners), tuple(tests.values()), partial, tuple(commands)) if runners else None


def _plain(text: str) -> str:
    return plain_output(replace_surrogates(text).encode()).strip() if text else ""
