"""Where a path or a shell word leads, and whether that is within the folders being worked in."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.core.protocols.workspace import Workspace
from jumar.util.errors import ToolError

if TYPE_CHECKING:
    from jumar.permissions.shell.words import Word

# What these hold runs later outside the sandbox, or widens its rights.
_SENSITIVE = frozenset([".git", ".claude", ".jumar", ".mcp.json"])


class PathResolver:
    def __init__(self, workspace: Workspace, folders: Sequence[Path], project: Path) -> None:
        """`project` is the folder that the rules speak of. The workspace may be a helper's copy of it."""
        self.workspace, self._project = workspace, project
        self.is_copy = project != workspace.root
        self._working = [self.real(folder) for folder in (workspace.root, *folders, workspace.scratch)]

    def real(self, path: Path) -> Path:
        return self.workspace.resolve(str(path))

    def spellings(self, path: Path) -> tuple[Path, ...]:
        """As given, and behind its links."""
        return tuple(dict.fromkeys([Path(os.path.normpath(path)), self.real(path)]))

    def in_rules(self, spellings: Sequence[Path]) -> Sequence[Path]:
        """A copy's files go by the project's names."""
        if not self.is_copy:
            return spellings
        root = self.workspace.root
        return [self._project / p.relative_to(root) if p.is_relative_to(root) else p for p in spellings]

    def inside(self, real: Path) -> bool:
        return any(real.is_relative_to(folder) for folder in self._working)

    def temporary(self, real: Path) -> bool:
        return real.is_relative_to(self._working[-1])

    def sensitive(self, path: Path) -> bool:
        base = next((folder for folder in self._working if path.is_relative_to(folder)), Path("/"))
        return not _SENSITIVE.isdisjoint(part.lower() for part in path.relative_to(base).parts)

    def shown(self, path: Path) -> str:
        root = self.workspace.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)

    def mode(self, real: Path) -> int:
        """0 for what is missing or hidden."""
        try:
            return self.workspace.stat(real).st_mode
        except (OSError, ToolError):
            return 0

    def is_folder(self, real: Path) -> bool:
        return stat.S_ISDIR(self.mode(real))

    def expand(self, word: "Word", cwd: Path) -> list[Path]:
        return [cwd / name for name in word.names(lambda: self.real(cwd))]
