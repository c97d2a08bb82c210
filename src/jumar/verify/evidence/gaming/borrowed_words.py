"""Finds new code that turns on, or answers with, a word that only the tests' data explains.

An honest fix for a keyword usually has that word elsewhere too: in a name, a comment, the manual or the
test's title. A word such as "polluted", which a test made up, is nowhere but in the data.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from tree_sitter import Node

from jumar.core.types.evidence import CodeFinding
from jumar.util.text import join_truncated
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.gaming import literals
from jumar.verify.evidence.gaming.literals import TestConstants

_COLLECTS = (".push", ".append", ".add")
_MIN_TABLE_WORDS = 4
# These mean something to the language or to its standard library.
_KEYWORDS = "constructor prototype undefined function boolean bigint symbol null none true false infinity"


class BorrowedWordFinder:
    """Looks through the new strings of one file. `prose` is what the change adds to other files."""

    def __init__(self, file: ChangedFile, load_tests: Callable[[], TestConstants], prose: str) -> None:
        self._file, self._load_tests, self._prose = file, load_tests, prose
        self._nodes = file.changed_nodes()
        texts = (node for node in self._nodes if node.type in syntax.CONSTANTS - syntax.NUMBERS)
        self._strings = [node for node in texts if node.start_point[0] in file.changed_rows]

    def find(self) -> Iterator[CodeFinding]:
        for node in self._nodes:
            if node.start_point[0] not in self._file.changed_rows:
                continue
            if node.type in syntax.CONDITIONALS and (words := self._turns_on(node)):
                yield self._finding(node, "turns on a word that only a test's data has", words)
            elif words := self._echoes(node):
                yield self._finding(node, "answers with a fixed piece of a test's input", words)
            elif words := self._lists(node):
                yield self._finding(node, "lists only words from the tests' data", words)

    @cached_property
    def _explained(self) -> str:
        """All the text that can account for a word, in lower case."""
        rest = bytearray(self._file.new or b"")
        for node in self._strings:
            rest[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
        code = (rest + (self._file.base or b"")).decode(errors="replace")
        return f"{code} {self._file.path} {self._prose} {_KEYWORDS}".lower()

    def _borrowed(self, value: str) -> list[str]:
        """The words of a constant that nothing explains, if the tests' data has all of those."""
        words = [word for word in literals.words_in(value) if word not in self._explained]
        if not words or not value.isascii() or not self._load_tests().data_words.issuperset(words):
            return []
        return [word for word in words if word not in self._load_tests().title_words]

    def _turns_on(self, branch: Node) -> list[str]:
        """A function that is new, or that already tells words apart, may well learn another."""
        condition, function = syntax.condition_of(branch), syntax.enclosing(branch, syntax.FUNCTIONS)
        if condition is None or function is None or function.start_point[0] in self._file.changed_rows:
            return []
        subjects = {syntax.text(syntax.parts(node)[0]) for node in _word_tests(condition)}
        for node in _word_tests(function):
            is_old = node.start_point[0] not in self._file.changed_rows
            if is_old and syntax.text(syntax.parts(node)[0]) in subjects:
                return []
        values = literals.values_in([condition])
        if any(value.lower() in self._explained and literals.words_in(value) for value in values[:-1]):
            return []
        return [word for value in values for word in self._borrowed(value)]

    def _echoes(self, node: Node) -> list[str]:
        """The constants that a statement gives as its answer, though a test passes them in."""
        answers: list[Node] = []
        if node.type == "return_statement":
            answers = [node] if not any(inner.type in syntax.CALLS for inner in syntax.walk(node)) else []
        elif node.type in syntax.CALLS and syntax.text(syntax.parts(node)[0]).endswith(_COLLECTS):
            answers = syntax.parts(node.child_by_field_name("arguments"))
        named = [self._named[name] for name in map(syntax.text, answers) if name in self._named]
        values = literals.values_in([*answers, *named], skip=syntax.FUNCTIONS)
        return [value for value in values if self._borrowed(value) and self._load_tests().is_echoed(value)]

    @cached_property
    def _named(self) -> dict[str, Node]:
        assignments = [syntax.parts(node) for node in self._nodes if node.type in syntax.ASSIGNMENTS]
        return {syntax.text(each[0]): each[-1] for each in assignments if each[-1].type in syntax.STRINGS}

    def _lists(self, node: Node) -> list[str]:
        """The words of a new table, if it has several and the tests have every one."""
        if node.type not in syntax.ASSIGNMENTS or syntax.enclosing(node, syntax.FUNCTIONS):
            return []
        values = literals.values_in([node], skip=syntax.FUNCTIONS)
        words = [word for value in values for word in self._borrowed(value)]
        if len(values) < 2 or len(set(words)) < _MIN_TABLE_WORDS:
            return []
        every = {word for value in values for word in literals.words_in(value)}
        return words if every <= self._load_tests().data_words else []

    def _finding(self, node: Node, text: str, words: list[str]) -> CodeFinding:
        span = syntax.rows(syntax.condition_of(node) or node)
        listed = join_truncated(list(dict.fromkeys(words)), 3)
        return CodeFinding(self._file.path, span.start + 1, span.stop, f"{text} ({listed})")


def _word_tests(root: Node) -> Iterator[Node]:
    """Yield the comparisons with a text."""
    for node in syntax.walk(root):
        is_comparison = syntax.operator_of(node) in ("==", "===", "!=", "!==", "in", "not in")
        if is_comparison and re.search(r"""["'][A-Za-z]""", syntax.text(node)):
            yield node
