"""Edits of calls: arguments that are swapped or missing, and a call that is missing or needless."""

from collections.abc import Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.repair.edits.literals import seen_types
from jumar.verify.repair.edits.operators import swap, without
from jumar.verify.repair.edits.scope import (
    MEMBERS,
    Edit,
    Scope,
    arguments_of,
    callee_name,
    field,
    is_condition,
    is_field,
    replace,
)

# What is often left out of a call, by the function's name.
_PYTHON_ARGUMENTS = {
    **dict.fromkeys(["sorted", "sort"], ("reverse=True", "key=len", "key=str.lower")),
    **dict.fromkeys(["split", "rsplit", "replace", "enumerate"], ("1",)),
    **dict.fromkeys(["get", "pop", "next", "getattr"], ("None", "0", '""', "[]")),
    **dict.fromkeys(["min", "max"], ("default=0", "default=None", "key=len")),
    **dict.fromkeys(
        ["compile", "match", "search", "fullmatch"], ("re.IGNORECASE", "re.DOTALL", "re.MULTILINE")
    ),
    "round": ("2", "1"),
    "splitlines": ("True",),
    "int": ("16",),
}
_JAVASCRIPT_ARGUMENTS = {"sort": ("(a, b) => a - b", "(a, b) => b - a"), "splice": ("1",), "reduce": ("0",)}
# What is often left out around a value, by its type.
_PYTHON_WRAPPERS = {
    "str": "{}.lower() {}.strip() {}.upper() int({}) float({}) len({}) re.escape({}) {}.rstrip() "
    "{}.lstrip() {}.encode()",
    "bytes": "{}.decode() {}.strip() {}.lower()",
    "int": "str({}) float({})",
    "float": "int({}) round({})",
    "list": "list({}) sorted({}) reversed({}) len({}) set({}) tuple({}) {}[1:] {}[:-1] {}[0] {}[-1]",
    "tuple": "list({}) reversed({}) len({}) {}[0] {}[1:]",
    "dict": "dict({}) {}.items() {}.values() list({}) sorted({})",
    "set": "sorted({}) set({}) list({})",
    "": "list({}) {}.lower() {}.strip() str({}) int({}) sorted({}) {}.copy() reversed({}) bool({}) "
    "tuple({}) iter({})",
}
_JAVASCRIPT_WRAPPERS = "Number({}) String({}) {}.toLowerCase() {}.trim() [...{}] {}.length Math.floor({})"
_VALUES = ("identifier", *MEMBERS, *syntax.CALLS, "subscript", "subscript_expression")
_BINARY = ("binary_operator", "binary_expression")
_MAX_MINED = 8
_NEAR_LINES = 25


def call_edits(node: Node, scope: Scope) -> Iterator[Edit]:
    if node.type in syntax.CALLS:
        yield from _other_arguments(node, scope)
        yield from _more_arguments(node, scope)
        yield from _without_the_call(node, scope)
        yield from _moved_bracket(node)
    elif node.type == "subscript" and not is_field(node, "left") and len(syntax.parts(node)) == 2:
        container, key = map(syntax.text, syntax.parts(node))
        if "KeyError" in scope.error:
            yield from (replace(node, f"{container}.get({key}{default})", 0.4) for default in ("", ", 0"))
    if node.type in _VALUES and _is_a_whole_value(node) and not scope.statement.is_signature:
        yield from _wrapped(node, scope)


def _other_arguments(call: Node, scope: Scope) -> Iterator[Edit]:
    arguments = arguments_of(call)
    for index, argument in enumerate(arguments):
        yield without(arguments, index, 0.3 if index else 0.1)
        for distance, earlier in enumerate(reversed(arguments[max(0, index - 3) : index])):
            if argument.type == earlier.type == "keyword_argument":
                yield swap(earlier.children[-1], argument.children[-1], scope, 0.3 / (1 + distance))
            elif argument.type != "keyword_argument":
                yield swap(earlier, argument, scope, 0.8 / (1 + 2 * distance))
    if callee_name(call) == "isinstance" and len(arguments) == 2 and arguments[1].type != "tuple":
        wanted = syntax.text(arguments[1])
        yield from (replace(arguments[1], f"({wanted}, {kind})", 0.4) for kind in seen_types(scope))


def _more_arguments(call: Node, scope: Scope) -> Iterator[Edit]:
    name, arguments, listed = callee_name(call), arguments_of(call), field(call, "arguments")
    if listed is None or listed.type == "generator_expression":
        return
    given = [syntax.text(each).partition("=")[0] for each in arguments]
    weights = dict.fromkeys(
        (_PYTHON_ARGUMENTS if scope.is_python else _JAVASCRIPT_ARGUMENTS).get(name, ()), 0.3
    )
    for rank, value in enumerate(scope.values):
        weights[value] = 0.04 * 0.9**rank
        if scope.is_python and "." not in value and value not in given:
            weights[f"{value}={value}"] = 0.03
    for vocabulary in (scope.own, *scope.others) if scope.is_python else ():
        for parameter in vocabulary.parameters.get(name, ()):
            for value in scope.values:
                if value.rpartition(".")[2].lstrip("_") == parameter and {parameter, value}.isdisjoint(given):
                    weights[f"{parameter}={value}"] = 0.7
            if parameter not in given:
                weights |= {f"{parameter}={truth}": 0.05 for truth in ("True", "False")}
    # What the file's other calls of this function pass.
    others = [each for other in scope.own.calls.get(name, ()) for each in arguments_of(other)[1:]]
    for other in scope.nearest(others, _MAX_MINED):
        if syntax.text(other).partition("=")[0] not in given:
            weights[syntax.text(other)] = 0.3 if "=" in syntax.text(other) else 0.1
    for stars in ("**", "*"):
        weights |= {
            stars + each: 0.2
            for each in scope.variables
            if stars + each in scope.source.text(scope.statement.unit.rows)
        }

    for added, weight in weights.items():
        later = ("dictionary_splat",) if "=" in added else ("dictionary_splat", "keyword_argument")
        following = next((each for each in arguments if each.type in later and added[:2] != "**"), None)
        if following:
            yield Edit(following.start_byte, following.start_byte, f"{added}, ", weight)
        elif arguments:
            yield Edit(arguments[-1].end_byte, arguments[-1].end_byte, f", {added}", weight)
        else:
            yield replace(listed, f"({added})", weight)


def _without_the_call(call: Node, scope: Scope) -> Iterator[Edit]:
    function, arguments = syntax.parts(call)[0], arguments_of(call)
    if call.parent and call.parent.type == "expression_statement":
        return
    for argument in arguments[:2]:
        if argument.type != "keyword_argument":
            yield replace(call, syntax.text(argument), 0.3 / len(arguments))
    if function.type in MEMBERS:
        owner = syntax.text(function.children[0])
        yield replace(call, owner, 0.3)
        if scope.is_python and "strip" in callee_name(call):  # it takes off more than was meant
            yield from (replace(call, f"{owner}[{part}]", 0.15) for part in ("1:-1", "1:", ":-1"))
            if arguments and callee_name(call) != "strip":
                method = "removeprefix" if callee_name(call) == "lstrip" else "removesuffix"
                yield replace(function.children[-1], method, 0.3)
        if scope.is_python and callee_name(call) == "get" and arguments:
            yield replace(call, f"{owner}[{syntax.text(arguments[0])}]", 0.15)
    if not arguments:
        yield replace(call, syntax.text(function), 0.08)


def _moved_bracket(call: Node) -> Iterator[Edit]:
    """Close a call earlier or later, as in `round(a) * b` against `round(a * b)`."""
    arguments, parent = arguments_of(call), call.parent
    if len(arguments) != 1 or parent is None:
        return
    function, argument = syntax.text(syntax.parts(call)[0]), arguments[0]
    if parent.type in _BINARY and parent.children[0] == call:
        rest = syntax.text(parent).removeprefix(syntax.text(call))
        yield replace(parent, f"{function}({syntax.text(argument)}{rest})", 0.4)
    if argument.type in _BINARY and parent.type not in _BINARY:
        first = syntax.text(argument.children[0])
        yield replace(call, f"{function}({first}){syntax.text(argument).removeprefix(first)}", 0.4)


def _wrapped(node: Node, scope: Scope) -> Iterator[Edit]:
    text, types = syntax.text(node), scope.type_of(node)
    if text in ("self", "cls") or (node.type == "identifier" and text not in scope.variables):
        return
    if node.type in syntax.CALLS and "async " in scope.source.text(scope.statement.unit.rows):
        yield replace(node, f"await {text}", 0.6)
    if is_condition(node):
        return
    if scope.is_python and "NoneType" in scope.error and ("NoneType" in types or node.type != "identifier"):
        is_alone = node.parent is not None and node.parent.type in (
            "argument_list",
            "assignment",
            "for_statement",
        )
        for empty in ('""', "[]", "{}", "0"):
            yield replace(node, f"{text} or {empty}" if is_alone else f"({text} or {empty})", 0.15)
    wrappers = _JAVASCRIPT_WRAPPERS.split()
    if scope.is_python:
        known = [kind for kind in sorted(types) if kind in _PYTHON_WRAPPERS]
        wrappers = " ".join(_PYTHON_WRAPPERS[kind] for kind in known or [""]).split()
    for rank, wrapper in enumerate(wrappers):
        yield replace(node, wrapper.replace("{}", text), (0.2 if types else 0.08) * 0.85**rank)
    # What the file does elsewhere to this value, or nearby to any.
    row = node.start_point[0]
    for call in scope.nearest(scope.own.applied_to.get(text, ()), _MAX_MINED):
        yield replace(node, syntax.text(call), 0.12 if abs(call.start_point[0] - row) < _NEAR_LINES else 0.04)
    near = {
        syntax.text(each) for each in scope.own.converters if abs(each.start_point[0] - row) < _NEAR_LINES
    }
    yield from (replace(node, f"{function}({text})", 0.03) for function in sorted(near))


def _is_a_whole_value(node: Node) -> bool:
    """Whether this is read as a value: not assigned to, called, or a part of a longer name."""
    parent = node.parent
    if parent is None or is_field(node, "function", "attribute", "name", "constructor", "alias"):
        return False
    if is_field(node, "object"):  # as in `name.startswith(...)`
        return is_field(parent, "function") and node.type == "identifier"
    if parent.type in syntax.ASSIGNMENTS | {"for_statement", "for_in_clause", "for_in_statement"}:
        return not is_field(node, "left")
    return parent.type not in ("pattern_list", "tuple_pattern", "lambda_parameters")
