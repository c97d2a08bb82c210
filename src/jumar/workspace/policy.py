"""What may be read and written. File tools and every sandbox backend obey this one description."""

import contextlib
import os
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path

from msgspec import Struct, field

from jumar.util.path_rules import PathRules
from jumar.util.patterns import PathPatterns

ORIGINALS = "/run/jumar/originals"
"""Commands find a substituted folder's own content at its path below this one."""


def real_path(path: Path) -> Path:
    """`realpath` fails if a link goes between its two looks at it, as happens while a build runs."""
    for _ in range(10):
        with contextlib.suppress(OSError):
            return Path(os.path.realpath(path))
    return Path(os.path.realpath(path))


class PathAccess(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


class Policy(Struct, frozen=True):
    """The root is writable and the rest is read-only, except as `rules` say. The deepest rule wins."""

    root: Path
    rules: Mapping[Path, PathAccess] = {}
    protected: PathPatterns = field(default_factory=PathPatterns)
    """Paths under the root that no tool may change."""
    mentioned: tuple[Path, ...] = ()
    """Paths that commands are known to need, kept visible where a backend replaces /tmp and /run."""
    unreadable: PathRules = field(default_factory=PathRules)
    unwritable: PathRules = field(default_factory=PathRules)
    """Deny rules. A backend finds their present matches among `rules`."""
    host_ports: tuple[int, ...] = ()
    """Ports on the host's loopback that commands may connect to, the proxy's among them."""
    substitutes: Mapping[Path, Path] = {}
    """Read-only folders, each with the private one that commands see and write in its place."""

    def access(self, path: Path) -> PathAccess:
        if path in self.unreadable:
            return PathAccess.HIDDEN
        access = self._by_place(path)
        return PathAccess.READ if access is PathAccess.WRITE and path in self.unwritable else access

    def _by_place(self, path: Path) -> PathAccess:
        for place in (path, *path.parents):
            if place in self.rules:
                return self.rules[place]
            if place == self.root:
                return PathAccess.WRITE
        return PathAccess.READ

    def protects(self, path: Path) -> bool:
        return path.is_relative_to(self.root) and path.relative_to(self.root).as_posix() in self.protected

    def writable_around(self, path: Path) -> bool:
        """Whether only a rule of its own keeps this path from being written."""
        return self._by_place(path.parent) is PathAccess.WRITE

    def can_substitute(self, folder: Path) -> bool:
        """Whether it is read-only, and covering it would hide nothing that commands were promised."""
        inner = (path for path in (self.root, *self.rules, *self.mentioned) if path != folder)
        return self.access(folder) is PathAccess.READ and not any(
            path.is_relative_to(folder) for path in inner
        )

    def denied_now(self) -> dict[Path, PathAccess]:
        """The paths that the deny rules name, or match at present."""
        found: dict[Path, PathAccess] = {}
        for rules, access in ((self.unwritable, PathAccess.READ), (self.unreadable, PathAccess.HIDDEN)):
            paths = rules.existing(self.root)
            real = set(map(real_path, paths))
            found |= {path: access for path in real if self._by_place(path) > access}
        return found

    def trusted_program(self, name: str, search_path: str) -> str | None:
        """Like `which`, but never a program that a command could have put there."""
        for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
            path = Path(folder, name)
            if path.is_file() and os.access(path, os.X_OK):
                places = (path.parent.resolve() / name, path.resolve())
                if self.root == Path("/") or all(
                    self._by_place(place) is not PathAccess.WRITE for place in places
                ):
                    return str(path)
        return None
