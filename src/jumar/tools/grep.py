"""Grep: searches file contents, with ripgrep or with a Python fallback that prints the same."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.protocols.workspace import Workspace
from jumar.tools.base import TypedTool, with_notes
from jumar.tools.files.text_file import MAX_BYTES
from jumar.tools.paths import display_path, locate_existing, relative
from jumar.tools.programs import ProgramResult, require_success, run_program
from jumar.tools.search.inherited_ignores import inherited_rules
from jumar.tools.search.python_grep import BAD_PATTERN
from jumar.tools.search.query import FileFilter, GrepHit, GrepQuery, HitParser, OutputMode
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
    """The tool that searches file contents, in a process in the sandbox."""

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
        listing = _Listing(arguments, context, query, lambda path: path == base or files.wants(path))
        result = await _search(workspace, query, listing)
        text = "\n".join(listing.lines) or listing.why_empty(files.type_names)
        details = {} if listing.count or listing.lines else {"no_matches": True}
        is_error = result.timed_out and not listing.lines
        return ToolOutput(with_notes(text, listing.notes(result)), is_error, details=details)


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


class _Listing:
    """One page of Grep's results. An entry is a file, or in content mode a line."""

    def __init__(
        self, arguments: GrepArguments, context: ToolContext, query: GrepQuery, wanted: Callable[[Path], bool]
    ) -> None:
        self._workspace, self._query, self._wanted = context.workspace, query, wanted
        self._mode, self._numbers = arguments.output_mode, arguments.numbers
        self._budget = context.outputs.limit
        self._entries = range(arguments.offset, arguments.offset + (arguments.head_limit or sys.maxsize))
        self._parser = HitParser(query.mode, columns=not query.multiline)
        self._path, self._name = b"", ""
        self._previous = GrepHit(b"")
        self.lines: list[str] = []
        self.count = 0  # of entries, skipped or listed
        self._more = self._cut = False

    def take(self, data: bytes) -> bool:
        """Add a piece of the search's output. Returns True once the page is full."""
        for hit in self._parser.feed(data):
            if hit.path != self._path:
                path = self._workspace.root / os.fsdecode(hit.path)
                allowed = self._wanted(path) and self._workspace.can_read(path)
                self._path = hit.path
                self._name = display_path(self._workspace, path) if allowed else ""
            if self._name:
                self._add(hit)
            if self._more:
                break
        return self._more

    def _add(self, hit: GrepHit) -> None:
        previous, self._previous = self._previous, hit
        same_file = hit.path == previous.path
        if self._mode == "count" and self._query.mode == "content":
            hit.number = previous.number + 1 if same_file else 1
            if same_file:
                self.lines[-1:] = [self._line(hit)] if self.lines else []
                return
        if self.count >= self._entries.start:
            lines = [self._line(hit)]
            apart = not same_file or hit.number != previous.number + 1
            if self.lines and apart and (self._query.before or self._query.after):
                lines.insert(0, "--")
            self._budget -= sum(len(line) + 1 for line in lines)
            if self.count >= self._entries.stop or (self._budget < 0 and self.lines):
                self._more = True
                return
            self.lines += lines
            self._cut |= hit.cut and self._mode == "content"
        self.count += 1

    def _line(self, hit: GrepHit) -> str:
        if self._mode != "content":
            return f"{self._name}:{hit.number}" if self._mode == "count" else self._name
        if hit.binary:
            return f"{self._name}: matches, but holds binary data; use `grep -a` in Bash to see all of it"
        mark = ":" if hit.is_match else "-"
        return mark.join([self._name, str(hit.number), hit.text] if self._numbers else [self._name, hit.text])

    def why_empty(self, types: list[str]) -> str:
        if self.count:
            return f"That offset is past the end of {pluralize(self.count, 'result')}."
        text = f"No matches in {shorten(' '.join(types), 200)}." if types else "No matches."
        pattern = self._query.pattern
        if self._query.multiline:
            text += f" Multiline skips files over {MAX_BYTES >> 20} MiB."
        elif "\n" in pattern or r"\n" in pattern.replace("\\\\", ""):
            text += " A pattern can match a newline only with multiline."
        return text if self._query.inherited is None else f"{text} Ignored files were not searched."

    def notes(self, result: ProgramResult) -> Iterator[str]:
        if self._more:
            yield f"There are more. Narrow the search, or continue with offset={self.count}."
        if self._cut:
            yield "Long lines are cut at …; Read one with limit=1 for more of it."
        if result.timed_out:
            yield f"Stopped after {TIMEOUT_SECONDS:g} s, unfinished. Narrow the path or simplify the pattern."
        deleted = os.strerror(errno.ENOENT)  # during the search, which does not count as unreadable
        errors = (line for line in result.errors.split("\n") if line and deleted not in line)
        failed = (line.removeprefix("rg: ").partition(": ")[0] for line in errors)
        if count := sum(self._workspace.can_read(self._workspace.root / name) for name in failed):
            yield f"{pluralize(count, 'path')} could not be read."


async def _search(workspace: Workspace, query: GrepQuery, listing: _Listing) -> ProgramResult:
    if ripgrep := workspace.which("rg"):
        argv = query.for_ripgrep(ripgrep, workspace)
        result = await run_program(workspace, argv, listing.take, TIMEOUT_SECONDS)
        unreadable_files = result.code == _RIPGREP_ERROR and "(os error" in result.errors
        if result.code in (None, 0, 1) or unreadable_files or listing.count:
            return require_success(result, 1, _RIPGREP_ERROR)
        # ripgrep refused the pattern or an option. Python also knows look-around and literal braces.
    result = await run_program(workspace, query.for_python(), listing.take, TIMEOUT_SECONDS)
    if result.code == BAD_PATTERN:
        raise ToolError(f"The pattern is not valid: {result.errors}. Put \\ before a literal ( [ * + or ?.")
    return require_success(result)
