"""Finds which tests run each changed statement."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from jumar.core.types.checks import CheckRun, TestResult
from jumar.core.types.evidence import CodeFinding
from jumar.verify.ecosystems.parsing import relative_file
from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.statements import Statement, changed_statements, with_markers
from jumar.verify.evidence.trials import TrialRunner
from jumar.verify.untrusted_files import lines_beneath, read_text_beneath

_GO_BLOCK = re.compile(r"(.+):(\d+)\.(\d+),(\d+)\.(\d+) \d+ (\d+)")
_HIT = msgspec.json.Decoder(tuple[int, str, str])


class Coverage:
    """The tests that have been seen to run each changed statement."""

    def __init__(self, files: Sequence[ChangedFile]) -> None:
        self.statements = [statement for file in files for statement in changed_statements(file)]
        self.reached: dict[Statement, set[str]] = {}
        """The ids of the tests that may run a statement. One that did not run has no entry."""
        self._unmeasured: set[ChangedFile] = set()

    @property
    def measured(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.file not in self._unmeasured]

    @property
    def unreached(self) -> list[Statement]:
        return [statement for statement in self.measured if statement not in self.reached]

    async def trace(self, trials: TrialRunner, tests: Sequence[TestResult], seconds: float) -> CheckRun:
        """Run these tests on the new code, and note the statements that they reach."""
        files = {statement.file for statement in self.statements}
        marked = {file.path: with_markers(file, self.statements) for file in files if file.language != "go"}
        go_names = {_go_name(trials.directory, file.path): file for file in files if file.language == "go"}
        packages = sorted({posixpath.dirname(name) for name in go_names})
        run = await trials.run(marked, tests, seconds, traces=True, go_packages=packages)
        passed = [test for test in run.tests if test.status == "passed"]
        for statement, reaching in self._read_hits(trials, passed):
            self.reached.setdefault(statement, set()).update(test.id for test in reaching)
        if go_names:
            self._read_go_profile(trials.go_profile, go_names, passed)
        return run

    def untested_lines(self) -> list[CodeFinding]:
        """Return the changed lines that no test reached, with neighbouring statements joined."""
        found: list[CodeFinding] = []
        previous: Statement | None = None
        for statement in sorted(self.measured, key=lambda each: (each.file.path, each.rows)):
            if statement not in self.reached:
                path, first, last = statement.file.path, statement.rows[0] + 1, statement.rows[-1] + 1
                follows = previous is not None and previous not in self.reached and found[-1].path == path
                if follows and _is_all_changed(statement.file, range(found[-1].last_line, first - 1)):
                    earlier = found.pop()
                    first, last = earlier.first_line, max(last, earlier.last_line)
                found.append(CodeFinding(path, first, last))
            previous = statement
        return found

    def _read_hits(
        self, trials: TrialRunner, passed: Sequence[TestResult]
    ) -> Iterator[tuple[Statement, Sequence[TestResult]]]:
        by_file, by_id = defaultdict(list), {test.id: test for test in passed}
        for test in passed:
            by_file[test.file].append(test)
        for line in set(lines_beneath(trials.hits.parent, Path(trials.hits.name))):
            try:
                marker, file, name = _HIT.decode(line)
                statement = self.statements[marker]
            except (msgspec.DecodeError, IndexError):
                continue
            file = file and relative_file(trials.root, file.removeprefix("file://"))
            named = [by_id[each] for each in (name, f"{file}::{name}", f"{file} > {name}") if each in by_id]
            # What runs when a module loads affects every later test.
            if not statement.in_function or not file:
                yield statement, passed
            else:
                yield statement, named or by_file[file] or passed

    def _read_go_profile(
        self, profile: Path, files: dict[str, ChangedFile], passed: Sequence[TestResult]
    ) -> None:
        """Go's profile does not tell the tests apart, and has no block for a package's own variables."""
        blocks = defaultdict(list)
        for line in lines_beneath(profile.parent, Path(profile.name)):
            if (block := _GO_BLOCK.fullmatch(line.decode(errors="replace"))) and block[1] in files:
                first_row, first_column, last_row, last_column, count = map(int, block.groups()[1:])
                start, end = (first_row - 1, first_column - 1), (last_row - 1, last_column - 1)
                blocks[files[block[1]]].append((start, end, count))
        reached_before = {statement.file for statement in self.reached}
        self._unmeasured = set(files.values()) - blocks.keys() - reached_before
        for statement in self.statements:
            point = tuple(statement.node.start_point)
            if any(count and start <= point < end for start, end, count in blocks.get(statement.file, ())):
                self.reached.setdefault(statement, set()).update(test.id for test in passed)


def _is_all_changed(file: ChangedFile, rows: range) -> bool:
    return all(row in file.changed_rows or not file.new_lines[row].strip() for row in rows)


def _go_name(root: Path, path: str) -> str:
    """A file's name in a coverage profile: its module's path, and then its place in the module."""
    for directory in Path(path).parents:
        if module := re.search(r'(?m)^module\s+"?([^\s"]+)', read_text_beneath(root, directory / "go.mod")):
            return f"{module[1]}/{Path(path).relative_to(directory)}"
    return path
