"""Keeps the file index up to date, by rescanning what inotify reports, or else the whole tree."""

import contextlib
import itertools
import os
import stat
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jumar.checkpoints.files import file_state as reading
from jumar.checkpoints.files.capture import SMALL_BYTES, TOO_LARGE, ContentCapture, Stamps
from jumar.checkpoints.files.content_store import ContentStore
from jumar.checkpoints.files.index import FileIndex, IndexEntry
from jumar.checkpoints.files.inotify import CannotWatch, InotifyWatcher
from jumar.checkpoints.files.scope import BUILD_DIRS, SnapshotScope, is_git, join_path
from jumar.core.protocols.snapshots import FileState
from jumar.util.files import is_leftover_temp_file, open_dir, open_fd
from jumar.util.patterns import marked_as_generated

MAX_FILES = 150_000
STALE_SECONDS = 60
_LISTABLE = os.O_RDONLY | os.O_DIRECTORY


class ScanStopped(Exception):
    """The scan was abandoned because the tracker closed."""


class ScanResult(NamedTuple):
    """What one scan found."""

    states: dict[str, FileState | None]
    """The state of each path that may have changed."""
    left_out: frozenset[str]


class _DirectoryId(NamedTuple):
    """Tells whether a directory has been replaced."""

    device: int
    inode: int
    mode: int


class TreeScanner:
    """Scans the directories of a `SnapshotScope` and captures changed files. It is not thread-safe."""

    def __init__(
        self, scope: SnapshotScope, store: ContentStore, warn: Callable[[str], None], *, watch: bool
    ) -> None:
        self.stopped = False
        self._started_at = time.time() - 0.1
        """A temporary file lives for microseconds, so one from before this time was left by a kill."""
        self._scope, self._store, self._warn = scope, store, warn
        self._wants_watcher = watch and sys.platform == "linux"
        self._watcher: InotifyWatcher | None = None
        self._index = FileIndex(self._on_forget)
        self._root_ids: list[_DirectoryId | None] = []
        self._ever_tracked = set(scope.roots)
        self._over_limit: set[str] = set()
        self._is_first_scan = True
        self._interrupted = False
        self._capture = ContentCapture(store, warn)
        self._to_list: deque[str] = deque()
        self._to_read: list[str] = []

    def is_unchanged(self) -> bool:
        """Check quickly that nothing has changed. False when in doubt."""
        if not self._watcher or self._interrupted or self._watcher.has_events():
            return False
        return self._root_ids == self._identities() and not any(map(self._differs, self._watcher.open_files))

    def refresh(self, *, thorough: bool) -> ScanResult:
        """Scan for changes. The content of the returned states is in the store by then."""
        thorough = thorough or self._interrupted
        self._interrupted = True
        if self._wants_watcher:
            self._wants_watcher = False
            with self._scan_if_watch_fails():
                self._watcher = InotifyWatcher()
        self._capture = ContentCapture(self._store, self._warn)
        touched, complete = self._watcher.drain() if self._watcher else ({}, False)
        previous_ids, self._root_ids = self._root_ids, self._identities()
        root_replaced = previous_ids != self._root_ids or any(map(touched.get, self._scope.roots))
        if thorough or not complete or root_replaced:
            self._to_list += self._scope.roots
        for path in self._watcher.open_files if self._watcher else ():
            if self._differs(path):
                touched.setdefault(path, False)
        if any(os.path.basename(path) == ".gitignore" for path in touched):
            touched |= {path: True for path in self._index.left_out if os.path.basename(path) in BUILD_DIRS}
        # Parents go first, so that nothing is looked for in a directory that has gone.
        for path in sorted(touched, key=len):
            self._revisit(path, replaced=touched[path])
        while True:
            self._process_queues()
            self._to_read += self._capture.finish()
            if not self._to_read:
                break
        self._is_first_scan = self._interrupted = False
        return ScanResult(self._index.pop_changes(), self._index.left_out)

    def close(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            watcher.close()

    def _process_queues(self) -> None:
        """Empty both queues. Breadth first, so that a limit leaves out the deepest directories."""
        listed = set()
        while self._to_list or self._to_read:
            if self._to_read:
                self._revisit(self._to_read.pop(), replaced=False)
            elif (directory := self._to_list.popleft()) not in listed:
                listed.add(directory)
                self._list(directory)

    def _revisit(self, path: str, *, replaced: bool) -> None:
        parent, name = os.path.split(path)
        if parent in self._index.directories and path not in self._scope.roots:
            try:
                with open_dir(self._scope.absolute(parent)) as fd:
                    if old := self._index.directories[parent].get(name):
                        old.stamp = None
                    self._visit(parent, fd, name, {}, descend=replaced)
            except OSError:
                self._to_list.append(parent)
        elif self._index.is_left_out(parent):
            self._to_list.append(parent)  # The file that marked it as generated may be gone.

    def _list(self, directory: str) -> None:
        if directory not in self._scope.roots and os.path.dirname(directory) not in self._index.directories:
            return
        abs_path = self._scope.absolute(directory)
        try:
            with open_dir(abs_path) as outer, open_fd(".", _LISTABLE, dir_fd=outer) as fd:
                if (names := self._names(directory, fd)) is None:
                    return
                self._ever_tracked.add(directory)
                entries = self._index.track(directory)
                for name in self._index.names(directory).difference(names):
                    self._index.forget(join_path(directory, name))
                stamps = self._capture.load_stamps(abs_path) if self._is_first_scan else {}
                for name in names:
                    self._visit(directory, fd, name, stamps, descend=True)
                if self._is_first_scan:
                    self._capture.save_stamps(abs_path, entries, stamps)
        except OSError as error:
            if not reading.is_not_found(error):
                self._warn("Some directories cannot be read, so undo does not cover them.")
                self._index.leave_out(directory)
                identity = _identity(abs_path)
                if identity and directory not in self._scope.roots:
                    self._index.put(directory, IndexEntry(FileState(identity.mode)))
            elif directory in self._scope.roots:
                self._index.clear_directory(directory)
            else:
                self._to_read.append(directory)  # Something else may be there now.

    def _names(self, directory: str, fd: int) -> list[str] | None:
        """List a directory and start watching it. Returns None if it is left out."""
        # A directory that was once tracked stays so, whatever appears in it or in an ignore file.
        new = directory not in self._ever_tracked
        if new and self._scope.is_ignored_build(directory):
            self._index.leave_out(directory)
            return None
        status = os.fstat(fd)
        max_entries = self._max_entries(directory)
        names: list[str] = []
        if max_entries > 0:
            self._watch(directory, status)  # Before listing, so that no change is missed in between.
            with os.scandir(fd) as found:
                names = [entry.name for entry in itertools.islice(found, max_entries + 1)]
        if new and marked_as_generated(names):
            self._index.leave_out(directory)
            return None
        if directory not in self._scope.roots:
            self._index.put(directory, IndexEntry(FileState(status.st_mode)))
        if max_entries <= 0 or len(names) > max_entries:
            self._warn(TOO_LARGE)
            self._over_limit.add(directory)
            self._index.leave_out(directory)
            self._unwatch(directory)
            return None
        return names

    def _max_entries(self, directory: str) -> int:
        """Return how many entries this directory may have."""
        if directory in self._over_limit:
            return 0
        if directory in self._ever_tracked:
            return MAX_FILES + len(self._index.directories.get(directory, ()))
        # The first pass leaves room for what the session will add.
        total = MAX_FILES if self._is_first_scan else MAX_FILES * 3 // 2
        return 0 if self._capture.is_late else total - self._index.count

    def _visit(self, directory: str, fd: int, name: str, stamps: Stamps, *, descend: bool) -> None:
        if self.stopped:
            raise ScanStopped
        old = self._index.directories[directory].get(name)
        try:
            status = os.lstat(name, dir_fd=fd)
        except FileNotFoundError:
            self._index.forget(join_path(directory, name))
            return
        if old and old.stamp == reading.stamp_of(status):
            return
        path = join_path(directory, name)
        if stat.S_ISDIR(status.st_mode):
            self._visit_dir(path, FileState(status.st_mode), old, descend=descend)
        elif not reading.has_content(status) or is_git(name):
            self._index.forget(path)
        elif is_leftover_temp_file(name):
            if status.st_ctime < max(self._started_at, time.time() - STALE_SECONDS):
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=fd)
        else:
            was_directory = old.state.is_directory if old else self._index.is_left_out(path)
            if was_directory:
                self._index.forget(path)
            inode = status.st_dev << 64 | status.st_ino
            if status.st_nlink > 1:
                self._watch_hard_links(path, inode, status)
            entry = self._capture.capture_file(path, fd, name, status, old, stamps)
            entry.inode = inode
            self._index.put(path, entry)

    def _visit_dir(self, path: str, state: FileState, old: IndexEntry | None, *, descend: bool) -> None:
        if old and not old.state.is_directory:
            self._index.forget(path)
        if self._scope.excludes(path) or self._scope.absolute(path) == self._scope.root:
            self._index.leave_out(path)
        elif descend or not old or old.state != state:
            self._to_list.append(path)

    def _watch_hard_links(self, path: str, inode: int, status: os.stat_result) -> None:
        """Watch a hard-linked file itself: a directory's watch sees only writes through its own entry."""
        self._watch(path, status)
        other = self._index.paths_by_inode.get(inode, path)
        if self._watcher and other != path and not self._watcher.is_same_file(path, other):
            self._to_read.append(other)

    def _differs(self, path: str) -> bool:
        """Whether a file that is still open has changed. A write through mmap may not update its times."""
        entry = self._index.get(path)
        if not entry:
            return False
        state, data = reading.read_path(self._scope.absolute(path), SMALL_BYTES)
        if state and data is None and entry.state.stored:
            with contextlib.suppress(OSError):
                return entry.stamp != reading.stamp_of(os.lstat(self._scope.absolute(path)))
        return not state or state.digest != entry.state.digest

    def _identities(self) -> list[_DirectoryId | None]:
        """Identify the roots. Their parents are not watched, so a root can be replaced unnoticed."""
        return [_identity(self._scope.absolute(top)) for top in self._scope.roots]

    def _watch(self, path: str, status: os.stat_result) -> None:
        if self._watcher:
            with self._scan_if_watch_fails():
                self._watcher.add(path, self._scope.absolute(path), status.st_dev)

    def _on_forget(self, path: str) -> None:
        self._over_limit.discard(path)
        self._unwatch(path)

    def _unwatch(self, path: str) -> None:
        if self._watcher:
            self._watcher.remove(path)

    @contextlib.contextmanager
    def _scan_if_watch_fails(self) -> Iterator[None]:
        try:
            yield
        except CannotWatch as error:
            self._warn(f"Each snapshot scans the workspace, which is slow in a large one: {error}.")
            self.close()
            self._to_list += self._scope.roots


def _identity(abs_path: str) -> _DirectoryId | None:
    try:
        status = os.lstat(abs_path)
    except OSError:
        return None
    return _DirectoryId(status.st_dev, status.st_ino, status.st_mode)
