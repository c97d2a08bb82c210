"""Finds instruction files and follows their imports."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from jumar.context.directories import ConfigOrigin, ConfigScope
from jumar.context.file_reader import ContextFile, ContextFileReader
from jumar.context.front_matter import FrontMatter
from jumar.context.markdown import find_references, resolve_reference, without_comments
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.util.text import replace_surrogates

PIN_PREFIX = "instructions:"
_SHARED_NAMES = ("AGENTS.md", "CLAUDE.md")
_LOCAL_NAMES = ("AGENTS.local.md", "CLAUDE.local.md")
_MAX_IMPORT_DEPTH = 5
_MAX_IMPORTS = 100
_MAX_REFERENCES = 1_000
_MAX_WILDCARDS = 6  # each one multiplies the worst-case time of a match


class InstructionFile(Struct, frozen=True):
    """An instruction file's text, and the paths that it applies to."""

    path: Path
    real: Path
    scope: ConfigScope
    text: str
    base: Path
    """The directory that it applies to."""
    globs: PathPatterns | None = None
    """If set, it applies only to these paths under `base`."""

    @property
    def pin(self) -> str:
        return str(replace_surrogates(f"{PIN_PREFIX}{self.real}"))

    def applies_to(self, path: Path) -> bool:
        if self.globs is None:
            return True
        return path.is_relative_to(self.base) and path.relative_to(self.base).as_posix() in self.globs


class InstructionFinder:
    """Finds the instruction files for a session, or for one directory."""

    def __init__(self, reader: ContextFileReader) -> None:
        self._reader = reader
        self._places = reader.places
        self._excludes = self._compile_globs(self._places.excludes, "claudeMdExcludes", "Nothing is excluded")

    def at_start(self) -> Iterator[InstructionFile]:
        """Yield the files that are loaded at the start, from the most general to the most specific."""
        places = self._places
        for directory in reversed(places.managed_dirs):
            yield from self._in_config(directory, ConfigOrigin("managed", directory))
        if "user" in places.sources:
            for directory in reversed(places.user_dirs):
                yield from self._in_config(directory, ConfigOrigin("user", directory))
        for directory in places.added:
            if not directory.is_relative_to(places.root) and directory not in places.root.parents:
                yield from self.in_dir(directory, "added")
        main_checkout = self._main_checkout()
        for directory in reversed(places.root.parents):
            yield from self.in_dir(directory, "ancestor", shared=directory != main_checkout)
        yield from self.in_dir(places.root, "project")

    def in_dir(
        self, directory: Path, scope: ConfigScope, *, shared: bool = True
    ) -> Iterator[InstructionFile]:
        if shared and "project" in self._places.sources:
            origin = ConfigOrigin(scope, directory)
            for name in _SHARED_NAMES:
                yield from self._load(directory / name, origin)
            for config in reversed(self._places.config_dirs_in(directory)):
                yield from self._in_config(config, origin)
        if "local" in self._places.sources:
            origin = ConfigOrigin("local" if scope == "project" else scope, directory)
            for name in _LOCAL_NAMES:
                yield from self._load(directory / name, origin)

    def _in_config(self, config: Path, origin: ConfigOrigin) -> Iterator[InstructionFile]:
        if os.path.isdir(config):
            for name in _SHARED_NAMES:
                yield from self._load(config / name, origin)
            for path in self._reader.find_markdown(config / "rules", origin):
                yield from self._load(path, origin, rule=True)

    def _load(self, path: Path, origin: ConfigOrigin, *, rule: bool = False) -> Iterator[InstructionFile]:
        """Yield the file, and then everything that it imports."""
        file = self._read(path, origin)
        if not file:
            return
        label = self._places.display_path(path)
        text = file.text
        globs = None
        if rule:
            fields = FrontMatter(text)
            text = fields.body
            paths = fields.items("paths", spaces=False)
            if paths and not {"**", "**/*"}.intersection(paths):
                relative = tuple(re.sub(r"^\./", "/", glob) for glob in paths)
                globs = self._compile_globs(relative, label, "The rule always applies")
            for error in fields.errors:
                self._reader.warn(f"{label}: {error}.")
        base = self._places.root if origin.is_always_trusted else origin.base
        pending: list[tuple[ContextFile, str, int]] = [(file, text, 0)]
        seen = {file.real}
        for file, text, depth in pending:
            text = without_comments(text).strip()
            yield InstructionFile(file.path, file.real, origin.scope, text, base, globs)
            for target in self._imports(file, text):
                real = Path(os.path.realpath(target))
                if real in seen:
                    continue
                if depth == _MAX_IMPORT_DEPTH or len(seen) > _MAX_IMPORTS:
                    limit = f"jumar follows at most {_MAX_IMPORTS}, and {_MAX_IMPORT_DEPTH} deep"
                    self._reader.warn(f"Some imports of {label} are left out: {limit}.")
                    break
                seen.add(real)
                if imported := self._read(target, file.origin):
                    pending.append((imported, imported.text, depth + 1))

    def _imports(self, file: ContextFile, text: str) -> Iterator[Path]:
        words = find_references(text)
        lines = {line.strip(" \t-*") for line in text.split("\n")}
        label = self._places.display_path(file.path)
        if len(words) > _MAX_REFERENCES:
            self._reader.warn(f"{label}: only its first {_MAX_REFERENCES:,} @names are tried as imports.")
        for word in words[:_MAX_REFERENCES]:
            # In a symlinked file, a reference may be relative to the link or to its target.
            for directory in dict.fromkeys([file.path.parent, file.real.parent]):
                target, exists = resolve_reference(word, directory, self._places.home)
                if exists:
                    yield Path(os.path.realpath(target.parent), target.name) if ".." in word else target
                    break
            else:
                if _is_meant_as_import(word, target, lines):
                    name = word.rstrip(".,;:!?)")
                    self._reader.warn(f"{label} imports @{name}, but there is no such file.")

    def _read(self, path: Path, origin: ConfigOrigin) -> ContextFile | None:
        if self._excludes and origin.scope != "managed" and os.path.lexists(path):
            names = (str(path), os.path.realpath(path))
            if any(name.lstrip("/") in self._excludes for name in names):
                return None
        return self._reader.read(path, origin)

    def _compile_globs(self, globs: tuple[str, ...], source: str, consequence: str) -> PathPatterns | None:
        patterns = PathPatterns(globs)
        try:
            if any(len(re.findall(r"\*+", glob)) > _MAX_WILDCARDS for glob in globs):
                raise UsageError(f"a glob has over {_MAX_WILDCARDS} wildcards.")
            _ = "any path" in patterns  # compiles the globs, so that a bad one fails here
        except UsageError as error:
            self._reader.warn(f"{source}: {error} {consequence}.")
            return None
        return patterns

    def _main_checkout(self) -> Path | None:
        """Return the main checkout if the project is a worktree, which has its own copy of shared files."""
        top = self._places.project_dirs[-1]
        marker = top / ".git"
        if not os.path.isfile(marker):
            return None
        file = ContextFileReader(self._places, lambda _: None).read(marker, ConfigOrigin("project", top))
        match = re.match(r"gitdir: (.+)/\.git/worktrees/", file.text) if file else None
        return Path(os.path.realpath(top / match[1])) if match else None


def _is_meant_as_import(word: str, target: Path, lines: set[str]) -> bool:
    """Whether a reference to no file is a mistake, and not a person, a package or the start of a sentence."""
    first, *others = re.split(r"(?<!\\) ", word)
    if others:
        return target.suffix.lower() == ".md" and f"@{word}" in lines and not Path(first).suffix
    is_path = word.startswith(("./", "../", "~/")) or ("/" in word and f"@{word}" in lines)
    return target.suffix.lower() == ".md" or (is_path and target.suffix[1:].isalpha())
