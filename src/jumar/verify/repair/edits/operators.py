"""Edits of operators and their operands: the wrong one, the wrong way round, or off by one."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.repair.edits.scope import MEMBERS, Edit, Scope, field, is_field, replace

# The first of each operator's alternatives is the most likely, and so on.
_ALTERNATIVES = {
    "<": "<= > >= == !=",
    "<=": "< >= > == !=",
    ">": ">= < <= == !=",
    ">=": "> <= < == !=",
    "==": "!= >= <= > < is in",
    "!=": "== > < >= <=",
    "===": "!== >= <= > <",
    "!==": "=== > <",
    "+": "- *",
    "-": "+ %",
    "*": "+ / // ** -",
    "/": "// * % -",
    "//": "/ % *",
    "%": "// /",
    "**": "*",
    "and": "or",
    "or": "and",
    "&&": "||",
    "||": "?? &&",
    "??": "||",
    "&": "| ^",
    "|": "& ^",
    "^": "| &",
    "<<": ">>",
    ">>": "<<",
    "+=": "= -= *=",
    "-=": "+= =",
    "*=": "+= /= =",
    "/=": "//= *=",
    "//=": "/= %=",
    "|=": "= &=",
    "&=": "|= =",
    "=": "+= -= |= *=",
}
_PYTHON_ONLY = ("//", "//=", "is", "in")
_WORDS = {"is": ["is not", "=="], "is not": ["is", "!="], "in": ["not in", "=="], "not in": ["in", "!="]}
_ASSIGNMENTS = (
    "assignment",
    "augmented_assignment",
    "assignment_expression",
    "augmented_assignment_expression",
)
_UNARY = ("not_operator", "unary_operator", "unary_expression", "await", "await_expression")
_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**")
_NUMERIC_PLACES = frozenset(
    [
        *("argument_list", "arguments", "subscript", "subscript_expression", "slice", "comparison_operator"),
        *("return_statement", "keyword_argument", "expression_list", "tuple", "variable_declarator"),
        *("interpolation", "template_substitution", "binary_expression", *_ASSIGNMENTS),
    ]
)
_NUMERIC_CALL = re.compile(
    r"(?:len|int|ord|min|max|sum|round)\(|.*\.(?:length|(?:r?find|index\w*|count|get\w*Month|start|end)\(.*)$"
)
_NUMBER_TYPES = {"int", "float"}


def operator_edits(node: Node, scope: Scope) -> Iterator[Edit]:
    if node.type in syntax.OPERATIONS:
        yield from _other_operators(node, scope, 1)
        yield from _other_operands(node)
    elif node.type in _ASSIGNMENTS and scope.statement.unit.is_function:
        target = syntax.text(syntax.parts(node)[0])
        is_known = scope.source.text(scope.statement.unit.rows).count(target) > 1 or "." in target
        yield from _other_operators(node, scope, 0.8 if "augmented" in node.type else 0.2 * is_known)
    elif node.type in _UNARY and node.is_named:
        yield replace(node, syntax.text(syntax.parts(node)[-1]), 0.8)
    elif node.type in ("conditional_expression", "ternary_expression"):
        first, second = (part for part in syntax.parts(node) if part != syntax.condition_of(node))
        yield swap(first, second, scope, 0.6)
        yield from (replace(node, syntax.text(part), 0.1) for part in (first, second))
    elif node.type == "slice":
        yield from _other_slices(node)
    elif node.type in ("tuple", "expression_list", "pattern_list", "list", "set", "array", "array_pattern"):
        yield from _other_elements(node, scope)
    elif node.type == "pair":
        yield swap(node.children[0], node.children[-1], scope, 0.1)
    if _may_be_a_number(node, scope):
        yield from _other_numbers(node, scope)


def swap(first: Node, second: Node, scope: Scope, weight: float) -> Edit:
    between = scope.source.data[first.end_byte : second.start_byte].decode(errors="replace")
    return Edit(first.start_byte, second.end_byte, syntax.text(second) + between + syntax.text(first), weight)


def without(items: list[Node], index: int, weight: float) -> Edit:
    """Remove one of several items, with its comma."""
    if index + 1 < len(items):
        return Edit(items[index].start_byte, items[index + 1].start_byte, "", weight)
    return Edit(
        items[index - 1].end_byte if index else items[0].start_byte, items[index].end_byte, "", weight
    )


def _other_operators(node: Node, scope: Scope, weight: float) -> Iterator[Edit]:
    operators = [child for child in node.children if not child.is_named]
    for operator in operators if weight else ():
        others = _WORDS.get(operator.type) or _ALTERNATIVES.get(operator.type, "").split()
        others = [other for other in others if other not in (("??",) if scope.is_python else _PYTHON_ONLY)]
        for rank, other in enumerate(others):
            yield replace(operator, other, weight * 0.55**rank)
    operands = syntax.parts(node)
    if len(operands) == 2 and operators[0].type in (
        "-",
        "/",
        "//",
        "%",
        "**",
        "in",
        "not in",
        "+",
        "or",
        "||",
    ):
        yield swap(operands[0], operands[1], scope, 0.4)


def _other_operands(node: Node) -> Iterator[Edit]:
    operands, operator = syntax.parts(node), syntax.operator_of(node)
    if node.type == "comparison_operator" or len(operands) != 2:
        return
    left, right = operands
    yield replace(node, syntax.text(left), 0.7 if right.type in syntax.NUMBERS else 0.25)
    yield replace(node, syntax.text(right), 0.2)
    for operand in operands:
        inner = syntax.parts(operand)
        if operand.type == "parenthesized_expression":
            yield replace(operand, syntax.text(inner[0]), 0.15)
        elif (
            operand.type in syntax.OPERATIONS and len(inner) == 2 and syntax.operator_of(operand) != operator
        ):
            # The brackets that were forgotten, as in `a + b / 2`.
            start, end = (node, inner[0]) if operand == right else (inner[1], node)
            text = (node.text or b"")[start.start_byte - node.start_byte : end.end_byte - node.start_byte]
            yield Edit(start.start_byte, end.end_byte, f"({text.decode(errors='replace')})", 0.3)
    if operator == "//":
        divisor = syntax.text(right)
        yield replace(node, f"({syntax.text(left)} + {divisor} - 1) // {divisor}", 0.1)


def _other_slices(node: Node) -> Iterator[Edit]:
    bounds = syntax.parts(node)
    if len(bounds) == 1:
        bound, is_start = syntax.text(bounds[0]), bounds[0].start_byte == node.start_byte
        yield replace(node, f":{bound}" if is_start else f"{bound}:", 0.3)
        yield replace(node, f"{bound}:-1" if is_start else f"1:{bound}", 0.3)
        yield replace(node, bound, 0.1)
    elif len(bounds) == 2:
        yield replace(node, f"{syntax.text(bounds[0])}:", 0.2)
        yield replace(node, f":{syntax.text(bounds[1])}", 0.2)
    if node.parent:
        yield replace(node.parent, syntax.text(field(node.parent, "value")), 0.2)


def _other_elements(node: Node, scope: Scope) -> Iterator[Edit]:
    items = syntax.parts(node)
    for index in range(len(items)):
        if index:
            yield swap(items[index - 1], items[index], scope, 0.5 / max(1, len(items) - 2))
        if len(items) > 1:
            yield without(items, index, 0.1)


def _may_be_a_number(node: Node, scope: Scope) -> bool:
    parent = node.parent
    if parent is None or is_field(node, "name", "value" if parent.type == "subscript" else "object"):
        return False
    if parent.type not in _NUMERIC_PLACES or (parent.type in _ASSIGNMENTS and is_field(node, "left")):
        return False
    if node.type == "identifier":
        return not scope.type_of(node) or bool(scope.type_of(node) & _NUMBER_TYPES)
    if node.type in syntax.OPERATIONS:
        return syntax.operator_of(node) in _ARITHMETIC
    return node.type in (*MEMBERS, *syntax.CALLS, "subscript", "subscript_expression")


def _other_numbers(node: Node, scope: Scope) -> Iterator[Edit]:
    assert node.parent
    text = syntax.text(node)
    is_index = node.parent.type in ("slice", "subscript", "subscript_expression")
    is_sure = (
        is_index
        or bool(scope.type_of(node))
        or node.type in syntax.OPERATIONS
        or bool(_NUMERIC_CALL.match(text))
    )
    weight = 0.5 if is_sure else 0.08
    yield replace(node, f"{text} + 1", weight)
    yield replace(node, f"{text} - 1", weight)
    if node.type not in syntax.OPERATIONS:
        yield replace(node, f"-{text}", 0.3 * weight)
    yield replace(node, scope.spell("abs({})", "Math.abs({})").format(text), 0.2 * weight)
    yield replace(node, scope.spell("max(0, {})", "Math.max(0, {})").format(text), 0.1 * weight)
    if not is_sure:
        return
    operand = f"({text})" if syntax.operator_of(node) in ("+", "-") else text
    for ending in ("* 2", "/ 2", "* 100", "/ 100", "* 1000", "/ 1000", "* 60"):
        yield replace(node, f"{operand} {ending}", 0.02)
    for name in scope.values:
        if set(scope.types.get(name, ["int"])) & _NUMBER_TYPES and name != text:
            is_number = name in scope.types
            yield replace(node, f"{text} + {name}", 0.05 if is_number else 0.015)
            yield replace(node, f"{text} - {name}", 0.05 if is_number else 0.015)
            yield replace(node, f"{operand} * {name}", 0.03 if is_number else 0.01)
