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
from jumar.verify.repair.source import SourceFile, Statement

SUFFIXES = (".py", ".js", ".mjs", ".cjs")
_PYTHON_FRAME = re.compile(r'File "([^"]+\.py)", line (\d+)|^([^\s:"]+\.py):(\d+):', re.MULTILINE)
_SCRIPT_FRAME = re.compile(r"^\s+at (?:.* \()?(?:file://)?(.+\.[mc]?js):(\d+):\d+\)?", re.MULTILINE)
_MAX_FILE_BYTES = 1 << 20
_MAX_FILES_SEARCHED = 200

Line = tuple[str, int]
"""A file's path, and a row in it."""


class SourceIndex:
    """Parses each source file when it is first needed, and looks up tests and statements in it."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot, protected: PathPatterns) -> None:
        self._workspace = workspace
        self._protected = protected
        self._tests = PathPatterns(TEST_GLOBS)
        self._parsed: dict[str, SourceFile | None] = {}
        self._editable: dict[str, bool] = {}
        self.snapshot = snapshot

    def file(self, path: str) -> SourceFile | None:
        if path not in self._parsed and path.endswith(SUFFIXES) and self.snapshot.get(path):
            try:
                with self._workspace.open(self._workspace.resolve(path)) as file:
                    self._parsed[path] = SourceFile.parse(path, file.read(_MAX_FILE_BYTES + 1))
            except (OSError, ToolError):
                self._parsed[path] = None
        return self._parsed.get(path)

    def editable_files(self, like: str) -> Iterator[SourceFile]:
        """Yield the files that may change, in the language of the file `like`."""
        suffixes = SUFFIXES[:1] if like.endswith(".py") else SUFFIXES[1:]
        paths = [path for path in self.snapshot.files() if path.endswith(suffixes) and self.may_change(path)]
        return filter(None, map(self.file, paths[:_MAX_FILES_SEARCHED]))

    def may_change(self, path: str) -> bool:
        if path not in self._editable:
            is_test = path in self._tests or path.endswith("conftest.py")
            self._editable[path] = not is_test and path not in self._protected
        return self._editable[path]

    def statement_at(self, line: Line) -> Statement | None:
        """Return the statement on a line, if a repair may change it."""
        source = self.file(line[0]) if self.may_change(line[0]) else None
        return source.statement_at(line[1]) if source else None

    def test_source(self, test: TestResult) -> str:
        source = self.file(test.file)
        return source.text(source.test_rows(test)) if source else ""

    def frames(self, test: TestResult) -> list[Line]:
        """Return the traceback's lines within the project, the innermost last."""
        places = [(each[1] or each[3], each[2] or each[4]) for each in _PYTHON_FRAME.finditer(test.trace)]
        places += reversed(_SCRIPT_FRAME.findall(test.trace))
        root = self._workspace.root
        lines = [(os.path.relpath(root / path, root), int(number) - 1) for path, number in places]
        return [(path, row) for path, row in lines if self.file(path)]

    def failed_row(self, test: TestResult) -> int | None:
        """Return the line of the test's own code at which it failed."""
        source = self.file(test.file)
        rows = source.test_rows(test) if source else range(0)
        return next((row for path, row in self.frames(test) if path == test.file and row in rows), None)
