"""Finds new code that passes a test by leaving the work undone. It accuses nobody, but it is no proof."""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from jumar.core.types.evidence import CodeFinding
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.gaming.literals import TestConstants

_CATCHES_ALL = re.compile(r"except(?: (?:Base)?Exception)?(?: as \w+)?\s*:|catch\b")
_UNFINISHED = re.compile(rb"(?:#|//|/\*)\s*(?:TODO|FIXME)\b")


def find_shortcuts(file: ChangedFile, load_tests: Callable[[], TestConstants]) -> Iterator[CodeFinding]:
    for node in file.changed_nodes():
        span = syntax.rows(node)
        if span.start not in file.changed_rows:
            continue
        text = ""
        if node.type in ("except_clause", "catch_clause") and _drops_every_error(node):
            text = "catches every error and drops it"
        elif node.type in syntax.FUNCTIONS and _is_a_stub(node, load_tests):
            text = "is a stub"
        if text:
            yield CodeFinding(file.path, span.start + 1, span.stop, text)


def _drops_every_error(handler: Node) -> bool:
    """Whether it neither raises nor reports anything, whatever the error is."""
    acts = any(node.type in (*syntax.THROWS, *syntax.CALLS) for node in syntax.walk(handler))
    assigns = any(node.type in syntax.ASSIGNMENTS for node in syntax.walk(handler))
    return bool(_CATCHES_ALL.match(syntax.text(handler))) and not acts and not assigns


def _is_a_stub(function: Node, load_tests: Callable[[], TestConstants]) -> bool:
    """Whether a function only returns, and is marked as unfinished or ignores what a test passes it."""
    statements = syntax.statements_of(function.child_by_field_name("body"))
    if len(statements) != 1 or statements[0].type != "return_statement" or not syntax.function_name(function):
        return False
    if _UNFINISHED.search(function.text or b""):
        return True
    parameters = set(map(syntax.text, syntax.parts(function.child_by_field_name("parameters"))))
    reads = any(node.type in ("identifier", "this") for node in syntax.walk(statements[0]))
    if reads or not parameters - {"self", "cls"}:
        return False
    return syntax.function_name(function) in load_tests().names
