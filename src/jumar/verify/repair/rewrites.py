"""Plans what to ask the model for, and turns each of its replies into several candidates."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.protocols.model import Request
from jumar.util.diff import LineMatcher
from jumar.verify.evidence import syntax
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.edits.statements import import_edit
from jumar.verify.repair.prompts import request_for, review_request
from jumar.verify.repair.source import CodeUnit, code_rows, indent_of
from jumar.verify.repair.source_index import SourceIndex
from jumar.verify.repair.suspects import Suspect

RewriteKind = Literal["line", "block", "body", "review", "import"]
"""One line, a few lines or the rest of the function, all unseen. A `review` shows the old function."""
_MAX_SUSPECTS = 60
_MAX_LINE_CHARS = 400
_MAX_BODY_LINES = 25
_SHORT_BODY_LINES = 12
_MAX_NEW_LINES = 6
# The old line's first word, with the name that it declares, keeps the new one in step with the rest.
_LINE_START = re.compile(r"\s*(?:(?:export|const|let|var|for|def)\s+\(?)*\W*[\w$]*(?:[\w$.]* =(?!=))?")


class Rewrite(Struct):
    """One way to rewrite a suspect. It can be asked for again, with a lower weight each time."""

    suspect: Suspect
    kind: RewriteKind
    weight: float
    start: str = ""
    """How the first new line begins."""
    attempts: int = 0

    @property
    def samples(self) -> int:
        """How many replies to ask for. Writing is slow, and the first few are mostly the same."""
        return (2 if self.kind == "line" else 1) + min(self.attempts, 2)


def plan_rewrites(suspects: Iterable[Suspect]) -> list[Rewrite]:
    """List the rewrites worth asking for. `suspects` come with the likeliest first."""
    rewrites: list[Rewrite] = []
    seen: set[CodeUnit] = set()
    for suspect in list(suspects)[:_MAX_SUSPECTS]:
        statement, unit = suspect.statement, suspect.statement.unit
        line = unit.source.lines[statement.rows.start]
        start = _LINE_START.match(line)
        if not start or len(line) > _MAX_LINE_CHARS or len(statement.rows) > _MAX_NEW_LINES:
            continue
        weight = 0.3 if statement.is_signature else 0.7
        rewrites.append(Rewrite(suspect, "line" if len(statement.rows) == 1 else "block", weight, start[0]))
        if not unit.is_function or statement.is_signature:
            continue
        rewrites.append(Rewrite(suspect, "block", 0.55))
        if not line.lstrip().startswith(("elif", "except", "}")):
            rewrites.append(Rewrite(suspect, "block", 0.6, f"{indent_of(line)}if"))
        if condition := re.fullmatch(r"(\s*(?:if|elif|while) .*):", line):
            rewrites += [Rewrite(suspect, "line", 0.4, f"{condition[1]} {word}") for word in ("and", "or")]
        if unit not in seen and len(_body_rows(unit)) <= _MAX_BODY_LINES:
            # The search has tried the small changes, so a short function is best written anew.
            # A small model that sees the old code mostly copies it, so a review comes late.
            weight = 1 if len(_body_rows(unit)) <= _SHORT_BODY_LINES else 0.5
            rewrites += [Rewrite(suspect, "body", weight), Rewrite(suspect, "review", 0.35 * weight)]
        if not seen and "NameError: name " in suspect.test.message:
            rewrites.append(Rewrite(suspect, "import", 2))
        seen.add(unit)
    return rewrites


def rewrite_request(sources: SourceIndex, rewrite: Rewrite) -> Request:
    suspect, unit = rewrite.suspect, rewrite.suspect.statement.unit
    source, body = unit.source, _body_rows(unit)
    margin = indent_of(source.lines[unit.rows.start])
    stop: tuple[str, ...] = ("```", f"\n{margin}}}")
    if source.is_python:
        stop = ("```", "\n\n\n", f"\n{margin}def ", "\nclass ")
    room = 24 + len(suspect.statement.text) // 3
    if rewrite.kind == "import":
        request, stop = review_request(sources, suspect, "the missing import", ""), ("```", "\n\n")
    elif rewrite.kind == "review":
        signature = source.statements(unit)[0].rows
        start = "\n".join(source.lines[signature.start : signature.stop])
        request = review_request(
            sources, suspect, f"the corrected `{unit.short_name}`, with no comments", start
        )
        room = 90 + len(source.text(body)) // 3
    elif rewrite.kind == "body":
        request = request_for(sources, suspect, body.start)
        room = 70 + len(source.text(body)) // 3
    else:
        request = request_for(sources, suspect, suspect.statement.rows.start, rewrite.start)
        if rewrite.kind == "line":
            stop = ("\n",)
        else:
            room += 20
    return replace(request, max_output_tokens=room, temperature=1 if rewrite.samples > 1 else 0.2, stop=stop)


def candidates_from(rewrite: Rewrite, written: str, *, is_cut: bool) -> list[Candidate]:
    """Return the ways to use a reply, the likeliest first. `written` follows the request's prefill."""
    unit, statement = rewrite.suspect.statement.unit, rewrite.suspect.statement
    source = unit.source
    lines = (rewrite.start + written.partition("```")[0]).split("\n")
    if rewrite.kind == "import":
        imports = [line for line in lines if re.match(r"(?:from \S+ )?import \w", line)]
        return [Candidate.of_bytes(source, *import_edit(source, line)[:3]) for line in imports[:2]]
    if rewrite.kind == "line":
        return [] if is_cut else [Candidate.of_rows(source, statement.rows, [lines[0].rstrip()])]
    lines = lines[0 if rewrite.start else 1 : -1 if is_cut else None]
    first = statement.rows.start if rewrite.kind == "block" else _body_rows(unit).start
    lines = _as_code(lines, unit, first)
    found = list(_spliced(unit, first, lines) if rewrite.kind == "block" else ())
    if lines and not is_cut:
        whole = Candidate.of_rows(source, range(first, _body_rows(unit).stop), lines)
        found += [*_hunks_of(whole), whole] if rewrite.kind != "block" else [whole]
    return [each for each in dict.fromkeys(found) if each.is_sound]


def _body_rows(unit: CodeUnit) -> range:
    """A function's lines, without its signature, docstring or closing brace."""
    statements = syntax.statements_of(unit.node.child_by_field_name("body"))
    if not unit.is_function or not statements:
        return unit.rows
    return range(statements[0].start_point[0], code_rows(statements[-1]).stop)


def _as_code(lines: Sequence[str], unit: CodeUnit, first: int) -> list[str]:
    """Return the lines that are in the function, without comments, and indented as the file is."""
    source = unit.source
    margin = indent_of(source.lines[unit.node.start_point[0]]).expandtabs(4)
    text = re.sub(r'(?s)^\s*""".*?"""', "", "\n".join(lines), count=1)
    code: list[str] = []
    for line in text.split("\n"):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        if unit.is_function and len(indent_of(line).expandtabs(4)) <= len(margin):
            break  # small models run on past the function
        code.append(line.rstrip())
    if indent_of(source.lines[first]).endswith("\t"):
        code = [re.sub(r"^( {4})+", lambda spaces: "\t" * (len(spaces[0]) // 4), line) for line in code]
    return code


def _spliced(unit: CodeUnit, first: int, lines: Sequence[str]) -> Iterator[Candidate]:
    """Put the first few new lines before the old ones, or in place of some."""
    source = unit.source
    for count in range(1, min(len(lines), _MAX_NEW_LINES) + 1):
        for replaced in range(min(count + 1, _body_rows(unit).stop - first) + 1):
            yield Candidate.of_rows(source, range(first, first + replaced), lines[:count])
    statement = source.statement_at(first)
    if statement and len(lines) > 1 and source.is_python and lines[0].lstrip().startswith("if "):
        # The old statement as one branch of a new `if`.
        rows, margin = code_rows(statement.node), indent_of(lines[0])
        step = indent_of(lines[1]).removeprefix(margin)
        old = [line and step + line for line in source.lines[rows.start : rows.stop]]
        yield Candidate.of_rows(source, rows, [lines[0], *old])
        yield Candidate.of_rows(source, rows, [*lines[:2], f"{margin}else:", *old])


def _hunks_of(whole: Candidate) -> Iterator[Candidate]:
    """Yield each change of a rewritten function alone, since one of them may be the fix."""
    old = [whole.source.lines[row] for row in whole.rows]
    new = whole.new_text.splitlines()
    for tag, start, end, first, last in LineMatcher(old, new).get_opcodes():
        if tag in ("replace", "insert"):
            rows = range(whole.rows.start + start, whole.rows.start + end)
            yield Candidate.of_rows(whole.source, rows, new[first:last])
            yield Candidate.of_rows(whole.source, range(rows.start, rows.start), new[first:last])
