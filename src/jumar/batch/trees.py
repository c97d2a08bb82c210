"""Copying a project, to another folder or into an archive."""

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable
from pathlib import Path

from jumar.util.errors import UsageError
from jumar.util.patterns import marked_as_generated

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox")
_MOST_PACKED = 1 << 30


def copy_tree(source: Path, root: Path, wanted: Callable[[Path], bool], *, link: bool) -> list[Path]:
    """Returns the Python environments in it. They cannot be moved, so they are linked or left out.

    With `link`, installed packages and git's objects are used where they lie, and cannot be changed.
    """
    environments = []

    def walk(folder: Path, copy: Path) -> None:
        copy.mkdir()
        copy.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
        for path in folder.iterdir():
            mode, target = path.lstat().st_mode, copy / path.name
            if not wanted(path) or _belongs_to_the_original(path, source):
                continue
            if stat.S_ISLNK(mode):
                _copy_link(path, target, source)
            elif stat.S_ISREG(mode):
                shutil.copy2(path, target)
            elif not stat.S_ISDIR(mode) or path.name in _CACHES:
                continue
            elif marked_as_generated(names := os.listdir(path)):
                if "pyvenv.cfg" in names or "conda-meta" in names:
                    environments.append(path)
                    if link:
                        target.symlink_to(path)
            elif link and path.name == "node_modules":
                _link_packages(path, target, source)
            elif link and (folder.name, path.name) == (".git", "objects"):
                (target / "info").mkdir(parents=True)
                (target / "info/alternates").write_bytes(os.fsencode(path) + b"\n")
            else:
                walk(path, target)

    try:
        walk(source, root)
    except OSError as error:
        raise UsageError(f"{error.filename or source} cannot be copied: {error.strerror}.") from None
    return environments


def _belongs_to_the_original(path: Path, source: Path) -> bool:
    """Whether git, run in the copy, would be led by it to change the original."""
    if path.name != ".git":
        return (path.parent.name, path.name) == (".git", "worktrees")
    if path.is_symlink() or not path.is_file():
        return path.is_symlink()
    named = os.fsdecode(path.read_bytes()).removeprefix("gitdir:").strip()
    return os.path.isabs(named) or not (path.parent / named).resolve().is_relative_to(source)


def _copy_link(link: Path, copy: Path, source: Path) -> None:
    """One that leads into the project leads into the copy. Any other leads where it did."""
    text = os.readlink(link)
    target = Path(os.path.normpath(link.parent / text))
    if not target.is_relative_to(source):
        text = str(target)
    elif os.path.isabs(text):
        text = os.path.relpath(target, link.parent)
    copy.symlink_to(text)


def _link_packages(folder: Path, copy: Path, source: Path) -> None:
    """One by one, since a monorepo's own packages are links among them, and must be the copy's."""
    copy.mkdir()
    for path in folder.iterdir():
        if path.is_symlink():
            _copy_link(path, copy / path.name, source)
        elif path.is_dir() and (path.name.startswith("@") or path.name == ".bin"):
            _link_packages(path, copy / path.name, source)
        elif not path.name.startswith((".cache", ".vite")):  # tools must be able to write these
            (copy / path.name).symlink_to(path)


def pack(root: Path) -> bytes:
    """For a machine that does not share our disk."""
    archive = io.BytesIO()

    def within_limit(member: tarfile.TarInfo) -> tarfile.TarInfo:
        if archive.tell() + member.size > _MOST_PACKED:
            raise UsageError(f"The workspace is over {_MOST_PACKED >> 20} MiB. Give it as a git URL.")
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""  # only root would restore them
        return member

    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        tar.add(root, ".", filter=within_limit)
    return archive.getvalue()


def unpack(archive: bytes, root: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extraction_filter = lambda member, _: member  # it is our own, from `pack`
        tar.extractall(root)
