"""Gives guided repair the project's source files as they are now."""

import os
import re
from collections.abc import Iterator

from jumar.core.protocols.snapshots import Snapshot
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.checks import TestResult
from jumar.util.errors import ToolError
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import TEST_GLOBS
from jumar.verify.repair.javascript import JavaScriptFile
from jumar.verify.repair.python import PythonFile
from jumar.verify.repair.source import CodeUnit, SourceFile

SUFFIXES = (".py", ".js", ".mjs", ".cjs")
_PYTHON_FRAME = re.compile(r'File "([^"]+\.py)", line (\d+)|^([^\s:"]+\.py):(\d+):', re.MULTILINE)
_SCRIPT_FRAME = re.compile(r"^\s+at (?:.* \()?(?:file://)?(.+\.[mc]?js):(\d+):\d+\)?", re.MULTILINE)
_MAX_FILE_BYTES = 1 << 20
_MAX_FILES_SEARCHED = 200

CodeLine = tuple[CodeUnit, int]
"""A line's index, with the code unit that holds it."""


class SourceIndex:
    """Parses each source file when it is first needed, and looks up lines and code units in it."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot, protected: PathPatterns) -> None:
        self._workspace = workspace
        self._protected = protected
        self._tests = PathPatterns(TEST_GLOBS)
        self._parsed: dict[str, SourceFile | None] = {}
        self.snapshot = snapshot

    def file(self, path: str) -> SourceFile | None:
        if path not in self._parsed and path.endswith(SUFFIXES) and self.snapshot.get(path):
            try:
                with self._workspace.open(self._workspace.resolve(path)) as file:
                    data = file.read(_MAX_FILE_BYTES)
                parse = PythonFile if path.endswith(".py") else JavaScriptFile
                self._parsed[path] = parse(path, data) if len(data) < _MAX_FILE_BYTES else None
            except (OSError, ToolError, SyntaxError, ValueError):
                self._parsed[path] = None
        return self._parsed.get(path)

    def editable_files(self, like: str) -> Iterator[SourceFile]:
        """Yield the files that may change, in the language of the file `like`."""
        suffixes = SUFFIXES[:1] if like.endswith(".py") else SUFFIXES[1:]
        paths = [path for path in self.snapshot.files() if path.endswith(suffixes) and self.may_change(path)]
        return filter(None, map(self.file, paths[:_MAX_FILES_SEARCHED]))

    def line_at(self, path: str, number: int) -> CodeLine | None:
        source = self.file(os.path.relpath(self._workspace.root / path, self._workspace.root))
        unit = source.at(number) if source else None
        return (unit, number - 1) if unit else None

    def may_change(self, path: str) -> bool:
        return path not in self._protected and path not in self._tests and not path.endswith("conftest.py")

    def test_source(self, test: TestResult) -> str:
        source = self.file(test.file)
        return source.test_source(test) if source else ""

    def frames(self, test: TestResult) -> list[CodeLine]:
        """Return the traceback's lines within the project, the innermost last."""
        places = [(each[1] or each[3], each[2] or each[4]) for each in _PYTHON_FRAME.finditer(test.trace)]
        places += reversed(_SCRIPT_FRAME.findall(test.trace))
        lines = [self.line_at(path, int(number)) for path, number in places]
        return [line for line in lines if line]

    def text(self, line: CodeLine) -> str:
        source = self.file(line[0].path)
        return source.lines[line[1]].strip() if source else ""

    def code_lines(self, unit: CodeUnit) -> list[CodeLine]:
        source = self.file(unit.path)
        return [(unit, index) for index in source.code_lines(unit)] if source else []
