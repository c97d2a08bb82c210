"""Where instructions, skills and agents are looked for."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

Scope = Literal["managed", "user", "ancestor", "project", "local", "added", "nested"]
MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
CONFIG_FOLDERS = (".jumar", ".claude", ".agents")
"""On a clash, the first wins."""


class Origin(Struct, frozen=True):
    scope: Scope
    base: Path
    """The folder that its globs start from, and that its links and imports may always reach."""

    @property
    def personal(self) -> bool:
        return self.scope in ("managed", "user")


class ContextDirectories(Struct, frozen=True, kw_only=True, dict=True):
    """Every path is absolute, with its links resolved."""

    root: Path
    home: Path
    state: Path
    can_read: Callable[[Path], bool]
    """Given a real path. False for credentials and for what the user's rules deny."""
    trusted: bool = False
    added: tuple[Path, ...] = ()
    sources: tuple[str, ...] = ("user", "project", "local")
    excludes: tuple[str, ...] = ()
    """`claudeMdExcludes`: globs, tested on absolute paths."""
    context_window: int = 200_000
    claude_home: Path | None = None
    """`CLAUDE_CONFIG_DIR`, if it is set."""
    managed: Path = MANAGED
    """Claude Code's folder. Ours lies beside it."""

    @cached_property
    def managed_folders(self) -> tuple[Path, ...]:
        return self.managed.with_name("jumar"), self.managed

    @cached_property
    def user_folders(self) -> tuple[Path, ...]:
        claude = self.claude_home or self.home / ".claude"
        return tuple(dict.fromkeys([self.state, self.home / ".jumar", claude, self.home / ".agents"]))

    @cached_property
    def project_folders(self) -> tuple[Path, ...]:
        """From the root up to the top of its repository. A home that is kept in git is no such top."""
        chain = (self.root, *(up for up in self.root.parents if not self.home.is_relative_to(up)))
        top = next((n for n, folder in enumerate(chain) if os.path.lexists(folder / ".git")), 0)
        return chain[: top + 1]

    def in_project(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in (self.project_folders[-1], *self.added))

    def writable(self, path: Path) -> bool:
        """Whether a sandboxed command could have put it there."""
        open_to_it = any(path.is_relative_to(folder) for folder in (self.root, *self.added))
        return open_to_it and not path.is_relative_to(self.state)

    def configs_in(self, folder: Path) -> list[Path]:
        """In the home folder, the user's own are where a project's would be."""
        return [folder / name for name in CONFIG_FOLDERS if folder / name not in self.user_folders]

    def configs(self, *, project_first: bool) -> Iterator[tuple[Path, Origin]]:
        """The folders that hold skills/, commands/ and agents/. The one that wins comes first."""
        for folder in self.managed_folders:
            yield from ((config, Origin("managed", folder)) for config in (folder, folder / ".claude"))
        groups = {
            "user": [(folder, Origin("user", folder)) for folder in self.user_folders],
            "project": [
                (config, Origin("project", folder))
                for folder in (*self.project_folders, *self.added)
                for config in self.configs_in(folder)
            ],
        }
        for source in ("project", "user") if project_first else ("user", "project"):
            yield from groups[source] if source in self.sources else ()

    def label(self, path: Path) -> str:
        """A short name that a file tool understands."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)
