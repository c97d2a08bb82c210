"""Reads every scope's settings, and withholds a project's until the user trusts it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumar.config import keys
from jumar.config.json_file import Warn
from jumar.config.merged_settings import SandboxSettings, Settings, merge
from jumar.config.project_records import ProjectRecord, project_key
from jumar.config.scopes import only_narrowing
from jumar.config.settings_files import (
    CONFIG_DIRS,
    MANAGED,
    SOURCES,
    SettingsLayer,
    SettingsReader,
    enclosing_repositories,
)
from jumar.config.trust import TrustClaim, claims
from jumar.config.unsupported_keys import RESTRICT_ACCESS, UNSUPPORTED
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import Flag, UsageError

__all__ = ["LoadedSettings", "SandboxSettings", "Settings", "read_settings"]


class LoadedSettings:
    """The settings as they were when read. A later change to a file is not seen, and not trusted."""

    def __init__(
        self,
        root: Path,
        state: Path,
        layers: list[SettingsLayer],
        claims: dict[str, TrustClaim],
        local: bool,
        warn: Warn,
    ) -> None:
        self._root, self._layers, self._claims, self._warn = root, layers, claims, warn
        self._trust, self._allowed = ProjectRecord(state, root, "trust"), ProjectRecord(state, root, "allow")
        self._remembered = self._allowed.read() if local else []
        self.project_key = project_key(root)
        self.files = [layer.file for layer in layers if layer.file]
        if self._remembered:
            self.files.append(self._allowed.file)
        self.unused = [
            f"{layer.source}: {key}" for layer in layers for key in layer.values if key in UNSUPPORTED
        ]
        try:
            self._agreed = set(self._trust.read() if claims else ())
        except UsageError as error:
            warn(f"{error} Until then this directory is not trusted.")
            self._agreed = set()

    @property
    def trusted(self) -> bool:
        return self._agreed == self._claims.keys()

    @property
    def pending(self) -> list[str]:
        """Lines that say what the project would run or allow. Changes since the last decision come first."""
        lines = self._pending_lines(self._claims)
        if not self.trusted and self._claims.keys() <= self._agreed:
            return ["something that you trusted has been removed", *lines]
        return lines

    @property
    def pending_servers(self) -> list[str]:
        """The lines of `pending` that describe MCP servers."""
        return self._pending_lines({d: c for d, c in self._claims.items() if c.key == keys.MCP_SERVERS})

    def _pending_lines(self, claims: dict[str, TrustClaim]) -> list[str]:
        mark = " (new or changed)" if self._agreed else ""
        new = [claim.line + mark for digest, claim in claims.items() if digest not in self._agreed]
        same = [claim.line for digest, claim in claims.items() if digest in self._agreed]
        return [] if self.trusted else list(dict.fromkeys([*new, *same]))

    def trust(self) -> None:
        if not self.trusted:
            self._agreed = set(self._trust.update(lambda: sorted(self._claims)))

    def save_allow_rules(self, rules: Sequence[str]) -> None:
        """Allow these rules in this project from now on."""
        self._allowed.update(lambda: list(dict.fromkeys([*self._allowed.read(), *rules])))
        self._remembered += rules

    def settings(self) -> Settings:
        """Merge the layers. Until the project is trusted, only its restrictions apply."""
        own = [layer for layer in self._layers if not layer.from_project]
        layers = [
            only_narrowing(layer, own) if layer.from_project and not self.trusted else layer
            for layer in self._layers
        ]
        file = self._allowed.file
        remembered = SettingsLayer("remembered", str(file), file, self._root, {keys.ALLOW: self._remembered})
        return merge([*layers, remembered], self._warn)


def read_settings(
    root: Path,
    state: Path,
    environ: Mapping[str, str],
    *,
    extra: Sequence[str] = (),
    sources: Sequence[str] | None = None,
    emit: Emit,
    managed: Path = MANAGED,
) -> LoadedSettings:
    """`extra` holds the values of `--settings`. `managed` is Claude Code's directory, beside jumar's."""
    root = Path(os.path.realpath(root))
    warn = _warn_once(emit)
    chosen = _sources(sources)
    reader = SettingsReader(root, environ, warn)
    repositories = enclosing_repositories(root, reader.home)
    directories = list(dict.fromkeys([root, *repositories[:1]]))

    above = [*reader.managed(managed), *reader.flags(extra)]
    below = list(reader.user(state)) if "user" in chosen else []
    own = [*above, *below]
    project = list(reader.project(directories, chosen, state))
    hook_dirs = []
    if "project" in chosen:
        project += reader.mcp_servers(directories)
    if "project" in chosen or "local" in chosen:
        configs = (directory / name for directory in directories for name in CONFIG_DIRS)
        hook_dirs = [config / "hooks" for config in configs if config not in (reader.claude_home, state)]
    # Without these, `git init` in a subdirectory would escape the deny rules of the outer repository.
    outer = [only_narrowing(layer, own) for layer in reader.project(repositories[1:], chosen, state)]

    claimed = claims(project, own, directories, hook_dirs, reader.home)
    layers = [*above, *project, *outer, *below]
    _report_unsupported(layers, warn)
    return LoadedSettings(root, state, layers, claimed, "local" in chosen, warn)


def _sources(given: Sequence[str] | None) -> Sequence[str]:
    if given is None:
        return SOURCES
    names = [name for value in given for name in value.lower().replace(",", " ").split()]
    for name in names:
        if name not in SOURCES:
            raise UsageError(
                Flag("--setting-sources"), f": there is no source {name!r}. Use {', '.join(SOURCES)}."
            )
    return names


def _report_unsupported(layers: Sequence[SettingsLayer], warn: Warn) -> None:
    for layer in layers:
        if ignored := [key for key, value in layer.values.items() if key in RESTRICT_ACCESS and value]:
            warn(f"{layer.source}: jumar does not enforce {', '.join(ignored)}.")


def _warn_once(emit: Emit) -> Warn:
    shown: set[str] = set()

    def warn(text: str) -> None:
        if text not in shown:
            shown.add(text)
            emit(WarningMessage(text))

    return warn
