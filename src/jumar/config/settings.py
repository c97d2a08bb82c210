"""Reading every scope's settings, and holding a project's back until the user trusts it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumar.config import keys
from jumar.config.json_file import Warn
from jumar.config.layers import (
    CONFIG_FOLDERS,
    MANAGED,
    SOURCES,
    Layer,
    Reader,
    enclosing_repositories,
)
from jumar.config.merge import SandboxSettings, Settings, merge
from jumar.config.project_records import ProjectRecord, project_key
from jumar.config.scopes import narrowed
from jumar.config.unsupported_keys import FOREIGN, RESTRICTS
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import UsageError

__all__ = ["LoadedSettings", "SandboxSettings", "Settings", "read_settings"]


class LoadedSettings:
    """The settings as they were when read. A later change to a file is not seen, and not trusted."""

    def __init__(
        self, root: Path, state: Path, layers: list[Layer], claims: dict[str, str], local: bool, warn: Warn
    ) -> None:
        self._root, self._layers, self._claims, self._warn = root, layers, claims, warn
        self._trust, self._allowed = ProjectRecord(state, root, "trust"), ProjectRecord(state, root, "allow")
        self._remembered = self._allowed.read() if local else []
        self.project_key = project_key(root)
        self.files = [layer.file for layer in layers if layer.file]
        self.files += [self._allowed.file] if self._remembered else []
        self.unused = [f"{layer.source}: {key}" for layer in layers for key in layer.values if key in FOREIGN]
        try:
            self._agreed = set(self._trust.read() if claims else ())
        except UsageError as error:
            warn(f"{error} Until then this folder is not trusted.")
            self._agreed = set()

    @property
    def trusted(self) -> bool:
        return self._agreed == self._claims.keys()

    @property
    def pending(self) -> list[str]:
        """What the project would run or widen. What differs from the last decision comes first."""
        if self.trusted:
            return []
        mark = " (new or changed)" if self._agreed else ""
        new = [line + mark for claim, line in self._claims.items() if claim not in self._agreed]
        same = [line for claim, line in self._claims.items() if claim in self._agreed]
        return list(dict.fromkeys([*(new or ["something that you trusted has been removed"]), *same]))

    def trust(self) -> None:
        if not self.trusted:
            self._agreed = set(self._trust.update(lambda: sorted(self._claims)))

    def remember(self, rules: Sequence[str]) -> None:
        """Allow these rules in this project from now on."""
        self._allowed.update(lambda: list(dict.fromkeys([*self._allowed.read(), *rules])))
        self._remembered += rules

    def settings(self) -> Settings:
        own = [layer for layer in self._layers if not layer.of_project]
        layers = [
            narrowed(layer, own) if layer.of_project and not self.trusted else layer for layer in self._layers
        ]
        file = self._allowed.file
        remembered = Layer("remembered", str(file), file, self._root, {keys.ALLOW: self._remembered})
        return merge([*layers, remembered], self._warn)


def read_settings(
    root: Path,
    state: Path,
    environ: Mapping[str, str],
    *,
    extra: Sequence[str] = (),
    sources: Sequence[str] | None = None,
    show: Emit,
    managed: Path = MANAGED,
) -> LoadedSettings:
    """`extra` holds the values of `--settings`. `managed` is Claude Code's folder; ours lies beside it."""
    root, warn, chosen = Path(os.path.realpath(root)), _once(show), _sources(sources)
    reader = Reader(root, environ, warn)
    repositories = enclosing_repositories(root, reader.home)
    folders = list(dict.fromkeys([root, *repositories[:1]]))

    above = [*reader.managed(managed), *reader.flags(extra)]
    below = list(reader.user(state)) if "user" in chosen else []
    own = [*above, *below]
    project = list(reader.project(folders, chosen, state))
    hook_folders = []
    if "project" in chosen:
        project += reader.mcp_servers(folders)
    if "project" in chosen or "local" in chosen:
        configs = (folder / name for folder in folders for name in CONFIG_FOLDERS)
        hook_folders = [config / "hooks" for config in configs if config not in (reader.claude_home, state)]
    # Or else `git init` in a subfolder would shed the denies of the repository around it.
    outer = [narrowed(layer, own) for layer in reader.project(repositories[1:], chosen, state)]

    claimed: dict[str, str] = {}
    if project or any(map(os.path.isdir, hook_folders)):
        from jumar.config.trust import claims

        claimed = claims(project, own, folders, hook_folders, reader.home)
    layers = [*above, *project, *outer, *below]
    _report_unsupported(layers, warn)
    return LoadedSettings(root, state, layers, claimed, "local" in chosen, warn)


def _sources(given: Sequence[str] | None) -> Sequence[str]:
    if given is None:
        return SOURCES
    names = [name for value in given for name in value.lower().replace(",", " ").split()]
    for name in names:
        if name not in SOURCES:
            raise UsageError(f"--setting-sources: there is no source {name!r}. Use {', '.join(SOURCES)}.")
    return names


def _report_unsupported(layers: Sequence[Layer], warn: Warn) -> None:
    for layer in layers:
        if ignored := [key for key, value in layer.values.items() if key in RESTRICTS and value]:
            warn(f"{layer.source}: jumar does not enforce {', '.join(ignored)}.")


def _once(show: Emit) -> Warn:
    said: set[str] = set()

    def warn(text: str) -> None:
        if text not in said:
            said.add(text)
            show(WarningMessage(text))

    return warn
