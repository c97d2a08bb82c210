"""Syntax trees of Python, JavaScript, TypeScript and Go, and the kinds of node that they share."""

import functools
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from typing import Literal

from tree_sitter import Language, Node, Parser

LanguageName = Literal["python", "javascript", "go"]
"""`javascript` includes TypeScript."""

_GRAMMARS = {
    ".py": "python",
    ".go": "go",
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx", ".tsx"], "tsx"),
}
_MAX_BYTES = 1 << 20
_PACKAGE_METADATA = re.compile(
    r"__(?:all|authors?|copyright|credits|date|email|license|maintainer|status|title|url|version\w*)__"
    r" *[+:]?="
)

FUNCTIONS = frozenset(
    [
        *("function_definition", "function_declaration", "method_declaration", "method_definition"),
        *("function_expression", "arrow_function", "func_literal", "lambda"),
        *("generator_function", "generator_function_declaration"),
    ]
)
CALLS = frozenset(["call", "call_expression", "new_expression"])
CONDITIONALS = frozenset(["if_statement", "elif_clause", "conditional_expression", "ternary_expression"])
ASSIGNMENTS = frozenset(
    [
        *("assignment", "augmented_assignment", "assignment_expression", "augmented_assignment_expression"),
        *("assignment_statement", "short_var_declaration", "variable_declarator", "var_spec", "const_spec"),
    ]
)
OPERATIONS = frozenset(["comparison_operator", "binary_operator", "boolean_operator", "binary_expression"])
STRINGS = frozenset(
    ["string", "template_string", "interpreted_string_literal", "raw_string_literal", "rune_literal"]
)
NUMBERS = frozenset(["integer", "float", "number", "int_literal", "float_literal"])
CONSTANTS = STRINGS | NUMBERS | {"regex_pattern"}
THROWS = ("raise_statement", "throw_statement")
IMPORTS = frozenset(
    ["import_statement", "import_from_statement", "future_import_statement", "import_declaration"]
)
_TYPES = frozenset(["type", "type_annotation", "type_alias_declaration", "interface_declaration"])


def language_of(path: str) -> LanguageName | None:
    grammar = _GRAMMARS.get(PurePosixPath(path).suffix)
    if grammar is None:
        return None
    if grammar == "python":
        return "python"
    return "go" if grammar == "go" else "javascript"


def parse(path: str, source: bytes) -> Node | None:
    """Return a file's syntax tree, or None if it is in another language, too large, or does not parse."""
    grammar = _GRAMMARS.get(PurePosixPath(path).suffix)
    if grammar is None or len(source) > _MAX_BYTES:
        return None
    root = _parser(grammar).parse(source).root_node
    return None if root.has_error else root


@functools.cache
def _parser(grammar: str) -> Parser:
    import tree_sitter_go
    import tree_sitter_python
    import tree_sitter_typescript

    loaders = {
        "python": tree_sitter_python.language,
        "go": tree_sitter_go.language,
        "typescript": tree_sitter_typescript.language_typescript,
        "tsx": tree_sitter_typescript.language_tsx,
    }
    return Parser(Language(loaders[grammar]()))


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def rows(node: Node) -> range:
    """The lines that a node spans, counted from 0."""
    return range(node.start_point[0], node.end_point[0] + 1)


def walk(root: Node, within: range | None = None, *, skip: Collection[str] = ()) -> Iterator[Node]:
    """Yield the nodes that do something, in source order: no comment, docstring, type or metadata.

    `within` limits the walk to those lines. Nodes below the root whose type is in `skip` are left out whole.
    """
    stack = [root]
    while stack:
        node = stack.pop()
        if within is not None and (node.end_point[0] < within.start or node.start_point[0] >= within.stop):
            continue
        if not _is_inert(node) and (node is root or node.type not in skip):
            yield node
            stack += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def enclosing(node: Node, types: Collection[str]) -> Node | None:
    return next((parent for parent in ancestors(node) if parent.type in types), None)


def parts(node: Node | None) -> list[Node]:
    """A node's named children, without comments and docstrings."""
    return [child for child in node.named_children if not _is_inert(child)] if node else []


def condition_of(node: Node) -> Node | None:
    if node.type == "conditional_expression":  # Python's has no field names
        return parts(node)[1]
    return node.child_by_field_name("condition")


def operator_of(node: Node) -> str:
    """The operator of a binary operation or comparison, and "" for any other node."""
    return (
        next(child.type for child in node.children if not child.is_named) if node.type in OPERATIONS else ""
    )


def statements_of(body: Node | None) -> list[Node]:
    """A function's statements, or the one expression that is its body."""
    if body is None or body.type not in ("block", "statement_block", "statement_list"):
        return [body] if body else []
    inner = parts(body)
    return parts(inner[0]) if inner and inner[0].type == "statement_list" else inner


def function_name(function: Node) -> str:
    """A function's own name, or the name that it is assigned to."""
    name = function.child_by_field_name("name")
    if name is None and function.parent and function.parent.type in ASSIGNMENTS | {"pair"}:
        name = parts(function.parent)[0]
    return text(name).rpartition(".")[2]


def is_read(identifier: Node) -> bool:
    """Whether a name is read as a value, and not called, assigned to or used as a keyword."""
    node = identifier
    while node.parent and node.parent.type in ("attribute", "expression_list") and _is_capitalized(node):
        node = node.parent
    parent = node.parent
    if parent is None or parent.type not in CALLS | ASSIGNMENTS | {"keyword_argument"}:
        return not _is_capitalized(identifier)
    return parts(parent)[0] != node or parent.type.startswith("augmented")


def _is_capitalized(node: Node) -> bool:
    return text(node).lstrip("_")[:1].isupper()


def _is_inert(node: Node) -> bool:
    if node.type == "expression_statement":
        if node.start_point[1] == 0 and _PACKAGE_METADATA.match(text(node)):
            return True
        # A docstring, or "use strict".
        return node.named_child_count == 1 and node.named_children[0].type == "string"
    return node.type in ("comment", "line_continuation") or (node.is_named and node.type in _TYPES)
