"""Which lines each test runs: traced in Python, and otherwise followed by name."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

from jumar.core.protocols.workspace import finish
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.errors import ToolError
from jumar.verify.check import Check
from jumar.verify.repair.project import Line, Project
from jumar.verify.repair.python import owner_and_name
from jumar.verify.repair.source import Piece
from jumar.verify.runners.results import DID_NOT_FINISH

_MOST_REPORT_BYTES = 32 << 20
_DEEPEST_CALL = 4


class Reach:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._traced: dict[tuple[str, str], set[Line]] = defaultdict(set)
        self._named: dict[str, dict[str, list[Piece]]] = {}
        self.stuck: set[Line] = set()
        """Where the test that hangs goes round, or waits."""

    async def trace(self, check: Check, run: CheckRun, seconds: float) -> None:
        """Run the check once more under a tracer. This run has no say in any verdict."""
        async with check.sandbox(self._project.snapshot) as (sandbox, env):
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
            await finish(await sandbox.shell(check.command, lambda _: None, env=env), seconds)
            try:
                with sandbox.open(report) as file:
                    for record in file.readlines(_MOST_REPORT_BYTES):
                        owner, name, ran, number, stuck = json.loads(record)
                        if line := self._project.line_at(ran, number):
                            (self.stuck if stuck else self._traced[owner, name]).add(line)
            except (OSError, ToolError, ValueError, TypeError):
                pass  # tracebacks and names still give suspects

    def of(self, test: TestResult) -> set[Line]:
        """Only lines that may change. A value counts as run where its name is used."""
        project = self._project
        traced = self._traced.get(owner_and_name(test), set())
        lines = {(piece, index) for piece, index in traced if piece.is_function and index >= piece.body}
        lines = {line for line in lines if project.may_change(line[0].path)}
        by_name = not lines
        text = "\n".join([project.test_source(test), *map(project.text, lines)])
        for _ in range(_DEEPEST_CALL):
            named = (piece for word in set(re.findall(r"[\w$]+", text)) for piece in self._pieces(test, word))
            wanted = (piece for piece in named if by_name or not piece.is_function)
            found = {line for piece in wanted for line in project.code_lines(piece)} - lines
            lines |= found
            text = "\n".join(map(project.text, found))
        return lines

    def _pieces(self, test: TestResult, name: str) -> list[Piece]:
        suffix = os.path.splitext(test.file)[1]
        if suffix not in self._named:
            self._named[suffix] = defaultdict(list)
            for source in self._project.sources(like=test.file):
                for piece in source.pieces:
                    self._named[suffix][piece.short_name].append(piece)
        return self._named[suffix].get(name, [])


def hung_tests(run: CheckRun) -> list[TestResult]:
    return [test for test in run.tests if run.timed_out and test.message == DID_NOT_FINISH]
