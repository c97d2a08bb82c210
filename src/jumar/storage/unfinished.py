"""The record of an undo, redo or rewind that has begun. It exists until the restore is finished."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from jumar.checkpoints.files.file_state import identity_of
from jumar.config.state_directory import make_private
from jumar.core.events import Event, Rewound, TurnStarted
from jumar.core.journal_queries import latest_event
from jumar.core.protocols.snapshots import Delta, FileState
from jumar.util.errors import JournalError, JumarError
from jumar.util.files import is_leftover_temp_file, open_dir, write_state_file
from jumar.util.text import join_truncated, replace_surrogates

RewindKind = Literal["undo", "redo", "rewind"]
_DIRECTORY = "restores"


class UnfinishedRestore(JumarError):
    """Some files could not be written. The same request finishes the restore."""


class RewindRequest(msgspec.Struct, frozen=True):
    """What an undo, a redo or a rewind is asked to restore."""

    kind: RewindKind
    checkpoint: int
    files: bool = True
    conversation: bool = True

    def command(self, session_id: str) -> str:
        """The command that makes this request."""
        words = ["jumar", self.kind, session_id[:8]]
        if self.kind == "rewind":
            words.append(str(self.checkpoint))
        if self.files != self.conversation:
            words.append("--files" if self.files else "--conversation")
        return " ".join(words)


class StartedRestore(msgspec.Struct, frozen=True):
    """A restore that the user has confirmed, and the changes that it set out to make."""

    session_id: str
    workspace: str
    request: RewindRequest
    prompt: str
    events: int
    """How many events the journal had when it began."""
    deltas: tuple[Delta, ...]

    @property
    def advice(self) -> str:
        command = self.request.command(self.session_id)
        return f"An earlier {self.request.kind} is unfinished. Finish it with `{command}`."

    def outcome(self, events: Sequence[Event]) -> Rewound | None:
        """The event that records this restore, if it got as far as that."""
        return latest_event(events[self.events :], Rewound)

    def belongs_to(self, events: Sequence[Event]) -> bool:
        """False if the journal has been cut since, or continued by a release that keeps no such records."""
        return self.events <= len(events) and latest_event(events[self.events :], TurnStarted) is None


class StartedRestores:
    """The unfinished restores in a state directory: at most one for each session, and usually none."""

    def __init__(self, state: Path) -> None:
        self._state = state

    def of_session(self, session_id: str) -> StartedRestore | None:
        try:
            return msgspec.json.decode(self._path(session_id).read_bytes(), type=StartedRestore)
        except (OSError, msgspec.DecodeError):
            return None

    def in_workspace(self, root: Path) -> list[StartedRestore]:
        """Those of the sessions that worked in `root`, and have not been deleted."""
        found = (self.of_session(path.stem) for path in sorted((self._state / _DIRECTORY).glob("*.json")))
        return [
            started
            for started in found
            if started
            and started.workspace == replace_surrogates(str(root))
            and os.path.isdir(self._state / "sessions" / started.session_id)
        ]

    def add(self, started: StartedRestore) -> None:
        directory = make_private(self._state, _DIRECTORY)
        try:
            write_state_file(self._path(started.session_id), msgspec.json.encode(started))
        except OSError as error:
            raise JournalError(
                f"Nothing was changed: {directory} cannot be written ({error.strerror}). "
                "If the disk is full, free some space. Then try again."
            ) from None

    def remove(self, session_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._path(session_id).unlink()

    def _path(self, session_id: str) -> Path:
        return self._state / _DIRECTORY / f"{session_id}.json"


def describe_failures(reasons: Mapping[str, str]) -> str:
    causes = "; ".join(dict.fromkeys(reasons.values()))
    return f"{join_truncated(list(reasons))} could not be restored ({causes})"


def remove_temporary_files(paths: Iterable[Path]) -> None:
    """Remove the temporary files that a killed restore may have left beside these paths."""
    for directory in {path.parent for path in paths}:
        with contextlib.suppress(OSError), open_dir(str(directory)) as fd:
            for name in filter(is_leftover_temp_file, os.listdir(directory)):
                os.unlink(name, dir_fd=fd)


def without_partial_step(state: FileState | None, delta: Delta) -> FileState | None:
    """Return a path's state, or the one before or after `delta` if a restore left it in between.

    A restore removes a path before it changes its type, and sets the modes of directories last.
    """
    before, after = delta.before, delta.after
    if state is None:
        changes_type = before and after and before.is_directory != after.is_directory
        return before if changes_type else None
    if state.is_directory:
        is_expected = any(end and end.is_directory for end in (before, after))
        return before if is_expected and state != after else state
    was_moved_back = identity_of(state) and identity_of(state) == identity_of(after)
    return after if was_moved_back else state
