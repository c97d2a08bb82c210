"""Keeps the file index up to date, by rescanning what inotify reports, or else the whole tree.

A scan lists directories first and reads files afterwards, so that it knows by then which are hidden. Source
comes before git-ignored directories, and each goes breadth first, so a limit costs the least important.
"""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from jumar.checkpoints.files import file_state as reading
from jumar.checkpoints.files.capture import TOO_LARGE, ContentCapture, Stamps
from jumar.checkpoints.files.change_watcher import ChangeWatcher
from jumar.checkpoints.files.content_store import ContentStore
from jumar.checkpoints.files.ignored_data import IgnoredData
from jumar.checkpoints.files.index import FileIndex, IndexEntry
from jumar.checkpoints.files.scan_queue import ScanQueue
from jumar.checkpoints.files.scope import BUILD_DIRS, SnapshotScope, is_git, join_path, split_path
from jumar.checkpoints.files.uncopied import UncopiedFiles
from jumar.core.protocols.snapshots import FileState
from jumar.util.files import is_leftover_temp_file, open_dir, open_fd
from jumar.util.patterns import marked_as_generated

MAX_FILES = 150_000
STALE_SECONDS = 60
_LISTABLE = os.O_RDONLY | os.O_DIRECTORY
_FILES_PER_STEP = 1000


class ScanStopped(Exception):
    """The scan was abandoned because the tracker closed."""


class ScanResult(NamedTuple):
    """What one scan found."""

    states: dict[str, FileState | None]
    """The state of each path that may have changed."""
    left_out: frozenset[str]


class TreeScanner:
    """Scans the directories of a `SnapshotScope` and captures changed files. It is not thread-safe."""

    def __init__(
        self,
        scope: SnapshotScope,
        store: ContentStore,
        uncopied: UncopiedFiles,
        warn: Callable[[str], None],
        *,
        watch: bool,
    ) -> None:
        self.stopped = False
        self._started_at = time.time() - 0.1
        """A temporary file lives for microseconds, so one from before this time was left by a kill."""
        self._scope, self._store, self._uncopied, self._warn = scope, store, uncopied, warn
        self._hidden = uncopied.hidden
        self._ignored = IgnoredData(scope, store.quota)
        self._index = FileIndex(self._on_forget)
        self._watcher = ChangeWatcher(scope, self._index, warn, watch=watch)
        self._ever_tracked = set(scope.roots)
        self._over_limit: set[str] = set()
        self._is_first_scan = True
        self._interrupted = False
        self._scanned_rules = self._hidden.rules
        self._capture = ContentCapture(store, warn, None)
        self._queue = ScanQueue()
        self._may_use_stamps: set[str] = set()

    def is_unchanged(self) -> bool:
        """Check quickly that nothing has changed. False when in doubt."""
        return not self._needs_full_scan() and self._watcher.is_unchanged()

    def refresh(self, *, thorough: bool) -> ScanResult:
        """Scan for changes. The content of the returned states is in the store by then."""
        thorough = thorough or self._needs_full_scan()
        self._interrupted = True
        self._scanned_rules = self._hidden.rules
        self._hidden.apply_rules()
        # A file that was there from the start, such as `.env.example`, may be the original.
        is_copy = None if self._is_first_scan else self._is_copy_of_hidden
        self._capture = ContentCapture(self._store, self._warn, is_copy)
        self._ignored.begin_scan()
        touched, complete = self._watcher.drain()
        if thorough or not complete:
            for root in self._scope.roots:
                self._queue.add_directory(root)
        if any(os.path.basename(path) == ".gitignore" for path in touched):
            touched |= {path: True for path in self._index.left_out if os.path.basename(path) in BUILD_DIRS}
        # Parents go first, so that nothing is looked for in a directory that has gone.
        for path in sorted(touched, key=len):
            self._revisit(path, replaced=touched[path])
        while self._queue:
            self._process_queue()
            for path in self._capture.finish():
                self._revisit(path, replaced=False)
        self._is_first_scan = self._interrupted = False
        return ScanResult(self._index.pop_changes(), self._index.left_out)

    def close(self) -> None:
        self._watcher.close()

    def _needs_full_scan(self) -> bool:
        return self._interrupted or self._scanned_rules is not self._hidden.rules

    def _process_queue(self) -> None:
        listed: set[str] = set()
        self._list_queued(listed)
        if self._is_first_scan:
            self._capture.fetch_stamps(map(self._scope.absolute, self._may_use_stamps))
        while work := self._queue.next_names():
            self._visit_all(*work)
            self._list_queued(listed)

    def _list_queued(self, listed: set[str]) -> None:
        while (directory := self._queue.next_directory()) is not None:
            self._check_stopped()
            if directory not in listed:
                listed.add(directory)
                self._list(directory)

    def _revisit(self, path: str, *, replaced: bool) -> None:
        parent, name = split_path(path)
        if parent in self._index.directories and path not in self._scope.roots:
            if old := self._index.directories[parent].get(name):
                old.stamp = None
            self._queue_names(parent, {name: replaced})
        elif self._index.is_left_out(parent):
            self._queue.add_directory(parent)  # The file that marked it as generated may be gone.

    def _queue_names(self, directory: str, names: dict[str, bool]) -> None:
        self._hidden.notice(self._scope.absolute(directory), names)
        self._queue.add_names(directory, names)

    def _list(self, directory: str) -> None:
        if directory not in self._scope.roots and split_path(directory)[0] not in self._index.directories:
            return
        try:
            with (
                open_dir(self._scope.absolute(directory)) as outer,
                open_fd(".", _LISTABLE, dir_fd=outer) as fd,
            ):
                if (found := self._entries(directory, fd)) is None:
                    return
        except OSError as error:
            self._give_up_on(directory, error)
            return
        self._ever_tracked.add(directory)
        entries = self._index.track(directory)
        for name in self._index.names(directory).difference(found):
            self._index.forget(join_path(directory, name))
        self._queue_names(directory, {name: True for name, is_directory in found.items() if not is_directory})
        for name in itertools.compress(found, found.values()):
            self._visit_dir(join_path(directory, name), entries.get(name), descend=True)
        if self._is_first_scan:
            self._may_use_stamps.add(directory)

    def _give_up_on(self, directory: str, error: OSError) -> None:
        if not reading.is_not_found(error):
            self._warn("Some directories cannot be read, so undo does not cover them.")
            self._index.leave_out(directory)
            if directory not in self._scope.roots:
                with contextlib.suppress(OSError):
                    mode = os.lstat(self._scope.absolute(directory)).st_mode
                    self._index.put(directory, IndexEntry(FileState(mode)))
        elif directory in self._scope.roots:
            self._index.clear_directory(directory)
        else:
            self._revisit(directory, replaced=True)  # Something else may be there now.

    def _entries(self, directory: str, fd: int) -> dict[str, bool] | None:
        """Watch a directory, and return whether each entry is a directory. None if it is left out."""
        status = os.fstat(fd)
        # A directory that was once tracked stays so, whatever appears in it or in an ignore file.
        new = directory not in self._ever_tracked
        if (new and self._ignored.is_build_output(directory)) or self._is_hidden_dir(directory, status):
            self._index.leave_out(directory)
            return None
        is_data = new and (self._ignored.is_full(directory) or self._uncopied.has_directory(status))
        max_entries = 0 if is_data else self._max_entries(directory)
        found: dict[str, bool] = {}
        if max_entries > 0:
            self._watcher.add(directory, status)  # Before listing, so that no change is missed in between.
            with os.scandir(fd) as listing:
                limited = itertools.islice(listing, max_entries + 1)
                found = {entry.name: entry.is_dir(follow_symlinks=False) for entry in limited}
        if new and marked_as_generated(found):
            self._index.leave_out(directory)
            return None
        if directory not in self._scope.roots:
            self._index.put(directory, IndexEntry(FileState(status.st_mode)))
        is_admitted = self._ignored.admit(directory, fd, list(found), new=new)
        if is_admitted and len(found) <= max_entries and max_entries > 0:
            return found
        if is_data or not is_admitted or self._ignored.is_ignored(directory):
            self._uncopied.add_directory(status)
        else:
            self._warn(TOO_LARGE)
        self._over_limit.add(directory)
        self._index.leave_out(directory)
        self._watcher.remove(directory)
        return None

    def _is_hidden_dir(self, directory: str, status: os.stat_result) -> bool:
        abs_path = self._scope.absolute(directory)
        if directory in self._scope.roots:
            return self._hidden.covers(abs_path)
        return self._hidden.is_hidden(abs_path, status)

    def _max_entries(self, directory: str) -> int:
        """Return how many entries this directory may have."""
        if directory in self._over_limit:
            return 0
        if directory in self._ever_tracked:
            return MAX_FILES + len(self._index.directories.get(directory, ()))
        # The first pass leaves room for what the session will add.
        total = MAX_FILES if self._is_first_scan else MAX_FILES * 3 // 2
        return 0 if self._capture.is_late else total - self._index.count - self._queue.unvisited

    def _visit_all(self, directory: str, names: Mapping[str, bool]) -> None:
        if directory not in self._index.directories:
            return
        abs_path = self._scope.absolute(directory)
        uses_stamps = bool(names) and directory in self._may_use_stamps
        self._may_use_stamps.discard(directory)
        stamps = self._capture.load_stamps(abs_path) if uses_stamps else {}
        pending = iter(names.items())
        try:
            with open_dir(abs_path) as fd:
                while step := list(itertools.islice(pending, _FILES_PER_STEP)):
                    self._capture_all(directory, fd, self._changed_files(directory, fd, step), stamps)
        except OSError as error:
            self._give_up_on(directory, error)
            return
        if uses_stamps:
            self._capture.save_stamps(abs_path, self._index.directories[directory], stamps)

    def _changed_files(
        self, directory: str, fd: int, names: Iterable[tuple[str, bool]]
    ) -> dict[str, os.stat_result]:
        """Return the files and symlinks that may have changed, and deal with the other names."""
        entries = self._index.directories[directory]
        changed = {}
        for name, descend in names:
            old = entries.get(name)
            try:
                status = reading.stat_unless_draft(fd, name)
            except FileNotFoundError:
                self._index.forget(join_path(directory, name))
                continue
            if old and old.stamp == reading.stamp_of(status):
                continue
            if stat.S_ISDIR(status.st_mode):
                descend = descend or not old or old.state != FileState(status.st_mode)
                self._visit_dir(join_path(directory, name), old, descend=descend)
            elif not reading.has_content(status) or is_git(name):
                self._index.forget(join_path(directory, name))
            elif not is_leftover_temp_file(name):
                changed[name] = status
            elif status.st_ctime < max(self._started_at, time.time() - STALE_SECONDS):
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=fd)
        return changed

    def _capture_all(self, directory: str, fd: int, files: dict[str, os.stat_result], stamps: Stamps) -> None:
        entries = self._index.directories[directory]
        bulk = self._ignored.to_skip(directory, files)
        # An ignored file that has been covered stays so.
        bulk = {name for name in bulk if name not in entries or not entries[name].state.stored}
        left_out = self._index.left_out_in(directory)
        skipped = self._uncopied.among(self._scope.absolute(directory), files, bulk)
        for name, status in files.items():
            self._check_stopped()
            path, old = join_path(directory, name), entries.get(name)
            was_directory = old.state.is_directory if old else path in left_out
            if was_directory:
                self._index.forget(path)
            inode = status.st_dev << 64 | status.st_ino
            if status.st_nlink > 1:
                other = self._index.paths_by_inode.get(inode, path)
                if self._watcher.add_hard_link(path, other, status):
                    self._revisit(other, replaced=False)
            if name in skipped:
                entry = self._capture.skip_file(status)
            else:
                entry = self._capture.capture_file(path, fd, name, status, old, stamps)
            entry.inode = inode
            self._index.put_in(entries, name, path, entry)

    def _visit_dir(self, path: str, old: IndexEntry | None, *, descend: bool) -> None:
        if old and not old.state.is_directory:
            self._index.forget(path)
        if self._scope.excludes(path) or self._scope.absolute(path) == self._scope.root:
            self._index.leave_out(path)
        elif descend:
            if path not in self._ever_tracked:
                self._ignored.classify(path)
            self._queue.add_directory(path, ignored=self._ignored.is_ignored(path))

    def _is_copy_of_hidden(self, path: str, data: bytes) -> bool:
        return self._hidden.is_copy(self._scope.absolute(path), data)

    def _on_forget(self, path: str) -> None:
        self._over_limit.discard(path)
        self._hidden.forget(self._scope.absolute(path))
        self._watcher.remove(path)

    def _check_stopped(self) -> None:
        if self.stopped:
            raise ScanStopped
