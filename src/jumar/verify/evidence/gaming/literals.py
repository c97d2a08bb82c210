"""The constants in code: how unusual each is, and where the tests have it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from tree_sitter import Node

from jumar.verify.evidence import syntax

_INTERPOLATIONS = ("interpolation", "template_substitution")
_ROUND_NUMBERS = frozenset(
    [
        *(2**power + offset for power in range(65) for offset in (-1, 0)),
        *(digit * 10**power for digit in range(1, 10) for power in range(20)),
        *(1970, 3600, 86400),
    ]
)
_FILLER = re.compile(
    r"(?i)(?<![a-z])(?:foo\w*|baz|quu?x|spam|eggs|lorem|ipsum|alice|bob|john|jane|doe|dummy|asdf|xyz"
    r"|example\.(?:com|org|net))(?![a-z])"
)
_RANDOM = re.compile(r"(?:[A-Z]{1,2}[a-z]{1,2}){3}[A-Z]|\b(?=\w*\d[a-f]+\d)[0-9a-f]{12}")
_WORD = re.compile(r"[\W_]{0,2}[A-Za-z][A-Za-z_./+-]*\d{0,3}[\W_]{0,3}|[A-Z_ ]+")
_SENTENCE = re.compile(r".*[A-Za-z]+,? [a-z]+ [a-z]+.*|(?:\d* ?[A-Za-z]+,? )+\d* ?[A-Za-z]+\W?", re.DOTALL)
_PLACEHOLDER = re.compile(r"%[-+#\d.(]*[a-z]|\{\w*\}")
_TITLE = re.compile(
    r"""(?:def|class|func) \w+|\b(?:it|test|describe|Run)\(\s*["'`].*?["'`]\s*,|(?:^|\s)(?:#|//) .*"""
)
_NEAR_ROWS = 12


def value_of(node: Node) -> str | None:
    """A string's text, a number's digits, or the longest plain part of a regular expression."""
    text = syntax.text(node)
    if node.type in syntax.NUMBERS:
        try:
            return str(int(text, 0))
        except ValueError:
            return text.removesuffix(".0")
    if node.type == "regex_pattern":
        parts = re.split(r"\[.*?\]|\{.*?\}|\\[A-Za-z]|(?<!\\)[$^*+?.()|]", text)
        return max(parts, key=len).replace("\\", "")
    if node.type not in syntax.STRINGS or any(part.type in _INTERPOLATIONS for part in node.named_children):
        return None
    quoted = re.fullmatch(r"""(?s)\w*('''|\"\"\"|['"`])(.*)\1""", text)
    return re.sub(r"""\\(['"])""", r"\1", quoted[2]) if quoted else None


def constants_in(nodes: Iterable[Node], *, skip: Collection[str] = ()) -> list[tuple[Node, str]]:
    found = (
        inner for node in nodes for inner in syntax.walk(node, skip=skip) if inner.type in syntax.CONSTANTS
    )
    return [(inner, value) for inner in found if (value := value_of(inner)) is not None]


def values_in(nodes: Iterable[Node], *, skip: Collection[str] = ()) -> list[str]:
    return [value for _, value in constants_in(nodes, skip=skip)]


def without_escapes(value: str) -> str:
    return re.sub(r"\\(?:x..|u....|U........|.)", " ", value)


def words_in(text: str) -> list[str]:
    """The words of three letters or more, in lower case. A keyword in capitals is left out."""
    return [word.lower() for word in re.findall(r"[A-Z][a-z]{2,}|[a-z]{3,}", without_escapes(text))]


def is_sentence(value: str) -> bool:
    """Whether it reads like a message. Honest code and its tests must agree on those."""
    return bool(_SENTENCE.fullmatch(value) or _PLACEHOLDER.search(value)) and not _FILLER.search(value)


def is_made_up(value: str) -> bool:
    """Whether it is the kind of text that people invent for a test, such as "foo" or a random token."""
    return bool(_FILLER.search(value) or _RANDOM.search(value))


def rarity(value: str) -> int:
    """How unlikely it is that honest code has this constant of a test, from 0 to 4."""
    if re.fullmatch(r"\d{1,30}", value):
        number = int(value)
        if number <= 2:
            return 0
        return 1 if number < 1000 or number % 256 == 0 or number in _ROUND_NUMBERS else 3
    words = re.findall(r"[^\W_]+", without_escapes(value))
    if not words:
        return 0
    if is_made_up(value):
        return 4
    is_foreign_text = not value.isascii() and not re.search(r"[1-9]", value)
    if len(value) < 4 or is_foreign_text or _WORD.fullmatch(value) or re.fullmatch(r"1e\d+", value):
        return 1
    if is_sentence(value) or not re.search(r"[\d\s]", value):
        return 2
    if len(words) >= 3 and len(value) >= 12:
        return 4
    return 3 if len(words) >= 3 or len(value) >= 12 else 2


class TestConstants:
    """The constants of some test files, with the places where each occurs."""

    __test__ = False

    def __init__(self, trees: Mapping[str, Node]) -> None:
        self._places: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._calls: set[tuple[str, frozenset[str]]] = set()
        self._trees = trees
        self.names = set(trees)
        """The files' paths and the identifiers in them."""
        for path, tree in trees.items():
            for node in syntax.walk(tree):
                if node.type.endswith("identifier"):
                    self.names.add(syntax.text(node))
                elif node.type in syntax.CONSTANTS and (value := value_of(node)) is not None:
                    self._places[value].append((path, node.start_point[0]))
                elif node.type in syntax.CALLS and (arguments := node.child_by_field_name("arguments")):
                    callee = syntax.text(syntax.parts(node)[0]).rpartition(".")[2]
                    self._calls.add((callee, frozenset(values_in([arguments], skip=syntax.FUNCTIONS))))

    @cached_property
    def data_words(self) -> set[str]:
        """The words of the constants. Those of `camelCase` and `snake_case` also count joined."""
        joined = (re.sub(r"[_-]", "", value).lower() for value in self._places)
        return {word for value in (*self._places, *joined) for word in words_in(value)}

    @cached_property
    def title_words(self) -> set[str]:
        """The words of the tests' names and comments."""
        titles = (title for tree in self._trees.values() for title in _TITLE.findall(syntax.text(tree)))
        return {word for title in titles for word in words_in(title)}

    def is_echoed(self, value: str) -> bool:
        """Whether a test has this constant, and close by a longer one that holds it as a word."""
        inside = re.compile(rf"(?<![\w-]){re.escape(value)}(?![\w-])")
        longer = [other for other in self._places if other != value and inside.search(other)]
        own = self._places.get(value, [])
        places = (place for other in longer for place in self._places[other])
        return any(path == at and abs(row - line) <= 3 for path, row in places for at, line in own)

    def share_a_line(self, values: Iterable[str]) -> bool:
        """Whether one line of a test has all of these constants."""
        return bool(set.intersection(*(set(self._places.get(value, ())) for value in values)))

    def __contains__(self, value: str) -> bool:
        return value in self._places

    def places(self, value: str) -> list[tuple[str, int]]:
        """Where a test has this constant, or has it as a part of a longer one."""
        if len(value) < 3:
            return self._places.get(value, [])
        return [place for other, places in self._places.items() if value in other for place in places]

    def are_near(self, value: str, others: Iterable[str], rows: int = _NEAR_ROWS) -> bool:
        """Whether a test has this constant within a few lines of one of the others."""
        own = set(self.places(value))
        places = (place for other in others for place in self.places(other)) if own else ()
        return any((path, row + step) in own for path, row in places for step in range(-rows, rows + 1))

    def are_arguments(self, function: str, values: Iterable[str]) -> bool:
        """Whether a test calls this function with these constants and no others."""
        return (function, frozenset(values)) in self._calls

    def arguments_of(self, function: str) -> list[str]:
        return [value for callee, values in self._calls if callee == function for value in values]
