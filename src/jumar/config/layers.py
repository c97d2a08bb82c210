"""Finding the settings files, and reading each into a layer."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from jumar.config import keys
from jumar.config.home import user_home
from jumar.config.json_file import Warn, parse_object, read_text
from jumar.util.errors import UsageError
from jumar.util.text import printable, shorten

Scope = Literal["managed", "flag", "local", "project", "user", "remembered"]
SOURCES = ("user", "project", "local")
CONFIG_FOLDERS = (".jumar", ".claude")
MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


class Layer(Struct, frozen=True):
    scope: Scope
    source: str
    file: Path | None
    anchor: Path
    """What its relative paths start from."""
    values: dict[str, Any]
    """By dotted key. Paths are absolute."""

    @property
    def of_project(self) -> bool:
        return self.scope in ("project", "local")


def enclosing_repositories(root: Path, home: Path) -> list[Path]:
    """Nearest first. A home that is kept in git is not the repository of all that lies in it."""
    beyond = (home, *home.parents)
    places = (root, *(parent for parent in root.parents if parent not in beyond))
    return [place for place in places if os.path.lexists(place / ".git")]


def parse_servers(text: str, source: str, warn: Warn) -> dict[str, Any]:
    """The entries under `mcpServers`, or with nothing around them."""
    data = parse_object(text, source, warn)
    servers = data.get(keys.MCP_SERVERS, data) or {}
    if not isinstance(servers, dict):
        raise UsageError(f"{source}: {keys.MCP_SERVERS} must be an object, in {{ }}.")
    return servers


class Reader:
    def __init__(self, root: Path, environ: Mapping[str, str], warn: Warn) -> None:
        self._root, self._warn = root, warn
        self.home = Path(os.path.realpath(user_home(environ)))
        self.claude_home = self._place(environ.get("CLAUDE_CONFIG_DIR", "").strip() or "~/.claude", root)

    def managed(self, theirs: Path) -> Iterator[Layer]:
        """Here and below, the layer that wins comes first."""
        for folder, ours in ((theirs.with_name("jumar"), True), (theirs, False)):
            parts = sorted((folder / "managed-settings.d").glob("[!.]*.json"), reverse=True)
            for file in (*parts, folder / "managed-settings.json"):
                yield from self._file("managed", file, folder, ours)
            yield from self._servers("managed", folder / "managed-mcp.json")

    def flags(self, given: Sequence[str]) -> Iterator[Layer]:
        for value in reversed(given):
            text = value.strip().lstrip("\ufeff")
            if text.startswith("{"):
                yield self._layer("flag", text, None, self._root, ours=False)
                continue
            file = self._place(text, self._root)
            if not text or not os.path.lexists(file):
                raise UsageError(
                    f"--settings: there is no file {shorten(printable(text), 80)!r}. "
                    "Name one, or give a JSON object in { }."
                )
            yield from self._file("flag", file, file.parent, file.parent.name == ".jumar")

    def user(self, state: Path) -> Iterator[Layer]:
        yield from self._file("user", state / "settings.local.json", state, ours=True)
        yield from self._file("user", state / "settings.json", state, ours=True)
        yield from self._file("user", self.claude_home / "settings.json", self.claude_home, ours=False)

    def project(self, folders: Sequence[Path], sources: Sequence[str], state: Path) -> Iterator[Layer]:
        # Started in the home folder, the user's own files are where a project's would be.
        users = (self.claude_home / "settings.json", state / "settings.json", state / "settings.local.json")
        scopes: tuple[tuple[Scope, str], ...] = (
            ("local", "settings.local.json"),
            ("project", "settings.json"),
        )
        for scope, name in scopes:
            for folder in folders if scope in sources else ():
                for config in CONFIG_FOLDERS:
                    if (file := folder / config / name) not in users:
                        yield from self._file(scope, file, folder, config == ".jumar")

    def mcp_servers(self, folders: Sequence[Path]) -> Iterator[Layer]:
        for folder in folders:
            yield from self._servers("project", folder / ".mcp.json")

    def _servers(self, scope: Scope, file: Path) -> Iterator[Layer]:
        if (text := read_text(file)) is not None:
            servers = parse_servers(text, str(file), self._warn)
            yield Layer(scope, str(file), file, file.parent, {keys.MCP_SERVERS: servers})

    def _file(self, scope: Scope, file: Path, anchor: Path, ours: bool) -> Iterator[Layer]:
        if (text := read_text(file)) is not None:
            yield self._layer(scope, text, file, anchor, ours)

    def _layer(self, scope: Scope, text: str, file: Path | None, anchor: Path, ours: bool) -> Layer:
        source = str(file or "--settings")
        values = dict(keys.flatten(parse_object(text, source, self._warn, keys.VITAL), source, self._warn))
        # False is Claude Code's default, so in its files it does not ask to turn our sandbox off.
        if values.get(keys.ENABLED) is False:
            del values[keys.ENABLED]
            if ours:
                values[keys.BACKEND] = "none"
        for key in values.keys() & {keys.ALLOW_READ, keys.ALLOW_WRITE}:
            values[key] = [str(self._place(path, anchor)) for path in values[key]]
        for key in values.keys() & {keys.DENY_READ, keys.DENY_WRITE}:
            values[key] = [str(self._place(path, anchor, as_glob=True)) for path in values[key]]
        if keys.FOLDERS in values:
            base = anchor if scope in ("project", "local") else self._root
            values[keys.FOLDERS] = [str(self._place(path, base)) for path in values[keys.FOLDERS]]
        return Layer(scope, source, file, anchor, values)

    def _place(self, path: str, base: Path, *, as_glob: bool = False) -> Path:
        """Unlike in a permission rule, one slash is absolute here. Two are the older spelling."""
        if path == "~" or path.startswith("~/"):
            base, path = self.home, path[2:].lstrip("/")
        # A project in a folder named `app[1]` must not lose its denies.
        start = re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", str(base)) if as_glob else base
        return Path(os.path.normpath(os.path.join(start, re.sub(r"^/+", "/", path))))
