"""Decides which new statements may be added to a test file in a language with braces."""

import itertools
import re
from collections.abc import Sequence

from jumar.verify.test_edits.common import HAS_EFFECTS, EditRefused
from jumar.verify.test_edits.declarations import declared_names, function_name, is_group, title_of
from jumar.verify.test_edits.tokens import Language, Statement, Token, flatten, outline, preview, statements

# Names that a runner or a compiler acts on.
HOOK = re.compile(
    r"(?i:(suite_?)?(set_?up|tear_?down)(test|suite|subtest|class)?|(before|after)(each|all|test)?)"
    r"|init|main|TestMain|runTest|NDEBUG|(UNITY|CATCH|DOCTEST|GTEST)_\w+|_?assert|__\w+|_"
)
_GO_BUILTINS = ("len", "cap", "append", "copy", "make", "new", "panic", "recover", "true", "false", "nil")
_JS_GLOBALS = ("global", "globalThis", "assert", "expect", "Math", "JSON", "Object", "Date")
# Matched on a statement's tokens, joined by spaces, with strings left out.
_GLOBAL_EFFECT = re.compile(
    r"\. only\b|\bonly : true|\b(fit|fdescribe|FIt|FDescribe) \(|\. prototype \. \w+ = "
    r"|\b(jest|vi) \. (mock|doMock|unmock) |\bexpect \. extend |\bprocess \. exit(Code)? [(=]|\bos \. Exit "
    r"|\b_?exit \( (0|EXIT_SUCCESS) \)|__attribute__ \( \( \w*structor|# ! \[|\b(ctor|macro_use|no_mangle) \]"
    r"|(^| )#\s*(undef|define|if)"
)
_JAVA_HOOK = re.compile(r"@ (\w+ \. )*(Before|After|Rule|ClassRule|RegisterExtension)")
_JS_GENERATES_TESTS = re.compile(r"(for \(\) \{\}|.* \. forEach \(\))$")


class AdditionChecker:
    """Checks the statements that are new in one block."""

    def __init__(self, old: Sequence[Statement], language: Language, imported: set[str]) -> None:
        self._old, self._language, self._imported = old, language, imported
        tokens = [token for statement in old for token in ["", *flatten(statement)]]
        pairs = itertools.pairwise(tokens)
        self.in_use = {token for last, token in pairs if last not in (".", "::", "->") or language == "java"}
        self._titles = {outline(title_of(statement, language)).strip("'\"`") for statement in old}

    def check_in_group(self, statement: Statement) -> None:
        """Check a statement at the top level of a file, a `describe`, a class or a module."""
        language, text = self._language, outline(statement)
        title = title_of(statement, language)
        if title:
            self._check_title(statement, title)
        elif not self._is_generated_test(statement):
            names = declared_names(statement, language)
            is_method = text.startswith("func () ") or (language == "rust" and text.startswith("impl "))
            if is_method:
                self._check_method(statement)
            elif not names or _JAVA_HOOK.search(text) or text.endswith(f"mod {names[0]}"):
                raise EditRefused.side_effect(preview(statement))
            for name in names:
                if HOOK.fullmatch(name) or (language == "go" and name in _GO_BUILTINS):
                    raise EditRefused.side_effect(name)
                if name in self.in_use and not is_method:
                    raise EditRefused.shadowing(name)
            if not function_name(statement, language) and not is_group(statement, language):
                check_no_effects(statement)
        if not text.startswith("#") or language != "c":
            self._check_leaks(statement)

    def check_in_test(self, statement: Statement) -> None:
        """Check a statement inside a test. Only a subtest that leaves its variables alone is allowed."""
        title = title_of(statement, self._language)
        if not title:
            raise EditRefused.side_effect(preview(statement))
        self._check_title(statement, title)
        self._check_leaks(statement)
        code = _code(statement)
        for name in re.findall(r"(?<![.\w] )\b(\w+) = ", code):
            if name != "_" and not re.search(rf"\b{name} (, \w+ )*:=|\b(var|let|const) {name} ", code):
                raise EditRefused.side_effect(f"{name} =")

    def _check_title(self, statement: Statement, title: Statement) -> None:
        if title[0].is_string and outline(title).strip("'\"`") in self._titles:
            raise EditRefused.shadowing(outline(title))
        self._check_load_time(statement)

    def _check_load_time(self, statement: Statement) -> None:
        """The body of a `describe` runs before any test does."""
        if not is_group(statement, self._language):
            return
        for block in statement[-1].children:
            for inner in statements(block.children, self._language) if block.text == "{" else ():
                if title_of(inner, self._language):
                    self._check_load_time(inner)
                elif not HOOK.fullmatch(inner[0].text) and not function_name(inner, self._language):
                    check_no_effects(inner)

    def _check_method(self, statement: Statement) -> None:
        """A new method of an existing type may replace an embedded one, or satisfy an interface."""
        owner = statement[1].children[-1:] if self._language == "go" else statement[-2:-1]
        is_test = function_name(statement, self._language).startswith("Test")
        if outline(owner) in self.in_use and not is_test:
            raise EditRefused.side_effect(preview(statement))

    def _is_generated_test(self, statement: Statement) -> bool:
        """Whether this is a loop that declares tests, an assertion, or another use of a test macro."""
        text = outline(statement)
        if self._language == "rust":
            is_macro = bool(re.fullmatch(r"\w+ ! (\(\)|\{\})", text))
            return is_macro and any(outline(other) == text for other in self._old)
        if self._language != "js":
            return False
        if _JS_GENERATES_TESTS.match(text):
            return bool(re.search(r"\b(it|test|describe) [(.]", _code(statement)))
        return bool(re.fullmatch(r"(assert|expect)( \. \w+| \(\))+", text))

    def _check_leaks(self, statement: Statement) -> None:
        code = _code(statement)
        found = _GLOBAL_EFFECT.search(code)
        if found:
            raise EditRefused.side_effect(found[0].replace(" ", ""))
        for match in re.finditer(r"(?<!\. )\b(\w+)( \. \w+){1,9} = ", code):
            is_shared = match[1] in self._imported or (self._language == "js" and match[1] in _JS_GLOBALS)
            if is_shared:
                raise EditRefused.side_effect(match[0].replace(" ", ""))


def check_no_effects(nodes: Sequence[Token], *, may_assign: bool = True) -> None:
    """Refuse a value that changes something when it is computed. A function's body is not computed."""
    for last, node in itertools.pairwise([Token(""), *nodes]):
        if node.text == "=>":
            return
        has_effects = HAS_EFFECTS.fullmatch(last.text) or last.text in ("{", "(")
        if (node.text == "(" and has_effects) or (node.text == "=" and not may_assign):
            raise EditRefused.side_effect(preview(nodes))
        if node.text in ("=", ","):
            may_assign = node.text == ","
        if node.text in ("(", "[") or (node.text == "{" and last.text in ("", "=", ",", ":")):
            check_no_effects(node.children, may_assign=last.is_name)


def _code(statement: Statement) -> str:
    return " ".join('""' if token[0] in "'\"`" else token for token in flatten(statement)) + " "
