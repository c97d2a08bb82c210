"""Where a workspace's git data lives, and which parts of it make git run programs.

Read from the files alone: running git here would be running what those files say.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from jumar.util.encoding import decode
from jumar.workspace.policy import real_path

CONFIG_ADVICE = (
    "Git's configuration is read-only, so upstreams, remotes and submodules are not recorded. "
    "Use `git -c` and name the remote and branch, or set dangerouslyDisableSandbox, which asks the user."
)
# `commondir` sends git to another folder for its configuration and hooks.
_CONTROLS = ("config", "config.worktree", "hooks", "commondir")
_NAMES_A_PATH = re.compile(r'(?im)^\s*(hookspath|path)\s*=\s*"?([^"\n;#]+?)"?\s*$')
_HARMLESS_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|extensions\.(objectformat|refstorage)|user\.(name|email)|branch\.(remote|merge)|remote\.fetch"
)
_PLAIN_URL = re.compile(r"(https://|ssh://|\w+@)\w[\w.:/@~-]*")


class GitLayout:
    def __init__(self, root: Path, home: Path) -> None:
        self.folders: list[Path] = []
        """What a commit writes to. For a linked worktree, a submodule or a subfolder it lies outside."""
        self.controls: set[Path] = {root / ".git" / name for name in _CONTROLS}
        top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), None)
        if top is None or (own := _git_folder(top)) is None:
            return
        common = real_path(own / (_text(own / "commondir") or "."))
        if not (common / "objects").is_dir() or not own.is_relative_to(common):
            return
        self.folders = [common]
        self.controls = set(self._controls(top, common, home))

    def _controls(self, top: Path, common: Path, home: Path) -> Iterator[Path]:
        if not (top / ".git").is_dir():
            yield top / ".git"
        for folder in (common, *_module_folders(common)):
            yield from (folder / name for name in _CONTROLS)
        for worktree in common.glob("worktrees/*"):
            yield from (worktree / name for name in ("commondir", "gitdir", "config.worktree"))
        for _, submodule in _NAMES_A_PATH.findall(_text(top / ".gitmodules")):
            if (top / submodule / ".git").is_file():
                yield real_path(top / submodule / ".git")
        hooks = [common / "hooks"]
        for config in (common / "config", home / ".gitconfig", home / ".config/git/config"):
            for key, value in _NAMES_A_PATH.findall(_text(config)):
                value = re.sub("^~", lambda _: str(home), value)
                if key.lower() == "path":  # an included file
                    yield real_path(config.parent / value)
                elif (folder := real_path(top / value)) != top:
                    hooks.append(folder.parent if folder.name == "_" else folder)  # husky's wrappers run ../*
        for folder in hooks:
            yield real_path(folder)
            yield from (real_path(hook) for hook in folder.glob("*") if hook.is_symlink())


def is_git_config(path: Path) -> bool:
    return path.name == "config" and ".git" in path.parts


def harmless_part(config: bytes) -> bytes:
    """Of a new repository's configuration, the lines that cannot make git run anything."""
    kept, section = [], ""
    for line in config.decode(errors="replace").split("\n"):
        if header := re.fullmatch(r'\[(\w+)( "[\w./-]+")?\]', line.strip()):
            section = header[1].lower()
            kept.append(line)
        elif setting := re.fullmatch(r"\s*(\w+) = ([^\\\r]*)", line):
            key = f"{section}.{setting[1].lower()}"
            if _HARMLESS_SETTING.fullmatch(key) or (key == "remote.url" and _PLAIN_URL.fullmatch(setting[2])):
                kept.append(line)
    return "".join(f"{line}\n" for line in kept).encode()


def _git_folder(top: Path) -> Path | None:
    if (top / ".git").is_dir():
        return real_path(top / ".git")
    folder = real_path(top / _text(top / ".git").removeprefix("gitdir:").strip())
    # The folder must point back, or any `.git` file could make any repository writable.
    worktree = re.search(r"(?m)^\s*worktree\s*=\s*(.+)$", _text(folder / "config"))
    backs = [folder / _text(folder / "gitdir"), *([folder / worktree[1] / ".git"] if worktree else [])]
    return folder if top / ".git" in map(real_path, backs) else None


def _module_folders(git_folder: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(git_folder / "modules"):
        if "HEAD" in names:
            inner[:] = [name for name in inner if name == "modules"]
            yield Path(folder)


def _text(path: Path) -> str:
    try:
        return decode(path.read_bytes()).replace("\0", "").strip() if path.is_file() else ""
    except OSError:
        return ""
