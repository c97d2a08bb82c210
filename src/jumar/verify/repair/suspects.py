"""Ranks the code that most likely holds a failing test's bug, from its traceback and its coverage."""

import json
import math
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from msgspec import Struct

from jumar.core.protocols.workspace import wait_and_stop
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.errors import ToolError
from jumar.verify.check import Check
from jumar.verify.repair.python import owner_and_name
from jumar.verify.repair.source import CodeUnit
from jumar.verify.repair.source_index import SUFFIXES, CodeLine, SourceIndex

_MAX_REPORT_BYTES = 32 << 20
_MAX_CALL_DEPTH = 4


class LineCoverage:
    """The lines that each test runs: traced for Python, and otherwise guessed from the names it uses."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._traced: dict[tuple[str, str], set[CodeLine]] = defaultdict(set)
        self._named: dict[str, dict[str, list[CodeUnit]]] = {}
        self.stuck: set[CodeLine] = set()
        """The lines where a hanging test loops or waits."""

    async def trace(self, check: Check, run: CheckRun, seconds: float) -> None:
        """Run the check once more under a tracer. This run never affects a verdict."""
        async with check.sandbox(self._sources.snapshot) as (sandbox, env):
            report = sandbox.scratch / "reach.jsonl"
            path = [str(Path(__file__).with_name("tracer")), sandbox.environment.get("PYTHONPATH", "")]
            options = sandbox.environment.get("PYTEST_ADDOPTS", "")
            env |= {
                "PYTHONPATH": os.pathsep.join(filter(None, path)),
                "PYTEST_ADDOPTS": f"{options} -o cache_dir=$TMPDIR/cache",
                "JUMAR_TRACE_ROOT": str(sandbox.root),
                "JUMAR_TRACE_REPORT": str(report),
                "JUMAR_TRACE_HUNG": " ".join(owner_and_name(test)[1] for test in hung_tests(run)),
            }
            await wait_and_stop(await sandbox.shell(check.command, lambda _: None, env=env), seconds)
            try:
                with sandbox.open(report) as file:
                    for record in file.readlines(_MAX_REPORT_BYTES):
                        owner, name, ran, number, stuck = json.loads(record)
                        if line := self._sources.line_at(ran, number):
                            (self.stuck if stuck else self._traced[owner, name]).add(line)
            except (OSError, ToolError, ValueError, TypeError):
                pass  # tracebacks and names still give suspects

    def lines_of(self, test: TestResult) -> set[CodeLine]:
        """Return the editable lines that a test runs. An assignment counts as run if its name is used."""
        sources = self._sources
        traced = self._traced.get(owner_and_name(test), set())
        lines = {(unit, index) for unit, index in traced if unit.is_function and index >= unit.body}
        lines = {line for line in lines if sources.may_change(line[0].path)}
        by_name = not lines
        text = "\n".join([sources.test_source(test), *map(sources.text, lines)])
        for _ in range(_MAX_CALL_DEPTH):
            words = set(re.findall(r"[\w$]+", text))
            named = (unit for word in words for unit in self._units_named(test, word))
            wanted = (unit for unit in named if by_name or not unit.is_function)
            found = {line for unit in wanted for line in sources.code_lines(unit)} - lines
            lines |= found
            text = "\n".join(map(sources.text, found))
        return lines

    def _units_named(self, test: TestResult, name: str) -> list[CodeUnit]:
        suffix = os.path.splitext(test.file)[1]
        if suffix not in self._named:
            self._named[suffix] = defaultdict(list)
            for source in self._sources.editable_files(like=test.file):
                for unit in source.units:
                    self._named[suffix][unit.short_name].append(unit)
        return self._named[suffix].get(name, [])


def hung_tests(run: CheckRun) -> list[TestResult]:
    return [test for test in run.tests if run.timed_out and test.unfinished]


class Suspect(Struct, frozen=True):
    """A code unit that may hold the bug, with the failing test that points to it most."""

    test: TestResult
    unit: CodeUnit
    score: float
    lines: tuple[tuple[int, float], ...]
    """The index and score of each of its lines that the test runs. `score` is the highest of these."""
    raised: bool
    """The test's error came from here."""


def failing_tests(run: CheckRun) -> list[TestResult]:
    return [test for test in run.tests if test.status == "failed" and test.file.endswith(SUFFIXES)]


def rank_suspects(sources: SourceIndex, run: CheckRun, coverage: LineCoverage) -> list[Suspect]:
    """Return each suspect unit once, the likeliest first."""
    failing = {test: coverage.lines_of(test) for test in failing_tests(run)}
    failed = Counter(line for lines in failing.values() for line in lines)
    passing = [test for test in run.tests if test.status == "passed"]
    passed = Counter(line for test in passing for line in coverage.lines_of(test))
    best: dict[CodeUnit, Suspect] = {}
    for test, reached in failing.items():
        frames = [line for line in sources.frames(test) if sources.may_change(line[0].path)]
        cleared = _in_assertions_that_held(sources, test)
        names = {unit.short_name for unit, _ in reached}
        scores: dict[CodeUnit, dict[int, float]] = {}
        for line in sorted(reached.union(frames), key=lambda line: (line[0].path, line[1])):
            # Ochiai's measure: high where failing tests go and passing ones do not. The square root
            # softens it, since a test often passes through a buggy line by luck.
            hits = max(1, failed[line])
            score = math.sqrt(hits / math.sqrt(len(failing) * (hits + passed[line])))
            score *= 2 if frames[-1:] == [line] or line in coverage.stuck else 1
            score *= 0.6 if line[0].short_name in cleared else 1
            scores.setdefault(line[0], {})[line[1]] = score * _prior(sources, line, test, names)
        for unit, lines in scores.items():
            raised = bool(frames) and frames[-1][0] == unit
            suspect = Suspect(test, unit, max(lines.values()), tuple(lines.items()), raised)
            if unit not in best or best[unit].score < suspect.score:
                best[unit] = suspect
    return sorted(best.values(), key=lambda each: -each.score)


def _in_assertions_that_held(sources: SourceIndex, test: TestResult) -> set[str]:
    """Return the names that the test called only in assertions before the one that failed."""
    for unit, failed_at in sources.frames(test)[:1]:
        lines = [sources.text(line) for line in sources.code_lines(unit) if line[1] < failed_at]
        passed_asserts = [text for text in lines if re.match(r"(?:self\.)?assert", text)]
        rest = [*(text for text in lines if text not in passed_asserts), sources.text((unit, failed_at))]
        return _called("\n".join(passed_asserts)) - _called("\n".join(rest))
    return set()


def _called(code: str) -> set[str]:
    return set(re.findall(r"([\w$]+)\(", code))


def _prior(sources: SourceIndex, line: CodeLine, test: TestResult, reached: set[str]) -> float:
    unit, text = line[0], sources.text(line)
    name = unit.short_name.strip("_").lower()
    prior = 1.2 if name and name in test.id.rpartition("::")[2].lower() else 1
    if not unit.is_function or name in ("init", "constructor"):
        prior *= 0.7
    # A line that hands the work to another suspect is run by the same tests, but does less of it.
    return prior * (0.8 if (_called(text) & reached) - {unit.short_name} else 1)
