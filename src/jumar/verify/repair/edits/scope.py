"""The material for a statement's edits: the names, values and code around it, and those of the failure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.evidence.statements import SIMPLE
from jumar.verify.repair.source import SourceFile, Statement, indent_of

MEMBERS = ("attribute", "member_expression")
NAMES = ("identifier", "property_identifier", "shorthand_property_identifier")
_TARGET_FIELDS = {
    **dict.fromkeys(["assignment", "for_statement", "for_in_statement", "for_in_clause"], "left"),
    **dict.fromkeys(["variable_declarator", "named_expression", "default_parameter"], "name"),
    "typed_default_parameter": "name",
    "required_parameter": "pattern",
    "as_pattern": "alias",
    "arrow_function": "parameter",
}
_PARAMETER_LISTS = ("parameters", "lambda_parameters")
_MAX_CODE_CHARS = 100
_MAX_LOOKED_AT = 150
_QUOTED = re.compile(r"""'((?:[^'\\\n]|\\.){0,200})'|"((?:[^"\\\n]|\\.){0,200})\"""")


class Edit(NamedTuple):
    """New text for the bytes from `start` to `end`. A weight of 1 is that of the most common slips."""

    start: int
    end: int
    text: str
    weight: float


def replace(node: Node, text: str, weight: float) -> Edit:
    return Edit(node.start_byte, node.end_byte, text, weight)


def field(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


def is_field(node: Node, *names: str) -> bool:
    return node.parent is not None and any(field(node.parent, name) == node for name in names)


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of all their items that two sets have in common."""
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared) if shared else 0


def tokens_of(line: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w$]+|[^\w\s]", line))


def callee_name(call: Node) -> str:
    return syntax.text(syntax.parts(call)[0]).rpartition(".")[2]


def arguments_of(call: Node) -> list[Node]:
    listed = field(call, "arguments")
    return syntax.parts(listed) if listed and listed.type != "generator_expression" else []


class Vocabulary:
    """What one file says, counted."""

    def __init__(self, source: SourceFile) -> None:
        self.names: Counter[str] = Counter()
        self.members: dict[str, Counter[str]] = defaultdict(Counter)
        """The attributes that are used on each expression. Those of all are under ""."""
        self.calls: dict[str, list[Node]] = defaultdict(list)
        self.applied_to: dict[str, list[Node]] = defaultdict(list)
        """The short calls that are made on each expression, or with it as the first argument."""
        self.converters: list[Node] = []
        """The plain functions in calls with one argument."""
        self.lines = {line.strip(): tokens_of(line) for line in source.lines if 0 < len(line) <= 200}
        self.strings: Counter[str] = Counter()
        self.conditions: list[Node] = []
        self.statements: list[Node] = []
        self.parameters: dict[str, list[str]] = {}
        """By the name that a function is called by."""
        for node in syntax.walk(source.tree):
            self._count(node)
        for unit in source.units:
            name = unit.owner if unit.short_name in ("__init__", "constructor") else unit.short_name
            listed = field(unit.node, "parameters")
            names = [
                _first_name(each) for each in syntax.parts(listed) if not syntax.text(each).startswith("*")
            ]
            self.parameters[name] = [each for each in names if each not in ("", "self", "cls")]

    def _count(self, node: Node) -> None:
        kind = node.type
        if kind in MEMBERS:
            owner, member = (syntax.text(each) for each in (node.children[0], node.children[-1]))
            self.members[owner][member] += 1
            self.members[""][member] += 1
        elif kind == "identifier" and not is_field(node, "attribute"):
            self.names[syntax.text(node)] += 1
        elif kind in syntax.CALLS:
            self._count_call(node)
        elif node.end_byte - node.start_byte > _MAX_CODE_CHARS or len(syntax.rows(node)) > 3:
            return
        elif kind == "string":
            self.strings[syntax.text(node)] += 1
        elif kind in SIMPLE or kind == "if_statement":
            self.statements.append(node)
        if node.is_named and is_condition(node) and len(syntax.rows(node)) == 1:
            self.conditions.append(node)

    def _count_call(self, call: Node) -> None:
        self.calls[callee_name(call)].append(call)
        function, arguments = call.children[0], arguments_of(call)
        if len(syntax.rows(call)) > 1 or len(arguments) > 2:
            return
        for subject in [*arguments[:1], *(function.children[:1] if function.type in MEMBERS else ())]:
            self.applied_to[syntax.text(subject)].append(call)
        if len(arguments) == 1 and function.type == "identifier":
            self.converters.append(function)


class Scope:
    """Everything that the edits of one statement may draw on."""

    def __init__(
        self,
        statement: Statement,
        own: Vocabulary,
        others: Sequence[Vocabulary],
        types: Mapping[str, Sequence[str]],
        error: str,
        test: str,
    ) -> None:
        """`others` are those of the other suspect files, and `types` what the variables held in the test."""
        self.statement, self.source = statement, statement.unit.source
        self.own, self.others, self.types = own, others, types
        self.error, self.test = error, test
        self.is_python = self.source.is_python

    def spell(self, python: str, javascript: str) -> str:
        return python if self.is_python else javascript

    @cached_property
    def unit_nodes(self) -> list[Node]:
        return list(syntax.walk(self.statement.unit.node))

    @cached_property
    def mentions(self) -> Counter[str]:
        """How often the unit names each variable."""
        names = (node for node in self.unit_nodes if node.type in NAMES)
        return Counter(syntax.text(node) for node in names if not is_field(node, "attribute", "property"))

    @cached_property
    def variables(self) -> list[str]:
        """The parameters and variables that are set before the statement ends, the most recent first."""
        found: list[str] = []
        end = self.statement.rows.stop
        for node in self.unit_nodes if self.statement.unit.is_function else ():
            if node.start_point[0] >= end:
                break
            if node.type in _PARAMETER_LISTS:
                found += map(_first_name, syntax.parts(node))
            target = field(node, _TARGET_FIELDS[node.type]) if node.type in _TARGET_FIELDS else None
            if target and target.type not in (*MEMBERS, "subscript"):
                found += [syntax.text(each) for each in syntax.walk(target) if each.type == "identifier"]
        used = re.findall(r"[\w$]+", "\n".join(self.source.lines[self.statement.unit.rows.start : end]))
        return [name for name in dict.fromkeys(reversed(used)) if name in found and name != "_"]

    @cached_property
    def variable_uses(self) -> list[Node]:
        """The places where the statement names a variable, in order."""
        names = (node for node in self.statement.nodes() if node.type == "identifier")
        variables = set(self.variables) - {"self", "cls"}
        return [
            node
            for node in names
            if syntax.text(node) in variables and not is_field(node, "attribute", "name")
        ]

    @cached_property
    def values(self) -> list[str]:
        """The variables, and the object's own attributes that the unit or its neighbours use."""
        this = self.spell("self", "this")
        attributes = [
            f"{this}.{name}" for name, _ in self.own.members[this].most_common() if name not in self.own.calls
        ]
        unit = self.source.text(self.statement.unit.rows)
        near = sorted(attributes, key=lambda name: name not in unit)[:6] if self.statement.unit.owner else []
        return [*(name for name in self.variables[:10] if name not in ("self", "cls")), *near]

    @cached_property
    def quoted(self) -> list[str]:
        """The strings in the error, and then those in the test."""
        found = (
            match[1] or match[2] or "" for text in (self.error, self.test) for match in _QUOTED.finditer(text)
        )
        return list(dict.fromkeys(found))

    @cached_property
    def errors(self) -> list[str]:
        """The exception classes that the failure or the test names."""
        names = re.findall(r"\b[A-Z]\w*(?:Error|Exception)\b|\bStopIteration\b", f"{self.error}\n{self.test}")
        return [name for name in dict.fromkeys(names) if name != "AssertionError"][:3]

    @property
    def indent(self) -> str:
        return indent_of(self.source.lines[self.statement.rows.start])

    @cached_property
    def indent_step(self) -> str:
        lines = (line for line in self.source.lines if line.strip() and not line.lstrip().startswith("*"))
        return next(filter(None, map(indent_of, lines)), "    ")

    def type_of(self, node: Node) -> set[str]:
        """The types that a variable held, if they are known."""
        return set(self.types.get(syntax.text(node), ()))

    def can_use(self, code: Node) -> bool:
        """Whether code from elsewhere in the file names no variable of another function."""
        for node in syntax.walk(code):
            is_variable = node.type == "identifier" and not is_field(node, "attribute", "function", "name")
            if is_variable and syntax.text(node) not in self._known:
                return False
        return True

    @cached_property
    def _known(self) -> set[str]:
        top = [line for line in self.source.lines if re.match(r"import |from |const .*require", line)]
        defined = [name for unit in self.source.units for name in (unit.owner or unit.short_name,)]
        capitalized = [name for name in self.own.names if name.lstrip("_")[:1].isupper()]
        imported = re.findall(r"\w+", "\n".join(top))
        return {
            *self.mentions,
            *defined,
            *capitalized,
            *imported,
            *["str", "bytes", "int", "float", "list", "tuple", "dict", "set"],
        }

    def nearest(self, nodes: Iterable[Node], count: int) -> list[Node]:
        """Return usable code with different texts, that which is nearest to the statement first."""
        row = self.statement.rows.start
        found: dict[str, Node] = {}
        for node in sorted(nodes, key=lambda each: abs(each.start_point[0] - row))[:_MAX_LOOKED_AT]:
            if len(found) == count:
                break
            if syntax.text(node) not in found and self.can_use(node):
                found[syntax.text(node)] = node
        return list(found.values())


def is_condition(node: Node) -> bool:
    """Whether only the truth of this expression matters."""
    parent = node.parent
    if parent is None or node.type == "parenthesized_expression":
        return False
    if parent.type == "parenthesized_expression":
        return is_field(parent, "condition") or _is_tested_by(parent, parent.parent)
    return is_field(node, "condition") or _is_tested_by(node, parent)


def _is_tested_by(node: Node, parent: Node | None) -> bool:
    if parent is None:
        return False
    if parent.type in ("not_operator", "if_clause") or syntax.text(field(parent, "operator")) == "!":
        return True
    if parent.type == "conditional_expression":
        return syntax.condition_of(parent) == node
    return syntax.operator_of(parent) in ("and", "or", "&&", "||") and is_condition(parent)


def _first_name(node: Node) -> str:
    return next((syntax.text(each) for each in syntax.walk(node) if each.type == "identifier"), "")
