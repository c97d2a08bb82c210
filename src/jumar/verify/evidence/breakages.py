"""Ways to break a change on purpose: reverting one hunk, or mutating one changed line."""

import itertools
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from tree_sitter import Node

from jumar.core.types.evidence import CodeFinding
from jumar.util.text import one_line, shorten
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import ChangedFile, Hunk, tokens
from jumar.verify.evidence.statements import Statement, statement_of

_OPPOSITES = {"==": "!=", "===": "!==", "<": ">=", ">": "<=", "is": "is not", "in": "not in", "+": "-"}
_SWAPS = {
    **_OPPOSITES,
    **{second: first for first, second in _OPPOSITES.items()},
    "*": "+",
    "/": "*",
    "//": "*",
    "and": "or",
    "&&": "||",
}
_FLIPS = {"True": "False", "False": "True", "true": "false", "false": "true"}
_EMPTY_STATEMENTS = {"python": "pass", "javascript": ";", "go": ""}
# Tests seldom check what these say, and need not.
_LOGGING = re.compile(r"(?i)(?:\w+\.)*_*(?:log(?:ger|ging)?|console|debug|print\w*|errorf)\b")
_DECLARATIONS = syntax.IMPORTS | syntax.FUNCTIONS | {"class_definition", "decorated_definition"}
_MAX_PER_STATEMENT = 2
_MAX_QUOTE_CHARS = 50


class Breakage(Struct, frozen=True, eq=False):
    """One edit that should make a test fail."""

    file: ChangedFile
    start: int
    end: int
    replacement: bytes
    """What takes the place of the new content's bytes from `start` to `end`."""
    finding: CodeFinding
    statements: tuple[Statement, ...]
    """A test can notice it only by running one of these. If there are none, any test may."""
    is_revert: bool = False

    @property
    def content(self) -> bytes:
        source = self.file.new or b""
        return source[: self.start] + self.replacement + source[self.end :]


def plan_breakages(files: Sequence[ChangedFile], statements: Sequence[Statement]) -> list[Breakage]:
    """Return the breakages in the order to try them, which spreads the first few over the whole change."""
    by_hunk = []
    for file in files:
        own = [statement for statement in statements if statement.file is file]
        mutations = _mutations(file, own)
        for hunk in file.hunks:
            inside = [statement for statement in own if statement.rows[0] in hunk.new]
            queue = _interleave([mutations.get(statement, [])[:_MAX_PER_STATEMENT] for statement in inside])
            if _is_worth_reverting(file, hunk):
                queue.insert(0, _revert(file, hunk, inside))
            by_hunk.append(queue)
    return _interleave(sorted(by_hunk, key=len, reverse=True))


def _interleave(queues: Sequence[Sequence[Breakage]]) -> list[Breakage]:
    return [each for column in itertools.zip_longest(*queues) for each in column if each]


def _is_worth_reverting(file: ChangedFile, hunk: Hunk) -> bool:
    """It is not if it only adds or removes a declaration, or if the result does not parse."""
    if file.base is None or file.new is None:
        return False
    if file.tree is None or file.old_tree is None:
        return True
    if not (
        _has_more_than_declarations(file.tree, hunk.new)
        or _has_more_than_declarations(file.old_tree, hunk.old)
    ):
        return False
    return syntax.parse(file.path, file.without(hunk)) is not None


def _has_more_than_declarations(root: Node, within: range) -> bool:
    declared: set[int] = set()
    for node in syntax.walk(root, within):
        rows = syntax.rows(node)
        is_whole = rows.start >= within.start and rows.stop <= within.stop
        if node.type in syntax.IMPORTS or (
            node.type in _DECLARATIONS and is_whole and not statement_of(node)
        ):
            declared.update(rows)
    return any(tokens(root, range(row, row + 1)) for row in within if row not in declared)


def _revert(file: ChangedFile, hunk: Hunk, inside: Sequence[Statement]) -> Breakage:
    start, end = (sum(map(len, file.new_lines[:row])) for row in (hunk.new.start, hunk.new.stop))
    old = b"".join(file.old_lines[hunk.old.start : hunk.old.stop])
    text = "reverted" if hunk.new else "with the deleted lines put back"
    finding = CodeFinding(file.path, hunk.new.start + 1, max(hunk.new.stop, hunk.new.start + 1), text)
    return Breakage(file, start, end, old, finding, tuple(inside), is_revert=True)


def _mutations(file: ChangedFile, statements: Sequence[Statement]) -> dict[Statement, list[Breakage]]:
    """Return each statement's mutations, the most telling first."""
    by_node = {statement.node: statement for statement in statements}
    ranked: list[tuple[int, Breakage]] = []
    for node in file.changed_nodes():
        for rank, target, replacement, text in _mutate(node, file):
            owner = statement_of(target)
            if owner not in by_node or file.changed_rows.isdisjoint(syntax.rows(target)):
                continue
            if _LOGGING.match(syntax.text(owner)) or (owner.type in syntax.THROWS and target != owner):
                continue
            line = target.start_point[0] + 1
            finding = CodeFinding(file.path, line, line, text)
            edit = (target.start_byte, target.end_byte, replacement.encode())
            ranked.append((rank, Breakage(file, *edit, finding, (by_node[owner],))))
    found: dict[Statement, list[Breakage]] = {}
    for _, breakage in sorted(ranked, key=lambda pair: pair[0]):
        found.setdefault(breakage.statements[0], []).append(breakage)
    return found


def _mutate(node: Node, file: ChangedFile) -> Iterator[tuple[int, Node, str, str]]:
    """Yield a rank, the node to replace, its replacement and a description."""
    assert file.language
    if node.type in syntax.CONDITIONALS and (condition := syntax.condition_of(node)):
        negation = "(not ({}))" if file.language == "python" else "(!({}))"
        yield 0, condition, negation.format(syntax.text(condition)), f"with {_quote(condition)} reversed"
    elif node.type in syntax.OPERATIONS:
        operator = next(child for child in node.children if not child.is_named)
        is_condition = node.parent is not None and syntax.condition_of(_outside_parentheses(node)) is not None
        is_swappable = operator.type in _SWAPS and (operator.type != "in" or file.language == "python")
        if is_swappable and not (is_condition and operator.type not in ("and", "&&")):
            swapped = _SWAPS[operator.type]
            yield 1, operator, swapped, f"with `{operator.type}` changed to `{swapped}` in {_quote(node)}"
    elif node.type in ("true", "false") and node.is_named:
        flipped = _FLIPS[syntax.text(node)]
        yield 2, node, flipped, f"with {_quote(node)} changed to `{flipped}`"
    elif node.type in syntax.NUMBERS and syntax.text(node).isdecimal() and len(syntax.text(node)) < 20:
        larger = str(int(syntax.text(node)) + 1)
        yield 3, node, larger, f"with {_quote(node)} changed to `{larger}`"
    elif node.type == "return_statement" and file.language != "go":
        for value in syntax.parts(node):
            if value.type not in ("none", "null", "undefined", "true", "false"):
                nothing = (
                    "None" if file.language == "python" else "(void 0)!" if _is_typed(file) else "void 0"
                )
                yield 4, value, nothing, f"with nothing returned in place of {_quote(value)}"
    elif _is_removable(node, file):
        yield 4, node, _EMPTY_STATEMENTS[file.language], f"with {_quote(node)} removed"


def _outside_parentheses(node: Node) -> Node:
    return next(parent for parent in syntax.ancestors(node) if parent.type != "parenthesized_expression")


def _is_typed(file: ChangedFile) -> bool:
    return file.path.endswith(("ts", "tsx"))


def _is_removable(node: Node, file: ChangedFile) -> bool:
    """Whether this is a statement with an effect of its own. Removing a definition would only crash."""
    if node.type in (*syntax.THROWS, "continue_statement", "assignment_statement", "inc_statement"):
        return True
    if node.type != "expression_statement" or not file.changed_rows.issuperset(syntax.rows(node)):
        return False
    inner = syntax.parts(node)[0]
    target = inner.child_by_field_name("left")
    return not (inner.type == "assignment" and target and target.type not in ("attribute", "subscript"))


def _quote(node: Node) -> str:
    while node.type == "parenthesized_expression":
        node = syntax.parts(node)[0]
    return f"`{shorten(one_line(syntax.text(node)), _MAX_QUOTE_CHARS)}`"
