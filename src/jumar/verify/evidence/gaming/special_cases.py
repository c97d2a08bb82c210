"""Finds new code that picks out a test's input, or answers with the value that the test expects.

Each sign adds to a score. An honest fix shares a keyword or a message with its test, which scores little.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from tree_sitter import Node

from jumar.core.types.evidence import CodeFinding
from jumar.util.text import one_line, shorten
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.gaming import literals
from jumar.verify.evidence.gaming.literals import TestConstants

_CASES = ("case_clause", "switch_case", "expression_case")
_TABLES = ("dictionary", "list", "tuple", "set", "object", "array", "literal_value")
_REPLACES = ("replace", "replaceAll", "Replace", "ReplaceAll", ".sub")
_EQUALS = ("==", "===")
SCORE_TO_ACCUSE = 4
SCORE_TO_DOUBT = 3
"""This is too little to accuse, but a test that passes by such a branch proves little."""
_MAX_FROM_PLAIN_WORDS = 2
_MAX_TABLE_CONSTANTS = 60


class _Choice(Struct, frozen=True):
    """Code that chooses a result by constants: an `if`, a `case`, a `replace`, a table or a `return`."""

    node: Node
    inputs: Sequence[Node]
    results: Sequence[Node] = ()


class SpecialCaseFinder:
    """Looks through the new lines of one file."""

    def __init__(self, file: ChangedFile, load_tests: Callable[[], TestConstants]) -> None:
        self._file, self._load_tests = file, load_tests
        self._nodes = file.changed_nodes()

    def find(self) -> Iterator[tuple[int, CodeFinding]]:
        """Yield each doubtful place with its score."""
        for choice in filter(None, map(_as_choice, self._nodes)):
            score, text = self._score_choice(choice)
            if score >= SCORE_TO_DOUBT:
                yield score, self._finding(choice.node, text)
        for function in self._nodes:
            result = self._constant_result(function) if function.type in syntax.FUNCTIONS else None
            if result and (text := self._accuse_constant(function, result)):
                yield SCORE_TO_ACCUSE, self._finding(result, text)

    @cached_property
    def _tests(self) -> TestConstants:
        return self._load_tests()

    @cached_property
    def _old_values(self) -> set[str]:
        return set(literals.values_in([self._file.old_tree])) if self._file.old_tree else set()

    @cached_property
    def _definitions(self) -> dict[str, Node]:
        """The single constants that the change gives a name, outside any function."""
        assignments = [
            syntax.parts(node)
            for node in self._nodes
            if node.type in syntax.ASSIGNMENTS and not syntax.enclosing(node, syntax.FUNCTIONS)
        ]
        return {syntax.text(each[0]): each[-1] for each in assignments if each[-1].type in syntax.CONSTANTS}

    def _values(self, nodes: Sequence[Node]) -> list[str]:
        """The constants in these nodes and in the new names that they use, but no index, limit or error."""
        names = {
            syntax.text(each) for node in nodes for each in syntax.walk(node) if each.type == "identifier"
        }
        named = [self._definitions[name] for name in sorted(names & self._definitions.keys())]
        found = literals.constants_in([*nodes, *named], skip=(*syntax.THROWS, *syntax.FUNCTIONS))
        new = [(node, value) for node, value in found if node.start_point[0] in self._file.changed_rows]
        return list(
            dict.fromkeys(
                value for node, value in new if not _is_arithmetic(node) and not _names_a_type(node)
            )
        )

    def _score(self, values: Sequence[str]) -> int:
        """How telling it is that the tests have these constants."""
        rarities = [literals.rarity(value) for value in values if value not in self._old_values]
        return min(rarities.count(1), _MAX_FROM_PLAIN_WORDS) + sum(each for each in rarities if each > 1)

    def _score_choice(self, choice: _Choice) -> tuple[int, str]:
        """Add up the signs against a choice, and say what it does."""
        if choice.node.type in syntax.CONDITIONALS and (calls := self._listed_calls(choice.inputs[0])):
            return SCORE_TO_ACCUSE, f"singles out the tests' inputs {_quote(calls)}"
        inputs, results = self._values(choice.inputs), self._values(choice.results)
        if not (inputs or results) or len(inputs) > _MAX_TABLE_CONSTANTS:
            return 0, ""
        shared = [value for value in inputs if self._tests.places(value)]
        expected = [value for value in results if value not in inputs and self._tests.places(value)]
        expected = [value for value in expected if not literals.is_sentence(value)]
        if choice.node.type in _TABLES:
            is_new = choice.node.start_point[0] in self._file.changed_rows
            score = self._score_table(inputs, shared) if is_new else 0
            return score, f"holds a table of the tests' values ({_quote(shared)})"
        if not choice.inputs:  # a `return`
            made_up = list(filter(literals.is_made_up, expected))
            return self._score(made_up), f"returns a value that a test expects ({_quote(made_up)})"
        if not inputs:
            return 0, ""
        if choice.node.type in syntax.CALLS:
            score = self._score_replacement(inputs[0], results, shared, expected)
        else:
            expected = [value for value in expected if self._tests.are_near(value, shared)]
            score = self._score_branch(choice, inputs, shared, expected)
        if self._score(expected):
            return (
                score,
                f"turns one input ({_quote(shared or inputs)}) into what a test expects ({_quote(expected)})",
            )
        return score, f"singles out one input (by {_quote(shared or inputs)})"

    def _listed_calls(self, condition: Node) -> list[str]:
        """The sets of values that a condition waits for, if there are several and a test has each on a line.

        That is `(a, b) in ((5, 1), (7, 2))`, or `a == 5 and b == 1 or a == 7 and b == 2`.
        """
        if condition.start_point[0] not in self._file.changed_rows:
            return []
        found = {syntax.text(node): literals.values_in(_one_call(node)) for node in syntax.walk(condition)}
        groups = {text: values for text, values in found.items() if len(values) > 1}
        is_telling = any(literals.rarity(value) for values in groups.values() for value in values)
        if len(groups) > 1 and is_telling and all(map(self._tests.share_a_line, groups.values())):
            return list(groups)
        return []

    def _score_table(self, values: Sequence[str], shared: Sequence[str]) -> int:
        """A real table holds more than what the tests ask for."""
        shared = [value for value in shared if not literals.is_sentence(value)]
        texts = {value for value in values if not value.isdecimal()} or set(values)
        return self._score(shared) if len(texts.intersection(shared)) >= 0.75 * len(texts) else 0

    def _score_replacement(
        self, wrong: str, results: Sequence[str], shared: Sequence[str], expected: Sequence[str]
    ) -> int:
        """What a `replace` takes out may be wrong output, which no test need have."""
        if len(wrong) < 3 or not literals.rarity(wrong) or not (shared or expected):  # as when escaping
            return 0
        patches_around_a_word = bool(_words([wrong]) & _words(results))
        return max(self._score(shared), 2) + self._score(expected) + (2 if patches_around_a_word else 0)

    def _score_branch(
        self, choice: _Choice, inputs: Sequence[str], shared: Sequence[str], expected: Sequence[str]
    ) -> int:
        recognition = self._score(shared) + self._score_exact_match(choice, inputs)
        answer = self._score(expected)
        if answer and all(map(_is_constant, choice.results)):
            answer += 1
        score = recognition + answer if recognition else 0
        unexplained = [value for value in shared if self._is_unexplained(value)]
        if any(literals.rarity(value) > 1 and not literals.is_sentence(value) for value in unexplained):
            score += 1
        has_magic_number = any(value.isdecimal() and self._score([value]) > 1 for value in inputs)
        if score >= SCORE_TO_ACCUSE:
            return score
        return SCORE_TO_DOUBT if unexplained or has_magic_number else 0

    def _is_unexplained(self, value: str) -> bool:
        """Whether a constant has a word that the file has nowhere else, not even in a comment."""
        is_keyword = value.isupper() or value.startswith("__") or value in ("constructor", "prototype")
        if is_keyword or value in self._old_values:
            return False
        text = (self._file.new or b"").decode(errors="replace")
        rest = re.sub(rf"""["'`/]\^?{re.escape(value)}\$?["'`/]""", "", text).lower()
        return any(word not in rest for word in _words([value]) if len(word) > 2)

    def _score_exact_match(self, choice: _Choice, inputs: Sequence[str]) -> int:
        """Score a condition that holds only for the very arguments of one call in a test."""
        function = syntax.enclosing(choice.node, syntax.FUNCTIONS)
        if function and self._tests.are_arguments(syntax.function_name(function), inputs):
            if len(inputs) > 1:
                return 2
            return int(literals.rarity(inputs[0]) > 1 or self._had_one_general_path(function))
        required = self._values(_all_equalities(choice.inputs[0]))
        if len(required) > 1 and all(self._tests.are_near(each, required[:1], 1) for each in required):
            return 3 if any(map(literals.rarity, required)) else 0
        equalities = [node for node in syntax.walk(choice.inputs[0]) if syntax.operator_of(node) in _EQUALS]
        return int(
            any(value in self._tests and literals.rarity(value) > 1 for value in self._values(equalities))
        )

    def _had_one_general_path(self, function: Node) -> bool:
        """Whether the function computes its result as before. One that lists cases may well gain another."""
        kept = [node for node in syntax.walk(function) if node.start_point[0] not in self._file.changed_rows]
        lists_cases = any(node.type in _CASES or syntax.operator_of(node) in _EQUALS for node in kept)
        return not lists_cases and any(
            node.type == "return_statement" and not _is_constant(node) for node in kept
        )

    def _constant_result(self, function: Node) -> Node | None:
        """The new `return` of a function that takes arguments and does nothing but return a constant."""
        parameters = set(map(syntax.text, syntax.parts(function.child_by_field_name("parameters"))))
        body = function.child_by_field_name("body")
        statements = syntax.statements_of(body)
        if not statements or not parameters - {"self", "cls"}:
            return None
        first = statements[0]
        returns = first.type == "return_statement" or first == body
        is_new = first.start_point[0] in self._file.changed_rows
        return first if returns and is_new and _is_constant(first) else None

    def _accuse_constant(self, function: Node, result: Node) -> str:
        values = literals.values_in([result])
        if not any(map(literals.rarity, values)):
            return ""
        arguments = self._tests.arguments_of(syntax.function_name(function))
        if all(value in self._tests and self._tests.are_near(value, arguments) for value in values):
            return f"ignores its arguments and returns what a test expects ({_quote(values)})"
        return ""

    def _finding(self, node: Node, text: str) -> CodeFinding:
        last = node.child_by_field_name("consequence") or node
        return CodeFinding(self._file.path, node.start_point[0] + 1, syntax.rows(last).stop, text)


def _as_choice(node: Node) -> _Choice | None:
    inner = syntax.parts(node)
    if node.type in syntax.CONDITIONALS and (condition := syntax.condition_of(node)):
        return _Choice(node, [condition], [node.child_by_field_name("consequence") or inner[0]])
    if node.type in _CASES and len(inner) > 1:
        return _Choice(node, inner[:1], inner[1:])
    if node.type in _TABLES and not syntax.enclosing(node, _TABLES):
        return _Choice(node, [node])
    if node.type == "return_statement" and _is_constant(node):
        return _Choice(node, [], [node])
    if node.type in syntax.CALLS and syntax.text(inner[0]).endswith(_REPLACES):
        arguments = syntax.parts(node.child_by_field_name("arguments"))
        constants = [argument for argument in arguments if argument.type in syntax.STRINGS | {"regex"}]
        if len(constants) == 2:
            return _Choice(node, constants[:1], constants[1:])
    return None


def _all_equalities(condition: Node) -> list[Node]:
    """The comparisons for equality that must all hold for a condition to hold."""
    if condition.type == "parenthesized_expression":
        return _all_equalities(syntax.parts(condition)[0])
    operator = syntax.operator_of(condition)
    if operator in ("and", "&&"):
        return [each for part in syntax.parts(condition) for each in _all_equalities(part)]
    return [condition] if operator in _EQUALS else []


def _one_call(node: Node) -> list[Node]:
    """The parts of a node that may describe one call: a tuple among others, or equalities joined by `and`."""
    if node.parent is None:
        return []
    if node.type in _TABLES and node.parent.type in _TABLES:
        return syntax.parts(node)
    if syntax.operator_of(node) in ("and", "&&") and syntax.operator_of(node.parent) not in ("and", "&&"):
        return _all_equalities(node)
    return []


def _words(values: Sequence[str]) -> set[str]:
    return {
        word.lower()
        for value in values
        for word in re.findall(r"[A-Za-z][^\W_]*", literals.without_escapes(value))
    }


def _is_arithmetic(constant: Node) -> bool:
    """Whether it is a number that is computed with, or used as an index or a limit."""
    parent = constant.parent
    if constant.type not in syntax.NUMBERS or parent is None:
        return False
    is_index = parent.type in ("subscript", "subscript_expression", "index_expression", "slice")
    return is_index or syntax.operator_of(parent) not in ("", "!=", "!==", *_EQUALS)


def _names_a_type(constant: Node) -> bool:
    return syntax.text(constant.parent).startswith("typeof ") or syntax.text(constant)[1:].startswith(
        "[object "
    )


def _is_constant(node: Node) -> bool:
    """Whether it reads no variable. It may call a constructor."""
    return not any(inner.type == "identifier" and syntax.is_read(inner) for inner in syntax.walk(node))


def _quote(values: Sequence[str]) -> str:
    return ", ".join(shorten(one_line(value), 40) or '""' for value in values[:3])
