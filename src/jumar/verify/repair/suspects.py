"""Ranks the statements that most likely hold a failing test's bug."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec import Struct

from jumar.core.types.checks import CheckRun, TestResult
from jumar.verify.evidence import syntax
from jumar.verify.evidence.selection import subject_of
from jumar.verify.repair.default_imports import default_imports
from jumar.verify.repair.screen import Call, Trace
from jumar.verify.repair.source import CodeUnit, SourceFile, Statement
from jumar.verify.repair.source_index import SUFFIXES, Line, SourceIndex
from jumar.verify.repair.testbed import Coverage

_MAX_NAME_DEPTH = 4
_MAX_SUSPECTS = 600
_SHARPNESS = 1.5
"""The bug is usually among the first few suspects, so the search goes deep before it goes wide."""
_ASSERTION = re.compile(r"\s*(?:self\.|t\.)?(?:assert|expect\b)")


class Suspect(Struct, frozen=True, eq=False):
    """A statement that may hold the bug, with the failing test that points to it most."""

    statement: Statement
    test: TestResult
    score: float
    is_fast: bool
    """A new version takes effect without importing the project again."""
    call: Call | None
    """How the test called its function."""


def failing_tests(run: CheckRun) -> list[TestResult]:
    return [test for test in run.tests if test.status == "failed" and test.file.endswith(SUFFIXES)]


def is_assertion(line: str) -> bool:
    return bool(_ASSERTION.match(line))


def words_in(code: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_$][\w$]*", code))


class SuspectRanking:
    """Combines coverage, the traceback, the names in the test and recent changes."""

    def __init__(self, sources: SourceIndex, coverage: Coverage, recent: Mapping[Line, int]) -> None:
        self._sources, self._coverage, self._recent = sources, coverage, recent
        self._named: dict[str, dict[str, list[CodeUnit]]] = {}
        self._imported: dict[str, dict[str, CodeUnit]] = {}
        self._on_import = self._in_functions(coverage.on_import)

    def rank(self) -> list[Suspect]:
        """Return the suspects, the likeliest first."""
        coverage = self._coverage
        ran = {test: self._run_by(test, trace) for test, trace in coverage.failing.items()}
        failed = Counter(statement for statements in ran.values() for statement in statements)
        passed: Counter[Line] = Counter()
        for test, lines in coverage.passing.items():
            passed.update(_lines_in(self._reached_by_name(test)) if lines is None else lines)

        best: dict[Statement, Suspect] = {}
        for test, trace in coverage.failing.items():
            scores = {}
            for statement in ran[test]:
                passes = max(passed[line] for line in _lines_in([statement]))
                # High where the failing tests go and passing ones do not, though those often pass by luck.
                share = failed[statement] / len(ran)
                scores[statement] = share**1.5 * (failed[statement] / (failed[statement] + passes)) ** 0.4
            for suspect in self._suspects(test, trace, scores):
                if suspect.statement not in best or best[suspect.statement].score < suspect.score:
                    best[suspect.statement] = suspect
        ranked = sorted(best.values(), key=lambda each: (-each.score, *_place(each.statement)))
        return ranked[:_MAX_SUSPECTS]

    def _run_by(self, test: TestResult, trace: Trace | None) -> set[Statement]:
        traced = (
            self._in_functions((path, number - 1) for path, number, *_ in trace.lines) if trace else set()
        )
        frames = set(filter(None, map(self._sources.statement_at, self._sources.frames(test))))
        return frames | (traced or self._reached_by_name(test))

    def _suspects(
        self, test: TestResult, trace: Trace | None, scores: dict[Statement, float]
    ) -> Iterable[Suspect]:
        clues = _Clues(self._sources, test, trace)
        scores = {statement: score * clues.weight(statement) for statement, score in scores.items()}
        highest: dict[CodeUnit, float] = defaultdict(float)
        for statement, score in scores.items():
            highest[statement.unit] = max(highest[statement.unit], score)
        # The lines that lead to a suspect branch are suspect too, and so are the function's defaults.
        scores = {statement: max(score, 0.5 * highest[statement.unit]) for statement, score in scores.items()}
        for unit, score in highest.items():
            scores.setdefault(unit.source.statements(unit)[0], 0.5 * score)
        typical = sorted(scores.values())[len(scores) // 2] if scores else 1
        for statement in self._on_import - scores.keys():
            scores[statement] = 0.3 * typical * clues.weight(statement)
        for statement, score in self._constants(test, scores, typical).items():
            scores[statement] = max(score, scores.get(statement, 0))

        for statement, score in scores.items():
            unit = statement.unit
            recency = max(self._recent.get(line, 0) for line in _lines_in([statement]))
            is_fast = unit in clues.traced_units if unit.is_function else not self._is_read_on_import(unit)
            yield Suspect(statement, test, (score * 2**recency) ** _SHARPNESS, is_fast, clues.calls.get(unit))

    def _constants(
        self, test: TestResult, scores: Mapping[Statement, float], typical: float
    ) -> dict[Statement, float]:
        """Score the assignments outside functions by the suspects that use their names."""
        found: dict[Statement, float] = {}
        users = [(statement.text, score) for statement, score in scores.items()]
        users.append((self._sources.test_source(test), typical))
        for _ in range(_MAX_NAME_DEPTH):
            by_name: dict[str, float] = defaultdict(float)
            for text, score in users:
                for word in words_in(text):
                    by_name[word] = max(by_name[word], score)
            new = {}
            for name, score in by_name.items():
                units = [unit for unit in self._units_named(test, name) if not unit.is_function]
                for unit in units:
                    new[unit.source.statements(unit)[0]] = 0.7 * score / math.sqrt(len(units))
            new = {statement: score for statement, score in new.items() if score > found.get(statement, 0)}
            found |= new
            users = [(statement.text.partition("=")[2], score) for statement, score in new.items()]
        return found

    def _is_read_on_import(self, constant: CodeUnit) -> bool:
        """Whether its value may have been copied: into a default, another constant, or a class's fields."""
        owner = syntax.enclosing(constant.node, ["class_definition"])
        if owner and (
            owner.child_by_field_name("superclasses") or ":" in syntax.text(constant.node).partition("=")[0]
        ):
            return True
        return self._words_on_import[constant.short_name] > 1

    @cached_property
    def _words_on_import(self) -> Counter[str]:
        """For each name, how many lines that ran on import have it, apart from the imports themselves."""
        words: Counter[str] = Counter()
        for path, row in self._coverage.on_import:
            source = self._sources.file(path)
            if source and row < len(source.lines) and not source.lines[row].startswith(("from ", "import ")):
                words.update(words_in(source.lines[row]))
        return words

    def _in_functions(self, lines: Iterable[Line]) -> set[Statement]:
        statements = filter(None, map(self._sources.statement_at, lines))
        # A `def` line runs when the function is defined, not when it is called.
        return {each for each in statements if each.unit.is_function and not each.is_signature}

    def _reached_by_name(self, test: TestResult) -> set[Statement]:
        """Guess what a test runs, where it cannot be traced."""
        units: set[CodeUnit] = set()
        text = self._sources.test_source(test)
        for _ in range(_MAX_NAME_DEPTH):
            named = {unit for word in words_in(text) for unit in self._units_named(test, word)} - units
            units |= named
            text = "\n".join(unit.source.text(unit.rows) for unit in named)
        return {each for unit in units if unit.is_function for each in unit.source.statements(unit)[1:]}

    def _units_named(self, test: TestResult, name: str) -> list[CodeUnit]:
        """A class's name stands for its constructor."""
        suffix = test.file.rpartition(".")[2]
        if suffix not in self._named:
            self._named[suffix] = defaultdict(list)
            for source in self._files_for(test):
                for unit in source.units:
                    is_constructor = unit.short_name in ("__init__", "constructor")
                    self._named[suffix][unit.owner if is_constructor else unit.short_name].append(unit)
                for alias, unit in default_imports(self._sources, source):
                    self._named[suffix][alias].append(unit)
        if test.file not in self._imported:
            source_of_test = self._sources.file(test.file)
            imports = default_imports(self._sources, source_of_test) if source_of_test else ()
            self._imported[test.file] = dict(imports)
        units = self._named[suffix].get(name, [])
        imported = self._imported[test.file].get(name)
        return [imported] if imported else list(dict.fromkeys(units))

    def _files_for(self, test: TestResult) -> Iterable[SourceFile]:
        trace = self._coverage.failing.get(test)
        loaded = {path for path, *_ in (*self._coverage.on_import, *(trace.lines if trace else ()))}
        files = list(filter(None, map(self._sources.file, sorted(filter(self._sources.may_change, loaded)))))
        return files or self._sources.editable_files(like=test.file)


class _Clues:
    """What one failing test says about a statement, beyond running it."""

    def __init__(self, sources: SourceIndex, test: TestResult, trace: Trace | None) -> None:
        self._test = test
        self._frames = list(filter(None, map(sources.statement_at, sources.frames(test))))
        source, self._failed_row = sources.file(test.file), sources.failed_row(test)
        rows = source.test_rows(test) if source else range(0)
        self._words = words_in(sources.test_source(test))
        self._held = 0
        """The number of the test's last line that asserted something, and passed."""
        if source and self._failed_row is not None:
            earlier = [row for row in range(rows.start, self._failed_row) if is_assertion(source.lines[row])]
            self._held = earlier[-1] + 1 if earlier else 0
        self._runs: dict[Statement, tuple[int, int, int]] = {}
        for path, number, count, first, last in trace.lines if trace else ():
            if statement := sources.statement_at((path, number - 1)):
                self._runs[statement] = count, first, last
        self.traced_units = {statement.unit for statement in self._runs}
        self._most_runs = max((count for count, _, _ in self._runs.values()), default=0)
        self.calls: dict[CodeUnit, Call] = {}
        for call in trace.calls if trace else ():
            file = sources.file(call.file) if sources.may_change(call.file) else None
            if file and (unit := file.unit_at(call.line - 1)):
                outer = self.calls.setdefault(unit, call)
                outer.types.update(call.types)

    def weight(self, statement: Statement) -> float:
        unit, test, weight = statement.unit, self._test, 1.0
        if self._frames[-1:] == [statement]:
            weight *= 2
        if any(frame.unit is unit for frame in self._frames[-1:]):
            weight *= 2
        elif any(frame.unit is unit for frame in self._frames):
            weight *= 1.3
        name = unit.short_name.strip("_").lower()
        if len(name) > 2 and name in test.id.rpartition("::")[2].lower():
            weight *= 1.5
        if unit.short_name in self._words or unit.owner in self._words:
            weight *= 1.3
        if subject_of(unit.source.path) == subject_of(test.file):
            weight *= 1.3
        count, first, last = self._runs.get(statement, (0, 0, 0))
        if test.unfinished and 4 * count > self._most_runs > 1000:  # the loop that does not end
            weight *= 3
        if self._held and count:
            if first > self._held:
                weight *= 2
            elif last <= self._held:
                weight *= 0.5
        return weight


def _lines_in(statements: Iterable[Statement]) -> set[Line]:
    return {(statement.unit.source.path, row) for statement in statements for row in statement.rows}


def _place(statement: Statement) -> Line:
    return statement.unit.source.path, statement.rows.start
