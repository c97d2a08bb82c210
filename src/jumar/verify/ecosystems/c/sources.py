"""Tells the sources of a C or C++ test program from those of the code that it tests."""

import posixpath
import re
from collections.abc import Sequence

from jumar.verify.ecosystems.base import Invocation, ReadFile
from jumar.verify.ecosystems.project import join_path

TEST_NAME = re.compile(
    r"(?i:(?<![a-z])(?:(?:unit|run|self)?test|specs?\b|checks?\b|t$)|(?<!la)tests?(?![a-z]))|Test"
)
COMPILER = re.compile(r"(?:[\w.]+-)*(?:cc|gcc|clang|tcc|c99|c\+\+|g\+\+|clang\+\+)(?:-[\d.]+)?")
_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_MAIN = re.compile(r"^(?:int\s+|void\s+)?(?:\w+ )?main\s*\(", re.MULTILINE)
_TEST_CASE = re.compile(r"^(?:TEST|TEST_[FP]|TEST_CASE|START_TEST|BOOST_AUTO_TEST_CASE) ?\(", re.MULTILINE)
_CHECKS = re.compile(
    r"(?i:\b\w{0,20}(?:assert|expect|test)\w{0,40} ?\()|\b(?:CHECK|PASS(?:ED)?|FAIL(?:ED)?)\b"
)


def sources_of_tests(program: str, sources: Sequence[str], read: ReadFile, *, is_run: bool) -> list[str]:
    """Return the sources of a program that are tests. `is_run` says that it is declared as a test.

    A check may also build and run the product, whose `main` must stay editable.
    """
    found = []
    for path in dict.fromkeys(path for path in sources if path.endswith(_SOURCES)):
        text, stem = read(path), posixpath.splitext(posixpath.basename(path))[0]
        if _TEST_CASE.search(text) or ("test" in stem.lower() and TEST_NAME.search(stem)):
            found.append(path)
        elif (main := _MAIN.search(text)) and not _is_conditional(text[: main.start()]):
            is_product = stem == "main" or path.startswith("src/")
            acts_as_test = is_run or _CHECKS.search(text, main.end())
            if TEST_NAME.search(posixpath.basename(program)) or (acts_as_test and not is_product):
                found.append(path)
    return found


def _is_conditional(before: str) -> bool:
    """Whether what follows is inside an `#if`, as the self-test of a library's source is."""
    opened = len(re.findall(r"(?m)^[ \t]*#[ \t]*if", before))
    return opened > len(re.findall(r"(?m)^[ \t]*#[ \t]*endif", before))


def compiled_tests(call: Invocation, read: ReadFile) -> list[str]:
    """Return the tests among the files that a compiler is given, also as objects."""
    words = list(call.words[1:])
    program = ""
    if "-o" in words[:-1]:
        program = words.pop(words.index("-o") + 1)
    paths = [join_path(call.directory, word) for word in words]
    paths += [path[:-2] + suffix for path in paths if path.endswith(".o") for suffix in _SOURCES]
    return sources_of_tests(program, [path for path in paths if read(path)], read, is_run=False)
