"""What a small model is shown for one try, and what is made of its reply.

A small model copies what it sees, so most tries hide the old code: the reply is begun with the file up to
that place. Those tries share one prompt for each file, which the engine therefore reads once.
"""

import re
from pathlib import PurePosixPath

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.util.text import shorten
from jumar.verify.repair.project import Project
from jumar.verify.repair.python import PythonFile
from jumar.verify.repair.source import SourceFile
from jumar.verify.repair.tries import MOST_BODY_LINES, Try

# A small model reads slowly, and loses its way in more than this.
_MOST_LEAD_IN_CHARS = 1_500
_MOST_TEST_CHARS = 900
_MOST_OUTLINE_CHARS = 600
# The old line's first word, with the name that it declares, keeps the new one in step with the rest.
_LINE_START = re.compile(r"\s*(?:(?:export|const|let|var|for)\s+\(?)*\W*[\w$]*")


def repair_request(project: Project, source: SourceFile, attempt: Try) -> Request:
    piece, test = attempt.suspect.function, attempt.suspect.test
    fence, start = _fence(source), source.lead_in(piece, _MOST_LEAD_IN_CHARS)
    parts = [f"Tests:\n{fence}{_tests(project, attempt)}\n```", *_outlines(project, source, attempt)]
    if attempt.kind in ("line", "body"):
        parts.append(f"Write {source.path} so that these tests pass.")
    else:
        end = min(piece.end, piece.body + MOST_BODY_LINES)
        old = "\n".join(source.lines[start if attempt.kind == "import" else piece.first : end])
        failed_at = [project.text(line) for line in project.frames(test)]
        parts.append(f"In {source.path}:\n{fence}{old}\n```")
        parts.append("\n".join(["The error:", *failed_at[-1:], shorten(test.message.strip(), 300)]))
        wanted = "missing import" if attempt.kind == "import" else f"corrected `{piece.short_name}`"
        parts.append(f"Write the {wanted}.")
    # No newline at the end of what is begun: after one, the model closes the block.
    begun, stop, room = "", ("\n",), 30
    if attempt.kind == "line":
        start = max(start, attempt.line - 2 * MOST_BODY_LINES)
        begun = "\n".join([*source.lines[start : attempt.line], _line_start(source, attempt)])
        room += len(source.lines[attempt.line]) // 2
    elif attempt.kind != "import":
        begun = "\n".join(source.lines[start if attempt.kind == "body" else piece.signature : piece.body])
        room = 120 + len(source.text(piece.body, piece.end)) // 2
    return Request(
        f"You are an expert {source.language} programmer.",
        [Message("user", (Text("\n\n".join(parts)),))],
        purpose="repair",
        max_output_tokens=room,
        temperature=0.8 if attempt.times else 0.2,  # its best guess first
        stop=stop if attempt.kind in ("line", "import") else ("```", *source.stops(piece)),
        prefill=fence + begun,
    )


def candidate_from(source: SourceFile, attempt: Try, written: str) -> bytes | None:
    """The file as the reply would have it, or None if that is no usable code."""
    written = written.partition("```")[0]
    first_line = written.partition("\n")[0]
    if attempt.kind == "line":
        return source.with_line(attempt.line, _line_start(source, attempt) + first_line)
    if attempt.kind == "import":
        return source.with_import(first_line) if isinstance(source, PythonFile) else None
    return source.with_body(attempt.suspect.function, written)


def _fence(source: SourceFile) -> str:
    return f"```{source.language.lower()}\n"


def _line_start(source: SourceFile, attempt: Try) -> str:
    start = _LINE_START.match(source.lines[attempt.line])
    assert start
    return start[0]


def _tests(project: Project, attempt: Try) -> str:
    """The whole file if it is short: its other tests and its set-up say what else must hold."""
    file = project.file(attempt.suspect.test.file)
    whole = "\n".join(filter(str.strip, file.lines)) if file else ""
    if 0 < len(whole) <= _MOST_TEST_CHARS:
        return whole
    return shorten(project.test_source(attempt.suspect.test), _MOST_TEST_CHARS)


def _outlines(project: Project, source: SourceFile, attempt: Try) -> list[str]:
    """Of the other files that this one imports, and then of those that the test does."""
    outlines, room, shown = [], _MOST_OUTLINE_CHARS, {source.path}
    for importer in filter(None, (source, project.file(attempt.suspect.test.file))):
        imports = (line for line in importer.lines if re.search(r"\b(?:import|require)\b", line))
        words = set(re.findall(r"[\w-]+", "\n".join(imports)))
        for other in project.sources(like=source.path):
            if other.path not in shown and PurePosixPath(other.path).stem in words:
                shown.add(other.path)
                if len(outline := other.outline()) <= room:
                    room -= len(outline)
                    outlines.append(f"{other.path}:\n{_fence(other)}{outline}\n```")
    return outlines
