"""Noticing that what a hook or a server would run has changed since the user accepted it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jumar.config.layers import CONFIG_FOLDERS, enclosing_repositories
from jumar.config.scripts import digest, fingerprint, is_note, named_scripts
from jumar.config.trusted_scripts import Vouched

_CODE = (".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".jq")
_NOT_SEARCHED = ("__pycache__", "node_modules", ".venv")


class ScriptFingerprint:
    """Over the files that a command names, in the folders where the agent can write."""

    def __init__(
        self,
        texts: Sequence[str],
        root: Path,
        folders: Sequence[Path],
        environ: Mapping[str, str],
        home: Path,
        state: Path,
        *,
        settings: Sequence[str] = (),
        of_project: bool = False,
    ) -> None:
        """`settings` may name files too, but are no part of the command. `of_project`: it is trusted now."""
        self._vouched = Vouched(state, root, digest(json.dumps([*texts, of_project])))
        texts = [*texts, *settings]
        self._texts, self._root = texts, root
        self._tops = [*(enclosing_repositories(root, home)[:1] or [root]), *folders]
        self._variables = {**environ, "HOME": str(home), "CLAUDE_PROJECT_DIR": ".", "PWD": "."}
        entries = [root / entry for entry in environ.get("PATH", "").split(os.pathsep)]
        self._programs = [entry for entry in entries if any(map(entry.is_relative_to, self._tops))]
        now, kept = self.read(), self._vouched.read()
        covered = self._bound_by_trust(now) if of_project else set()
        self._sealed = dict(kept)
        for path in {*now, *kept}:
            if now.get(path) == kept.get(path):
                continue
            if path in covered or self._vouched.is_untouched(path):
                self._sealed.pop(path, None)
                self._sealed |= {path: now[path]} if path in now else {}
            elif of_project and path not in now:  # with a file less, the project has been asked about again
                del self._sealed[path]
        if self._sealed != kept:
            self._vouched.save(self._sealed)

    def broken_by(self, now: Mapping[str, str] | None = None) -> list[str]:
        """The files that differ. An empty new one, such as a hook's own marker, runs nothing."""
        now = self.read() if now is None else now
        changed = [path for path, was in self._sealed.items() if now.get(path) != was]
        changed += [path for path in now if path not in self._sealed and not _is_empty(path)]
        return [os.path.relpath(path, self._root) for path in changed]

    def accept(self, shown: Mapping[str, str]) -> None:
        """What `read` gave before the user was asked, so that a later change is not accepted with it."""
        self._sealed = dict(shown)
        self._vouched.save(shown)

    def _bound_by_trust(self, paths: Mapping[str, str]) -> set[str]:
        """A project's trust leaves out what PATH finds, and what lies in an added folder."""
        folders = [self._root, self._tops[0]]
        hooks = tuple(f"{place / name}/hooks/" for place in folders for name in CONFIG_FOLDERS)
        named = named_scripts(self._texts, folders, self._variables)
        return {path for path in paths if path in named or path.startswith(hooks)}

    def read(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for top in self._tops:
            found |= named_scripts(self._texts, [self._root, *self._programs, top], self._variables)
        for folder in {
            place / name / "hooks" for place in (self._root, *self._tops) for name in CONFIG_FOLDERS
        }:
            if any(path.startswith(f"{folder}/") for path in found):
                found |= {path: fingerprint(path) for path in _code_in(folder) if path not in found}
        return {path: mark for path, mark in found.items() if not is_note(path)}


def _code_in(folder: Path) -> Iterator[str]:
    """What a script there may load. Hooks also keep their logs and state there."""
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        paths = (os.path.join(place, name) for name in names)
        yield from (path for path in paths if path.endswith(_CODE) or os.access(path, os.X_OK))


def _is_empty(path: str) -> bool:
    try:
        return os.path.getsize(path) == 0
    except OSError:
        return False
