"""One side of a synced directory, used both locally and in the VM. No symlink is ever followed."""

import contextlib
import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from jumar.util.patterns import GENERATED_DIRS, marked_as_generated

from .batches import DIRECTORY, FILE, GONE, LARGE, LINK, MAX_ENTRIES, MAX_FILE_BYTES, SyncChange

MAX_SYNC_BYTES = 1 << 30
_DIR_FLAGS = os.O_RDONLY | os.O_DIRECTORY
# A file this new could change again within one tick of the file system's clock.
_SETTLED_NS = 2 * 10**9


class SyncEntry(NamedTuple):
    """What is compared to tell whether a path has changed."""

    kind: str
    mode: int = 0
    digest: str = ""


class TooManyFiles(Exception):
    """The directory has more entries than can be synced."""


def entry_of(change: SyncChange) -> SyncEntry:
    digest = hashlib.sha256(change.data).hexdigest() if change.kind in (FILE, LINK) else ""
    return SyncEntry(change.kind, change.mode if change.kind == FILE else 0, digest)


class SyncTree:
    """Reads and writes one side's files, and remembers their state at the last sync."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.synced: dict[str, SyncEntry] = {}
        """The state of each path as it was last sent or received."""
        self._stamps: dict[str, tuple[int, ...]] = {}
        """While a file has this metadata it is known to be in sync, without being read."""

    def mark_synced(self, name: str, entry: SyncEntry) -> None:
        self._stamps.pop(name, None)
        if entry.kind == GONE:
            self.synced.pop(name, None)
        else:
            self.synced[name] = entry

    def changes(self, visible: Callable[[str], bool] = lambda _: True) -> Iterator[SyncChange]:
        """Yield what has changed since the last sync, marking each change as synced."""
        found, unreadable = self._list(visible)
        gone = [name for name in self.synced if name not in found and not name.startswith(unreadable)]
        # Deletions go last, so that a sync cut short leaves a moved file twice rather than nowhere.
        early = {name for name in gone if _is_under_file(name, found)}
        yield from self._deletions(early)
        bytes_left = MAX_SYNC_BYTES
        settled = time.time_ns() - _SETTLED_NS
        for name, status in found.items():
            if self._stamps.get(name) == _stamp(status):
                continue
            synced = self.synced.get(name, SyncEntry(GONE))
            try:
                change = self.read(name, MAX_FILE_BYTES if synced.digest else min(bytes_left, MAX_FILE_BYTES))
            except OSError:
                continue
            entry = entry_of(change)
            if entry != synced:
                if len(change.data) > bytes_left:
                    change, entry = SyncChange(self.root, name, LARGE), SyncEntry(LARGE)
                bytes_left -= len(change.data)
                self.mark_synced(name, entry)
                yield change
            if status.st_ctime_ns < settled and name in self.synced:
                self._stamps[name] = _stamp(status)
        yield from self._deletions(set(gone) - early)

    def is_generated(self, name: str) -> bool:
        """Whether a directory holds what was installed or built. One that is already synced stays so."""
        parts = name.split("/")
        if ".git" in parts or self.synced.get(name) == SyncEntry(DIRECTORY):
            return False
        try:
            return parts[-1] in GENERATED_DIRS or marked_as_generated(os.listdir(f"{self.root}/{name}"))
        except OSError:
            return False

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> SyncChange:
        try:
            with self._parent(name, create=False) as (directory, last):
                status = os.stat(last, dir_fd=directory, follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    return SyncChange(self.root, name, DIRECTORY)
                if stat.S_ISLNK(status.st_mode):
                    target = os.fsencode(os.readlink(last, dir_fd=directory))
                    return SyncChange(self.root, name, LINK, data=target)
                if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
                    return SyncChange(self.root, name, LARGE)
                with open(os.open(last, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory), "rb") as file:
                    data = file.read(status.st_size)
                return SyncChange(self.root, name, FILE, status.st_mode & 0o777, status.st_mtime_ns, data)
        except (FileNotFoundError, NotADirectoryError):
            return SyncChange(self.root, name, GONE)

    def write(self, change: SyncChange) -> None:
        """Apply a change atomically. A directory is replaced only if it is empty."""
        with self._parent(change.name, create=change.kind != GONE) as (directory, last):
            try:
                old = os.stat(last, dir_fd=directory, follow_symlinks=False)
            except FileNotFoundError:
                old = None
            if old and stat.S_ISDIR(old.st_mode):
                if change.kind == DIRECTORY:
                    return
                os.rmdir(last, dir_fd=directory)
            elif old and change.kind in (DIRECTORY, GONE):
                os.unlink(last, dir_fd=directory)
            if change.kind == DIRECTORY:
                os.mkdir(last, dir_fd=directory)
            elif change.kind != GONE:
                _replace(directory, last, change, old)

    def _deletions(self, names: Collection[str]) -> Iterator[SyncChange]:
        for name in sorted(names, reverse=True):
            self.mark_synced(name, SyncEntry(GONE))
            yield SyncChange(self.root, name, GONE)

    def _list(self, visible: Callable[[str], bool]) -> tuple[dict[str, os.stat_result], tuple[str, ...]]:
        """List each directory before its content, and .git last. Also returns what could not be listed."""
        found: dict[str, os.stat_result] = {}
        unreadable = []
        pending = [""]
        while pending:
            prefix = pending.pop()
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
                    pending.insert(0 if name == ".git" else len(pending), name + "/")
                elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                    continue
                found[name] = status
            if len(found) > MAX_ENTRIES:
                raise TooManyFiles(f"{self.root} holds over {MAX_ENTRIES:,} files")
        return found, tuple(unreadable)

    @contextlib.contextmanager
    def _parent(self, name: str, *, create: bool) -> Iterator[tuple[int, str]]:
        *parents, last = name.split("/")
        directory = os.open(self.root, _DIR_FLAGS)
        try:
            for part in parents:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(part, dir_fd=directory)
                try:
                    inner = os.open(part, _DIR_FLAGS | os.O_NOFOLLOW, dir_fd=directory)
                except OSError as error:
                    if error.errno == errno.ELOOP:  # how some systems refuse a link
                        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)) from None
                    raise
                os.close(directory)
                directory = inner
            yield directory, last
        finally:
            os.close(directory)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_under_file(name: str, found: dict[str, os.stat_result]) -> bool:
    while name and name not in found:
        name = name.rpartition("/")[0]
    return bool(name) and not stat.S_ISDIR(found[name].st_mode)


def _replace(directory: int, name: str, change: SyncChange, old: os.stat_result | None) -> None:
    """Replace by rename, so that no reader sees half a file and its other hard links do not change."""
    temporary = f".jumar-{os.urandom(6).hex()}.tmp"
    try:
        if change.kind == LINK:
            os.symlink(change.data, temporary, dir_fd=directory)
        else:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
            with open(fd, "wb") as file:
                file.write(change.data)
                file.flush()
                os.fchmod(fd, change.mode)
                if old:
                    with contextlib.suppress(OSError):
                        os.fchown(fd, old.st_uid, old.st_gid)
                elif change.mtime:  # so that make sees a first copy as it sees the original
                    os.utime(fd, ns=(change.mtime, change.mtime))
        os.rename(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary, dir_fd=directory)
        raise
