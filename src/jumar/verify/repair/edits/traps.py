"""Edits of code that looks right, but falls into a well-known trap of Python or its library."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.repair.edits.scope import Edit, Scope, arguments_of, callee_name, field, is_field, replace
from jumar.verify.repair.source import indent_of

_MUTABLE = ("list", "dictionary", "set")
_DATE_CODES = {"%m": "%M", "%M": "%m", "%H": "%I", "%I": "%H", "%y": "%Y", "%Y": "%y"}
_FILE_MODES = {"w": "a", "a": "w", "x": "w"}


def trap_edits(node: Node, scope: Scope) -> Iterator[Edit]:
    if not scope.is_python:
        return
    if node.type == "concatenated_string":
        yield from (Edit(each.end_byte, each.end_byte, ",", 1) for each in syntax.parts(node)[:-1])
    elif node.type == "string":
        yield from _other_date_formats(node)
    elif node.type == "call":
        yield from _other_file_modes(node)
        yield from _sorted_before_grouping(node)
    elif node.type == "binary_operator":
        yield from _unshared_rows(node)
    elif node.type in ("default_parameter", "typed_default_parameter"):
        yield from _unshared_default(node, scope)
    elif is_field(node, "attribute") and syntax.text(node) == "seconds":  # it leaves out the days
        yield replace(node, "total_seconds()", 1)


def _other_date_formats(string: Node) -> Iterator[Edit]:
    text = syntax.text(string)
    if len(re.findall("%[a-zA-Z]", text)) < 2:
        return
    for code, other in _DATE_CODES.items():
        for match in re.finditer(code, text):
            yield replace(string, text[: match.start()] + other + text[match.end() :], 0.4)
    yield replace(string, re.sub(r"(%[dm])(\W?)(%[dm])", r"\3\2\1", text), 0.6)


def _other_file_modes(call: Node) -> Iterator[Edit]:
    for argument in arguments_of(call) if callee_name(call) == "open" else ():
        if mode := re.fullmatch(r"""((?:mode=)?["'])([wax])([bt+]*["'])""", syntax.text(argument)):
            yield replace(argument, mode[1] + _FILE_MODES[mode[2]] + mode[3], 0.8)


def _sorted_before_grouping(call: Node) -> Iterator[Edit]:
    arguments = arguments_of(call)
    if callee_name(call) == "groupby" and arguments:
        keys = [f"key={syntax.text(each).removeprefix('key=')}" for each in arguments[1:]]
        yield replace(arguments[0], f"sorted({', '.join([syntax.text(arguments[0]), *keys])})", 0.8)


def _unshared_rows(product: Node) -> Iterator[Edit]:
    """`[row] * count` holds the same row many times."""
    outer, count = product.children[0], product.children[-1]
    if syntax.operator_of(product) != "*" or outer.type != "list" or len(syntax.parts(outer)) != 1:
        return
    row = syntax.parts(outer)[0]
    if any(each.type in (*_MUTABLE, "call") for each in syntax.walk(row)):
        yield replace(product, f"[{syntax.text(row)} for _ in range({syntax.text(count)})]", 1)


def _unshared_default(parameter: Node, scope: Scope) -> Iterator[Edit]:
    """All calls share a default such as `[]`, so make a new one in the body."""
    value, body = field(parameter, "value"), syntax.statements_of(field(scope.statement.unit.node, "body"))
    if not value or value.type not in _MUTABLE or not body or body[0].start_point[0] in scope.statement.rows:
        return
    name, indent = syntax.text(parameter.children[0]), indent_of(scope.source.lines[body[0].start_point[0]])
    between = scope.source.data[value.end_byte : body[0].start_byte].decode(errors="replace")
    guard = f"if {name} is None:\n{indent}{scope.indent_step}{name} = {syntax.text(value)}\n{indent}"
    yield Edit(value.start_byte, body[0].start_byte, f"None{between}{guard}", 1)
