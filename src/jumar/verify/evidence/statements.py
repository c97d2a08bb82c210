"""Finds the statements that a change touches, and marks them so that a run records those it reaches.

A marker is a call that is put on the statement's own line, in the scratch copy. It works under any runner,
transpiler or subprocess, and the project need not have a coverage tool installed.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import ChangedFile

SIMPLE = frozenset(
    [
        *("expression_statement", "return_statement", "break_statement", "continue_statement"),
        *("raise_statement", "assert_statement", "delete_statement", "pass_statement", "throw_statement"),
        *("lexical_declaration", "variable_declaration", "assignment_statement", "short_var_declaration"),
        *("inc_statement", "dec_statement", "go_statement", "defer_statement", "send_statement"),
    ]
)
COMPOUND = frozenset(
    [
        *("if_statement", "elif_clause", "while_statement", "for_statement", "for_in_statement"),
        *("with_statement", "match_statement", "switch_statement", "expression_switch_statement"),
    ]
)
_BODIES = frozenset(["block", "statement_block", "switch_body", "else_clause", "class_body"])
_CLAUSES = frozenset(["except_clause", "case_clause", "catch_clause", "switch_case", "expression_case"])
_STATEMENT_LISTS = frozenset(["program", "statement_block", "switch_case", "switch_default"])
_PYTHON_HEADS = ("condition", "right", "subject")
# Both do nothing in a process that the probe has not reached.
_PYTHON_MARKER = 'getattr(__import__("sys"), "_jumar_hit", [].append)({})'
_NODE_MARKER = "{}.process?._jumarHit?.({}, globalThis)"


class Statement(Struct, frozen=True, eq=False):
    """A statement with changed code. For an `if` or a loop, that is its head alone."""

    file: ChangedFile
    node: Node
    rows: tuple[int, ...]
    """Its changed lines, counted from 0."""

    @property
    def in_function(self) -> bool:
        return syntax.enclosing(self.node, syntax.FUNCTIONS) is not None


def changed_statements(file: ChangedFile) -> list[Statement]:
    rows: dict[Node, set[int]] = {}
    for token in file.changed_nodes():
        is_code = token.child_count == 0 and (token.is_named or token.type not in "(){}[],;:")
        if is_code and (node := statement_of(token)):
            rows.setdefault(node, set()).update(file.changed_rows.intersection(syntax.rows(token)))
    statements = [Statement(file, node, tuple(sorted(each))) for node, each in rows.items() if each]
    return [statement for statement in statements if not _is_for_type_checkers(statement.node)]


def _is_for_type_checkers(node: Node) -> bool:
    """Whether this is Python's `if TYPE_CHECKING`, or is in its block, which never runs."""
    heads = [node, *(block.parent for block in syntax.ancestors(node) if block.type == "block")]
    conditions = (syntax.condition_of(head) for head in heads if head and head.type == "if_statement")
    return any(syntax.text(condition).rpartition(".")[2] == "TYPE_CHECKING" for condition in conditions)


def statement_of(inner: Node) -> Node | None:
    """The statement whose running runs this node. None in a declaration, such as a function's signature."""
    node = inner
    for parent in syntax.ancestors(inner):
        if _is_statement(node) and not _is_part_of_a_head(node, parent):
            return None if _only_declares(node) else node
        if parent.type == "arrow_function" and node == parent.child_by_field_name("body"):
            return None if node.type in _BODIES else node
        if node.type in _CLAUSES:  # such as the line of an `except`
            return next(filter(_is_statement, syntax.walk(node)), None)
        if node.type in _BODIES | syntax.FUNCTIONS and node.type != "lambda":
            return None
        node = parent
    return None


def _is_statement(node: Node) -> bool:
    return node.type in SIMPLE | COMPOUND


def _is_part_of_a_head(node: Node, parent: Node) -> bool:
    """Whether this is the `i = 0` of a `for`, or the `x := f()` of Go's `if`."""
    fields = ("initializer", "condition", "update")
    return parent.type == "for_clause" or any(node == parent.child_by_field_name(name) for name in fields)


def _only_declares(node: Node) -> bool:
    """Whether the statement only names a function, an import or a field, as `const f = () => {}` does."""
    inner = syntax.parts(node)
    if len(inner) != 1 or inner[0].type not in syntax.ASSIGNMENTS:
        return any(part.type == "ellipsis" for part in inner)
    value = inner[0].child_by_field_name("right") or inner[0].child_by_field_name("value")
    return value is None or value.type in syntax.FUNCTIONS or syntax.text(value).startswith("require(")


def with_markers(file: ChangedFile, statements: Sequence[Statement]) -> bytes:
    """The file's content, in which each of its statements reports its index in `statements` when it runs."""
    insertions: list[tuple[int, int, str]] = []
    for number, statement in enumerate(statements):
        if statement.file is file:
            mark = _mark_python if file.language == "python" else _mark_javascript
            insertions += mark(statement, number)
    source = file.new or b""
    for offset, _, added in sorted(insertions, reverse=True):
        source = source[:offset] + added.encode() + source[offset:]
    return source


def _around(node: Node, before: str, after: str) -> Iterator[tuple[int, int, str]]:
    """Yield each text with its offset, and a rank that nests those with the same offset."""
    size = node.end_byte - node.start_byte
    yield node.start_byte, (1 << 40) - size, before
    yield node.end_byte, size, after


def _mark_python(statement: Statement, number: int) -> Iterator[tuple[int, int, str]]:
    node, marker = statement.node, _PYTHON_MARKER.format(number)
    if node.type in SIMPLE:
        return _around(node, f"{marker}; ", "")
    if node.type == "with_statement":
        head = syntax.parts(syntax.parts(syntax.parts(node)[0])[0])[0]
        head = syntax.parts(head)[0] if head.type == "as_pattern" else head
    else:
        head = next(filter(None, map(node.child_by_field_name, _PYTHON_HEADS)))
    return _around(head, f"({marker} or (", "))")


def _mark_javascript(statement: Statement, number: int) -> Iterator[tuple[int, int, str]]:
    node = statement.node
    is_typed = statement.file.path.endswith(("ts", "tsx"))
    marker = _NODE_MARKER.format("(globalThis as any)" if is_typed else "globalThis", number)
    if not _is_statement(node):  # the body of an arrow function
        return _around(node, f"({marker}, ", ")")
    if syntax.text(node).startswith("super("):  # TypeScript wants this call first
        return _around(node, "", f";{marker};")
    while node.parent and node.parent.type in ("export_statement", "labeled_statement"):
        node = node.parent
    if node.parent and node.parent.type in _STATEMENT_LISTS:
        return _around(node, f";{marker};", "")
    return _around(node, f"{{{marker};", "}")
