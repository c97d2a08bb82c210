"""Grep: searches file contents, with ripgrep or with a Python fallback that prints the same."""

import errno
import os
import stat
import sys
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.protocols.workspace import Workspace
from jumar.tools.base import TypedTool
from jumar.tools.files.text_file import MAX_BYTES
from jumar.tools.paths import display_path, locate_existing, relative
from jumar.tools.programs import ProgramResult, run_program
from jumar.tools.search.filters import FileFilter
from jumar.tools.search.inherited_ignores import inherited_rules
from jumar.tools.search.listing import GrepListing
from jumar.tools.search.python_grep import BAD_PATTERN
from jumar.tools.search.query import GrepQuery, OutputMode
from jumar.util.errors import ToolError
from jumar.util.text import pluralize, shorten

DEFAULT_ENTRIES = 200

TIMEOUT_SECONDS = 30.0
_MAX_CONTEXT = 1_000
_MAX_PATTERN_CHARS = 10_000
_RIPGREP_ERROR = 2


class GrepArguments(Struct, frozen=True):
    pattern: str
    path: Annotated[str, Meta(description="File or directory; default: the project")] = ""
    glob: Annotated[str, Meta(description="File filter: *.{ts,tsx}, src/**, !*.min.js")] = ""
    type: Annotated[str, Meta(description="Language: py, js, rust…")] = ""
    output_mode: OutputMode = "files_with_matches"
    ignore_case: Annotated[bool, Meta(description="Ignore case")] = field(default=False, name="-i")
    numbers: Annotated[bool, Meta(description="Line numbers; default true")] = field(default=True, name="-n")
    after: Annotated[int | None, Meta(description="Lines after")] = field(default=None, name="-A")
    before: Annotated[int | None, Meta(description="Lines before")] = field(default=None, name="-B")
    around: Annotated[int, Meta(description="Lines around")] = field(default=0, name="-C")
    head_limit: Annotated[int, Meta(ge=0, description="Max results; default 200")] = DEFAULT_ENTRIES
    offset: Annotated[int, Meta(ge=0, description="Results to skip")] = 0
    multiline: Annotated[bool, Meta(description="Let matches span lines; . matches newline")] = False


class Grep(TypedTool[GrepArguments]):
    name = "Grep"
    description = (
        "Search file contents with a regular expression (ripgrep syntax; escape literal brackets). Lists the "
        "matching files by default; output_mode content shows the lines. Covers hidden files, and skips "
        "binaries and what .gitignore lists unless path names it. Prefer this to grep in Bash."
    )
    arguments = GrepArguments
    traits = ToolTraits(kind="search", subject="pattern", path="path", read_only=True)

    async def run(self, arguments: GrepArguments, context: ToolContext) -> ToolOutput:
        workspace = context.workspace
        base = await locate_existing(workspace, arguments.path or ".")
        files = FileFilter(arguments.glob, arguments.type, (base, workspace.root))
        query = _query(arguments, workspace, base, files)
        listing = GrepListing(
            workspace,
            query,
            arguments.output_mode,
            lambda path: path == base or files.wants(path),
            entries=range(arguments.offset, arguments.offset + (arguments.head_limit or sys.maxsize)),
            budget=context.outputs.limit,
            numbers=arguments.numbers,
        )
        result = await _search(workspace, query, listing)
        lines = listing.lines or [_no_results_text(arguments, query, listing, files)]
        notes = [f"[{note}]" for note in _notes(workspace, listing, result)]
        details = {} if listing.count or listing.lines else {"no_matches": True}
        return ToolOutput("\n".join(lines + notes), result.timed_out and not listing.lines, details=details)


def _query(arguments: GrepArguments, workspace: Workspace, base: Path, files: FileFilter) -> GrepQuery:
    pattern = arguments.pattern.replace("\0", r"\x00")
    if len(pattern) > _MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is over {_MAX_PATTERN_CHARS:,} characters. Search for a part of it.")
    status = workspace.stat(base)
    is_directory = stat.S_ISDIR(status.st_mode)
    if not is_directory:
        workspace.open(base).close()  # refuses a FIFO or a device, which would never end
        if arguments.multiline and status.st_size > MAX_BYTES:
            name = display_path(workspace, base)
            raise ToolError(f"{name} is over {MAX_BYTES >> 20} MiB, too large for multiline. Search by line.")
    mode = arguments.output_mode

    def context_lines(given: int | None) -> int:
        lines = arguments.around if given is None else given
        return max(0, min(lines, _MAX_CONTEXT)) if mode == "content" else 0

    start = relative(workspace, base)
    return GrepQuery(
        pattern=pattern,
        # The dot keeps a file called "-" from meaning stdin.
        base=f"./{start}" if start.parts and not start.is_absolute() else str(start),
        inherited=inherited_rules(workspace, base) if is_directory else None,
        names=files.names,
        # Versions of ripgrep differ in what they count across lines, so the listing counts the lines.
        mode="content" if arguments.multiline and mode == "count" else mode,
        ignore_case=arguments.ignore_case,
        multiline=arguments.multiline,
        before=context_lines(arguments.before),
        after=context_lines(arguments.after),
        max_file_bytes=MAX_BYTES if arguments.multiline else None,
    )


async def _search(workspace: Workspace, query: GrepQuery, listing: GrepListing) -> ProgramResult:
    if ripgrep := workspace.which("rg"):
        result = await run_program(
            workspace, query.for_ripgrep(ripgrep, workspace), listing.take, TIMEOUT_SECONDS
        )
        unreadable_files = result.code == _RIPGREP_ERROR and "(os error" in result.errors
        if result.code in (None, 0, 1) or unreadable_files or listing.count:
            return _require_success(result, (0, 1, _RIPGREP_ERROR))
        # ripgrep refused the pattern or an option. Python also knows look-around and literal braces.
    result = await run_program(workspace, query.for_python(), listing.take, TIMEOUT_SECONDS)
    if result.code == BAD_PATTERN:
        raise ToolError(f"The pattern is not valid: {result.errors}. Put \\ before a literal ( [ * + or ?.")
    return _require_success(result, (0,))


def _require_success(result: ProgramResult, good_codes: tuple[int, ...]) -> ProgramResult:
    if result.code is not None and result.code not in good_codes:
        raise ToolError(f"The search failed with status {result.code}. {result.errors[-500:]}")
    return result


def _no_results_text(
    arguments: GrepArguments, query: GrepQuery, listing: GrepListing, files: FileFilter
) -> str:
    if listing.count:
        return f"That offset is past the end of {pluralize(listing.count, 'result')}."
    text = f"No matches in {shorten(' '.join(files.type_names), 200)}." if files.type_names else "No matches."
    if query.multiline:
        text += f" Multiline skips files over {MAX_BYTES >> 20} MiB."
    elif "\n" in arguments.pattern or r"\n" in arguments.pattern.replace("\\\\", ""):
        text += " A pattern can match a newline only with multiline."
    return text if query.inherited is None else f"{text} Ignored files were not searched."


def _notes(workspace: Workspace, listing: GrepListing, result: ProgramResult) -> list[str]:
    notes = []
    if listing.more:
        notes.append(f"There are more. Narrow the search, or continue with offset={listing.count}.")
    if listing.cut:
        notes.append("Long lines are cut at …; Read one with limit=1 for more of it.")
    if result.timed_out:
        notes.append(
            f"Stopped after {TIMEOUT_SECONDS:g} s, unfinished. Narrow the path or simplify the pattern."
        )
    # A file that was deleted during the search does not count as unreadable.
    errors = (line for line in result.errors.split("\n") if line and os.strerror(errno.ENOENT) not in line)
    failed = (line.removeprefix("rg: ").partition(": ")[0] for line in errors)
    if count := sum(workspace.can_read(workspace.root / name) for name in failed):
        notes.append(f"{pluralize(count, 'path')} could not be read.")
    return notes
