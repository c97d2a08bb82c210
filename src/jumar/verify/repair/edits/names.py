"""Edits of names: another variable, another attribute, or the function that does the opposite."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from jumar.verify.evidence import syntax
from jumar.verify.repair.edits.operators import swap
from jumar.verify.repair.edits.scope import MEMBERS, Edit, Scope, is_field, overlap, replace

# Words that people mix up, whether as a whole name or as a part of one.
_GROUPS = (
    "min max,any all,start end stop,first last,left right,lower upper casefold title,strip lstrip rstrip,"
    "split rsplit splitlines,find rfind,index rindex,partition rpartition,startswith endswith,starts ends,"
    "append extend insert,add update,keys values items,floor ceil round trunc,int float round,str repr,"
    "list set tuple sorted reversed,match search fullmatch,get pop setdefault,remove discard,pop popleft,"
    "append appendleft,encode decode,ljust rjust,copy deepcopy,key value,width height,row col column,x y,"
    "prefix suffix,old new,src dst,source target,before after,prev next,previous next,lt le gt ge,eq ne,"
    "add sub,open close,read write,lo hi,low high,head tail,parent child,union intersection difference,"
    "sum len max,push unshift,shift pop,slice splice,some every,map filter flatMap forEach,find filter,"
    "indexOf lastIndexOf,replace replaceAll,keys entries values,major minor,days seconds"
)
_RELATED = [group.split() for group in _GROUPS.split(",")]
_MAX_ALTERNATIVES = 12
_MAX_SWAP_DISTANCE = 2


def name_edits(node: Node, scope: Scope) -> Iterator[Edit]:
    if node.type in MEMBERS and syntax.text(node.children[0]) in ("self", "this"):
        yield from _other_values(node, scope, 0.4)
    if node.type not in ("identifier", "property_identifier") or scope.statement.is_signature:
        return
    name = syntax.text(node)
    if is_field(node, "attribute", "property"):
        yield from _other_members(node, scope)
    elif node.parent and node.parent.type == "keyword_argument" and is_field(node, "name"):
        known = {
            each
            for words in (scope.own, *scope.others)
            for listed in words.parameters.values()
            for each in listed
        }
        yield from _similar_names(node, known, 0.4)
    elif name in scope.variables or name in ("self", "cls"):
        is_target = is_field(node, "left", "name") and node.parent and node.parent.type in syntax.ASSIGNMENTS
        yield from _other_values(node, scope, 0.3 if is_target else 1)
        if not is_target and node in scope.variable_uses:
            yield from _swapped_with_a_later_variable(node, scope)
    elif scope.statement.unit.is_function or not is_field(node, "left", "name"):
        yield from _similar_names(node, scope.own.names.keys() | _related(name), 1)
        if not is_field(node, "function"):
            yield from _other_values(node, scope, 1 if name in scope.error else 0.15)
        if node.parent and _is_an_error(name):
            yield from (replace(node, other, 0.8) for other in scope.errors)


def likeness(name: str, other: str) -> float:
    """How easily two names are mixed up, from 0 to 1."""
    if other in _related(name):
        return 1
    (words, pairs), (other_words, other_pairs) = _features(name), _features(other)
    is_misspelled = overlap(pairs, other_pairs) >= 0.5
    return max(overlap(words, other_words), 0.7 * is_misspelled)


def _other_values(node: Node, scope: Scope, weight: float) -> Iterator[Edit]:
    name, types = syntax.text(node), scope.type_of(node)
    if name in ("self", "cls"):
        weight *= 0.2
    others = [*scope.values, *(each for each in scope.variables if each not in scope.values)]
    for rank, other in enumerate(others):
        other_types = set(scope.types.get(other, ()))
        fit = 0.3
        if types and other_types:
            fit = 1 if types & other_types else 0.3 if "NoneType" in types | other_types else 0.08
        alike = likeness(name.rpartition(".")[2], other.rpartition(".")[2])
        if name == "self" and types & other_types:
            fit = 5
        yield replace(node, other, weight * fit * (0.3 * 0.9**rank + alike))
    if scope.statement.unit.owner and name in scope.own.members[scope.spell("self", "this")]:
        yield replace(node, f"{scope.spell('self', 'this')}.{name}", 0.5 * weight)
    if node.type == "identifier":
        # The object, where one of its attributes was meant.
        for member, _ in scope.own.members[name].most_common(4 * (not is_field(node, "object"))):
            yield replace(node, f"{name}.{member}" + "()" * (member in scope.own.calls), 0.06 * weight)


def _swapped_with_a_later_variable(node: Node, scope: Scope) -> Iterator[Edit]:
    """Two variables are in each other's place, as in `hours + minutes * 60`."""
    name = syntax.text(node)
    later = (each for each in scope.variable_uses if each.start_byte > node.start_byte)
    for other in itertools.islice(later, _MAX_SWAP_DISTANCE):
        if syntax.text(other) != name:
            yield swap(node, other, scope, 0.08 + 0.3 * likeness(name, syntax.text(other)))


def _other_members(node: Node, scope: Scope) -> Iterator[Edit]:
    assert node.parent
    name, owner = syntax.text(node), node.parent.children[0]
    is_called = is_field(node.parent, "function")
    known = set(re.findall(r"[\w$]+", f"{scope.error} {scope.test}"))
    for vocabulary in (scope.own, *scope.others):
        known.update(vocabulary.members[""], vocabulary.parameters)
    yield from _similar_names(node, known | _related(name), 1)
    siblings = [each for each, _ in scope.own.members[syntax.text(owner)].most_common()]
    nearby = scope.source.text(scope.statement.unit.rows)
    siblings = [each for each in siblings if (each in scope.own.calls) == is_called]
    for rank, other in enumerate(sorted(siblings, key=lambda each: each not in nearby)[:_MAX_ALTERNATIVES]):
        yield replace(node, other, 0.15 * 0.85**rank)
    if not is_called and not is_field(node.parent, "left"):
        yield replace(node.parent, syntax.text(owner), 0.1)
        yield replace(
            node, f"{name}()", 0.5 if name in scope.own.parameters or name in _related(name) else 0.05
        )


def _similar_names(node: Node, known: Iterable[str], weight: float) -> Iterator[Edit]:
    name = syntax.text(node)
    ranked = sorted(((likeness(name, other), other) for other in known if other != name), reverse=True)
    for rank, (alike, other) in enumerate(ranked[:_MAX_ALTERNATIVES]):
        if alike:
            yield replace(node, other, weight * 0.7 * alike * 0.9**rank)


@functools.lru_cache(maxsize=4096)
def _related(name: str) -> set[str]:
    """Return the name itself if it has a word that people mix up, and the name with each other such word."""
    found: set[str] = set()
    for word in {name, *re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}:
        for group in _RELATED:
            if word in group:
                found.update(name.replace(word, other) for other in group)
            elif word.lower() in group:
                recase = str.upper if word.isupper() else str.capitalize
                found.update(name.replace(word, recase(other)) for other in group)
    return found


@functools.lru_cache(maxsize=8192)
def _features(name: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return a name's words, and its pairs of adjacent letters."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)
    return frozenset(map(str.lower, words)), frozenset(map(str.__add__, f"^{name}", f"{name}$"))


def _is_an_error(name: str) -> bool:
    return name.endswith(("Error", "Exception"))
