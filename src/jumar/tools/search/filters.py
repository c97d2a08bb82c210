"""Grep's `glob` and `type` filters, which work the same with ripgrep and with the Python fallback."""

import re
from pathlib import Path

from jumar.tools.search.globs import compile_globs
from jumar.util.patterns import expand_braces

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


class FileFilter:
    """Decides which files a Grep call covers."""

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
        forms = [
            str(path.relative_to(directory))
            for directory in self._directories
            if path.is_relative_to(directory)
        ]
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
