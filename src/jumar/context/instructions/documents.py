"""Finding instruction files, and following their imports."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from jumar.context.front_matter import FrontMatter
from jumar.context.markdown import references, referred_to, without_comments
from jumar.context.places import Origin, Scope
from jumar.context.reading import ContextFileReader, File
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.util.text import replace_surrogates

PIN = "instructions:"
_SHARED = ("AGENTS.md", "CLAUDE.md")
_LOCAL = ("AGENTS.local.md", "CLAUDE.local.md")
_MOST_HOPS, _MOST_IMPORTS, _MOST_REFERENCES = 5, 100, 1_000
_MOST_STARS = 6  # each further one multiplies the time that a match can take


class Document(Struct, frozen=True):
    path: Path
    real: Path
    scope: Scope
    text: str
    base: Path
    """The folder that it is about."""
    globs: PathPatterns | None = None
    """It applies only to these paths under `base`."""

    @property
    def pin(self) -> str:
        return str(replace_surrogates(f"{PIN}{self.real}"))

    def applies_to(self, path: Path) -> bool:
        if self.globs is None:
            return True
        return path.is_relative_to(self.base) and path.relative_to(self.base).as_posix() in self.globs


class Finder:
    def __init__(self, reader: ContextFileReader) -> None:
        self._reader, self._places = reader, reader.places
        self._excludes = self._patterns(self._places.excludes, "claudeMdExcludes", "Nothing is excluded")

    def at_start(self) -> Iterator[Document]:
        """From the most general to the nearest."""
        places = self._places
        for folder in reversed(places.managed_folders):
            yield from self._in_config(folder, Origin("managed", folder))
        for folder in reversed(places.user_folders) if "user" in places.sources else ():
            yield from self._in_config(folder, Origin("user", folder))
        for folder in places.added:
            if not folder.is_relative_to(places.root) and folder not in places.root.parents:
                yield from self.in_folder(folder, "added")
        main_checkout = self._main_checkout()
        for folder in reversed(places.root.parents):
            yield from self.in_folder(folder, "ancestor", shared=folder != main_checkout)
        yield from self.in_folder(places.root, "project")

    def in_folder(self, folder: Path, scope: Scope, *, shared: bool = True) -> Iterator[Document]:
        if shared and "project" in self._places.sources:
            origin = Origin(scope, folder)
            for name in _SHARED:
                yield from self._load(folder / name, origin)
            for config in reversed(self._places.configs_in(folder)):
                yield from self._in_config(config, origin)
        for name in _LOCAL if "local" in self._places.sources else ():
            yield from self._load(folder / name, Origin("local" if scope == "project" else scope, folder))

    def _in_config(self, config: Path, origin: Origin) -> Iterator[Document]:
        if os.path.isdir(config):
            for name in _SHARED:
                yield from self._load(config / name, origin)
            for path in self._reader.markdown_below(config / "rules", origin):
                yield from self._load(path, origin, rule=True)

    def _load(self, path: Path, origin: Origin, *, rule: bool = False) -> Iterator[Document]:
        """The file, then all that it imports."""
        if not (file := self._read(path, origin)):
            return
        text, globs = file.text, None
        if rule:
            fields = FrontMatter(text)
            text, paths = fields.body, fields.items("paths", spaces=False)
            if paths and not {"**", "**/*"}.intersection(paths):
                relative = tuple(re.sub(r"^\./", "/", glob) for glob in paths)
                globs = self._patterns(relative, self._places.label(path), "The rule always applies")
            for fault in fields.faults:
                self._reader.warn(f"{self._places.label(path)}: {fault}.")
        base = self._places.root if origin.personal else origin.base
        waiting: list[tuple[File, str, int]] = [(file, text, 0)]
        seen = {file.real}
        for file, text, hops in waiting:
            text = without_comments(text).strip()
            yield Document(file.path, file.real, origin.scope, text, base, globs)
            for target in self._imports(file, text):
                if (real := Path(os.path.realpath(target))) in seen:
                    continue
                if hops == _MOST_HOPS or len(seen) > _MOST_IMPORTS:
                    self._reader.warn(
                        f"Some imports of {self._places.label(path)} are left out: jumar follows at most "
                        f"{_MOST_IMPORTS}, and {_MOST_HOPS} deep."
                    )
                    break
                seen.add(real)
                if imported := self._read(target, file.origin):
                    waiting.append((imported, imported.text, hops + 1))

    def _imports(self, file: File, text: str) -> Iterator[Path]:
        words, label = references(text), self._places.label(file.path)
        if len(words) > _MOST_REFERENCES:
            self._reader.warn(f"{label}: only its first {_MOST_REFERENCES:,} @names are tried as imports.")
        for word in words[:_MOST_REFERENCES]:
            # A linked file may have been written for either of its two places.
            for folder in dict.fromkeys([file.path.parent, file.real.parent]):
                target, exists = referred_to(word, folder, self._places.home)
                if exists:
                    yield Path(os.path.realpath(target.parent), target.name) if ".." in word else target
                    break
            else:
                if target.suffix.lower() == ".md":
                    self._reader.warn(
                        f"{label} imports @{word.rstrip('.,;:!?)')}, but there is no such file."
                    )

    def _read(self, path: Path, origin: Origin) -> File | None:
        if self._excludes and origin.scope != "managed" and os.path.lexists(path):
            names = (str(path), os.path.realpath(path))
            if any(name.lstrip("/") in self._excludes for name in names):
                return None
        return self._reader.read(path, origin)

    def _patterns(self, globs: tuple[str, ...], source: str, otherwise: str) -> PathPatterns | None:
        patterns = PathPatterns(globs)
        try:
            if any(len(re.findall(r"\*+", glob)) > _MOST_STARS for glob in globs):
                raise UsageError(f"a glob has over {_MOST_STARS} wildcards.")
            _ = "compile them now" in patterns
        except UsageError as error:
            self._reader.warn(f"{source}: {error} {otherwise}.")
            return None
        return patterns

    def _main_checkout(self) -> Path | None:
        """A worktree inside its main checkout has its own version of that checkout's shared files."""
        top = self._places.project_folders[-1]
        marker = top / ".git"
        if not os.path.isfile(marker):
            return None
        file = ContextFileReader(self._places, lambda _: None).read(marker, Origin("project", top))
        match = re.match(r"gitdir: (.+)/\.git/worktrees/", file.text) if file else None
        return Path(os.path.realpath(top / match[1])) if match else None
