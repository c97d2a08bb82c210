"""Finds which lines each test runs."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

from jumar.core.protocols.workspace import wait_and_stop
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.errors import ToolError
from jumar.verify.check import Check
from jumar.verify.repair.python import owner_and_name
from jumar.verify.repair.source import CodeUnit
from jumar.verify.repair.source_index import CodeLine, SourceIndex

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
