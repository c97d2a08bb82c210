"""Making one folder show what another holds.

Commands can write the target, so all work in it goes through descriptors and follows no link.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from typing import Literal

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_LARGEST_COPY, _DEEPEST = 32 * 2**20, 24

Way = Literal["skip", "link", "mirror", "copy", "borrow"]
"""`mirror` and `copy` enter a folder, and link or copy a file. `borrow` is for git's objects."""
Choose = Callable[[tuple[str, ...]], Way]


def mirror(source: str, target: int, choose: Choose, at: tuple[str, ...], prefix: str) -> None:
    """Add what `target` lacks, and drop links to what the user has since removed.

    Commands find `source` at its path after `prefix`.
    """
    theirs: dict[str, os.DirEntry[str]] = {}
    with contextlib.suppress(OSError), os.scandir(source) as entries:
        theirs = {entry.name: entry for entry in entries}
    with os.scandir(target) as entries:
        ours = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name in theirs.keys() | ours.keys():
        path, entry = f"{source}/{name}", theirs.get(name)
        if (way := choose((*at, name))) == "skip" or len(at) > _DEEPEST:
            continue
        folder = entry.is_dir(follow_symlinks=False) if entry else ours[name]
        if folder and way != "link":
            if ours.get(name, True):  # anything else of that name is a command's, and is left alone
                with enter(target, name) as inner:
                    if way != "borrow":
                        mirror(path, inner, choose, (*at, name), prefix)
                    elif entry:
                        with enter(inner, "info") as info:
                            put(info, "alternates", os.fsencode(prefix + path) + b"\n")
        elif entry is None:
            with contextlib.suppress(OSError):
                if os.readlink(name, dir_fd=target) == prefix + path:
                    os.unlink(name, dir_fd=target)
        elif way == "copy" and _is_small_file(entry):
            there = os.lstat(name, dir_fd=target) if name in ours else None
            if not there or stat.S_ISLNK(there.st_mode) or there.st_mtime < entry.stat().st_mtime:
                with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    put(target, name, file.read())
        elif name not in ours:
            with contextlib.suppress(FileExistsError):  # another session is at the same work
                os.symlink(prefix + path, name, dir_fd=target)


@contextlib.contextmanager
def enter(parent: int | None, name: str) -> Iterator[int]:
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


def put(folder: int, name: str, data: bytes) -> None:
    draft = f".draft-{os.urandom(6).hex()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "wb") as file:
        file.write(data)
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _is_small_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and entry.stat().st_size <= _LARGEST_COPY
