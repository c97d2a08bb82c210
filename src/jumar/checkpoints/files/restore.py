"""Putting paths back. Every step goes through a folder's descriptor, so no symlink is ever followed."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping

from jumar.checkpoints.files import reading
from jumar.checkpoints.files.scope import Scope, is_within
from jumar.checkpoints.files.store import Store
from jumar.core.protocols.snapshots import FileState
from jumar.util.files import copy_attributes, is_leftover, open_folder, put_file, put_link
from jumar.util.patterns import GENERATED_FOLDERS, marked_as_generated

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_REPOSITORIES = frozenset([".git", ".hg", ".svn"])


class Restoration:
    def __init__(self, scope: Scope, store: Store, states: Mapping[str, FileState | None]) -> None:
        self._scope, self._store, self._states = scope, store, states
        self._failures: dict[str, str] = {}
        self._missing: list[str] = []
        self._modes: dict[str, int] = {}
        """By place, for the end: until then each folder must let us in."""

    def run(self) -> dict[str, str]:
        self._store.pin(state.digest for state in self._states.values() if state)
        paths = [path for path in sorted(self._states, key=self._scope.place) if self._is_to_do(path)]
        try:
            self._move_back(paths)
            paths = [path for path in paths if path not in self._failures]
            for path in reversed(paths):
                self._attempt(path, self._clear)
            for path in paths:
                if path not in self._failures:
                    self._attempt(path, self._put)
        finally:
            self._set_modes(paths)
        return self._failures

    def _is_to_do(self, path: str) -> bool:
        try:
            self._scope.split(path)
        except ValueError as error:
            self._failures[path] = str(error)
            return False
        state = self._states[path]
        if state is None or state.is_folder:
            return True
        present, _ = reading.read_place(self._scope.place(path))
        if present and (present.mode, present.digest) == (state.mode, state.digest):
            return False
        if not self._store.has(state.digest):
            self._failures[path] = _why_missing(state)
            self._missing.append(path)
        return path not in self._failures

    def _move_back(self, paths: list[str]) -> None:
        """A file that was never captured, and then moved, exists only under its new name."""
        homes = {reading.identity_of(self._states[path]): path for path in self._missing}
        homes.pop("", None)
        for path in paths if homes else ():
            present, _ = reading.read_place(self._scope.place(path), limit=-1)
            home = homes.pop(reading.identity_of(present), None)
            if home is None or not (state := self._states[home]):
                continue
            try:
                with self._parent(path, create=False) as old, self._parent(home, create=True) as new:
                    if os.path.lexists(self._scope.place(home)):
                        raise FileExistsError
                    os.rename(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0])
            except OSError:
                self._failures[path] = "it is the only copy of a file that could not be moved back"
            else:
                self._failures[home] = "it was moved back, but its mode has changed"
                if present and present.mode == state.mode:
                    del self._failures[home]

    def _attempt(self, path: str, step: Callable[[str, FileState | None], None]) -> None:
        try:
            step(path, self._states[path])
        except OSError as error:
            reasons = {
                errno.ENOTEMPTY: "the folder there holds other files",
                errno.ENOTDIR: "a link or a file stands where its folder was",
                errno.ELOOP: "a link or a file stands where its folder was",
            }
            if os.path.lexists(os.path.join(self._scope.place(path), ".git")):
                reasons[errno.ENOTEMPTY] = "it holds a .git, which jumar never deletes"
            self._failures[path] = reasons.get(error.errno or 0) or error.strerror or str(error)

    def _clear(self, path: str, state: FileState | None) -> None:
        """Remove what is to go, and what a rename cannot replace."""
        try:
            with self._parent(path, create=False) as (folder, name):
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISDIR(status.st_mode):
                    if not (state and state.is_folder):
                        self._remove_folder(folder, name, self._scope.place(path))
                elif state.is_folder if state else reading.has_content(status):
                    os.unlink(name, dir_fd=folder)
        except OSError as error:
            if not reading.is_absence(error):
                raise

    def _put(self, path: str, state: FileState | None) -> None:
        if state is None:
            return
        with self._parent(path, create=True) as (folder, name):
            if state.is_folder:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
                self._modes[self._scope.place(path)] = stat.S_IMODE(state.mode)
            elif (data := self._store.read(state.digest)) is None:
                self._failures[path] = _why_missing(state)
            elif stat.S_ISLNK(state.mode):
                put_link(folder, name, data)
            else:
                put_file(folder, name, data, lambda new: _prepare(folder, name, new, state.mode))

    def _remove_folder(self, parent: int, name: str, place: str) -> None:
        with self._entered(parent, name, place) as folder:
            names = os.listdir(folder)
            if all(self._is_disposable(os.path.join(place, inner)) for inner in names):
                for inner in names:
                    if is_leftover(inner):
                        os.unlink(inner, dir_fd=folder)
                    else:
                        shutil.rmtree(inner, dir_fd=folder)
        os.rmdir(name, dir_fd=parent)
        self._modes.pop(place, None)

    def _is_disposable(self, place: str) -> bool:
        name = os.path.basename(place)
        if is_leftover(name):
            return True
        if os.path.islink(place) or not os.path.isdir(place) or name.lower() in _REPOSITORIES:
            return False
        # One that failed to go was tracked, so what it still holds is somebody's work.
        if place in map(self._scope.place, self._failures):
            return False
        if any(is_within(skipped, place) for skipped in self._scope.skip):
            return False
        if name not in GENERATED_FOLDERS and not marked_as_generated(os.listdir(place)):
            return False
        inside = (inner for _, folders, files in os.walk(place) for inner in folders + files)
        return _REPOSITORIES.isdisjoint(map(str.lower, inside))

    @contextlib.contextmanager
    def _parent(self, path: str, *, create: bool) -> Iterator[tuple[int, str]]:
        place, names = self._scope.split(path)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(open_folder(os.path.dirname(place)))
            way = [os.path.basename(place) or ".", *names[:-1]]
            place = os.path.dirname(place)
            for name in way:
                place = os.path.normpath(os.path.join(place, name))
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                folder = stack.enter_context(self._entered(folder, name, place))
            yield folder, names[-1]

    @contextlib.contextmanager
    def _entered(self, parent: int, name: str, place: str) -> Iterator[int]:
        mode = os.lstat(name, dir_fd=parent).st_mode
        if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
            with contextlib.suppress(OSError):
                _change_mode(parent, name, stat.S_IMODE(mode) | stat.S_IRWXU)
                self._modes.setdefault(place, stat.S_IMODE(mode))
        folder = os.open(name, _FOLDER, dir_fd=parent)
        try:
            yield folder
        finally:
            os.close(folder)

    def _set_modes(self, paths: list[str]) -> None:
        named = {self._scope.place(path): path for path in paths}
        for place, mode in sorted(self._modes.items(), reverse=True):
            parent, name = os.path.split(place)
            try:
                with open_folder(parent) as folder:
                    if stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode) != mode:
                        _change_mode(folder, name, mode)
            except OSError as error:
                self._failures.setdefault(named.get(place, place), f"its mode was not set: {error.strerror}")


def _why_missing(state: FileState) -> str:
    if state.stored:
        return "its content is no longer in the snapshot store"
    return "its content was not captured (too large, unreadable, or no room)"


def _prepare(folder: int, name: str, new: int, mode: int) -> None:
    """The owner and extended attributes are not in a snapshot, so they stay as they are."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
            with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as old:
                copy_attributes(old.fileno(), new)
    os.fchmod(new, stat.S_IMODE(mode))


def _change_mode(parent: int, name: str, mode: int) -> None:
    try:
        folder = os.open(name, _FOLDER, dir_fd=parent)
    except PermissionError as error:
        try:
            os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
        except (NotImplementedError, ValueError):
            raise error from None
    else:
        try:
            os.fchmod(folder, mode)
        finally:
            os.close(folder)
