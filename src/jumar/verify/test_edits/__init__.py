"""Decides whether an edit to a test file leaves its existing tests as they are. This only reads text."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from msgspec import Struct

from jumar.verify.test_edits import braces, python
from jumar.verify.test_edits.common import MAX_FILE_CHARS, EditRefused, Renamer
from jumar.verify.test_edits.renames import source_renames
from jumar.verify.test_edits.tokens import LANGUAGES

__all__ = ["TestEdit", "compare_tests", "is_test_source", "source_renames"]


class TestEdit(Struct, frozen=True):
    """What an edit did to the tests that a file already had."""

    __test__ = False

    keeps_tests: bool
    renamed: Mapping[str, str] = {}
    """From the old name or title of a test, or of a group of tests, to its new one."""
    why: str = ""
    """A sentence for the model on what is not allowed."""


def is_test_source(path: str) -> bool:
    """Whether `compare_tests` understands this kind of file."""
    suffix = PurePosixPath(path).suffix
    return suffix == ".py" or suffix in LANGUAGES


def compare_tests(path: str, before: str, after: str, renames: Mapping[str, str]) -> TestEdit:
    """Accept an edit that only adds tests and what they need, renames tests, or follows `renames`."""
    if not is_test_source(path):
        return TestEdit(False, why="This kind of test file cannot be edited. Put new tests in a new file.")
    before, after = (text.removeprefix("\ufeff").replace("\r\n", "\n") for text in (before, after))
    suffix = PurePosixPath(path).suffix
    try:
        if max(len(before), len(after)) > MAX_FILE_CHARS:
            raise EditRefused("The file is too large to compare. Put new tests in a new file.")
        if suffix == ".py":
            return TestEdit(True, python.compare(before, after, Renamer(renames)))
        return TestEdit(True, braces.compare(before, after, Renamer(renames), LANGUAGES[suffix]))
    except EditRefused as refusal:
        return TestEdit(False, why=str(refusal))
    except RecursionError:
        return TestEdit(False, why="The file is nested too deeply to compare. Put new tests in a new file.")
