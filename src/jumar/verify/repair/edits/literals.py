"""Edits of literals: numbers, truth values, strings, regular expressions and what a collection lists."""

import difflib
import re
from collections.abc import Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.repair.edits.scope import Edit, Scope, is_field, replace

_STRING = re.compile(r"""(?s)([A-Za-z]*(?:\"\"\"|'''|["'`/]))(.*?)((?:\"\"\"|'''|["'`]|/[a-z]*))""")
_PATTERN_SLIPS = {
    r"(?<=[^\\(])\+": ["*", "+?", ""],
    r"(?<=[^\\(])\*": ["+", "*?", "?"],
    r"(?<=[^\\(])\?": ["", "*"],
    r"(?<=[^\\][\])])(?![+*?{])|(?<=\\[dsw])(?![+*?{])": ["?", "+", "*"],
    r"^(?!\^)": ["^"],
    r"(?<!\$)\Z": ["$", r"\b", r"\Z"],
    r"^\^|\$\Z": [""],
    r"\$\Z": [r"\Z"],
    r"(?<!\\)\.(?![*+])": [r"\."],
    r"\\[dsw]": [r"\d", r"\s", r"\w", r"\S"],
    r"(?<![,\\])\}": [",}"],
    r",\}": ["}"],
    r"a-z(?!A)": ["a-zA-Z"],
    r"a-f(?!A)": ["a-fA-F"],
    r"(?<=[^\\\[])(?=\])": ["-", "_", ".", r"\d"],
}
_COMMON_NUMBERS = (0, 1, 2, -1)
_ROUND_NUMBERS = {
    1000: [1024],
    1024: [1000],
    60: [3600, 24],
    3600: [60],
    24: [12, 60],
    12: [24],
    16: [8, 10],
    10: [16],
}
_MAX_STRING_CHARS = 400


def literal_edits(node: Node, scope: Scope) -> Iterator[Edit]:
    if not node.is_named:
        return
    text = syntax.text(node)
    if node.type in ("true", "false", "none", "null"):
        yield from _other_truths(node, scope)
    elif node.type in syntax.NUMBERS:
        yield from _other_numbers(node, scope)
    elif node.type in ("string", "template_string", "regex") and len(text) <= _MAX_STRING_CHARS:
        yield from _other_strings(node, scope)
    elif node.type in ("tuple", "list", "set", "array") and syntax.parts(node):
        yield from _longer_lists(syntax.parts(node), scope)
    is_constant = node.type in (*syntax.NUMBERS, "string", "true", "false", "none")
    if (
        is_constant
        and node.parent
        and node.parent.type in ("argument_list", "keyword_argument", "assignment")
    ):
        for rank, name in enumerate(scope.values):
            is_its_keyword = syntax.text(node.parent).startswith(name.rpartition(".")[2].lstrip("_") + "=")
            yield replace(node, name, 0.6 if is_its_keyword else 0.04 * 0.9**rank)


def _other_truths(node: Node, scope: Scope) -> Iterator[Edit]:
    true, false, nothing = scope.spell("True False None", "true false null").split()
    if node.type in ("true", "false"):
        yield replace(node, false if node.type == "true" else true, 1)
        yield replace(node, nothing, 0.08)
    elif node.parent and node.parent.type not in syntax.OPERATIONS:
        yield from (replace(node, other, 0.06) for other in (false, true, "0", '""', "[]"))


def _other_numbers(node: Node, scope: Scope) -> Iterator[Edit]:
    text = syntax.text(node)
    if not re.fullmatch(r"\d{1,15}|0[xX][\da-fA-F]{1,8}", text):
        if re.fullmatch(r"\d+\.\d+", text):
            yield from (replace(node, str(round(float(text) * factor, 9)), 0.2) for factor in (10, 0.1))
        return
    spell = hex if "x" in text.lower() else str
    value = int(text, 16 if spell is hex else 10)
    weights = dict.fromkeys((*_COMMON_NUMBERS, -value), 0.2)
    nearby = re.findall(r"(?<![\w.])\d{1,9}(?![\w.])", scope.source.text(scope.statement.unit.rows))
    weights |= {int(other): 0.1 for other in nearby[:20] if int(other) not in weights}
    if value > 2:
        weights |= dict.fromkeys([value * 10, value // 10, value * 2, value // 2, value + 2, value - 2], 0.15)
        weights |= dict.fromkeys(_ROUND_NUMBERS.get(value, ()), 0.4)
    weights |= {value + 1: 0.8, value - 1: 0.8}
    is_negative = node.parent is not None and syntax.text(node.parent) == f"-{text}"
    for other, weight in weights.items():
        target = node.parent if node.parent and is_negative else node
        yield replace(target, spell(-other if is_negative else other), weight)


def _other_strings(node: Node, scope: Scope) -> Iterator[Edit]:
    parts = _STRING.fullmatch(syntax.text(node))
    if not parts:
        return
    opening, content, closing = parts.groups()
    is_message = syntax.enclosing(node, syntax.THROWS) is not None
    weights: dict[str, float] = {}

    def add(other: str, weight: float) -> None:
        if closing not in other.replace("\\" + closing, ""):
            weights[other] = max(weights.get(other, 0), weight)

    in_file = [match[2] for each in scope.own.strings if (match := _STRING.fullmatch(each))]
    for other in difflib.get_close_matches(content, [*scope.quoted, *in_file], 6, 0.7):
        add(other, 0.4)
    if len(content) <= 12 and not is_message:
        nearby = scope.source.text(scope.statement.unit.rows)
        for other in [each for each in in_file if len(each) <= 12 and f"{each}{closing}" in nearby][:12]:
            add(other, 0.12)
        for other in (content.swapcase(), content[::-1] if len(content) == 2 else "", "", " "):
            add(other, 0.08)
    for wrong, right in _differences(scope):
        for match in list(re.finditer(re.escape(wrong), content))[: 6 if wrong or len(content) < 6 else 0]:
            add(content[: match.start()] + right + content[match.end() :], 0.4 if wrong else 0.2)
        if not wrong:
            add(content + right, 0.15)
            add(right + content, 0.15)
    if "r" in opening.lower() or opening == "/" or re.search(r"\\\\?[dsw]|\[.+\][+*?]", content):
        for slip, others in _PATTERN_SLIPS.items():
            for match in re.finditer(slip, content):
                for rank, other in enumerate(others):
                    add(content[: match.start()] + other + content[match.end() :], 0.3 * 0.6**rank)
        for match in re.finditer(r"(?<=[{,])\d+(?=[,}])", content):
            for number in (int(match[0]) - 1, int(match[0]) + 1):
                add(f"{content[: match.start()]}{number}{content[match.end() :]}", 0.3)
    yield from (replace(node, opening + other + closing, weight) for other, weight in weights.items())
    if opening == "/":
        yield from (replace(node, syntax.text(node) + flag, 0.4) for flag in "gi" if flag not in closing)
    elif scope.is_python and "{" in content and opening in "\"'" and not is_field(node, "object"):
        yield replace(node, f"f{syntax.text(node)}", 0.5)


def _differences(scope: Scope) -> list[tuple[str, str]]:
    """Return the short pieces in which the error's first two strings differ, both ways round."""
    if len(scope.quoted) < 2 or scope.quoted[1] not in scope.error:
        return []
    first, second = scope.quoted[:2]
    found = []
    for tag, start, end, other_start, other_end in difflib.SequenceMatcher(None, first, second).get_opcodes():
        if tag != "equal" and max(end - start, other_end - other_start) <= 8:
            found += [(first[start:end], second[other_start:other_end])]
            found += [(second[other_start:other_end], first[start:end])]
    return found[:6]


def _longer_lists(items: list[Node], scope: Scope) -> Iterator[Edit]:
    """Add what was left out of a list of strings or of classes."""
    last = syntax.text(items[-1])
    added = []
    if items[-1].type == "string" and last[0] in "\"'":
        added = [f"{last[0]}{each}{last[0]}" for each in scope.quoted if 0 < len(each) <= 20][:8]
    elif items[-1].type == "identifier" and last not in scope.variables:
        added = [*scope.errors] if last.endswith("Error") else seen_types(scope)
    for each in added:
        yield Edit(items[-1].end_byte, items[-1].end_byte, f", {each}", 0.25)


def seen_types(scope: Scope) -> list[str]:
    """The classes that the statement's variables held in the test."""
    names = [
        name for name in scope.variables if name != "self" and re.search(rf"\b{name}\b", scope.statement.text)
    ]
    kinds = (kind for name in names for kind in scope.types.get(name, ()) if kind != "NoneType")
    return list(dict.fromkeys(kinds))[:4]
