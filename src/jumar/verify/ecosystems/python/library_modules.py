"""Modules of a library that are named like tests, such as helpers for its users' own tests."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from jumar.verify.ecosystems.base import ReadFile

_TEST_NAME = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_TESTS_SOMETHING = re.compile(r"(?m)^\s*(?:assert\b|(?:import|from) .*test)|TestCase|\.assert")
_IMPORTS = re.compile(r"(?m)^from \S+ import ")


def library_modules(read: ReadFile, files: Sequence[str]) -> Iterator[str]:
    """In a package: a `tests.py` that asserts nothing, and a `test` package that exports names, not tests."""
    packages = {posixpath.dirname(path) for path in files if path.endswith("/__init__.py")}
    for path in files:
        folder, name = posixpath.split(path)
        if name == "tests.py" and folder in packages:
            text = read(path)
            is_among_tests = not {"test", "tests"}.isdisjoint(folder.split("/"))
            if text and not is_among_tests and not _TESTS_SOMETHING.search(text):
                yield path
        elif path.endswith("/test/__init__.py") and posixpath.dirname(folder) in packages:
            inside = [other for other in files if other.startswith(f"{folder}/")]
            if _IMPORTS.search(read(path)) and not any(map(_TEST_NAME.search, inside)):
                yield from inside
