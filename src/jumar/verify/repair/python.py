"""Finds Python code units with the `ast` module."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator

from jumar.core.types.checks import TestResult
from jumar.verify.repair.source import CodeUnit, SourceFile, indent_of

_Def = ast.FunctionDef | ast.AsyncFunctionDef


class PythonFile(SourceFile):
    """A Python source file."""

    language = "Python"
    comment = "#"

    def __init__(self, path: str, data: bytes, encoding: str = "") -> None:
        super().__init__(path, data, encoding or tokenize.detect_encoding(io.BytesIO(data).readline)[0])
        with warnings.catch_warnings(action="ignore"):
            self._tree = ast.parse("\n".join(self.lines))
        self.units = list(self._find(self._tree, ""))

    def fingerprint(self) -> str:
        return ast.dump(self._tree)

    def test_source(self, test: TestResult) -> str:
        owner, name = owner_and_name(test)
        found = [each for each in self.units if each.short_name == name]
        found.sort(key=lambda each: each.name != f"{owner}.{name}")
        return self.text(found[0].first, found[0].end) if found else ""

    def stops(self, function: CodeUnit) -> tuple[str, ...]:
        margin = indent_of(self.lines[function.signature])
        return f"\n{margin}def ", "\nclass ", "\n\n\n"

    def with_import(self, line: str) -> bytes | None:
        """Return the file with one more import, after those that it begins with."""
        if not re.match(r"(?:from \S+ )?import \w", line):
            return None
        index = 0
        for number, node in enumerate(self._tree.body):
            is_docstring = number == 0 and ast.get_docstring(self._tree) is not None
            if not is_docstring and not isinstance(node, ast.Import | ast.ImportFrom):
                break
            index = node.end_lineno or node.lineno
        while index < len(self.lines) and re.match(r"#!|#.*coding[:=]", self.lines[index]):
            index += 1
        return self._spliced(index, index, [line.rstrip()])

    def _find(self, scope: ast.AST, prefix: str) -> Iterator[CodeUnit]:
        for node in ast.iter_child_nodes(scope):
            if not isinstance(node, ast.stmt):
                continue
            start, end = node.lineno - 1, node.end_lineno or node.lineno
            if isinstance(node, _Def):
                first = min(each.lineno for each in (node, *node.decorator_list)) - 1
                body = _body_start(node, self.lines)
                if body < end:
                    yield CodeUnit(self.path, prefix + node.name, first, start, body, end)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if node.value and isinstance(target, ast.Name):
                    yield CodeUnit(self.path, prefix + target.id, start, start, start, end)
            else:
                inner_prefix = f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix
                yield from self._find(node, inner_prefix)


def owner_and_name(test: TestResult) -> tuple[str, str]:
    """Return a test's class, if it has one, and its function."""
    name = re.split(r"[\[ ]", test.id.partition("::")[2] or test.id)[0]
    owner, _, function = name.replace("::", ".").rpartition(".")
    return owner.rpartition(".")[2], function


def _body_start(node: _Def, lines: list[str]) -> int:
    first = node.body[0]
    # On the signature's own line, a body cannot be swapped by lines.
    if lines[first.lineno - 1].encode()[: first.col_offset].strip():
        return node.end_lineno or node.lineno
    if ast.get_docstring(node) is not None:
        return first.end_lineno or first.lineno
    start = min(each.lineno for each in (first, *getattr(first, "decorator_list", ()))) - 1
    while not lines[start - 1].strip() or lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return start
