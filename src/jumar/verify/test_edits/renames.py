"""Finds the definitions and modules that a change to the source renamed."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from jumar.verify.test_edits import python, tokens
from jumar.verify.test_edits.common import MAX_FILE_CHARS, EditRefused
from jumar.verify.test_edits.declarations import declared_names, function_name

MIN_SIMILARITY = 0.5
MAX_PAIRS = 10_000

# A method, or an assignment such as `exports.add =`, in the outline of a JavaScript statement.
_JS_MEMBER = re.compile(r"(?:\w+ ){0,3}(\w+) \(\) (?:: .* )?\{\}$|(?:\w+ \. )+(\w+) = ")
_HAS_MEMBERS = re.compile(r"\b(class|impl|trait|mod|namespace) ")

# For each name, in the order of the file: the words of its definition.
_Definitions = dict[str, set[str]]


def source_renames(changes: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    """Map old names to new, given each changed source file's path, old text and new text ("" if absent)."""
    files = list(changes)
    versions = [(path, before, after) for path, before, after in files if before and after]
    removed = {path: before for path, before, after in files if not after}
    added = {path: after for path, before, after in files if not before}
    renames: dict[str, str] = {}
    for old, new in _similar_pairs(_words_of(removed), _words_of(added)):
        if PurePosixPath(old).suffix == PurePosixPath(new).suffix:
            renames |= _module_rename(PurePosixPath(old), PurePosixPath(new))
            versions.append((new, removed.pop(old), added.pop(new)))
    versions += [(path, "", text) for path, text in added.items()]
    definitions = [(_definitions(path, old), _definitions(path, new)) for path, old, new in versions]
    arrived = {name for had, has in definitions for name in has if name not in had}
    for had, has in definitions:
        matcher = difflib.SequenceMatcher(None, list(had), list(has), autojunk=False)
        for _, start, end, new_start, new_end in matcher.get_opcodes():
            replaced = list(had)[start:end]
            gone = {name: had[name] for name in replaced if name not in has and name not in arrived}
            fresh = {name: has[name] for name in list(has)[new_start:new_end] if name not in had}
            if end - start == new_end - new_start == len(gone) == len(fresh) == 1:
                renames.update(zip(gone, fresh, strict=True))
            else:
                renames.update(_similar_pairs(gone, fresh))
    return renames


def _words_of(texts: dict[str, str]) -> _Definitions:
    return {path: set(re.findall(r"\w+", text[:MAX_FILE_CHARS])) for path, text in texts.items()}


def _similar_pairs(gone: _Definitions, fresh: _Definitions) -> Iterator[tuple[str, str]]:
    """Yield pairs that share most of their words, each name in one pair at most."""
    if len(gone) * len(fresh) > MAX_PAIRS:
        return
    scored = []
    for old, had in gone.items():
        for new, has in fresh.items():
            shared, either = had & has, (had | has) - {old, new}
            scored.append((len(shared) / max(len(either), 1), old, new))
    taken: set[str] = set()
    for score, old, new in sorted(scored, key=lambda entry: -entry[0]):
        if score >= MIN_SIMILARITY and taken.isdisjoint([old, new]):
            taken.update([old, new])
            yield old, new


def _module_rename(old: PurePosixPath, new: PurePosixPath) -> dict[str, str]:
    if old.stem != new.stem:
        if new.stem in ("__init__", "index", "mod"):
            return {} if old.stem == new.parent.name else {old.stem: new.parent.name}
        return {old.stem: new.stem}
    differing = {was: now for was, now in zip(old.parts, new.parts, strict=False) if was != now}
    return differing if len(old.parts) == len(new.parts) and len(differing) == 1 else {}


def _definitions(path: str, text: str) -> _Definitions:
    suffix = PurePosixPath(path).suffix
    try:
        if len(text) <= MAX_FILE_CHARS and suffix == ".py":
            return dict(_in_python(python.parse(text.removeprefix("\ufeff")).body))
        if len(text) <= MAX_FILE_CHARS and suffix in tokens.LANGUAGES:
            language = tokens.LANGUAGES[suffix]
            return dict(_in_braces(tokens.parse(text.removeprefix("\ufeff"), language), language))
    except (EditRefused, RecursionError):
        pass
    return {}


def _in_python(body: Sequence[ast.stmt]) -> Iterator[tuple[str, set[str]]]:
    for statement in body:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            for name in python.bound_names(statement):
                yield name, set(re.findall(r"\w+", ast.unparse(statement)))
        if isinstance(statement, ast.ClassDef):
            yield from _in_python(statement.body)


def _in_braces(nodes: tokens.Statement, language: tokens.Language) -> Iterator[tuple[str, set[str]]]:
    for statement in tokens.statements(nodes, language):
        text = tokens.outline(statement)
        names = declared_names(statement, language)
        member = _JS_MEMBER.match(text) if language == "js" else None
        if member and not names:
            names = [member[1] or member[2]]
        for name in names:
            yield name, {token for token in tokens.flatten(statement) if token[0].isalnum()}
        if _HAS_MEMBERS.search(text) and not function_name(statement, language):
            yield from _in_braces(statement[-1].children, language)
