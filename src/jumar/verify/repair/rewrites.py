"""Plans which rewrite to ask for next. A line is much cheaper than a function, so lines come first."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from jumar.verify.repair.source_index import SourceIndex
from jumar.verify.repair.suspects import Suspect

RewriteKind = Literal["line", "body", "review", "import"]
"""`line` and `body` hide the old code from the model, `review` shows it, and `import` adds an import."""
_WEIGHTS: dict[RewriteKind, float] = {"import": 2, "body": 0.7, "review": 0.3}  # relative to a line
_MAX_LINES = 8
_MAX_LINE_CHARS = 400
MAX_BODY_LINES = 80


class Rewrite(Struct):
    """One way to rewrite a suspect. It can be asked for again, with a lower priority each time."""

    suspect: Suspect
    kind: RewriteKind
    priority: float
    line: int = 0
    attempts: int = 0
    was_unchanged: bool = False
    """In the current attempt the model wrote what was already there, so that code is probably right."""

    def record_attempt(self) -> None:
        self.priority *= 0.25 if self.was_unchanged else 0.6
        self.attempts += 1
        self.was_unchanged = False


def next_rewrite(rewrites: Sequence[Rewrite]) -> Rewrite:
    """Pick by priority, preferring files that the model has read: a new one costs several attempts."""
    read = {each.suspect.unit.path for each in rewrites if each.attempts}
    return max(rewrites, key=lambda each: each.priority * (1 if each.suspect.unit.path in read else 0.5))


def plan_rewrites(sources: SourceIndex, suspects: Iterable[Suspect]) -> list[Rewrite]:
    """List the rewrites worth asking for: each suspect's likeliest lines, its body, a missing import."""
    rewrites = []
    for suspect in suspects:
        unit = suspect.unit
        code = {line[1] for line in sources.code_lines(unit) if len(sources.text(line)) <= _MAX_LINE_CHARS}
        lines = sorted((each for each in suspect.lines if each[0] in code), key=lambda each: -each[1])
        rewrites += [Rewrite(suspect, "line", score, index) for index, score in lines[:_MAX_LINES]]
        kinds: list[RewriteKind] = []
        if unit.is_function and unit.end - unit.body <= MAX_BODY_LINES:
            kinds += ["body", "review"]
        if suspect.raised and re.search(r"\bNameError: name ", suspect.test.message):
            kinds.append("import")
        rewrites += [Rewrite(suspect, kind, _WEIGHTS[kind] * suspect.score) for kind in kinds]
    return rewrites
