"""The source files as they are now, each parsed when first needed."""

import os
import re
from collections.abc import Iterator

from jumar.core.protocols.snapshots import Snapshot
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.checks import TestResult
from jumar.util.errors import ToolError
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import TEST_GLOBS
from jumar.verify.repair.javascript import ScriptFile
from jumar.verify.repair.python import PythonFile
from jumar.verify.repair.source import Piece, SourceFile

SUFFIXES = (".py", ".js", ".mjs", ".cjs")
_PYTHON_FRAME = re.compile(r'File "([^"]+\.py)", line (\d+)|^([^\s:"]+\.py):(\d+):', re.MULTILINE)
_SCRIPT_FRAME = re.compile(r"^\s+at (?:.* \()?(?:file://)?(.+\.[mc]?js):(\d+):\d+\)?", re.MULTILINE)
_MOST_BYTES = 1 << 20
_MOST_FILES_SEARCHED = 200

Line = tuple[Piece, int]
"""A line's index, and the piece that holds it."""


class Project:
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
                    data = file.read(_MOST_BYTES)
                parse = PythonFile if path.endswith(".py") else ScriptFile
                self._parsed[path] = parse(path, data) if len(data) < _MOST_BYTES else None
            except (OSError, ToolError, SyntaxError, ValueError):
                self._parsed[path] = None
        return self._parsed.get(path)

    def sources(self, like: str) -> Iterator[SourceFile]:
        """Those that may change, in the language of the file `like`."""
        suffixes = SUFFIXES[:1] if like.endswith(".py") else SUFFIXES[1:]
        paths = [path for path in self.snapshot.files() if path.endswith(suffixes) and self.may_change(path)]
        return filter(None, map(self.file, paths[:_MOST_FILES_SEARCHED]))

    def line_at(self, path: str, number: int) -> Line | None:
        source = self.file(os.path.relpath(self._workspace.root / path, self._workspace.root))
        return (piece, number - 1) if source and (piece := source.at(number)) else None

    def may_change(self, path: str) -> bool:
        return path not in self._protected and path not in self._tests and not path.endswith("conftest.py")

    def test_source(self, test: TestResult) -> str:
        return source.test_source(test) if (source := self.file(test.file)) else ""

    def frames(self, test: TestResult) -> list[Line]:
        """The traceback's lines within the project, the innermost last."""
        places = [
            (match[1] or match[3], match[2] or match[4]) for match in _PYTHON_FRAME.finditer(test.trace)
        ]
        places += reversed(_SCRIPT_FRAME.findall(test.trace))
        return [line for path, number in places if (line := self.line_at(path, int(number)))]

    def text(self, line: Line) -> str:
        return source.lines[line[1]].strip() if (source := self.file(line[0].path)) else ""

    def code_lines(self, piece: Piece) -> list[Line]:
        return (
            [(piece, index) for index in source.code_lines(piece)]
            if (source := self.file(piece.path))
            else []
        )
