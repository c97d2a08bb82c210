"""Decides which directories share one project's memory."""

import os
from pathlib import Path


def memory_root(root: Path, home: Path) -> Path:
    """Return the main checkout for any worktree or subdirectory of a repository, and otherwise `root`."""
    root, home = _resolve(root), _resolve(home)
    for directory in (root, *root.parents):
        if directory == home:  # a dotfiles repository does not make everything under it one project
            break
        if os.path.lexists(directory / ".git"):
            return _main_checkout(directory)
    return root


def _main_checkout(top: Path) -> Path:
    try:
        git_dir = _read_path_from(top / ".git")
        # The repository must point back, or a copied `.git` file would gain access to its memory.
        if _read_path_from(git_dir / "gitdir") != top / ".git":
            return top
        common = _read_path_from(git_dir / "commondir")
    except (OSError, ValueError):
        return top
    if git_dir.parent.parent != common:
        return top
    return common.parent if common.name == ".git" else common


def _read_path_from(file: Path) -> Path:
    if not file.is_file():
        raise FileNotFoundError(file)
    return _resolve(file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip())


def _resolve(path: Path) -> Path:
    return Path(os.path.realpath(path))
