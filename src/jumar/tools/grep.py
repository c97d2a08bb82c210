"""Grep: search file contents."""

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
from jumar.tools.files.document import MAX_BYTES
from jumar.tools.paths import display_path, locate_existing, relative
from jumar.tools.programs import Outcome, run_program
from jumar.tools.search.filters import FileFilter
from jumar.tools.search.listing import Listing
from jumar.tools.search.python_grep import BAD_PATTERN
from jumar.tools.search.query import Mode, Query
from jumar.tools.search.scope import inherited_rules
from jumar.util.errors import ToolError
from jumar.util.text import pluralize, shorten

DEFAULT_ENTRIES = 200

SECONDS = 30.0
_MAX_CONTEXT = 1_000
_MAX_PATTERN_CHARS = 10_000
_RIPGREP_ERROR = 2


class GrepArguments(Struct, frozen=True):
    pattern: str
    path: Annotated[str, Meta(description="File or folder; default: the project")] = ""
    glob: Annotated[str, Meta(description="File filter: *.{ts,tsx}, src/**, !*.min.js")] = ""
    type: Annotated[str, Meta(description="Language: py, js, rust…")] = ""
    output_mode: Mode = "files_with_matches"
    ignore_case: Annotated[bool, Meta(description="Ignore case")] = field(default=False, name="-i")
    numbers: Annotated[bool, Meta(description="Line numbers; default true")] = field(default=True, name="-n")
    after: Annotated[int | None, Meta(description="Lines after")] = field(default=None, name="-A")
    before: Annotated[int | None, Meta(description="Lines before")] = field(default=None, name="-B")
    around: Annotated[int, Meta(description="Lines around")] = field(default=0, name="-C")
    head_limit: Annotated[int, Meta(ge=0, description="Most results; default 200")] = DEFAULT_ENTRIES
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
        listing = Listing(
            workspace,
            query,
            arguments.output_mode,
            lambda path: path == base or files.wants(path),
            entries=range(arguments.offset, arguments.offset + (arguments.head_limit or sys.maxsize)),
            budget=context.outputs.limit,
            numbers=arguments.numbers,
        )
        outcome = await _search(workspace, query, listing)
        lines = listing.lines or [_about_no_results(arguments, query, listing, files)]
        notes = [f"[{note}]" for note in _notes(workspace, listing, outcome)]
        details = {} if listing.count or listing.lines else {"no_matches": True}
        return ToolOutput("\n".join(lines + notes), outcome.timed_out and not listing.lines, details=details)


def _query(arguments: GrepArguments, workspace: Workspace, base: Path, files: FileFilter) -> Query:
    pattern = arguments.pattern.replace("\0", r"\x00")
    if len(pattern) > _MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is over {_MAX_PATTERN_CHARS:,} characters. Search for a part of it.")
    status, name = workspace.stat(base), display_path(workspace, base)
    is_folder = stat.S_ISDIR(status.st_mode)
    if not is_folder:
        workspace.open(base).close()  # refuses a FIFO or a device, which would never end
        if arguments.multiline and status.st_size > MAX_BYTES:
            raise ToolError(f"{name} is over {MAX_BYTES >> 20} MiB, too large for multiline. Search by line.")
    mode = arguments.output_mode
    before, after = (
        max(0, min(arguments.around if lines is None else lines, _MAX_CONTEXT)) if mode == "content" else 0
        for lines in (arguments.before, arguments.after)
    )
    start = relative(workspace, base)
    return Query(
        pattern=pattern,
        # The dot keeps a file called "-" from meaning stdin.
        base=f"./{start}" if start.parts and not start.is_absolute() else str(start),
        inherited=inherited_rules(workspace, base) if is_folder else None,
        names=files.names,
        # Versions of ripgrep differ in what they count across lines, so the listing counts the lines.
        mode="content" if arguments.multiline and mode == "count" else mode,
        ignore_case=arguments.ignore_case,
        multiline=arguments.multiline,
        before=before,
        after=after,
        max_file_bytes=MAX_BYTES if arguments.multiline else None,
    )


async def _search(workspace: Workspace, query: Query, listing: Listing) -> Outcome:
    if ripgrep := workspace.which("rg"):
        outcome = await run_program(workspace, query.for_ripgrep(ripgrep, workspace), listing.take, SECONDS)
        unreadable_files = outcome.code == _RIPGREP_ERROR and "(os error" in outcome.errors
        if outcome.code in (None, 0, 1) or unreadable_files or listing.count:
            return _checked(outcome, (0, 1, _RIPGREP_ERROR))
        # ripgrep refused the pattern or an option. Python also knows look-around and literal braces.
    outcome = await run_program(workspace, query.for_python(), listing.take, SECONDS)
    if outcome.code == BAD_PATTERN:
        raise ToolError(f"The pattern is not valid: {outcome.errors}. Put \\ before a literal ( [ * + or ?.")
    return _checked(outcome, (0,))


def _checked(outcome: Outcome, good_codes: tuple[int, ...]) -> Outcome:
    if outcome.code is not None and outcome.code not in good_codes:
        raise ToolError(f"The search failed with status {outcome.code}. {outcome.errors[-500:]}")
    return outcome


def _about_no_results(arguments: GrepArguments, query: Query, listing: Listing, files: FileFilter) -> str:
    if listing.count:
        return f"That offset is past the end of {pluralize(listing.count, 'result')}."
    text = f"No matches in {shorten(' '.join(files.type_names), 200)}." if files.type_names else "No matches."
    if query.multiline:
        text += f" Multiline skips files over {MAX_BYTES >> 20} MiB."
    elif "\n" in arguments.pattern or r"\n" in arguments.pattern.replace("\\\\", ""):
        text += " A pattern can match a newline only with multiline."
    return text if query.inherited is None else f"{text} Ignored files were not searched."


def _notes(workspace: Workspace, listing: Listing, outcome: Outcome) -> list[str]:
    notes = []
    if listing.more:
        notes.append(f"There are more. Narrow the search, or continue with offset={listing.count}.")
    if listing.cut:
        notes.append("Long lines are cut at …; Read one with limit=1 for more of it.")
    if outcome.timed_out:
        notes.append(f"Stopped after {SECONDS:g} s, unfinished. Narrow the path or simplify the pattern.")
    # What was deleted in mid-search is not missing from the results.
    errors = (line for line in outcome.errors.split("\n") if line and os.strerror(errno.ENOENT) not in line)
    failed = (line.removeprefix("rg: ").partition(": ")[0] for line in errors)
    if count := sum(workspace.can_read(workspace.root / name) for name in failed):
        notes.append(f"{pluralize(count, 'path')} could not be read.")
    return notes
