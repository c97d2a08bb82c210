"""Reads a repository's HEAD from its files, because running git could run programs that they name."""

import os
import re
from pathlib import Path

_MAX_BYTES = 16 << 20


def git_head(root: Path) -> str:
    """Describe HEAD, as in `main at 1a2b3c4d`. Empty outside a repository."""
    top = next((each for each in (root, *root.parents) if os.path.lexists(each / ".git")), None)
    if top is None:
        return ""
    git_dir = top / ".git"
    if not os.path.isdir(git_dir):
        git_dir = top / _read_text(git_dir).removeprefix("gitdir:").strip()
    head = _read_text(git_dir / "HEAD")
    branch = re.fullmatch(r"ref: (refs/heads/(\S+))", head)
    if not branch:
        return _short_hash(head)
    common = git_dir / _read_text(git_dir / "commondir")
    commit = _read_text(common / branch[1])
    if not commit:
        packed = re.search(rf"(?m)^(\w+) {re.escape(branch[1])}$", _read_text(common / "packed-refs"))
        commit = packed[1] if packed else ""
    return f"{branch[2]} at {_short_hash(commit) or 'no commit'}"


def _short_hash(text: str) -> str:
    return text[:8] if re.fullmatch("[0-9a-f]{40,64}", text) else ""


def _read_text(path: Path) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return (file.read(_MAX_BYTES) or b"").decode(errors="replace").strip()
    except (OSError, ValueError):
        return ""
