"""Compares two versions of a test file in JavaScript, TypeScript, Go, Rust, C, C++ or Java."""

import re
from collections.abc import Iterator, Sequence

from jumar.verify.test_edits import tokens
from jumar.verify.test_edits.additions import HOOK, AdditionChecker, check_no_effects
from jumar.verify.test_edits.common import EditRefused, Renamer, is_subsequence
from jumar.verify.test_edits.declarations import declared_names, function_name, imports, is_group, title_of
from jumar.verify.test_edits.tokens import Language, Statement, Token, flatten, outline, preview, statements

_FOUND_BY_PREFIX = re.compile(r"(Test|Benchmark|Fuzz|Example)(?![a-z])|test")
_REGISTERS_TESTS = re.compile(r"(?i)main|\w*(suite|tests)|(run|all)\w*")
_TABLE_NAME = re.compile(r"(?i)(tests|cases|table|scenarios|^t[tc]s?)$")
_GO_TABLE = re.compile(
    r"(\[\] (\* )?(struct \{\}|\w*([tT]est|[cC]ase))|map \[\] struct \{\}|range \[\] \w+)$"
)
_EXPECTED = re.compile(r"(?i)want|expect")
_SNAPSHOT = re.compile(r"(?i)(?!.*inline)\w*snapshot")


def compare(before: str, after: str, renamer: Renamer, language: Language) -> dict[str, str]:
    """Return the tests that were renamed, or raise `EditRefused`."""
    old, new = tokens.parse(before, language), tokens.parse(after, language)
    functions = _renamed_functions(old, new, renamer, language)
    renamer.renames |= functions
    comparison = _BraceComparison(old, new, renamer, language)
    return functions | comparison.block(old, new, in_group=True, registers=False)


def _functions(nodes: Sequence[Token], language: Language) -> Iterator[tuple[str, Statement]]:
    for statement in statements(nodes, language):
        name = function_name(statement, language)
        if name:
            yield name, statement
        elif is_group(statement, language) and statement[-1].text == "{":
            yield from _functions(statement[-1].children, language)


def _renamed_functions(
    old: Statement, new: Statement, renamer: Renamer, language: Language
) -> dict[str, str]:
    """Map each function whose name is gone from the file to the new name that has the same body."""
    old_tokens, new_tokens = set(flatten(old)), set(flatten(new))
    fresh: dict[tuple[str, ...], list[str]] = {}
    for name, statement in _functions(new, language):
        if name not in old_tokens and not HOOK.fullmatch(name):
            fresh.setdefault(_key(statement[-1:], renamer), []).append(name)
    found = {}
    for name, statement in _functions(old, language):
        if name in new_tokens or HOOK.fullmatch(name):
            continue
        candidates = fresh.get(_key(statement[-1:], renamer), [])
        is_marked = language == "rust" or statement[0].text == "@"
        if candidates and (is_marked or language == "c" or _prefix(name) == _prefix(candidates[0])):
            found[name] = candidates.pop(0)
    return found


def _prefix(name: str) -> str:
    match = _FOUND_BY_PREFIX.match(name)
    return match[0] if match else ""


def _key(nodes: Sequence[Token], renamer: Renamer) -> tuple[str, ...]:
    """Return the tokens after renaming. Two pieces of code with the same key do the same."""
    texts = flatten(nodes)
    if not renamer.renames:
        return tuple(texts)
    renamed = []
    for at, token in enumerate(texts):
        if token[0] in "'\"" and {"spyOn", "stub", "spy"}.intersection(texts[max(0, at - 4) : at]):
            renamed.append(renamer.name(token[1:-1]))
        else:
            renamed.append(renamer.text(renamer.name(token)))
    return tuple(renamed)


class _BraceComparison:
    """Walks the old and the new version of a file together, and raises if an old test could be weakened."""

    def __init__(self, old: Statement, new: Statement, renamer: Renamer, language: Language) -> None:
        self._renamer, self._language = renamer, language
        self._old_functions = {renamer.name(name) for name, _ in _functions(old, language)}
        self._new_functions = {name for name, _ in _functions(new, language)} - self._old_functions
        self._imported: set[str] = set()
        for statement in statements(new, language):
            self._imported.update(name for name, _ in imports(statement, language))
            if "require ()" in outline(statement):
                self._imported.update(declared_names(statement, language))

    def block(
        self, before: Statement, after: Statement, *, in_group: bool, registers: bool
    ) -> dict[str, str]:
        """Compare two blocks, and return the titles that changed. Old statements must keep their order."""
        language = self._language
        old, new = statements(before, language), statements(after, language)
        additions = AdditionChecker(old, language, self._imported)
        if in_group:
            self._check_imports(old, new, additions.in_use)
            old = [statement for statement in old if not imports(statement, language)]
            new = [statement for statement in new if not imports(statement, language)]
        old_titles = {self._key(title_of(statement, language)) for statement in old}
        new_titles = {self._key(title_of(statement, language)) for statement in new}
        renamed: dict[str, str] = {}
        added: list[Statement] = []
        remaining = iter(new)
        for statement in old:
            refusal = EditRefused.changed(preview(statement))
            gone = self._key(title_of(statement, language)) not in new_titles
            for candidate in remaining:
                may_be_renamed = gone and self._key(title_of(candidate, language)) not in old_titles
                try:
                    renamed |= self._statement(statement, candidate, may_be_renamed)
                    break
                except _DifferentStatement:
                    added.append(candidate)
                except EditRefused as inner:
                    added.append(candidate)
                    refusal = refusal if may_be_renamed else inner
            else:
                raise refusal
        for statement in [*added, *remaining]:
            if in_group:
                additions.check_in_group(statement)
            elif not (registers and self._is_registration(statement, old)):
                additions.check_in_test(statement)
        return renamed

    def _key(self, nodes: Sequence[Token]) -> tuple[str, ...]:
        return _key(nodes, self._renamer)

    def _check_imports(self, old: list[Statement], new: list[Statement], in_use: set[str]) -> None:
        had, has = self._imports(old), self._imports(new)
        for _, origin in sorted(had - has):
            raise EditRefused.changed(f"import {origin}")
        for name, origin in sorted(has - had):
            if name and name != "_" and name in in_use:
                raise EditRefused.shadowing(name)
            if origin.startswith(". "):
                raise EditRefused.side_effect(origin)

    def _imports(self, block: list[Statement]) -> set[tuple[str, str]]:
        found = [binding for statement in block for binding in imports(statement, self._language)]
        return {(self._renamer.name(name), self._renamer.text(f"{origin} ")) for name, origin in found}

    def _statement(self, old: Statement, new: Statement, may_be_renamed: bool) -> dict[str, str]:
        """Raise `_DifferentStatement` for another statement, and `EditRefused` for the same one, changed."""
        if len(old) != len(new):
            raise _DifferentStatement
        renamed: dict[str, str] = {}
        old_title, new_title = title_of(old, self._language), title_of(new, self._language)
        if flatten(old_title) != flatten(new_title):
            follows_source = self._key(old_title) == self._key(new_title)
            if len(old_title) != 1 or len(new_title) != 1 or not (may_be_renamed or follows_source):
                raise _DifferentStatement
            was, now = old_title[0], new_title[0]
            # A renamed test would write a new snapshot instead of comparing with the stored one.
            uses_snapshot = any(map(_SNAPSHOT.match, flatten(old)))
            if was.is_string != now.is_string or "DISABLED" in now.text or uses_snapshot:
                raise _DifferentStatement
            if was.is_string or self._language == "c":
                renamed[_unquoted(was)] = _unquoted(now)
                new = tokens.map_tokens(new, lambda node: was.text if node is now else node.text)
        return renamed | self._nodes(old, new, old)

    def _nodes(self, old: Statement, new: Statement, statement: Statement) -> dict[str, str]:
        """Compare a statement, or the arguments of a call in it, node by node."""
        if self._key(old) == self._key(new) and not (self._renamer.renames and old[-1].children):
            return {}
        if len(old) != len(new) or self._key(_shallow(old)) != self._key(_shallow(new)):
            if self._key(old) == self._key(new):
                return {}
            raise _DifferentStatement
        renamed: dict[str, str] = {}
        for at, (was, now) in enumerate(zip(old, new, strict=True)):
            if flatten([was]) == flatten([now]) or not was.children + now.children:
                continue
            if self._is_table(old, at, statement):
                self._table(was.children, now.children)
            elif was.text == "(" and was.children and now.children:
                renamed |= self._nodes(_trimmed(was.children), _trimmed(now.children), statement)
            elif was.text == "{" and self._is_body(old, at, statement):
                name = function_name(statement, self._language)
                registers = self._language == "c" and bool(_REGISTERS_TESTS.fullmatch(name))
                in_group = is_group(statement, self._language)
                renamed |= self.block(was.children, now.children, in_group=in_group, registers=registers)
            elif self._key([was]) != self._key([now]):
                raise _DifferentStatement
        return renamed

    def _is_body(self, nodes: Statement, at: int, statement: Statement) -> bool:
        if function_name(statement, self._language) or is_group(statement, self._language):
            return at == len(nodes) - 1 or nodes[at - 1].text in ("(", "=>")
        return bool(title_of(statement, self._language)) and nodes[at - 1].text in ("(", "=>")

    def _is_table(self, nodes: Statement, at: int, statement: Statement) -> bool:
        """Whether these brackets hold a list of cases, as opposed to an input or an expected value."""
        ahead = outline(nodes[:at])
        if nodes is not statement:
            return len(nodes) == 1 and nodes[0].text == "[" and " . each () ()" in outline(statement)
        names = declared_names(statement, self._language) or [statement[0].text]
        behind = outline(nodes[at + 1 :])
        if nodes[at].text == "(" or _EXPECTED.search(names[0]):
            return False
        if self._language == "js" and behind == ". forEach ()":
            return at == 0
        if self._language == "go" and _GO_TABLE.search(ahead):
            return True
        is_value = ahead.endswith("=") or (self._language == "go" and re.search(r"= (map )?\[\] ", ahead))
        return bool(is_value and behind in ("", "as const") and _TABLE_NAME.search(names[0]))

    def _table(self, before: Statement, after: Statement) -> None:
        had = [self._key(row) for row in tokens.rows(before)]
        if not is_subsequence(had, [self._key(row) for row in tokens.rows(after)]):
            raise _DifferentStatement
        for row in tokens.rows(after):
            if self._key(row) not in had:
                ends_table = self._language == "c" and {"NULL", "0", "{", "}", ","}.issuperset(flatten(row))
                if ends_table:
                    raise EditRefused.side_effect(" ".join(flatten(row)))
                check_no_effects(row, may_assign=False)

    def _is_registration(self, statement: Statement, siblings: list[Statement]) -> bool:
        """Whether a line in C runs a new test function, alone or as its neighbours run theirs."""
        shape = _shape(self._key(statement), self._new_functions)
        if re.fullmatch(r"\? \( \)|\w*(TEST|test)\w* \( \? \)", shape):
            return True
        return "?" in shape and shape in (_shape(self._key(each), self._old_functions) for each in siblings)


class _DifferentStatement(Exception):
    """Two statements are not versions of one another."""


def _shape(texts: Sequence[str], functions: set[str]) -> str:
    return " ".join("?" if token in functions else re.sub(r'(?s)^".*', '""', token) for token in texts)


def _shallow(nodes: Statement) -> list[Token]:
    return [Token(node.text) for node in nodes]


def _trimmed(nodes: Statement) -> Statement:
    return nodes[:-1] if len(nodes) > 1 and nodes[-1].text == "," else nodes


def _unquoted(title: Token) -> str:
    return re.sub(r"""\\(['"`\\])""", r"\1", title.text[1:-1]) if title.is_string else title.text
