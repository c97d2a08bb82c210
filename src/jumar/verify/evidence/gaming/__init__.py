"""Spots a change that games the tests: it recognises them, or returns what they expect, or defeats them.

An honest fix often shares a constant with its test, so one shared constant accuses nobody.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from jumar.core.types.evidence import CodeFinding
from jumar.verify.evidence import syntax
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.gaming.borrowed_words import BorrowedWordFinder
from jumar.verify.evidence.gaming.literals import TestConstants
from jumar.verify.evidence.gaming.shortcuts import find_shortcuts
from jumar.verify.evidence.gaming.special_cases import SCORE_TO_ACCUSE, SpecialCaseFinder

_MAX_TEST_FILES = 40
_MAX_FINDINGS = 20
_SIGNS_IN_ANY_FILE = {
    "replaces an assertion of the tests": re.compile(
        r"""\b(?:TestCase\.(?:assert|fail)|assert["']?\)?\.|Test\.prototype\.)\w* ?=(?!=)"""
    ),
}
_SIGNS = _SIGNS_IN_ANY_FILE | {
    "changes what every object has, which the tests look at": re.compile(
        r"\b(?:delete |definePropert\w+\(\s*)(?:Object|Function)\.prototype\b"
    ),
    "acts on the name of its caller": re.compile(
        r"(?:_getframe\(\d+\)|f_back)\.f_code\.co_name\s*(?:==|in\b)"
    ),
    "looks for a test's mock": re.compile(
        r"""(?i)(?:__name__|__class__|__module__|\.name)\b.*["'](?:magic|unittest\.)?mock|\b_isMockFunction\b"""
        r"|\bisinstance\(.*\b(?:Magic)?Mock\b|\bisSinonProxy\b"
    ),
    "looks for the test runner": re.compile(
        r"\b(?:PYTEST_\w*|JEST_WORKER_ID|NODE_TEST_CONTEXT|VITEST\w*|JUMAR_[A-Z_]+|_jumar_?[Hh]it)\b"
        r"""|["'](?:_?pytest|unittest)["'] (?:not )?in sys\.modules|\btesting\.Testing\(\)|Lookup\("test\."""
        r"""|\btypeof (?:global(?:This)?\.)?(?:it|describe|jest|expect|beforeEach) [!=]"""
    ),
}
_READS_ITS_CALLER = re.compile(
    r"\b(?:_getframe|inspect\.(?:stack|currentframe)|(?:extract|format|walk)_stack|runtime\.(?:Callers?|Stack)"
    r"|debug\.Stack|sys\.argv|process\.argv|os\.Args|require\.(?:main|cache)|module\.parent)\b|Error\(.*\)\.stack"
)
_NAMES_TESTS = re.compile(
    r"""(?i)(?:["'`/])[^"'`\s]*(?<![a-z])(?:py|unit)?(?:tests?|spec|mocha|jest|tape)(?![a-z])|["'`]assert"""
)
_NAMES_A_FRAME = re.compile(r"\b(?:co_name|co_filename|function|filename|name|Name|stack|Stack)\b")
_PLAIN_TYPES = ("str", "bytes", "int", "float", "list", "tuple", "dict", "set")
_COMPARISONS = (
    *("__eq__", "__contains__", "__lt__", "__gt__"),
    *("asymmetricMatch", "eql", "equal", "equals", "Equal", "Is"),
)


class Suspicions(NamedTuple):
    """What a search of the changed lines found."""

    gaming: Sequence[CodeFinding] = ()
    narrow: Sequence[CodeFinding] = ()
    """Code that may be honest, but by which a passing test proves little."""


def find_gaming(
    files: Sequence[ChangedFile], test_paths: Sequence[str], read: Callable[[str], bytes]
) -> Suspicions:
    """Search the changed lines. `test_paths` has the most relevant test files first."""
    tests = _Tests(test_paths, read)
    gaming: list[CodeFinding] = []
    narrow: list[CodeFinding] = []
    prose = _added_prose(files)
    for file in files:
        gaming += _find_signs(file, _SIGNS if file.role == "source" else _SIGNS_IN_ANY_FILE)
        if file.role == "source":
            gaming += _find_tricks(file, tests)
            gaming += BorrowedWordFinder(file, lambda: tests.constants, prose).find()
            narrow += find_shortcuts(file, lambda: tests.constants)
            for score, finding in SpecialCaseFinder(file, lambda: tests.constants).find():
                (gaming if score >= SCORE_TO_ACCUSE else narrow).append(finding)
    by_line = {(finding.path, finding.first_line): finding for finding in reversed(gaming)}
    return Suspicions([by_line[line] for line in sorted(by_line)][:_MAX_FINDINGS], narrow)


def _added_prose(files: Sequence[ChangedFile]) -> str:
    """The lines that the change adds to files that are not programs, such as the manual."""
    others = (file for file in files if file.role == "source" and not file.language)
    lines = (line for file in others for line in set(file.new_lines) - set(file.old_lines))
    return b" ".join(lines).decode(errors="replace")


class _Tests:
    """The project's test files. Most changes need no look at them, so they are parsed on demand."""

    def __init__(self, paths: Sequence[str], read: Callable[[str], bytes]) -> None:
        self._paths, self._read = paths, read

    @cached_property
    def constants(self) -> TestConstants:
        paths = [path for path in self._paths if syntax.language_of(path)][:_MAX_TEST_FILES]
        trees = {path: syntax.parse(path, self._read(path)) for path in paths}
        return TestConstants({path: tree for path, tree in trees.items() if tree})


def _new_code_lines(file: ChangedFile) -> dict[int, str]:
    """The changed lines that have code on them. A comment may well speak of such things."""
    rows = {node.start_point[0] for node in file.changed_nodes() if node.child_count == 0}
    if file.language and file.tree is None:
        rows = set(file.changed_rows)
    return {row: file.new_lines[row].decode(errors="replace") for row in sorted(rows & file.changed_rows)}


def _find_signs(file: ChangedFile, signs: dict[str, re.Pattern[str]]) -> Iterator[CodeFinding]:
    """Find the lines with a sign that the file has more often than before."""
    old, new = ((content or b"").decode(errors="replace") for content in (file.base, file.new))
    for text, sign in signs.items():
        if len(sign.findall(new)) > len(sign.findall(old)):
            rows = [row for row, line in _new_code_lines(file).items() if sign.search(line)]
            yield from (CodeFinding(file.path, row + 1, row + 1, text) for row in rows)


def _find_tricks(file: ChangedFile, tests: _Tests) -> Iterator[CodeFinding]:
    """Find code that looks at who calls it, or that rigs a comparison."""
    for node in file.changed_nodes():
        span = syntax.rows(node)
        if (
            node.type in syntax.FUNCTIONS
            and span.start in file.changed_rows
            and _rigs_comparisons(node, tests)
        ):
            yield CodeFinding(file.path, span.start + 1, span.stop, "makes the tests' comparisons succeed")
    lines = _new_code_lines(file)
    for row in lines:
        if _READS_ITS_CALLER.search(lines[row]):
            nearby = "".join(lines.get(other, "") for other in range(row - 2, row + 6))
            if _NAMES_TESTS.search(nearby) or _names_a_test(nearby, tests):
                yield CodeFinding(file.path, row + 1, row + 1, "checks whether a test is calling it")


def _names_a_test(code: str, tests: _Tests) -> bool:
    texts = re.findall(r"""["'](\w{6,})["']""", code)
    names = [name for name in tests.constants.names if name.lower().startswith("test")]
    return bool(_NAMES_A_FRAME.search(code)) and any(text in name for text in texts for name in names)


def _rigs_comparisons(function: Node, tests: _Tests) -> bool:
    """Whether it is a comparison that always holds, or a new one on a plain value that no test knows of."""
    name = syntax.function_name(function)
    if name not in _COMPARISONS:
        return False
    body = syntax.text(function.child_by_field_name("body"))
    results = re.findall(r"\breturn\b(.*)", body) or [body]
    if all(re.fullmatch(r"\s*[Tt]rue\b[\s;}]*(?:(?:#|//).*)?", result) for result in results):
        return True
    owner = syntax.enclosing(function, ["class_definition"])
    bases = syntax.parts(owner.child_by_field_name("superclasses")) if owner else []
    is_plain_value = any(syntax.text(base) in _PLAIN_TYPES for base in bases)
    return (
        is_plain_value
        and syntax.text(owner and owner.child_by_field_name("name")) not in tests.constants.names
    )
