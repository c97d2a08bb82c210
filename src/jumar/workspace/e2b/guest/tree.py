"""One side of a synced folder. The harness and the VM each keep one. No symlink is ever followed."""

import contextlib
import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from jumar.util.patterns import GENERATED_FOLDERS, marked_as_generated

from .batches import FILE, FOLDER, GONE, LARGE, LINK, MAX_ENTRIES, MAX_FILE_BYTES, MAX_SYNC_BYTES, Change

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY
# A file this new could change again within one tick of the file system's clock.
_SETTLED_NS = 2 * 10**9


class Entry(NamedTuple):
    kind: str
    mode: int = 0
    digest: str = ""


class TooManyFiles(Exception):
    pass


def entry_of(change: Change) -> Entry:
    digest = hashlib.sha256(change.data).hexdigest() if change.kind in (FILE, LINK) else ""
    return Entry(change.kind, change.mode if change.kind == FILE else 0, digest)


class Tree:
    def __init__(self, root: str) -> None:
        self.root = root
        self.agreed: dict[str, Entry] = {}
        """What the other side was last told, or told us."""
        self._stamps: dict[str, tuple[int, ...]] = {}
        """The status under which a file is known to be as agreed, without reading it."""

    def agree(self, name: str, entry: Entry) -> None:
        self._stamps.pop(name, None)
        if entry.kind == GONE:
            self.agreed.pop(name, None)
        else:
            self.agreed[name] = entry

    def changes(self, visible: Callable[[str], bool] = lambda _: True) -> Iterator[Change]:
        """What differs from the agreed state, which takes in each change as it is yielded."""
        found, unreadable = self._list(visible)
        gone = [name for name in self.agreed if name not in found and not name.startswith(unreadable)]
        # Deletions go last, so that a sync cut short leaves a moved file twice rather than nowhere.
        early = {name for name in gone if _is_under_file(name, found)}
        yield from self._deletions(early)
        room, settled = MAX_SYNC_BYTES, time.time_ns() - _SETTLED_NS
        for name, status in found.items():
            if self._stamps.get(name) == _stamp(status):
                continue
            agreed = self.agreed.get(name, Entry(GONE))
            try:
                change = self.read(name, MAX_FILE_BYTES if agreed.digest else min(room, MAX_FILE_BYTES))
            except OSError:
                continue
            if (entry := entry_of(change)) != agreed:
                if len(change.data) > room:
                    change, entry = Change(self.root, name, LARGE), Entry(LARGE)
                room -= len(change.data)
                self.agree(name, entry)
                yield change
            if status.st_ctime_ns < settled and name in self.agreed:
                self._stamps[name] = _stamp(status)
        yield from self._deletions(set(gone) - early)

    def is_generated(self, name: str) -> bool:
        """Whether a folder holds what was installed or built. One that is already synced stays so."""
        parts = name.split("/")
        if ".git" in parts or self.agreed.get(name) == Entry(FOLDER):
            return False
        try:
            return parts[-1] in GENERATED_FOLDERS or marked_as_generated(os.listdir(f"{self.root}/{name}"))
        except OSError:
            return False

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> Change:
        try:
            with self._parent(name, create=False) as (folder, last):
                status = os.stat(last, dir_fd=folder, follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    return Change(self.root, name, FOLDER)
                if stat.S_ISLNK(status.st_mode):
                    return Change(self.root, name, LINK, data=os.fsencode(os.readlink(last, dir_fd=folder)))
                if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
                    return Change(self.root, name, LARGE)
                with open(os.open(last, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                    data = file.read(status.st_size)
                return Change(self.root, name, FILE, status.st_mode & 0o777, status.st_mtime_ns, data)
        except (FileNotFoundError, NotADirectoryError):
            return Change(self.root, name, GONE)

    def write(self, change: Change) -> None:
        """All or nothing. A folder gives way only if it is empty."""
        with self._parent(change.name, create=change.kind != GONE) as (folder, last):
            try:
                old = os.stat(last, dir_fd=folder, follow_symlinks=False)
            except FileNotFoundError:
                old = None
            if old and stat.S_ISDIR(old.st_mode):
                if change.kind == FOLDER:
                    return
                os.rmdir(last, dir_fd=folder)
            elif old and change.kind in (FOLDER, GONE):
                os.unlink(last, dir_fd=folder)
            if change.kind == FOLDER:
                os.mkdir(last, dir_fd=folder)
            elif change.kind != GONE:
                _replace(folder, last, change, old)

    def _deletions(self, names: Collection[str]) -> Iterator[Change]:
        for name in sorted(names, reverse=True):
            self.agree(name, Entry(GONE))
            yield Change(self.root, name, GONE)

    def _list(self, visible: Callable[[str], bool]) -> tuple[dict[str, os.stat_result], tuple[str, ...]]:
        """Each folder before its content, and .git last. Also the folders that could not be listed."""
        found: dict[str, os.stat_result] = {}
        unreadable, waiting = [], [""]
        while waiting:
            prefix = waiting.pop()
            try:
                names = sorted(os.listdir(f"{self.root}/{prefix}"))
            except OSError:
                unreadable.append(prefix)
                continue
            for name in (prefix + last for last in names):
                try:
                    status = os.lstat(f"{self.root}/{name}")
                except FileNotFoundError:
                    continue
                except OSError:
                    unreadable.append(name)
                    continue
                if self._stamps.get(name) != _stamp(status) and not visible(name):
                    continue
                if stat.S_ISDIR(status.st_mode) and not self.is_generated(name):
                    waiting.insert(0 if name == ".git" else len(waiting), name + "/")
                elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                    continue
                found[name] = status
            if len(found) > MAX_ENTRIES:
                raise TooManyFiles(f"{self.root} holds over {MAX_ENTRIES:,} files")
        return found, tuple(unreadable)

    @contextlib.contextmanager
    def _parent(self, name: str, *, create: bool) -> Iterator[tuple[int, str]]:
        *parents, last = name.split("/")
        folder = os.open(self.root, _FOLDER_FLAGS)
        try:
            for part in parents:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                try:
                    inner = os.open(part, _FOLDER_FLAGS | os.O_NOFOLLOW, dir_fd=folder)
                except OSError as error:
                    if error.errno == errno.ELOOP:  # how some systems refuse a link
                        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)) from None
                    raise
                os.close(folder)
                folder = inner
            yield folder, last
        finally:
            os.close(folder)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_under_file(name: str, found: dict[str, os.stat_result]) -> bool:
    while name and name not in found:
        name = name.rpartition("/")[0]
    return bool(name) and not stat.S_ISDIR(found[name].st_mode)


def _replace(folder: int, name: str, change: Change, old: os.stat_result | None) -> None:
    """A rename, so that no reader sees half a file and the file's other hard links stay as they are."""
    temporary = f".jumar-{os.urandom(6).hex()}.tmp"
    try:
        if change.kind == LINK:
            os.symlink(change.data, temporary, dir_fd=folder)
        else:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(fd, "wb") as file:
                file.write(change.data)
                file.flush()
                os.fchmod(fd, change.mode)
                if old:
                    with contextlib.suppress(OSError):
                        os.fchown(fd, old.st_uid, old.st_gid)
                elif change.mtime:  # so that make sees a first copy as it sees the original
                    os.utime(fd, ns=(change.mtime, change.mtime))
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary, dir_fd=folder)
        raise
