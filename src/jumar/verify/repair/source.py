"""A Python or JavaScript source file, split into the units and statements that a repair may change."""

import itertools
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct
from tree_sitter import Node

from jumar.core.types.checks import TestResult
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import split_lines
from jumar.verify.evidence.selection import short_name
from jumar.verify.evidence.statements import COMPOUND, SIMPLE

BLOCKS = frozenset(["block", "statement_block", "switch_body", "class_body"])
_HEADS = COMPOUND | {"except_clause", "function_definition", "do_statement"}
STATEMENTS = SIMPLE | _HEADS
_INNER = STATEMENTS | BLOCKS | {"else_clause", "finally_clause"}
_CLASSES = ("class_definition", "class_declaration", "class")


class CodeUnit(Struct, frozen=True, eq=False):
    """A function, or an assignment outside any."""

    source: "SourceFile"
    node: Node
    short_name: str
    owner: str
    """The name of its class, if it has one."""

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.short_name}" if self.owner else self.short_name

    @property
    def place(self) -> str:
        """Its name and file, for messages."""
        return f"{self.name} in {self.source.path}"

    @property
    def is_function(self) -> bool:
        return self.node.type in syntax.FUNCTIONS

    @property
    def rows(self) -> range:
        """Its lines, with its decorators."""
        parent = self.node.parent
        return code_rows(parent if parent and parent.type == "decorated_definition" else self.node)


class Statement(Struct, frozen=True, eq=False):
    """A statement of a unit. For an `if`, a loop or a function, that is its head alone."""

    unit: CodeUnit
    node: Node
    rows: range

    @property
    def text(self) -> str:
        return self.unit.source.text(self.rows).strip()

    @property
    def is_signature(self) -> bool:
        return self.node.type in syntax.FUNCTIONS

    def nodes(self) -> list[Node]:
        """Its syntax nodes, without those of the statements that it holds."""
        skipped = _INNER - {"lexical_declaration"} if self.node.type == "for_statement" else _INNER
        return list(syntax.walk(self.node, skip=skipped))


class SourceFile:
    """A file's content and its syntax tree. Rows count from 0."""

    def __init__(self, path: str, data: bytes, tree: Node) -> None:
        self.path, self.data, self.tree = path, data, tree
        self.is_python = path.endswith(".py")
        self.raw_lines = split_lines(data)
        self.lines = [line.decode("utf-8-sig", errors="replace").rstrip("\r\n") for line in self.raw_lines]
        self._statements: dict[CodeUnit, list[Statement]] = {}

    @classmethod
    def parse(cls, path: str, data: bytes) -> "SourceFile | None":
        tree = syntax.parse(path, data)
        return cls(path, data, tree) if tree else None

    @property
    def language(self) -> str:
        return "Python" if self.is_python else "JavaScript"

    @cached_property
    def offsets(self) -> list[int]:
        """Where each line begins in the data, and then where the last one ends."""
        return [0, *itertools.accumulate(map(len, self.raw_lines))]

    @cached_property
    def units(self) -> list[CodeUnit]:
        return list(self._find_units(self.tree, ""))

    def unit_at(self, row: int) -> CodeUnit | None:
        return self._units_by_row.get(row)

    def statement_at(self, row: int) -> Statement | None:
        """Return the innermost statement on this line."""
        unit = self.unit_at(row)
        return (
            next((each for each in reversed(self.statements(unit)) if row in each.rows), None)
            if unit
            else None
        )

    def statements(self, unit: CodeUnit) -> list[Statement]:
        if unit not in self._statements:
            nodes = [unit.node]
            if unit.is_function:
                inner = list(syntax.walk(unit.node))[1:]
                nodes += [node for node in inner if node.type in STATEMENTS and not _is_in_a_head(node)]
            self._statements[unit] = [Statement(unit, node, _head_rows(node)) for node in nodes]
        return self._statements[unit]

    def text(self, rows: range) -> str:
        return textwrap.dedent("\n".join(self.lines[rows.start : rows.stop]))

    def test_rows(self, test: TestResult) -> range:
        """Return the lines that define a test, or none."""
        name = short_name(test).partition(" ")[0] if self.is_python else short_name(test)
        if self.is_python:
            found = [unit for unit in self.units if unit.short_name == name]
            found.sort(
                key=lambda unit: not re.search(rf"\b{re.escape(unit.owner)}\W+{re.escape(name)}", test.id)
            )
            return found[0].rows if found else range(0)
        for node in syntax.walk(self.tree):
            if node.type == "arguments" and [syntax.text(each)[1:-1] for each in syntax.parts(node)[:1]] == [
                name
            ]:
                return syntax.rows(node)
        return range(0)

    @cached_property
    def _units_by_row(self) -> dict[int, CodeUnit]:
        return {row: unit for unit in self.units for row in unit.rows}

    def _find_units(self, scope: Node, owner: str) -> Iterator[CodeUnit]:
        for node in syntax.parts(scope):
            name = _function_name(node)
            if name:
                yield CodeUnit(self, node, name, owner)
            elif node.type in _CLASSES:
                yield from self._find_units(node, syntax.text(node.child_by_field_name("name")))
            elif (name := _assigned_name(node)) and not _holds_a_block(node):
                yield CodeUnit(self, node, name, owner)
            else:
                yield from self._find_units(node, owner)


def code_rows(node: Node) -> range:
    """A node's lines, without the comments that the parser counts into the end of a block."""
    last = node
    while last.child_count and last.type not in syntax.STRINGS:
        last = next(
            (child for child in reversed(last.children) if child.type != "comment"), last.children[-1]
        )
    return range(node.start_point[0], last.end_point[0] + 1)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _head_rows(node: Node) -> range:
    if node.type not in _HEADS | syntax.FUNCTIONS:
        return syntax.rows(node)
    end = node.start_point[0]
    for child in node.children:
        if child.type in BLOCKS or child == node.child_by_field_name("consequence"):
            break
        if child.type != "comment":
            end = child.end_point[0]
    return range(node.start_point[0], end + 1)


def _is_in_a_head(node: Node) -> bool:
    parent = node.parent
    return bool(parent and parent.type == "for_statement" and node != parent.child_by_field_name("body"))


def _function_name(node: Node) -> str:
    if node.type not in syntax.FUNCTIONS:
        return ""
    is_exported = node.parent is not None and node.parent.type == "export_statement"
    return syntax.function_name(node) or ("default" if is_exported else "")


def _assigned_name(statement: Node) -> str:
    inner = syntax.parts(statement)[:1] if statement.type in SIMPLE else []
    if not inner or inner[0].type not in syntax.ASSIGNMENTS or len(syntax.parts(inner[0])) < 2:
        return ""
    target, value = syntax.parts(inner[0])[0], syntax.parts(inner[0])[-1]
    return syntax.text(target) if target.type == "identifier" and "require(" not in syntax.text(value) else ""


def _holds_a_block(node: Node) -> bool:
    return any(inner.type in BLOCKS for inner in syntax.walk(node))
