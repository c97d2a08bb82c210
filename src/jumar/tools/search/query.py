"""Builds the command for a Grep search, for ripgrep or for the Python fallback."""

import hashlib
import os
import re
from typing import Literal

from msgspec import Struct, structs

from jumar.core.protocols.workspace import Workspace
from jumar.tools.programs import python_program

OutputMode = Literal["content", "files_with_matches", "count"]

# Only .gitignore files count, and those above the start are passed in: by itself ripgrep would obey
# one in any parent directory, even beyond the repository.
_RIPGREP_OPTIONS = (
    "--no-config --hidden --glob=!.git --no-require-git --no-ignore-parent --no-ignore-global "
    "--no-ignore-dot --no-ignore-exclude --no-ignore-messages --sort=path --no-mmap --crlf --color=never "
    "--null --with-filename --no-heading --line-buffered"
)
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\n", re.DOTALL)


class GrepQuery(Struct, frozen=True):
    """The parameters of one search."""

    pattern: str
    base: str
    """A file or directory, relative to the root if it is inside it."""
    inherited: list[str] | None
    """Ignore rules from above `base`. With None, nothing is ignored."""
    names: list[str]
    """If there are any, a file's name must match one of these globs."""
    mode: OutputMode
    ignore_case: bool
    multiline: bool
    before: int
    after: int
    max_file_bytes: int | None

    def for_python(self) -> list[str]:
        return python_program("python_grep", structs.asdict(self))

    def for_ripgrep(self, program: str, workspace: Workspace) -> list[str]:
        argv = [
            program,
            *_RIPGREP_OPTIONS.split(),
            "--ignore-case" if self.ignore_case else "--case-sensitive",
        ]
        if self.mode == "content":
            argv += ["--line-number", "--column", "--no-context-separator"]
            argv += [f"--before-context={self.before}", f"--after-context={self.after}"]
        else:
            argv.append("--count" if self.mode == "count" else "--files-with-matches")
        if self.inherited is None:
            argv.append("--no-ignore")
        elif self.inherited:
            argv.append(f"--ignore-file={self._write_ignore_file(self.inherited, workspace)}")
        if self.names:
            # Unlike --glob, a type does not bring ignored files back.
            argv += [*(f"--type-add=wanted:{name}" for name in self.names), "--type=wanted"]
        if self.max_file_bytes:
            argv.append(f"--max-filesize={self.max_file_bytes}")
        pattern = self.pattern
        if self.multiline:
            argv += ["--multiline", "--multiline-dotall"]
            pattern = _REGEX_TOKEN.sub(lambda m: r"(?:\r?\n)" if m[0] in (r"\n", "\n") else m[0], pattern)
        return [*argv, "--regexp", pattern, "--", self.base]

    def _write_ignore_file(self, lines: list[str], workspace: Workspace) -> str:
        """Write ignore rules for ripgrep, which anchors them at the root, and return the path."""
        directory = re.sub(r"([\\*?\[\]{}])", r"\\\1", self.base.removeprefix("."))
        data = os.fsencode(
            "".join(re.sub(r"^!?(?=/)", lambda m: m[0] + directory, line) + "\n" for line in lines)
        )
        path = workspace.scratch / f"ignore-{hashlib.sha256(data).hexdigest()[:16]}"
        workspace.write(path, data)
        return str(path)
