"""Mirrors one directory into another, mostly as symlinks.

Commands can write the target, so all work in it goes through descriptors and follows no link.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from typing import Literal

from jumar.util.files import open_fd, write_file_at

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_COPY_BYTES = 32 << 20
_MAX_DEPTH = 24

MirrorAction = Literal["skip", "link", "mirror", "copy", "borrow"]
"""`mirror` and `copy` recurse into a directory, and link or copy a file. `borrow` sets git's alternates."""
ChooseAction = Callable[[tuple[str, ...]], MirrorAction]


def mirror(source: str, target: int, choose: ChooseAction, parts: tuple[str, ...], prefix: str) -> None:
    """Add what `target` lacks, and drop links to what the user has since removed.

    Commands find `source` at its path after `prefix`.
    """
    source_entries: dict[str, os.DirEntry[str]] = {}
    with contextlib.suppress(OSError), os.scandir(source) as entries:
        source_entries = {entry.name: entry for entry in entries}
    with os.scandir(target) as entries:
        target_is_dir = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name in source_entries.keys() | target_is_dir.keys():
        path, entry = f"{source}/{name}", source_entries.get(name)
        action = choose((*parts, name))
        if action == "skip" or len(parts) > _MAX_DEPTH:
            continue
        directory = entry.is_dir(follow_symlinks=False) if entry else target_is_dir[name]
        if directory and action != "link":
            if target_is_dir.get(name, True):  # a non-directory of that name was made by a command: leave it
                with open_directory(target, name) as inner:
                    if action != "borrow":
                        mirror(path, inner, choose, (*parts, name), prefix)
                    elif entry:
                        with open_directory(inner, "info") as info:
                            write_file_at(info, "alternates", os.fsencode(prefix + path) + b"\n")
        elif entry is None:
            with contextlib.suppress(OSError):
                if os.readlink(name, dir_fd=target) == prefix + path:
                    os.unlink(name, dir_fd=target)
        elif action == "copy" and _is_small_file(entry):
            existing = os.lstat(name, dir_fd=target) if name in target_is_dir else None
            if not existing or stat.S_ISLNK(existing.st_mode) or existing.st_mtime < entry.stat().st_mtime:
                with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    write_file_at(target, name, file.read())
        elif name not in target_is_dir:
            with contextlib.suppress(FileExistsError):  # another session is doing the same
                os.symlink(prefix + path, name, dir_fd=target)


@contextlib.contextmanager
def open_directory(parent: int | None, name: str) -> Iterator[int]:
    """Open a directory, creating it if needed, without following a symlink."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    with open_fd(name, _DIRECTORY, dir_fd=parent) as directory:
        yield directory


def _is_small_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and entry.stat().st_size <= _MAX_COPY_BYTES
