"""One Grep search, for ripgrep or the Python fallback: its file filter, its command and its output."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from jumar.core.protocols.workspace import Workspace
from jumar.tools.programs import python_program
from jumar.tools.search.globs import compile_globs
from jumar.util.patterns import expand_braces

OutputMode = Literal["content", "files_with_matches", "count"]

# Only .gitignore files count, and those above the start are passed in: by itself ripgrep would obey
# one in any parent directory, even beyond the repository.
_RIPGREP_OPTIONS = (
    "--no-config --hidden --glob=!.git --no-require-git --no-ignore-parent --no-ignore-global "
    "--no-ignore-dot --no-ignore-exclude --no-ignore-messages --sort=path --no-mmap --crlf --color=never "
    "--null --with-filename --no-heading --line-buffered"
)
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\n", re.DOTALL)
# Any other type is taken as an extension.
_TYPES = {
    "c": "c,h",
    "cpp c++": "cpp,cc,cxx,hpp,hh,hxx,h,inl",
    "csharp": "cs",
    "css": "css,scss",
    "docker dockerfile": "dockerfile",
    "elixir": "ex,exs,eex,heex",
    "golang": "go",
    "haskell": "hs,lhs",
    "html": "html,htm",
    "js javascript": "js,jsx,mjs,cjs,vue",
    "kotlin": "kt,kts",
    "make makefile": "mk,mak",
    "md markdown": "md,markdown,mdx",
    "perl": "pl,pm,t",
    "protobuf": "proto",
    "py python": "py,pyi",
    "ruby": "rb,rake,gemspec",
    "rust": "rs",
    "sh shell bash": "sh,bash,zsh",
    "tf terraform": "tf,tfvars",
    "ts typescript": "ts,tsx,mts,cts",
    "yaml yml": "yaml,yml",
}
_WHOLE_NAMES = {"dockerfile": ["Dockerfile*"], "mk,mak": ["Makefile", "makefile", "GNUmakefile"]}
MAX_LINE_CHARS = 500
_LEAD_BYTES = 100
_KEPT_BYTES = 4 * MAX_LINE_CHARS + 8
_BINARY = re.compile(rb"([^\0]*?): (?:binary file matches|WARNING: stopped searching binary)[^\n\0]*\n")
_HIT_PREFIXES = {
    "files_with_matches": re.compile(rb"([^\0]+)\0"),
    "count": re.compile(rb"([^\0]+)\0(\d+)\r?\n"),
    "content": re.compile(rb"([^\0]+)\0(\d+)(?::(\d+):|-)"),
}


class GrepQuery(Struct, frozen=True):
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
        argv = [program, *_RIPGREP_OPTIONS.split()]
        argv.append("--ignore-case" if self.ignore_case else "--case-sensitive")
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
        anchored = (re.sub(r"^!?(?=/)", lambda m: m[0] + directory, line) for line in lines)
        data = os.fsencode("".join(f"{line}\n" for line in anchored))
        path = workspace.scratch / f"ignore-{hashlib.sha256(data).hexdigest()[:16]}"
        workspace.write(path, data)
        return str(path)


class FileFilter:
    """Applies Grep's `glob` and `type` filters, in the same way for both engines."""

    def __init__(self, glob: str, kind: str, directories: tuple[Path, ...]) -> None:
        """A glob with a slash may be relative to any of `directories`."""
        self._directories = directories
        globs = [part.strip().removeprefix("./") for part in expand_braces(f"{{{glob},}}")]
        included = [_at_any_depth(part) for part in globs if part and part[0] != "!"]
        included = [f"{part}**" if part.endswith("/") else part for part in included]
        excluded = [_at_any_depth(part[1:]).rstrip("/") for part in globs if part.startswith("!")]
        self.type_names = _type_names(kind)
        self._included = compile_globs(included or ["**"])
        self._excluded = compile_globs([*excluded, *(f"{part}/**" for part in excluded)])
        self._type = compile_globs(self.type_names or ["*"])
        names = self.type_names or [part.rpartition("/")[2] for part in included]
        self.names = names if all(re.fullmatch(r"[\w.*-]+", n) and "**" not in n for n in names) else []
        """Globs for the name alone, with which an engine can skip most files that `wants` would refuse."""

    def wants(self, path: Path) -> bool:
        forms = [str(path.relative_to(base)) for base in self._directories if path.is_relative_to(base)]
        return (
            bool(self._type.match(path.name))
            and any(map(self._included.match, [*forms, *(f"/{form}" for form in forms), str(path)]))
            and not any(map(self._excluded.match, forms))
        )


def _at_any_depth(glob: str) -> str:
    return glob if "/" in glob.rstrip("/") else f"**/{glob}"


def _type_names(kind: str) -> list[str]:
    kind = kind.strip().lstrip("*.")
    if not kind:
        return []
    extensions = next((value for key, value in _TYPES.items() if kind.lower() in key.split()), kind)
    return [f"*.{extension}" for extension in extensions.split(",")] + _WHOLE_NAMES.get(extensions, [])


class GrepHit(Struct):
    """One result line from a search."""

    path: bytes
    number: int = 0
    """The line number, or in count mode the number of matching lines."""
    is_match: bool = True
    text: str = ""
    cut: bool = False
    binary: bool = False


class HitParser:
    """Parses ripgrep's output incrementally."""

    def __init__(self, mode: OutputMode, *, columns: bool) -> None:
        self._mode = mode
        self._columns = columns
        self._buffer = b""
        self._current: GrepHit | None = None
        self._text = b""
        self._skip = 0

    def feed(self, data: bytes) -> Iterator[GrepHit]:
        data, position = self._buffer + data, 0
        while position < len(data):
            if self._current is not None:
                newline = data.find(b"\n", position)
                self._append_text(data[position : newline if newline >= 0 else None])
                position = newline + 1 or len(data)
                if newline >= 0:
                    yield self._finish_hit(self._current)
            elif match := _BINARY.match(data, position):
                position = match.end()
                yield GrepHit(match[1], binary=True)
            elif match := _HIT_PREFIXES[self._mode].match(data, position):
                position = match.end()
                if self._mode == "content":
                    self._begin(match)
                else:
                    yield GrepHit(match[1], int(match[2]) if self._mode == "count" else 0)
            else:
                break
        self._buffer = data[position:]

    def _begin(self, head: re.Match[bytes]) -> None:
        column = int(head[3]) if head[3] and self._columns else 0
        # A match far into a line is shown with what surrounds it.
        self._skip = column - _LEAD_BYTES if column > MAX_LINE_CHARS - _LEAD_BYTES else 0
        self._current = GrepHit(head[1], int(head[2]), is_match=bool(head[3]), cut=self._skip > 0)

    def _append_text(self, piece: bytes) -> None:
        self._text += piece[self._skip : self._skip + _KEPT_BYTES - len(self._text)]
        self._skip = max(0, self._skip - len(piece))

    def _finish_hit(self, hit: GrepHit) -> GrepHit:
        text = self._text.removesuffix(b"\r").decode(errors="replace")
        text = "…" + text.lstrip("\ufffd") if hit.cut else text
        hit.cut |= len(text) > MAX_LINE_CHARS
        hit.text = text[:MAX_LINE_CHARS] + "…" if len(text) > MAX_LINE_CHARS else text
        self._current, self._text = None, b""
        return hit
