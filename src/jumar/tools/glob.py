"""Glob: finds files by name."""

import os
import re
import stat
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool
from jumar.tools.paths import display_path, exists, locate, locate_existing
from jumar.tools.programs import python_program, require_success, run_program
from jumar.tools.search.find_files import OUT_OF_TIME
from jumar.tools.search.globs import compile_globs
from jumar.tools.search.inherited_ignores import inherited_rules
from jumar.util.errors import ToolError
from jumar.util.patterns import expand_braces
from jumar.util.text import join_truncated

MAX_FILES = 200
TIMEOUT_SECONDS = 20.0
_HINT_SECONDS = 2.0
_SORTING_SECONDS = 10.0
_PLAIN_DIRS = re.compile(r"(?:[^*?\[{\\/]*/)*")


class GlobArguments(Struct, frozen=True):
    pattern: str
    path: Annotated[str, Meta(description="Directory to search; default: the project")] = ""


class Glob(TypedTool[GlobArguments]):
    """The tool that finds files by name, in a process in the sandbox."""

    name = "Glob"
    description = (
        "Find files by path, newest first. * stays within one directory, ** crosses them, and {a,b} gives "
        "choices: src/**/*.{ts,tsx}. Skips what .gitignore lists, unless you name that directory."
    )
    arguments = GlobArguments
    traits = ToolTraits(kind="search", subject="pattern", path="path", glob="pattern", read_only=True)

    async def run(self, arguments: GlobArguments, context: ToolContext) -> ToolOutput:
        workspace = context.workspace
        pattern = arguments.pattern.strip()
        if not pattern:
            raise ToolError("The pattern is empty. Use **/* for every file.")
        base = await locate_existing(workspace, arguments.path or ".")
        rest = _PLAIN_DIRS.sub("", pattern, count=1)
        if directories := pattern.removesuffix(rest):
            base = locate(workspace, directories if directories[0] in "/~" else f"{base}/{directories}")
        shown = display_path(workspace, base)
        if directories and not exists(workspace, base):
            return ToolOutput(f"No files match: there is no directory {shown}.", details={"no_matches": True})
        if not stat.S_ISDIR(workspace.stat(base).st_mode):
            raise ToolError(f"{shown} is not a directory. Give the directory to search in.")
        patterns = expand_braces(rest or "*")
        compile_globs(patterns)  # a bad glob is reported from here, not as the process's failure
        names_one_file = not re.search(r"[*?\[{]", rest or "*")
        inherited = None if names_one_file else inherited_rules(workspace, base)
        finder = _FileFinder(context, base, patterns)
        await finder.search(inherited, TIMEOUT_SECONDS)
        if finder.names or finder.note:
            return ToolOutput("\n".join([*finder.names, finder.note]).strip("\n"))
        if inherited is not None:
            await finder.search(None, _HINT_SECONDS)
        if finder.names:
            return ToolOutput(
                f"Only files that .gitignore lists match, such as {join_truncated(finder.names[:3])}. "
                "Give an ignored directory as path to list its files."
            )
        hint = "" if "**" in rest else " Use **/ to look in subdirectories."
        return ToolOutput(f"No files match.{hint}", details={"no_matches": True})


class _FileFinder:
    """Runs the search process, and collects names until the output limit."""

    def __init__(self, context: ToolContext, base: Path, patterns: list[str]) -> None:
        self._workspace, self._budget = context.workspace, context.outputs.limit
        self._job = {"base": str(base), "patterns": patterns}
        self._unfinished = b""
        self.names: list[str] = []
        self.note = ""

    async def search(self, inherited: list[str] | None, seconds: float) -> None:
        argv = python_program("find_files", {**self._job, "inherited": inherited, "seconds": seconds})
        result = await run_program(self._workspace, argv, self._take, seconds + _SORTING_SECONDS)
        require_success(result, OUT_OF_TIME)
        if result.timed_out or result.code == OUT_OF_TIME:
            self.note = f"[Stopped after {seconds:g} s, unfinished. Search a smaller directory.]"

    def _take(self, data: bytes) -> bool:
        *whole, self._unfinished = (self._unfinished + data).split(b"\0")
        for path in (Path(os.fsdecode(name)) for name in whole):
            if self._workspace.can_read(path):
                name = display_path(self._workspace, path)
                self._budget -= len(name) + 1
                if len(self.names) == MAX_FILES or self._budget < 0:
                    self.note = f"[These are the newest {len(self.names)}. Narrow the pattern for the rest.]"
                    return True
                self.names.append(name)
        return False
