"""Glob: find files by name."""

from typing import Annotated

from msgspec import Meta, Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool


class GlobArguments(Struct, frozen=True):
    pattern: str
    path: Annotated[str, Meta(description="Folder to search; default: the project")] = ""


class Glob(TypedTool[GlobArguments]):
    name = "Glob"
    description = (
        "Find files by path, newest first. * stays within one folder, ** crosses folders, and {a,b} gives "
        "choices: src/**/*.{ts,tsx}. Skips what .gitignore lists, unless you name that folder."
    )
    arguments = GlobArguments
    traits = ToolTraits(kind="search", subject="pattern", path="path", glob="pattern", read_only=True)

    async def run(self, arguments: GlobArguments, context: ToolContext) -> ToolOutput:
        from jumar.tools.search.globbing import glob

        return await glob(arguments, context)
