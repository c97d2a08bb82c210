"""What a small model is shown: the failing assertion, its values, and the code up to the suspect line.

It reads slowly and copies what it sees, so the old line stays hidden. The parts that are the same for many
requests come first, and the engine reads them only once.
"""

import re
from pathlib import PurePosixPath

from jumar.core.protocols.model import Request
from jumar.core.types.checks import TestResult
from jumar.core.types.messages import Message, Text
from jumar.util.text import shorten
from jumar.verify.evidence import syntax
from jumar.verify.repair.source import CodeUnit, SourceFile, indent_of
from jumar.verify.repair.source_index import SourceIndex
from jumar.verify.repair.suspects import Suspect, is_assertion

_MAX_TEST_CHARS = 500
_MAX_TEST_FILE_CHARS = 900
_MAX_ERROR_CHARS = 160
_MAX_LEAD_IN_CHARS = 1_200
_MAX_OUTLINE_CHARS = 500
_MAX_DOCSTRING_LINES = 3
_WINDOW_LINES = 10
_SHOWN_LINES = 15


def request_for(sources: SourceIndex, suspect: Suspect, row: int, start: str = "") -> Request:
    """Ask for the code from line `row` on, which begins with `start`."""
    unit = suspect.statement.unit
    source = unit.source
    parts = [*_failure(sources, suspect), f"Write {source.path} so that the test passes."]
    lines = [*_lead_in(unit), *_code_before(unit, row)]
    # The prefill must not end in a newline: after one, the model closes the block.
    code = "\n".join([*lines, start] if start else lines).rstrip()
    return _request(source, parts, f"\n{code}" if code else "")


def plain_request(unit: CodeUnit, row: int) -> Request:
    """Ask for the code from line `row` on, without the test, which would favour code that only suits it."""
    code = "\n".join([*_class_line(unit), *_code_before(unit, row)]).rstrip()
    return _request(unit.source, [f"Write {unit.source.path}."], f"\n{code}" if code else "")


def review_request(sources: SourceIndex, suspect: Suspect, wanted: str, start: str) -> Request:
    """Show the whole unit, and ask for something that begins with `start`."""
    unit = suspect.statement.unit
    code = "\n".join(_without_long_docstrings(unit.source, unit.rows))
    parts = [
        *_failure(sources, suspect),
        f"The bug is here:\n{_fenced(unit.source, code)}",
        f"Write {wanted}.",
    ]
    return _request(unit.source, parts, f"\n{start}" if start else "")


def describe_unit(unit: CodeUnit, row: int) -> str:
    """Show a unit to a model that has tools: exactly as it is in the file, around one line."""
    rows = range(max(unit.rows.start, row - _SHOWN_LINES), min(unit.rows.stop, row + _SHOWN_LINES))
    code = "\n".join(unit.source.lines[rows.start : rows.stop])
    return f"{unit.source.path}, from line {rows.start + 1}:\n{_fenced(unit.source, code)}"


def _request(source: SourceFile, parts: list[str], prefill: str) -> Request:
    return Request(
        f"You are an expert {source.language} programmer.",
        [Message("user", (Text("\n\n".join(parts)),))],
        purpose="repair",
        prefill=f"```{source.language.lower()}{prefill}",
    )


def _fenced(source: SourceFile, code: str) -> str:
    return f"```{source.language.lower()}\n{code}\n```"


def _failure(sources: SourceIndex, suspect: Suspect) -> list[str]:
    unit, test, call = suspect.statement.unit, suspect.test, suspect.call
    error = "It never ends." if test.unfinished else shorten(test.message.strip(), _MAX_ERROR_CHARS)
    parts = [f"This test fails:\n{_fenced(unit.source, _test_code(sources, test))}\n{error}"]
    parts += _outlines(sources, unit.source, test)
    is_called_by_the_test = unit.short_name + "(" in sources.test_source(test) and "[" not in test.id
    if call and not is_called_by_the_test:
        values = [f"{name}={value}" for name, value in call.arguments.items() if name not in ("self", "cls")]
        if values:
            parts.append(shorten(f"It calls {unit.short_name}({', '.join(values)}).", _MAX_ERROR_CHARS))
    return parts


def _test_code(sources: SourceIndex, test: TestResult) -> str:
    """Return the test up to where it fails. A short file is shown whole, for what else must hold."""
    file = sources.file(test.file)
    if file is None:
        return test.id
    if len(file.data) <= _MAX_TEST_FILE_CHARS:
        return "\n".join(filter(str.strip, file.lines))
    rows, failed = file.test_rows(test), sources.failed_row(test)
    unit = file.unit_at(rows.start) if rows and file.is_python else None
    if unit:
        statement = file.statement_at(failed) if failed is not None else None
        end = syntax.rows(statement.node).stop if statement else rows.stop
        rows = range(unit.node.start_point[0], end)  # without a long list of parameters
    lines = [line for line in _without_long_docstrings(file, rows) if line.strip()]
    while len(lines) > 2 and sum(map(len, lines)) > _MAX_TEST_CHARS:
        held = [
            index
            for index, line in enumerate(lines[:-3])
            if is_assertion(line) and line.count("(") == line.count(")")
        ]
        del lines[held[0] if held else 1]
    margin = indent_of(lines[0]) if lines else ""
    case = [f"# {shorten(test.id.partition('[')[2][:-1], 120)}"] if test.id.endswith("]") else []
    return shorten("\n".join([*case, *(line.removeprefix(margin) for line in lines)]), _MAX_TEST_CHARS)


def _lead_in(unit: CodeUnit) -> list[str]:
    """Return what stands before a unit: all of a short file, and otherwise the line of its class."""
    source = unit.source
    if source.offsets[unit.rows.start] < 3 * _MAX_LEAD_IN_CHARS:
        lines = _without_long_docstrings(source, range(unit.rows.start))
        if sum(map(len, lines)) <= _MAX_LEAD_IN_CHARS:
            return lines
    return _class_line(unit)


def _class_line(unit: CodeUnit) -> list[str]:
    owner = syntax.enclosing(unit.node, ("class_definition", "class_declaration"))
    return [unit.source.lines[owner.start_point[0]]] if owner else []


def _code_before(unit: CodeUnit, row: int) -> list[str]:
    """Return a unit's lines before `row`. The window moves in steps, so that near rows share their start."""
    source = unit.source
    statements = source.statements(unit)
    body = statements[1].rows.start if len(statements) > 1 else unit.rows.start + 1
    skipped = max(0, (row - body) // _WINDOW_LINES - 1) * _WINDOW_LINES
    if not skipped:
        return _without_long_docstrings(source, range(unit.rows.start, row))
    head = _without_long_docstrings(source, range(unit.rows.start, body))
    return [*head, f"{indent_of(source.lines[body])}...", *source.lines[body + skipped : row]]


def _without_long_docstrings(source: SourceFile, rows: range) -> list[str]:
    """Return these lines, with each docstring cut down to the start of its first paragraph."""
    lines: list[str] = []
    row = rows.start
    while row < rows.stop:
        line = source.lines[row]
        opening = re.match(r"\s*[rRuU]?(\"\"\"|''')", line) if source.is_python else None
        point = (row, len(indent_of(line)))
        node = source.tree.descendant_for_point_range(point, point) if opening else None
        docstring = node.parent if node and node.type == "string_start" else None
        if not (
            opening and docstring and docstring.parent and docstring.parent.type == "expression_statement"
        ):
            lines.append(line)
            row += 1
            continue
        whole = source.lines[row : syntax.rows(docstring).stop]
        row += len(whole)
        kept = "\n".join(whole[:_MAX_DOCSTRING_LINES]).split("\n\n")[0].split("\n")
        lines += whole if len(whole) <= len(kept) + 1 else [*kept[:-1], kept[-1] + opening[1]]
    return lines


def _outlines(sources: SourceIndex, source: SourceFile, test: TestResult) -> list[str]:
    """Return the outlines of short files that this one or the test imports."""
    outlines = []
    room = _MAX_OUTLINE_CHARS
    importers = filter(None, (source, sources.file(test.file)))
    imports = (
        line for file in importers for line in file.lines if re.search(r"\b(?:import|require)\b", line)
    )
    words = set(re.findall(r"[\w-]+", "\n".join(imports)))
    paths = [
        path for path in sources.snapshot.files() if PurePosixPath(path).stem in words and path != source.path
    ]
    for other in filter(None, map(sources.file, filter(sources.may_change, paths[:20]))):
        bodies = {row for unit in other.units if unit.is_function for row in syntax.rows(unit.node)[1:]}
        outline = "\n".join(
            line for row, line in enumerate(other.lines) if row not in bodies and line.strip()
        )
        if 0 < len(outline) <= room and len(source.data) < 3 * _MAX_LEAD_IN_CHARS:
            room -= len(outline)
            outlines.append(f"{other.path}:\n{_fenced(other, outline)}")
    return outlines
