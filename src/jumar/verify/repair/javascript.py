"""Finds JavaScript code units by indentation: a block ends at the next line indented like its first.

That holds for code as any formatter leaves it. Where it does not, a rewrite only fails the check.
"""

import re
from collections.abc import Iterator

from jumar.core.types.checks import TestResult
from jumar.verify.repair.source import CodeUnit, SourceFile, indent_of

_DECLARED = r"\s*(?:export\s+)?(?:(?:const|let|var)\s+|(?:module\.)?exports\.)(?P<name>[\w$]+)\s*="
_FUNCTIONS = (
    re.compile(r"\s*(?:export\s+)?(?:default\s+)?(?:async\s+)?function\W+(?P<name>[\w$]+)\s*\(.*\{\s*$"),
    re.compile(rf"{_DECLARED}.*(?:=>|\bfunction\b.*)\s*\{{\s*$"),
    re.compile(
        r"\s+(?:(?:static|async|get|set)\s+)*(?!(?:if|for|while|switch|catch|with)\b)"
        r"[*#]?(?P<name>[\w$]+)\s*\([^()]*\)\s*\{\s*$"
    ),
)
_VALUE = re.compile(rf"{_DECLARED}(?!\s*require\()")
_COMMENT = re.compile(r"\s*(?://|/\*|\*)")
_MAX_LINE_CHARS = 400


class JavaScriptFile(SourceFile):
    """A JavaScript source file."""

    language = "JavaScript"
    comment = r"(?://|/\*|\*)"

    def __init__(self, path: str, data: bytes, encoding: str = "utf-8") -> None:
        super().__init__(path, data, encoding)
        self.units = list(self._find())

    def fingerprint(self) -> str:
        return "\n".join(line.strip() for line in self.lines if line.strip() and not _COMMENT.match(line))

    def test_source(self, test: TestResult) -> str:
        begins = re.compile(rf"""\(\s*["'`]{re.escape(test.id.rpartition(" > ")[2])}["'`]""")
        start = next((index for index, line in enumerate(self.lines) if begins.search(line)), None)
        return "" if start is None else self.text(start, self._last_line(start) + 1)

    def stops(self, function: CodeUnit) -> tuple[str, ...]:
        return (f"\n{indent_of(self.lines[function.signature])}}}",)

    def _find(self) -> Iterator[CodeUnit]:
        taken = 0
        for start, line in enumerate(self.lines):
            if start < taken or len(line) > _MAX_LINE_CHARS:
                continue
            first = start
            while first > taken and _COMMENT.match(self.lines[first - 1]):
                first -= 1
            if function := next(filter(None, (pattern.match(line) for pattern in _FUNCTIONS)), None):
                taken = self._last_line(start)
                if taken > start + 1:
                    yield CodeUnit(self.path, function["name"], first, start, start + 1, taken)
            elif value := _VALUE.match(line):
                taken = self._last_line(start) + 1
                yield CodeUnit(self.path, value["name"], first, start, start, taken)

    def _last_line(self, start: int) -> int:
        """Find where the statement ends: at its closing bracket, or the last line that is indented more."""
        margin = len(indent_of(self.lines[start]))
        last = start
        for index in range(start + 1, len(self.lines)):
            line = self.lines[index]
            if not line.strip():
                continue
            if len(indent_of(line)) <= margin:
                return index if last > start and line.lstrip()[0] in "}])" else last
            last = index
        return last
