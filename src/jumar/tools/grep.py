"""Grep: search file contents."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool

DEFAULT_ENTRIES = 200
Mode = Literal["content", "files_with_matches", "count"]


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
        from jumar.tools.search.grepping import grep

        return await grep(arguments, context)
