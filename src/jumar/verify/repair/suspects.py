"""Where a failing test's fault most likely lies: in its traceback, and in what it reaches."""

import math
import re
from collections import Counter

from msgspec import Struct

from jumar.core.types.checks import CheckRun, TestResult
from jumar.verify.repair.project import SUFFIXES, Line, Project
from jumar.verify.repair.reach import Reach
from jumar.verify.repair.source import Piece


class Suspect(Struct, frozen=True):
    test: TestResult
    function: Piece
    score: float
    lines: tuple[tuple[int, float], ...]
    """The index of each line of it that the test runs, with its own score. The best has the piece's."""
    raised: bool
    """The test's error came from here."""


def failing_tests(run: CheckRun) -> list[TestResult]:
    return [test for test in run.tests if test.status == "failed" and test.file.endswith(SUFFIXES)]


def rank(project: Project, run: CheckRun, reach: Reach) -> list[Suspect]:
    """Each piece once, with the test that points to it most. The likeliest comes first."""
    failing = {test: reach.of(test) for test in failing_tests(run)}
    failed = Counter(line for lines in failing.values() for line in lines)
    passed = Counter(line for test in run.tests if test.status == "passed" for line in reach.of(test))
    best: dict[Piece, Suspect] = {}
    for test, reached in failing.items():
        frames = [line for line in project.frames(test) if project.may_change(line[0].path)]
        cleared = _in_assertions_that_held(project, test)
        names = {piece.short_name for piece, _ in reached}
        scores: dict[Piece, dict[int, float]] = {}
        for line in sorted(reached.union(frames), key=lambda line: (line[0].path, line[1])):
            # Ochiai's measure: high where failing tests go and passing ones do not. Its root, since
            # a test often passes through a faulty line by luck.
            hits = max(1, failed[line])
            score = math.sqrt(hits / math.sqrt(len(failing) * (hits + passed[line])))
            score *= 2 if frames[-1:] == [line] or line in reach.stuck else 1
            score *= 0.6 if line[0].short_name in cleared else 1
            scores.setdefault(line[0], {})[line[1]] = score * _prior(project, line, test, names)
        for piece, lines in scores.items():
            raised = bool(frames) and frames[-1][0] == piece
            suspect = Suspect(test, piece, max(lines.values()), tuple(lines.items()), raised)
            if piece not in best or best[piece].score < suspect.score:
                best[piece] = suspect
    return sorted(best.values(), key=lambda each: -each.score)


def _in_assertions_that_held(project: Project, test: TestResult) -> set[str]:
    """What the test called only in assertions before the one that failed."""
    for piece, failed_at in project.frames(test)[:1]:
        lines = [project.text(line) for line in project.code_lines(piece) if line[1] < failed_at]
        held = [text for text in lines if re.match(r"(?:self\.)?assert", text)]
        rest = [*(text for text in lines if text not in held), project.text((piece, failed_at))]
        return _called("\n".join(held)) - _called("\n".join(rest))
    return set()


def _called(code: str) -> set[str]:
    return set(re.findall(r"([\w$]+)\(", code))


def _prior(project: Project, line: Line, test: TestResult, reached: set[str]) -> float:
    piece, text = line[0], project.text(line)
    name = piece.short_name.strip("_").lower()
    prior = 1.2 if name and name in test.id.rpartition("::")[2].lower() else 1
    if not piece.is_function or name in ("init", "constructor"):
        prior *= 0.7
    # A line that hands the work to another suspect is run by the same tests, but does less of it.
    return prior * (0.8 if (_called(text) & reached) - {piece.short_name} else 1)
