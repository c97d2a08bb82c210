"""Picks the tests that bear on a change: its own, and those that are named after what it touches."""

import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from jumar.core.types.checks import CheckRun, TestResult
from jumar.verify.ecosystems.parsing import REPEAT_COUNTER
from jumar.verify.evidence.change import ChangedFile

_NAMES_ON_A_LINE = re.compile(r"""\b(?:def|func|fn|void) (\w+)|\(\s*(["'`])(.+?)\2""")
_GO_TEST = re.compile(r"\.((?:Test|Example|Fuzz)\w*)(?:/|$)")


def own_tests(
    passing: Sequence[TestResult], new_or_fixed: Collection[str], files: Sequence[ChangedFile]
) -> list[TestResult]:
    """Return the tests that the change adds, fixes or edits."""
    own = {test.id for test in passing if test.id in new_or_fixed}
    for file in files:
        if file.role != "test" or not file.hunks:
            continue
        candidates = [test for test in passing if test.file in (file.path, "")]
        names = _edited_names(file, {short_name(test) for test in candidates})
        own.update(test.id for test in candidates if short_name(test) in names)
        if not any(test.id in own for test in candidates):  # a table or a helper was edited
            own.update(test.id for test in candidates if test.file)
    return [test for test in passing if test.id in own]


def related_tests(
    passing: Sequence[TestResult], own: Sequence[TestResult], files: Sequence[ChangedFile]
) -> list[TestResult]:
    """Return the tests in the same files as the change's own, or in files named after a changed one."""
    near = {test.file for test in own} | {file.path for file in files}
    subjects = {subject_of(file.path) for file in files if file.role == "source"}
    near |= {path for path in {test.file for test in passing} if subject_of(path) in subjects}
    return [test for test in passing if test.file and test.file in near]


def sort_by_relevance(paths: Sequence[str], baseline: CheckRun, files: Sequence[ChangedFile]) -> list[str]:
    """Sort test files: first those that failed or changed, then those named after a changed file."""
    first = {test.file for test in baseline.tests if test.status == "failed"}
    first |= {file.path for file in files if file.role == "test"}
    subjects = {subject_of(file.path) for file in files}
    directories = {posixpath.dirname(file.path) for file in files}

    def rank(path: str) -> tuple[bool, bool, bool]:
        return path not in first, subject_of(path) not in subjects, posixpath.dirname(path) not in directories

    return sorted({*paths, *first} - {""}, key=lambda path: (rank(path), path))


def short_name(test: TestResult) -> str:
    """A test's name as its source has it: without its file, suite or parameters."""
    name = REPEAT_COUNTER.sub("", test.id)
    if " > " in name:
        return name.rpartition(" > ")[2]
    if go_test := _GO_TEST.search(name):
        return go_test[1] if "::" not in name and not test.file.endswith(".py") else _last_word(name)
    return _last_word(name)


def _last_word(name: str) -> str:
    return re.split(r"[.:#]", name.partition("[")[0])[-1]


def _edited_names(file: ChangedFile, known: Collection[str]) -> set[str]:
    """Return the known test names whose definitions are the nearest above each changed line."""
    edited = file.changed_rows | {hunk.new.start - 1 for hunk in file.hunks if not hunk.new}
    names, current = set(), ""
    for row, line in enumerate(file.new_lines):
        for match in _NAMES_ON_A_LINE.finditer(line.decode(errors="replace")):
            if (match[1] or match[3]) in known:
                current = match[1] or match[3]
        if row in edited and line.strip():
            names.add(current)
    return names - {""}


def subject_of(path: str) -> str:
    """What a file is about, by its name: `cart` for both cart.py and test_cart.py."""
    file = PurePosixPath(path)
    name = file.name.partition(".")[0]
    if name in ("__init__", "index", "mod"):
        name = file.parent.name
    return re.sub(r"^tests?[_-]?|[_-](?:tests?|spec)$", "", name.lower()).strip("_")
