"""Edits of whole statements: one that is needless, missing, misplaced, or lacks its `return`."""

import heapq
import re
import sys
import textwrap
from collections.abc import Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.evidence.statements import SIMPLE
from jumar.verify.repair.edits.conditions import cases
from jumar.verify.repair.edits.operators import swap
from jumar.verify.repair.edits.scope import (
    MEMBERS,
    Edit,
    Scope,
    arguments_of,
    field,
    overlap,
    replace,
    tokens_of,
)
from jumar.verify.repair.source import BLOCKS, SourceFile, code_rows, indent_of

_KEYWORDS = {
    "break": ["continue", "return"],
    "continue": ["break", "return"],
    "pass": ["continue", "break", "raise"],
    "if": ["elif", "while"],
    "elif": ["if"],
    "while": ["if"],
    "in": ["of"],
    "var": ["let"],
}
_LOOPS = ("for_statement", "for_in_statement", "while_statement")
_MAX_MINED = 14
_MAX_MOVED_LINES = 12


def statement_edits(scope: Scope) -> Iterator[Edit]:
    node = scope.statement.node
    yield from _missing_import(scope)
    if not scope.statement.unit.is_function or scope.statement.is_signature:
        return
    yield from _other_keywords(node, scope)
    if node.type == "except_clause":
        yield from _more_errors(node, scope)
    begins_its_line = node.start_point[1] == len(scope.indent)
    if not begins_its_line or node.parent is None or node.parent.type not in BLOCKS:
        return
    yield from _other_uses_of_the_value(node, scope)
    yield from _moved(node, scope)
    yield from _from_elsewhere(node, scope)
    yield from _guarded(node, scope)


def _missing_import(scope: Scope) -> Iterator[Edit]:
    missing = re.search(r"NameError: name '(\w+)'", scope.error)
    if not missing or missing[1] not in scope.statement.text:
        return
    name = missing[1]
    lines = [f"import {name}"] if name in sys.stdlib_module_names else []
    for module in (
        "collections",
        "itertools",
        "functools",
        "datetime",
        "pathlib",
        "math",
        "typing",
        "decimal",
    ):
        if hasattr(__import__(module), name):
            lines.append(f"from {module} import {name}")
    yield from (import_edit(scope.source, line) for line in lines)


def import_edit(source: SourceFile, line: str) -> Edit:
    """Add an import after those that a Python file begins with, or else after its docstring."""
    top = syntax.parts(source.tree)
    first_code = next(each for each in top if each.type not in syntax.IMPORTS)
    before = top[: top.index(first_code)]
    before = before or [
        each for each in source.tree.children[:1] if each.type == "expression_statement" and each not in top
    ]
    if before:
        place = source.offsets[before[-1].end_point[0] + 1]
        return Edit(place, place, f"{line}\n", 3)
    return Edit(first_code.start_byte, first_code.start_byte, f"{line}\n", 3)


def _other_keywords(node: Node, scope: Scope) -> Iterator[Edit]:
    for keyword in node.children:
        others = _KEYWORDS.get(keyword.type, [])
        if scope.is_python == (keyword.type in ("in", "var")):
            others = others if keyword.type in ("break", "continue") else []
        for rank, other in enumerate(others):
            yield replace(keyword, other, (0.8 if node.type in SIMPLE else 0.25) * 0.3**rank)
    if node.type == "return_statement" and syntax.enclosing(node, _LOOPS):
        yield from (replace(node, other, 0.2) for other in ("continue", "break"))


def _more_errors(clause: Node, scope: Scope) -> Iterator[Edit]:
    caught = syntax.parts(clause)[0]
    caught = syntax.parts(caught)[0] if caught.type == "as_pattern" else caught
    if caught.type in ("identifier", "attribute"):
        yield from (replace(caught, f"({syntax.text(caught)}, {error})", 1) for error in scope.errors)


def _other_uses_of_the_value(node: Node, scope: Scope) -> Iterator[Edit]:
    value = next(iter(syntax.parts(node)), None)
    if node.type == "expression_statement" and value and value.type in syntax.CALLS:
        text, function = syntax.text(node), syntax.parts(value)[0]
        yield replace(node, f"return {text}", 0.4)
        yield replace(node, f"{scope.spell('raise', 'throw')} {text}", 0.5 if "Error(" in text else 0)
        subjects = [function.children[0]] if function.type in MEMBERS else []
        for subject in [*subjects, *arguments_of(value)[:1]]:
            if syntax.text(subject) in scope.values:
                yield replace(node, f"{syntax.text(subject)} = {text}", 0.3)
    elif (
        node.type == "expression_statement" and value and value.type == "assignment" and field(value, "right")
    ):
        if syntax.parts(value)[-1].type in syntax.CALLS:
            yield replace(node, syntax.text(field(value, "right")), 0.1)
    elif node.type == "return_statement" and value is None:
        yield from (replace(node, f"return {name}", 0.1) for name in scope.variables[:4])


def _moved(node: Node, scope: Scope) -> Iterator[Edit]:
    assert node.parent
    rows, siblings = code_rows(node), syntax.parts(node.parent)
    index = siblings.index(node)
    if len(rows) > _MAX_MOVED_LINES:
        return
    if len(siblings) > 1:
        yield _on_rows(rows, "", scope, 0.3 if node.type in SIMPLE else 0.1)
    for other in siblings[index + 1 : index + 4]:
        if other == siblings[index + 1] and len(code_rows(other)) <= _MAX_MOVED_LINES:
            yield swap(node, other, scope, 0.3)
        else:
            between = range(rows.stop, code_rows(other).stop)
            yield _on_rows(
                range(rows.start, between.stop), _lines(between, scope) + _lines(rows, scope), scope, 0.08
            )
    for other in siblings[max(0, index - 3) : max(0, index - 1)]:
        between = range(other.start_point[0], rows.start)
        yield _on_rows(
            range(between.start, rows.stop), _lines(rows, scope) + _lines(between, scope), scope, 0.08
        )
    owner = node.parent.parent
    code = textwrap.dedent(_lines(rows, scope))
    if owner and owner.type not in syntax.FUNCTIONS and len(siblings) > 1:
        # Out of its block: to after it if it is the last there, and to before it if it is the first.
        head = owner.start_point[0]
        outside = textwrap.indent(code, indent_of(scope.source.lines[head]))
        if index == len(siblings) - 1 and scope.is_python:
            yield _on_rows(rows, outside, scope, 0.4)
        if index == 0:
            yield _on_rows(
                range(head, rows.stop), outside + _lines(range(head, rows.start), scope), scope, 0.15
            )
    if index and scope.is_python and siblings[index - 1].type not in SIMPLE:
        yield _on_rows(rows, textwrap.indent(code, scope.indent + scope.indent_step), scope, 0.3)
    inner = syntax.parts(field(node, "body")) if node.type in _LOOPS else []
    if index and inner and siblings[index - 1].type in SIMPLE:
        # What should have been set anew in each round.
        before, body = code_rows(siblings[index - 1]), inner[0].start_point[0]
        moved = textwrap.indent(_lines(before, scope), scope.indent_step)
        yield _on_rows(
            range(before.start, body), _lines(range(before.stop, body), scope) + moved, scope, 0.15
        )


def _from_elsewhere(node: Node, scope: Scope) -> Iterator[Edit]:
    """Much of what is missing or wrong in one place is right in another, so try the file's own code."""
    rows, own = code_rows(node), syntax.text(node)
    unit, added = scope.statement.unit, {}
    for rank, other in enumerate(scope.nearest(scope.own.statements, _MAX_MINED)):
        code = textwrap.dedent(" " * other.start_point[1] + syntax.text(other))
        added[code] = 0.06 * 0.92**rank * (0.3 if other.type == "return_statement" else 1)
    if syntax.enclosing(node, _LOOPS):
        added |= dict.fromkeys(["break", "continue"], 0.06)
    if unit.short_name == "__init__":  # a list that all instances share by mistake
        shared = (each for each in scope.source.units if each.owner == unit.owner and not each.is_function)
        added |= {
            f"self.{syntax.text(each.node)}": 0.3 for each in shared if syntax.text(each.node)[-1] in "]})"
        }
    added = _missing_calls(scope) | added
    for code, weight in added.items():
        text = textwrap.indent(code, scope.indent) + "\n"
        yield _on_rows(range(rows.start, rows.start), text, scope, weight)
        if not own.startswith(("return", "raise", "throw", "break", "continue")):
            yield _on_rows(range(rows.stop, rows.stop), text, scope, weight)
    if len(scope.statement.rows) == 1:
        tokens = tokens_of(scope.statement.text)
        alike = ((overlap(tokens, others), line) for line, others in scope.own.lines.items())
        for share, line in heapq.nlargest(5, alike):
            if share >= 0.6:
                yield _on_rows(scope.statement.rows, f"{scope.indent}{line}\n", scope, 0.12)


def _missing_calls(scope: Scope) -> dict[str, float]:
    """Return calls of the project's methods for whose parameters there are variables of the same name."""
    this, vocabularies = scope.spell("self", "this"), (scope.own, *scope.others)
    owners = [each for each in scope.values if scope.own.members[each].keys() & scope.own.calls.keys()]
    found = {}
    for vocabulary in vocabularies:
        for name, parameters in vocabulary.parameters.items():
            is_unused = not any(each.calls.get(name) for each in vocabularies)
            if (parameters or is_unused) and set(parameters) <= set(scope.variables) and name[:1].islower():
                for owner in [this] if vocabulary is scope.own else owners[:3]:
                    found[f"{owner}.{name}({', '.join(parameters)}){scope.spell('', ';')}"] = (
                        0.08 if is_unused else 0.02
                    )
    share = min(1, _MAX_MINED / max(1, len(found)))
    return {code: weight * share for code, weight in found.items()}


def _guarded(node: Node, scope: Scope) -> Iterator[Edit]:
    """Run the statement only in some cases, or leave before it in some."""
    if not scope.is_python:
        return
    rows, indent, step = code_rows(node), scope.indent, scope.indent_step
    returns = [
        each for each in scope.unit_nodes if each.type == "return_statement" and len(syntax.rows(each)) == 1
    ]
    exits = ["continue", "break"] if syntax.enclosing(node, _LOOPS) else []
    exits += [syntax.text(each) for each in scope.nearest(returns, 2) if each != node] or ["return"]
    exits += [f"return {name}" for name in scope.values[:1]]
    for case, weight in sorted(cases(scope).items(), key=lambda pair: -pair[1])[:16]:
        head = f"{indent}if {case}:\n"
        if node.type == "expression_statement":
            yield _on_rows(rows, head + textwrap.indent(_lines(rows, scope), step), scope, 0.04 * weight)
        for rank, leave in enumerate(exits):
            guard = f"{head}{indent}{step}{leave}\n"
            yield _on_rows(range(rows.start, rows.start), guard, scope, 0.03 * weight * 0.7**rank)


def _lines(rows: range, scope: Scope) -> str:
    return "".join(f"{scope.source.lines[row]}\n" for row in rows)


def _on_rows(rows: range, text: str, scope: Scope, weight: float) -> Edit:
    start, end = (scope.source.offsets[row] for row in (rows.start, rows.stop))
    return Edit(start, end, text, weight)
