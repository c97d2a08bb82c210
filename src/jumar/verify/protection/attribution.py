"""Tells the agent's changes from the user's, by what was running when they were made."""

from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from msgspec import Struct

from jumar.core.events import Event, FilesChanged
from jumar.core.journal_queries import non_user_deltas
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Author, Delta
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.activity import Activity
from jumar.util.patterns import PathPatterns


class Work(Struct, frozen=True):
    """What a session does between two snapshots."""

    activity: Activity
    files: tuple[Path, ...] = ()
    """The files that an `edit` changes."""
    sandbox: Workspace | None = None
    """Where its commands run, if nothing else in it writes. They cannot change what is read-only there."""
    is_baseline: bool = False


IDLE = Work("idle")
JOB = Work("job")
ANYTHING = Work("command")
"""Work that may write anywhere, such as an MCP tool or a hook."""


def editing(*files: Path) -> Work:
    """The work of writing these files. One with a hard link also changes under its other names."""
    has_other_names = any(file.is_file() and file.stat().st_nlink > 1 for file in files)
    return ANYTHING if has_other_names else Work("edit", files)


class ChangeAttribution:
    """Names the author of each change that a snapshot finds, from the `work` since the last one."""

    def __init__(self, workspace: Workspace, user_paths: PathPatterns, log: EventLog) -> None:
        self.work = IDLE
        self._workspace, self._user_paths, self._log = workspace, user_paths, log
        self._has_job = False
        self._sandboxes: list[Workspace] = []
        """Where commands run. Empty if none does, or if something may write from outside a sandbox."""
        self._turn_start = 0
        self._overwritten: list[str] = []

    def begin_turn(self, earlier: Sequence[Event]) -> None:
        self._turn_start = len(self._log.events) - len(earlier)

    def begin(self, work: Work) -> None:
        self.work = work
        self._has_job = work == JOB or (work != IDLE and self._workspace.busy)
        self._sandboxes = [work.sandbox] if work.sandbox else []
        if self._has_job and work != ANYTHING:
            self._sandboxes.append(self._workspace)
        for sandbox in self._sandboxes:
            sandbox.watch_read_only()

    @property
    def turn(self) -> Sequence[Event]:
        return self._log.events[self._turn_start :]

    def default_author(self) -> Author:
        if self.work.activity == "command":
            return "agent"
        return "unsure" if self._has_job else "user"

    def exceptions(
        self, protected: PathPatterns, reverted: Set[str], deltas: Sequence[Delta]
    ) -> dict[str, Author]:
        """Return the paths whose author is known better than by default."""
        authors: dict[str, Author] = {}
        unwritable = {delta.path for delta in deltas if self._is_unwritable(delta.path)}
        others = [delta for delta in deltas if delta.path not in unwritable and delta.path not in reverted]
        if self.work.is_baseline:
            authors |= {delta.path: "unsure" for delta in others if delta.path in self._user_paths}
        elif self.work.activity == "check" and not self._has_job:
            authors |= dict.fromkeys(self._doubtful_in_check(others, protected), "unsure")
        authors |= dict.fromkeys(unwritable, "user")
        # Writing a file may have made the directories above it.
        root = self._workspace.root
        written = [*(root / path for path in reverted), *self.work.files]
        with_parents = {each for path in written for each in (path, *path.parents)}
        if with_parents:
            authors |= {delta.path: "agent" for delta in deltas if root / delta.path in with_parents}
        for delta in deltas if self.work.files else ():
            if root / delta.path in self.work.files and delta.path not in reverted:
                authors[delta.path] = self._author_of_edit(delta)
        return authors

    def edited_by_agent(self, recorded: Sequence[Event]) -> set[str]:
        """Return the paths among these changes that the current file tool wrote, and nobody else."""
        own = [event for event in recorded if isinstance(event, FilesChanged) and event.author == "agent"]
        paths = {delta.path for event in own for delta in event.deltas}
        return {path for path in paths if self._workspace.root / path in self.work.files}

    def _author_of_edit(self, delta: Delta) -> Author:
        """The user may save the same file just before or after a file tool writes it."""
        written = self._workspace.take_write(self._workspace.root / delta.path)
        if written is None:
            return self.default_author()
        states = (delta.before, delta.after)
        if any(state and not state.stored for state in states):
            return "agent"
        return "agent" if written == tuple(state.digest if state else "" for state in states) else "unsure"

    def take_overwritten(self) -> list[str]:
        """Return the files that changed during the last check and stay so, though it may have done that."""
        paths, self._overwritten = self._overwritten, []
        return sorted(set(paths) - changed_by_other_sessions(self.turn)) if paths else []

    def _is_unwritable(self, path: str) -> bool:
        """Whether every sandbox in which something ran kept the path read-only."""
        absolute = self._workspace.root / path
        return bool(self._sandboxes) and all(each.stayed_read_only(absolute) for each in self._sandboxes)

    def _doubtful_in_check(self, deltas: Sequence[Delta], protected: PathPatterns) -> list[str]:
        """Return the changes that undo must cover, since the check runs the agent's code.

        They are those to protected paths and to the turn's own work, and deletions. Any other stays.
        """
        outputs = {delta.path for delta in deltas_during_checks(self._log.events)}
        own = list(non_user_deltas(self.turn))
        changed = {delta.path for delta in own}
        created = {Path(delta.path) for delta in own if delta.before is None}
        doubtful = []
        for delta in deltas:
            is_own = delta.path in changed or not created.isdisjoint(Path(delta.path).parents)
            is_unexpected = delta.before is not None and delta.path not in outputs
            if is_own or delta.path in protected or (is_unexpected and delta.after is None):
                doubtful.append(delta.path)
            elif is_unexpected and not delta.is_directory:
                self._overwritten.append(delta.path)
        return doubtful


def deltas_during_checks(events: Sequence[Event]) -> Iterator[Delta]:
    """Yield the changes during runs of the check that were left as the user's. Most are its output."""
    for event in events:
        match event:
            case FilesChanged(author="user", during="check", session=""):
                yield from event.deltas


def changed_by_other_sessions(events: Sequence[Event]) -> set[str]:
    """Return the paths that other sessions changed, and this one did not."""
    changes = (event for event in events if isinstance(event, FilesChanged) and event.session)
    theirs = {delta.path for event in changes for delta in event.deltas}
    return theirs.difference(delta.path for delta in non_user_deltas(events))
