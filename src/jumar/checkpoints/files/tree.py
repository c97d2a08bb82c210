"""Keeps the index up to date, by looking where the watcher points, or else everywhere.

One thread at a time may use it.
"""

import contextlib
import itertools
import os
import stat
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jumar.checkpoints.files import reading
from jumar.checkpoints.files.capture import SMALL_BYTES, TOO_LARGE, Capture, Stamps
from jumar.checkpoints.files.index import Index, Known
from jumar.checkpoints.files.inotify import CannotWatch, Watcher
from jumar.checkpoints.files.scope import BUILD_FOLDERS, Scope, is_git, joined
from jumar.checkpoints.files.store import Store
from jumar.core.protocols.snapshots import FileState
from jumar.util.files import is_leftover, open_folder
from jumar.util.patterns import marked_as_generated

MAX_FILES = 150_000
STALE_SECONDS = 60


class Stopped(Exception):
    pass


class Found(NamedTuple):
    states: dict[str, FileState | None]
    """Of each path that may have changed."""
    left_out: frozenset[str]


class _Identity(NamedTuple):
    device: int
    inode: int
    mode: int


class Tree:
    def __init__(self, scope: Scope, store: Store, warn: Callable[[str], None], *, watch: bool) -> None:
        self.stopped = False
        self._before_us = time.time() - 0.1
        """A temporary file lives for microseconds, so one this old was left by a kill."""
        self._scope, self._store, self._warn = scope, store, warn
        self._wants_watcher = watch and sys.platform == "linux"
        self._watcher: Watcher | None = None
        self._index = Index(self._on_forget)
        self._tops: list[_Identity | None] = []
        self._ever_tracked = set(scope.tops)
        self._capped: set[str] = set()
        self._first, self._interrupted = True, False
        self._capture = Capture(store, warn)
        self._to_list: deque[str] = deque()
        self._to_read: list[str] = []

    def is_unchanged(self) -> bool:
        """Quick, and False when in doubt."""
        if not self._watcher or self._interrupted or self._watcher.has_news():
            return False
        return self._tops == self._identities() and not any(map(self._differs, self._watcher.held))

    def refresh(self, *, thorough: bool) -> Found:
        """The content of what it returns is in the store by then."""
        thorough, self._interrupted = thorough or self._interrupted, True
        if self._wants_watcher:
            self._wants_watcher = False
            with self._watching():
                self._watcher = Watcher()
        self._capture = Capture(self._store, self._warn)
        touched, complete = self._watcher.drain() if self._watcher else ({}, False)
        tops, self._tops = self._tops, self._identities()
        if thorough or not complete or tops != self._tops or any(map(touched.get, self._scope.tops)):
            self._to_list += self._scope.tops
        for path in self._watcher.held if self._watcher else ():
            if self._differs(path):
                touched.setdefault(path, False)
        if any(os.path.basename(path) == ".gitignore" for path in touched):
            touched |= {
                path: True for path in self._index.left_out if os.path.basename(path) in BUILD_FOLDERS
            }
        # Parents go first, so that nothing is looked for in a folder that has gone.
        for path in sorted(touched, key=len):
            self._revisit(path, replaced=touched[path])
        while True:
            self._work_off()
            self._to_read += self._capture.finish()
            if not self._to_read:
                break
        self._first = self._interrupted = False
        return Found(self._index.pop_changes(), self._index.left_out)

    def close(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            watcher.close()

    def _work_off(self) -> None:
        """Breadth first, so that a cap costs the deepest folders."""
        listed = set()
        while self._to_list or self._to_read:
            if self._to_read:
                self._revisit(self._to_read.pop(), replaced=False)
            elif (folder := self._to_list.popleft()) not in listed:
                listed.add(folder)
                self._list(folder)

    def _revisit(self, path: str, *, replaced: bool) -> None:
        parent, name = os.path.split(path)
        if parent in self._index.folders and path not in self._scope.tops:
            try:
                with open_folder(self._scope.place(parent)) as fd:
                    if old := self._index.folders[parent].get(name):
                        old.stamp = None
                    self._visit(parent, fd, name, {}, descend=replaced)
            except OSError:
                self._to_list.append(parent)
        elif self._index.is_left_out(parent):
            self._to_list.append(parent)  # Its marker may have gone.

    def _list(self, folder: str) -> None:
        if folder not in self._scope.tops and os.path.dirname(folder) not in self._index.folders:
            return
        place = self._scope.place(folder)
        try:
            with open_folder(place) as outer, contextlib.ExitStack() as stack:
                fd = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=outer)
                stack.callback(os.close, fd)
                if (names := self._names(folder, fd)) is None:
                    return
                self._ever_tracked.add(folder)
                entries = self._index.take_in(folder)
                for name in self._index.names(folder).difference(names):
                    self._index.forget(joined(folder, name))
                stamps = self._capture.stamps(place) if self._first else {}
                for name in names:
                    self._visit(folder, fd, name, stamps, descend=True)
                if self._first:
                    self._capture.remember(place, entries, stamps)
        except OSError as error:
            if not reading.is_absence(error):
                self._warn("Some folders cannot be read, so undo does not cover them.")
                self._index.leave_out(folder)
                if folder not in self._scope.tops and (identity := _identity(place)):
                    self._index.put(folder, Known(FileState(identity.mode)))
            elif folder in self._scope.tops:
                self._index.empty(folder)
            else:
                self._to_read.append(folder)  # Something else may be there now.

    def _names(self, folder: str, fd: int) -> list[str] | None:
        """None for a folder that is left out."""
        # A folder that was once tracked stays so, whatever appears in it or in an ignore file.
        new = folder not in self._ever_tracked
        if new and self._scope.is_ignored_build(folder):
            self._index.leave_out(folder)
            return None
        status = os.fstat(fd)
        room = self._room(folder)
        names: list[str] = []
        if room > 0:
            self._watch(folder, status)  # Before listing, so that nothing falls between the two.
            with os.scandir(fd) as found:
                names = [entry.name for entry in itertools.islice(found, room + 1)]
        if new and marked_as_generated(names):
            self._index.leave_out(folder)
            return None
        if folder not in self._scope.tops:
            self._index.put(folder, Known(FileState(status.st_mode)))
        if room <= 0 or len(names) > room:
            self._warn(TOO_LARGE)
            self._capped.add(folder)
            self._index.leave_out(folder)
            self._unwatch(folder)
            return None
        return names

    def _room(self, folder: str) -> int:
        """How many entries this folder may have."""
        if folder in self._capped:
            return 0
        if folder in self._ever_tracked:
            return MAX_FILES + len(self._index.folders.get(folder, ()))
        # The first pass leaves room for what the session will add.
        total = MAX_FILES if self._first else MAX_FILES * 3 // 2
        return 0 if self._capture.is_late else total - self._index.count

    def _visit(self, folder: str, fd: int, name: str, stamps: Stamps, *, descend: bool) -> None:
        if self.stopped:
            raise Stopped
        old = self._index.folders[folder].get(name)
        try:
            status = os.lstat(name, dir_fd=fd)
        except FileNotFoundError:
            self._index.forget(joined(folder, name))
            return
        if old and old.stamp == reading.stamp_of(status):
            return
        path = joined(folder, name)
        if stat.S_ISDIR(status.st_mode):
            self._visit_folder(path, FileState(status.st_mode), old, descend=descend)
        elif not reading.has_content(status) or is_git(name):
            self._index.forget(path)
        elif is_leftover(name):
            if status.st_ctime < max(self._before_us, time.time() - STALE_SECONDS):
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=fd)
        else:
            if old.state.is_folder if old else self._index.is_left_out(path):
                self._index.forget(path)
            inode = status.st_dev << 64 | status.st_ino
            if status.st_nlink > 1:
                self._watch_other_names(path, inode, status)
            known = self._capture.file(path, fd, name, status, old, stamps)
            known.inode = inode
            self._index.put(path, known)

    def _visit_folder(self, path: str, state: FileState, old: Known | None, *, descend: bool) -> None:
        if old and not old.state.is_folder:
            self._index.forget(path)
        if self._scope.excludes(path) or self._scope.place(path) == self._scope.root:
            self._index.leave_out(path)
        elif descend or not old or old.state != state:
            self._to_list.append(path)

    def _watch_other_names(self, path: str, inode: int, status: os.stat_result) -> None:
        """A folder's watch hears only of writes through the name that is in it."""
        self._watch(path, status)
        other = self._index.paths_by_inode.get(inode, path)
        if self._watcher and other != path and not self._watcher.are_one(path, other):
            self._to_read.append(other)

    def _differs(self, path: str) -> bool:
        """Of a file that is held open. Its times need not move when it is written through a mapping."""
        if not (known := self._index.get(path)):
            return False
        state, data = reading.read_place(self._scope.place(path), SMALL_BYTES)
        if state and data is None and known.state.stored:
            with contextlib.suppress(OSError):
                return known.stamp != reading.stamp_of(os.lstat(self._scope.place(path)))
        return not state or state.digest != known.state.digest

    def _identities(self) -> list[_Identity | None]:
        """Nothing watches the folders above the tops, so one may be swapped unheard."""
        return [_identity(self._scope.place(top)) for top in self._scope.tops]

    def _watch(self, path: str, status: os.stat_result) -> None:
        if self._watcher:
            with self._watching():
                self._watcher.add(path, self._scope.place(path), status.st_dev)

    def _on_forget(self, path: str) -> None:
        self._capped.discard(path)
        self._unwatch(path)

    def _unwatch(self, path: str) -> None:
        if self._watcher:
            self._watcher.remove(path)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except CannotWatch as error:
            self._warn(f"Each snapshot scans the workspace, which is slow in a large one: {error}.")
            self.close()
            self._to_list += self._scope.tops


def _identity(place: str) -> _Identity | None:
    try:
        status = os.lstat(place)
    except OSError:
        return None
    return _Identity(status.st_dev, status.st_ino, status.st_mode)
