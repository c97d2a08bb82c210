"""Finds the files that undo cannot restore: before a command destroys them, and after one has."""

import contextlib
import os
import shutil
import stat
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path, PurePath

from jumar.checkpoints.files.file_state import MAX_FILE_BYTES, identity_of, uncaptured_state
from jumar.checkpoints.files.scope import BUILD_DIRS
from jumar.core.events import Event, FilesChanged
from jumar.core.journal_queries import last_turn, non_user_deltas
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import FileState, Snapshot
from jumar.util.errors import ToolError
from jumar.util.files import open_regular
from jumar.util.patterns import GENERATED_DIRS, marked_as_generated
from jumar.util.threads import in_thread

_MIN_FREE_BYTES = 1 << 20
"""With less room in the state directory, a change may not get recorded."""
_REPOSITORIES = (".git", ".hg")
_BUILT_SUFFIXES = (
    *(".o", ".a", ".so", ".dylib", ".dll", ".exe", ".rlib", ".wasm", ".node", ".pyc", ".whl"),
    *(".class", ".jar", ".war", ".js.map", ".tsbuildinfo"),
)
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")


class UndoCoverage:
    """Tells which files an undo of the running turn could not bring back."""

    def __init__(
        self,
        roots: Sequence[Path],
        state: Path,
        log: EventLog,
        turn_start: Callable[[], Awaitable[Snapshot | None]],
    ) -> None:
        """`roots` are the workspace and the added directories. `turn_start` gives None between turns."""
        self._roots, self._state, self._log, self._turn_start = roots, state, log, turn_start

    async def uncovered(self, targets: Sequence[Path], matches: Callable[[Path], bool]) -> list[Path]:
        """Return the matching files, directories and `.git` directories in `targets` that would be lost.

        Dependencies, build output and what the agent made in this turn do not count.
        """
        inside = [path for path in targets if any(map(path.is_relative_to, self._roots))]
        inside += [root for root in self._roots if any(path in root.parents for path in targets)]
        inside = [path for path in dict.fromkeys(inside) if os.path.lexists(path)]
        start = await self._turn_start() if inside else None
        if start is None:
            return []
        is_full = shutil.disk_usage(self._state).free < _MIN_FREE_BYTES
        search = _Search(self._roots[0], start, last_turn(self._log.branch()), matches, is_full)
        return await in_thread(lambda: [found for path in inside for found in search.in_target(path)])


class _Search:
    """Compares the files on disk with the turn's first snapshot."""

    def __init__(
        self,
        root: Path,
        start: Snapshot,
        turn: Sequence[Event],
        matches: Callable[[Path], bool],
        is_full: bool,
    ) -> None:
        self._root, self._start, self._matches, self._is_full = root, start, matches, is_full
        first_states = {path: before for path, (before, _) in _net_changes(turn).items()}
        self._own_files = {path for path, state in first_states.items() if state is None}
        self._own_dirs = _own_directories(turn)
        self._moved = set(map(identity_of, first_states.values())) - {""}

    def in_target(self, target: Path) -> Iterator[Path]:
        parents = [parent for parent in target.parents if parent not in (self._root, *self._root.parents)]
        if not any(self._is_generated(parent) or self._name(parent) in self._own_dirs for parent in parents):
            yield from self._in_tree(target)

    def _in_tree(self, top: Path) -> Iterator[Path]:
        pending = [top]
        while pending:
            path = pending.pop()
            name = self._name(path)
            with contextlib.suppress(OSError):
                status = path.lstat()
                if not stat.S_ISDIR(status.st_mode):
                    if self._is_uncovered(name, status) and self._matches(path) and not _is_built(path):
                        yield path
                elif name in self._own_dirs:
                    continue
                elif path.name not in _REPOSITORIES and self._is_generated(path):
                    yield from filter(self._matches, _repositories_in(path))
                elif (path.name in _REPOSITORIES or name in self._start.left_out) and self._matches(path):
                    yield path
                elif path.name not in _REPOSITORIES:
                    pending += sorted(path.iterdir(), reverse=True)

    def _is_uncovered(self, name: str, status: os.stat_result) -> bool:
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return False
        if name in self._own_files:
            return identity_of(uncaptured_state(status)) in self._moved
        if self._is_full or not self._start.covers(name):
            return True
        state = self._start.get(name)
        return status.st_size > MAX_FILE_BYTES if state is None else not state.stored

    def _is_generated(self, directory: Path) -> bool:
        name = self._name(directory)
        if directory == self._root:
            return False
        if directory.name in GENERATED_DIRS:
            return True
        is_new = self._start.covers(name) and self._start.get(name) is None
        if not is_new and name not in self._start.left_out:
            return False
        with contextlib.suppress(OSError):
            return directory.name in BUILD_DIRS or marked_as_generated(os.listdir(directory))
        return False

    def _name(self, path: Path) -> str:
        """The path as snapshots name it."""
        if path == self._root:
            return ""
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)


def lost_files(events: Sequence[Event]) -> list[str]:
    """Return the files that these events changed or deleted, and whose old content is not stored."""
    changes = _net_changes(events)
    present = {_content_id(after) for _, after in changes.values() if after}
    return sorted(
        path
        for path, (before, _) in changes.items()
        if before
        and not before.stored
        and _content_id(before) not in present
        and not _was_built(path, before)
    )


def lost_directories(events: Sequence[Event]) -> list[str]:
    """Return the directories that snapshots did not cover, and that these events deleted or moved."""
    own = _own_directories(events)
    lost = []
    for event in events:
        if isinstance(event, FilesChanged) and event.author != "user":
            for directory in event.removed:
                name = PurePath(directory).name
                is_generated = name in (*GENERATED_DIRS, *BUILD_DIRS, "env")  # its marker file is gone
                if directory not in own and (name in _REPOSITORIES or not is_generated):
                    lost.append(f"{directory}/")
    return sorted(set(lost))


def _net_changes(events: Sequence[Event]) -> dict[str, tuple[FileState | None, FileState | None]]:
    """Each path's state before and after the changes that the user did not make."""
    changes: dict[str, tuple[FileState | None, FileState | None]] = {}
    for delta in non_user_deltas(events):
        before = changes[delta.path][0] if delta.path in changes else delta.before
        changes[delta.path] = (before, delta.after)
    return changes


def _own_directories(events: Sequence[Event]) -> set[str]:
    """The left-out directories that the agent made. One that appears as another goes may have been moved."""
    made = (e for e in events if isinstance(e, FilesChanged) and e.author != "user" and not e.removed)
    return {directory for event in made for directory in event.left_out}


def _repositories_in(generated: Path) -> list[Path]:
    """The repositories near the top of a dependency directory, such as vendor/, where people do commit."""
    if generated.name in GENERATED_DIRS:
        return []
    return [path for pattern in (".git", "*/.git", "*/*/.git") for path in generated.glob(f"{pattern}/")]


def _content_id(state: FileState) -> str:
    return identity_of(state) or state.digest


def _is_built(path: Path) -> bool:
    if path.name.endswith(_BUILT_SUFFIXES):
        return True
    with contextlib.suppress(OSError, ToolError), open_regular(path) as file:
        return file.read(4) in _PROGRAM_STARTS
    return False


def _was_built(path: str, state: FileState) -> bool:
    """Like `_is_built`, for a file that can no longer be read."""
    is_program = bool(state.mode & stat.S_IXUSR) and not PurePath(path).suffix
    return is_program or path.endswith(_BUILT_SUFFIXES)
