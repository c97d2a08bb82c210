"""Edits of conditions: the opposite, `None` against emptiness, or a case that was left out."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.repair.edits.scope import MEMBERS, Edit, Scope, is_condition, is_field, replace

_PLAIN = ("identifier", *MEMBERS, *syntax.CALLS, "subscript", "subscript_expression")
_LOGIC = ("and", "or", "&&", "||")
_MAX_MINED = 12


def condition_edits(node: Node, scope: Scope) -> Iterator[Edit]:
    if not node.is_named:
        return
    text, negation = syntax.text(node), scope.spell("not ", "!")
    is_returned = node.parent is not None and node.parent.type == "return_statement"
    if node.type in _PLAIN and (is_condition(node) or is_returned):
        yield replace(node, negation + text, 0.7 if is_condition(node) else 0.15)
    if node.type in _PLAIN and is_condition(node) and not _is_negated(node):
        yield replace(node, scope.spell("{} is not None", "{} != null").format(text), 0.7)
        yield replace(node, scope.spell("{} is None", "{} == null").format(text), 0.1)
        yield replace(node, f"{text} > 0", 0.05)
    if node.type in ("not_operator", "unary_expression") and text.startswith(negation):
        yield replace(
            node, scope.spell("{} is None", "{} == null").format(syntax.text(node.children[-1])), 0.7
        )
    if (
        scope.is_python
        and (match := re.fullmatch(r"(.+) is (not )?None", text))
        and node.type == "comparison_operator"
    ):
        yield replace(node, match[1] if match[2] else f"not {match[1]}", 0.5)
    if scope.is_python and syntax.operator_of(node) == "or" and not is_condition(node):
        value, default = map(syntax.text, syntax.parts(node))
        yield replace(node, f"{default} if {value} is None else {value}", 0.3)
    is_test = syntax.operator_of(node) in _LOGIC or node.type in ("comparison_operator", "not_operator")
    if (is_condition(node) and not _is_an_operand(node)) or (is_returned and is_test):
        yield from _with_another_case(node, scope)


def cases(scope: Scope) -> dict[str, float]:
    """Return conditions that could be tested at the statement, with a weight of up to 1 for each."""
    found: dict[str, float] = {}
    words = set(re.findall(r"[\w$.]+", scope.statement.text))
    values = sorted(scope.values, key=lambda name: name not in words)
    for rank, name in enumerate(values):
        weight, types = 0.85**rank, scope.types.get(name, ())
        found[name] = found[scope.spell("not ", "!") + name] = 0.7 * weight
        weight *= 1 if "NoneType" in types else 0.15 if types else 0.4
        found[scope.spell("{} is not None", "{} != null").format(name)] = weight
        found[scope.spell("{} is None", "{} == null").format(name)] = weight
        if {"int", "float"} & set(types):
            found |= {f"{name} {test}": 0.4 * 0.85**rank for test in ("> 0", ">= 0", "< 0", "<= 0", "> 1")}
        if {"str", "list", "tuple"} & set(types):
            found |= {f"len({name}) {test}": 0.2 * 0.85**rank for test in ("> 1", "== 1")}
        for kind in (kind for kind in types if kind != "NoneType" and rank < 3):
            found[f"isinstance({name}, {kind})"] = found[f"not isinstance({name}, {kind})"] = 0.3 * 0.85**rank
        for other in values[:5] if rank < 5 and scope.is_python else ():
            if other != name and {"set", "dict", "list"} & set(scope.types.get(other, ())):
                found[f"{name} in {other}"] = found[f"{name} not in {other}"] = 0.4 * 0.85**rank
    for rank, node in enumerate(scope.nearest(scope.own.conditions, _MAX_MINED)):
        if syntax.operator_of(node) not in _LOGIC:
            found[syntax.text(node)] = found[opposite(node, scope)] = 0.8 * 0.9**rank
    return found


def opposite(node: Node, scope: Scope) -> str:
    text, negation = syntax.text(node), scope.spell("not ", "!")
    if text.startswith(negation) and node.type not in syntax.OPERATIONS:
        return text.removeprefix(negation)
    if node.type not in syntax.OPERATIONS:
        return negation + text
    operator = syntax.operator_of(node)
    for pair in (("==", "!="), ("===", "!=="), ("is", "is not"), ("in", "not in"), ("<", ">="), (">", "<=")):
        if operator in pair and len(syntax.parts(node)) == 2:
            left, right = map(syntax.text, syntax.parts(node))
            return f"{left} {pair[operator == pair[0]]} {right}"
    return f"{negation}({text})"


def _with_another_case(node: Node, scope: Scope) -> Iterator[Edit]:
    text = syntax.text(node)
    both, either = scope.spell("and or", "&& ||").split()
    grouped = f"({text})" if syntax.operator_of(node) == either else text
    for case, weight in cases(scope).items():
        if case not in text:
            # A test of a value that the condition uses must come before that use.
            is_first = (
                re.search(rf"\b{re.escape(case.removeprefix('not ').split()[0])}[.\[]", text)
                or "None" in case
            )
            yield replace(
                node, f"{case} {both} {grouped}" if is_first else f"{grouped} {both} {case}", 0.12 * weight
            )
            yield replace(
                node, f"{case} {either} {text}" if is_first else f"{text} {either} {case}", 0.08 * weight
            )
            yield replace(node, case, 0.03 * weight)


def _is_negated(node: Node) -> bool:
    return node.parent is not None and node.parent.type in ("not_operator", "unary_expression")


def _is_an_operand(node: Node) -> bool:
    parent = node.parent
    if parent and parent.type == "parenthesized_expression" and not is_field(parent, "condition"):
        return False
    return _is_negated(node) or (parent is not None and parent.type in syntax.OPERATIONS)
