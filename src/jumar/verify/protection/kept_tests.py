"""Decides whether the changes between two snapshots keep the existing tests, perhaps under new names."""

import re
import stat
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import PurePosixPath

from msgspec.structs import replace

from jumar.core.protocols.snapshots import Snapshot, SnapshotContents
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.encoding import decode
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import ECOSYSTEMS, TEST_GLOBS
from jumar.verify.test_edits import TestEdit, compare_tests, is_test_source, source_renames
from jumar.verify.verdict.facts import without_parameters

MAX_FILES = 300
"""More changed files than this are not searched for renames."""
MAX_MOVES_TRIED = 100
_INLINE_TESTS = {suffix: find for each in ECOSYSTEMS for suffix, find in each.inline_tests.items()}


class KeptTests:
    """Compares each test file of `start` with what has become of it `now`. Nothing is read until asked."""

    def __init__(self, snapshots: SnapshotContents, start: Snapshot, now: Snapshot) -> None:
        self._snapshots, self._start, self._now = snapshots, start, now
        self._tests = PathPatterns(TEST_GLOBS)
        self._edits: dict[tuple[str, str], TestEdit] = {}

    def edit(self, path: str) -> TestEdit:
        """Return what became of the file's tests, in it or in the file that it was moved to."""
        is_gone = self._now.get(path) is None
        return self._compare(path, self._moves.get(path, path) if is_gone else path)

    def loses_inline(self, path: str) -> bool:
        """Whether the tests inside a source file lost or changed lines, other than by a rename."""
        before, after = self._text(self._start, path) or "", self._text(self._now, path) or ""
        if not loses_inline_tests(path, before, after):
            return False
        return loses_inline_tests(path, _rename(before, self._renames), after)

    def with_new_ids(self, baseline: CheckRun, run: CheckRun) -> CheckRun:
        """Return the baseline, with each renamed test under the id that it has in `run`."""
        old_ids = {test.id for test in baseline.tests}
        new_ids = {test.id for test in run.tests}
        unclaimed = new_ids - old_ids
        if baseline.report is None or not unclaimed or old_ids <= new_ids:
            return baseline
        tests = []
        for test in baseline.tests:
            renamed = test if test.id in new_ids else self._renamed(test, unclaimed)
            unclaimed.discard(renamed.id)
            tests.append(renamed)
        added = [test for test in run.tests if test.id in unclaimed]
        retitled = self._retitled([test for test in tests if test.id not in new_ids], added)
        tests = [replace(test, id=retitled.get(test.id, test.id)) for test in tests]
        return replace(baseline, report=replace(baseline.report, tests=tuple(tests)))

    def _retitled(self, gone: list[TestResult], added: list[TestResult]) -> dict[str, str]:
        """Match tests that are named after a value to their new ids, in order, if a group kept its size."""
        added_by_group = self._ids_by_group(added)
        new_ids: dict[str, str] = {}
        for group, before in self._ids_by_group(gone).items():
            now = added_by_group.get(group, [])
            if len(before) == len(now):
                new_ids.update(zip(before, now, strict=True))
        return new_ids

    def _ids_by_group(self, tests: list[TestResult]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for test in tests:
            if not test.load_error and (group := self._group_of(test)):
                groups.setdefault(group, []).append(test.id)
        return groups

    def _group_of(self, test: TestResult) -> str:
        """Return a parametrized case's function, or the unchanged file of a test with a computed name."""
        if (function := without_parameters(test.id)) != test.id:
            return function
        if test.file not in self._tests or self._start.get(test.file) != self._now.get(test.file):
            return ""
        text = self._text(self._start, test.file)
        titles = re.split(r" > |::", test.id)[1:] or test.id.split(".")[-1:]
        return test.file if text and any(title not in text for title in titles) else ""

    def _renamed(self, test: TestResult, unclaimed: set[str]) -> TestResult:
        file = self._moves.get(test.file, test.file)
        moved = _rename(test.id, self._moved_names)
        for names in ({}, self._test_renames, {**self._renames, **self._test_renames}):
            if (new_id := _rename(moved, names)) in unclaimed:
                return replace(test, id=new_id, file=file)
        return test

    @cached_property
    def _changed(self) -> list[str]:
        paths = [delta.path for delta in self._start.deltas(self._now) if is_test_source(delta.path)]
        return paths if len(paths) <= MAX_FILES else []

    @cached_property
    def _renames(self) -> Mapping[str, str]:
        """The definitions and modules that were renamed in the code under test."""
        return source_renames(
            (path, self._text(self._start, path) or "", self._text(self._now, path) or "")
            for path in self._changed
            if path not in self._tests
        )

    @cached_property
    def _test_renames(self) -> Mapping[str, str]:
        edits = [self.edit(path) for path in self._changed if path in self._tests]
        return {old: new for edit in edits for old, new in edit.renamed.items()}

    @cached_property
    def _moves(self) -> Mapping[str, str]:
        """For each test file that is gone, the new file that has its tests."""
        tests = [path for path in self._changed if path in self._tests]
        gone = [path for path in tests if self._now.get(path) is None]
        added = [path for path in tests if self._start.get(path) is None]
        pairs = [(old, new) for old in gone for new in added]
        pairs.sort(key=lambda pair: PurePosixPath(pair[0]).name != PurePosixPath(pair[1]).name)
        moves: dict[str, str] = {}
        for old, new in pairs[: len(gone) + MAX_MOVES_TRIED]:
            if old not in moves and new not in moves.values() and self._compare(old, new).keeps_tests:
                moves[old] = new
        return moves

    @cached_property
    def _moved_names(self) -> Mapping[str, str]:
        """Moved files as runners write them in ids: as paths, and as dotted modules."""
        names = dict(self._moves)
        for old, new in self._moves.items():
            old_path, new_path = PurePosixPath(old).with_suffix(""), PurePosixPath(new).with_suffix("")
            names[".".join(old_path.parts)] = ".".join(new_path.parts)
            names[old_path.name] = new_path.name
        return names

    def _compare(self, old: str, new: str) -> TestEdit:
        if (old, new) not in self._edits:
            before, after = self._text(self._start, old), self._text(self._now, new)
            edit = TestEdit(keeps_tests=False)
            if before is not None and after is not None and is_test_source(old):
                edit = compare_tests(old, before, after, self._renames)
            self._edits[old, new] = edit
        return self._edits[old, new]

    def _text(self, snapshot: Snapshot, path: str) -> str | None:
        state = snapshot.get(path)
        content = self._snapshots.content(state) if state and stat.S_ISREG(state.mode) else None
        return None if content is None else decode(content)


def loses_inline_tests(path: str, before: str, after: str) -> bool:
    """Whether lines were removed from the tests inside a source file: Rust's own, or doctests."""
    find_tests = _INLINE_TESTS.get(PurePosixPath(path).suffix)
    if find_tests is None:
        return False
    old, new = (Counter(map(str.strip, find_tests(text).split("\n"))) for text in (before, after))
    return any(old - new)


def _rename(text: str, names: Mapping[str, str]) -> str:
    """Replace each of these names in the text, where it is a whole word."""
    if not names:
        return text
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{longest_first})(?!\w)", lambda found: names[found[0]], text)
