"""Plans which rewrite to ask for next, builds its prompt, and turns the reply into a candidate file.

A line is much cheaper than a function, so lines come first. A small model copies what it sees, so most
rewrites hide the old code: the reply is prefilled with the file up to that place. Those rewrites share one
prompt per file, which the engine then has to process only once.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.util.text import shorten
from jumar.verify.repair.python import PythonFile
from jumar.verify.repair.source import SourceFile
from jumar.verify.repair.source_index import SourceIndex
from jumar.verify.repair.suspects import Suspect

RewriteKind = Literal["line", "body", "review", "import"]
"""`line` and `body` hide the old code from the model, `review` shows it, and `import` adds an import."""
_WEIGHTS: dict[RewriteKind, float] = {"import": 2, "body": 0.7, "review": 0.3}  # relative to a line
_MAX_LINES = 8
_MAX_LINE_CHARS = 400
_MAX_BODY_LINES = 80
# A small model reads slowly, and loses its way in more than this.
_MAX_LEAD_IN_CHARS = 1_500
_MAX_TEST_CHARS = 900
_MAX_OUTLINE_CHARS = 600
# The old line's first word, with the name that it declares, keeps the new one in step with the rest.
_LINE_START = re.compile(r"\s*(?:(?:export|const|let|var|for)\s+\(?)*\W*[\w$]*")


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
        if unit.is_function and unit.end - unit.body <= _MAX_BODY_LINES:
            kinds += ["body", "review"]
        if suspect.raised and re.search(r"\bNameError: name ", suspect.test.message):
            kinds.append("import")
        rewrites += [Rewrite(suspect, kind, _WEIGHTS[kind] * suspect.score) for kind in kinds]
    return rewrites


def repair_request(sources: SourceIndex, source: SourceFile, rewrite: Rewrite) -> Request:
    unit, test = rewrite.suspect.unit, rewrite.suspect.test
    fence = _fence(source)
    start = source.lead_in(unit, _MAX_LEAD_IN_CHARS)
    parts = [f"Tests:\n{fence}{_tests(sources, rewrite)}\n```", *_outlines(sources, source, rewrite)]
    if rewrite.kind in ("line", "body"):
        parts.append(f"Write {source.path} so that these tests pass.")
    else:
        end = min(unit.end, unit.body + _MAX_BODY_LINES)
        old = "\n".join(source.lines[start if rewrite.kind == "import" else unit.first : end])
        failed_at = [sources.text(line) for line in sources.frames(test)]
        parts.append(f"In {source.path}:\n{fence}{old}\n```")
        parts.append("\n".join(["The error:", *failed_at[-1:], shorten(test.message.strip(), 300)]))
        wanted = "missing import" if rewrite.kind == "import" else f"corrected `{unit.short_name}`"
        parts.append(f"Write the {wanted}.")
    # The prefill must not end in a newline: after one, the model closes the block.
    prefill = ""
    room = 30
    if rewrite.kind == "line":
        start = max(start, rewrite.line - 2 * _MAX_BODY_LINES)
        prefill = "\n".join([*source.lines[start : rewrite.line], _line_start(source, rewrite)])
        room += len(source.lines[rewrite.line]) // 2
    elif rewrite.kind != "import":
        prefill = "\n".join(source.lines[start if rewrite.kind == "body" else unit.signature : unit.body])
        room = 120 + len(source.text(unit.body, unit.end)) // 2
    return Request(
        f"You are an expert {source.language} programmer.",
        [Message("user", (Text("\n\n".join(parts)),))],
        purpose="repair",
        max_output_tokens=room,
        temperature=0.8 if rewrite.attempts else 0.2,  # its best guess first
        stop=("\n",) if rewrite.kind in ("line", "import") else ("```", *source.stops(unit)),
        prefill=fence + prefill,
    )


def candidate_from(source: SourceFile, rewrite: Rewrite, written: str) -> bytes | None:
    """Return the file with the reply spliced in, or None if the reply is not usable code."""
    written = written.partition("```")[0]
    first_line = written.partition("\n")[0]
    if rewrite.kind == "line":
        return source.with_line(rewrite.line, _line_start(source, rewrite) + first_line)
    if rewrite.kind == "import":
        return source.with_import(first_line) if isinstance(source, PythonFile) else None
    return source.with_body(rewrite.suspect.unit, written)


def _fence(source: SourceFile) -> str:
    return f"```{source.language.lower()}\n"


def _line_start(source: SourceFile, rewrite: Rewrite) -> str:
    start = _LINE_START.match(source.lines[rewrite.line])
    assert start
    return start[0]


def _tests(sources: SourceIndex, rewrite: Rewrite) -> str:
    """Return the failing test, or its whole file if short: the other tests show what else must hold."""
    file = sources.file(rewrite.suspect.test.file)
    whole = "\n".join(filter(str.strip, file.lines)) if file else ""
    if 0 < len(whole) <= _MAX_TEST_CHARS:
        return whole
    return shorten(sources.test_source(rewrite.suspect.test), _MAX_TEST_CHARS)


def _outlines(sources: SourceIndex, source: SourceFile, rewrite: Rewrite) -> list[str]:
    """Return outlines of the files that this one imports, and then of those that the test imports."""
    outlines = []
    room = _MAX_OUTLINE_CHARS
    shown = {source.path}
    for importer in filter(None, (source, sources.file(rewrite.suspect.test.file))):
        imports = (line for line in importer.lines if re.search(r"\b(?:import|require)\b", line))
        words = set(re.findall(r"[\w-]+", "\n".join(imports)))
        for other in sources.editable_files(like=source.path):
            if other.path not in shown and PurePosixPath(other.path).stem in words:
                shown.add(other.path)
                outline = other.outline()
                if len(outline) <= room:
                    room -= len(outline)
                    outlines.append(f"{other.path}:\n{_fence(other)}{outline}\n```")
    return outlines
