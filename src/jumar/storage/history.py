"""Undo, redo and rewind, and the stores that they restore. They need neither a model nor a sandbox."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.git_head import git_head
from jumar.checkpoints.recorder import SnapshotRecorder
from jumar.checkpoints.rewind import RestorePlan, paths_changed_in_turn, plan_restore, redo_stack
from jumar.checkpoints.stores import JournalRepository, JournalSummary
from jumar.checkpoints.timeline import turns_of_session
from jumar.config.project_records import project_key
from jumar.config.state_directory import make_private, user_home
from jumar.context.memory import Memory, memory_root
from jumar.core.events import Event, Remembered, Reminded, Rewound, SessionStarted, TurnResumed, TurnStarted
from jumar.core.journal_queries import latest_event, net_changed_paths
from jumar.core.log import EventLog, branch_events
from jumar.core.types.progress import Emit
from jumar.storage.session_storage import SessionStorage, nearby_session_hint, real_path, require_checkpoint
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

RewindKind = Literal["undo", "redo", "rewind"]


class RewindPlan(Struct, frozen=True):
    """The plan of an undo, a redo or a rewind. Nothing has changed yet."""

    kind: RewindKind
    checkpoint: int
    conversation: bool
    files: RestorePlan
    prompt: str = ""
    """The prompt of the first turn that it undoes, or that a redo restores."""
    moved_head: str = ""
    """How git's HEAD has moved since, which is not undone."""
    withdrawn: tuple[Remembered, ...] = ()
    reinstated: tuple[Remembered, ...] = ()


def snapshot_store(state: Path, root: Path) -> Path:
    return make_private(state, "snapshots") / f"{project_key(root)}.db"


def open_tracker(
    state: Path, root: Path, directories: Sequence[Path], emit: Emit, quota_mib: int
) -> FileTracker:
    store = snapshot_store(state, root)
    return FileTracker(root, directories, store, skip=[state], emit=emit, quota_mib=quota_mib)


def open_memory(state: Path, root: Path, environ: Mapping[str, str], emit: Emit, agent: str = "") -> Memory:
    key = project_key(memory_root(root, user_home(environ)))
    return Memory(state, key, agent=agent, environ=environ, emit=emit)


class SessionHistory:
    """Plans and applies undo, redo and rewind, for an open journal in which no turn is running."""

    def __init__(self, storage: SessionStorage) -> None:
        self._storage = storage
        self._log: EventLog = storage.open()

    async def plan_undo(self) -> RewindPlan:
        turn = latest_event(self._log.branch(), TurnStarted)
        if turn is None:
            raise UsageError("There is no turn to undo.")
        return await self.plan(turn.parent, kind="undo")

    async def plan_redo(self) -> RewindPlan:
        stack = redo_stack(self._log.events)
        if not stack:
            raise UsageError("There is nothing to redo. A new turn ends what can be redone.")
        return await self.plan(stack[-1].id - 1, kind="redo")

    async def plan(
        self, checkpoint: int, *, files: bool = True, conversation: bool = True, kind: RewindKind = "rewind"
    ) -> RewindPlan:
        events = self._log.events
        require_checkpoint(events, checkpoint)
        present = [event for event in self._log.branch() if isinstance(event, TurnStarted)]
        turns = [turn for turn in present if turn.id > checkpoint]
        prompt = turns[0].prompt if turns else ""
        if kind == "redo":
            ids = {turn.id for turn in present}
            restored = (e for e in branch_events(events, checkpoint) if isinstance(e, TurnStarted))
            prompt = next((turn.prompt for turn in restored if turn.id not in ids), "")
        gone, back = self._memories_to(checkpoint) if conversation else ((), ())
        if not files:
            return RewindPlan(kind, checkpoint, conversation, RestorePlan(), prompt, "", gone, back)
        with self._tracker() as (root, tracker):
            # No sandbox is open to say which files are readable, so what a kill left unrecorded is hidden.
            recorder = SnapshotRecorder(tracker, root, self._storage.directory, self._log, lambda _: False)
            if recorder.was_interrupted:
                await recorder.take("user")
            only = paths_changed_in_turn(turns[0], events) if kind == "undo" else None
            restoration = plan_restore(events, checkpoint, tracker.capture_path, tracker.has, only)
            # The turn must not count as undone while its files are left.
            if restoration.not_stored and tracker.store_error:
                raise UsageError(
                    f"Nothing was changed: the snapshot store {tracker.store_error} "
                    "If the disk is full, free some space. Then try again."
                )
        at_turn_start = turns and turns[0].parent == checkpoint
        turn = turns[0] if at_turn_start else latest_event(events[:checkpoint], TurnStarted)
        then, now = turn.head if turn else "", git_head(root)
        moved = f"from {then} to {now or 'nowhere'}" if then and then != now and restoration.deltas else ""
        return RewindPlan(kind, checkpoint, conversation, restoration, prompt, moved, gone, back)

    def apply(self, rewind: RewindPlan) -> dict[str, str]:
        """Carry out a plan. Returns the paths that could not be restored, with the reason.

        The journal comes last: if this is cut short, the same command finishes the job.
        """
        failed: dict[str, str] = {}
        deltas = rewind.files.deltas
        if deltas:
            with self._tracker() as (_, tracker):
                stale = (d.path for d in deltas if tracker.capture_path(d.path) != d.before)
                failed = dict.fromkeys(stale, "it changed meanwhile")
                tracker.pin(state for delta in deltas for state in (delta.before, delta.after) if state)
                failed |= tracker.restore({d.path: d.after for d in deltas if d.path not in failed})
        started = latest_event(self._log.events, SessionStarted)
        if started and (rewind.withdrawn or rewind.reinstated):
            root = real_path(started.workspace)
            memory = open_memory(self._storage.state_dir, root, self._storage.environ, self._log.emit)
            memory.undo(rewind.withdrawn)
            memory.redo(rewind.reinstated)
        done = (*(delta for delta in deltas if delta.path not in failed), *rewind.files.already_restored)
        parent = rewind.checkpoint if rewind.conversation else None
        self._log.record(Rewound(rewind.kind, rewind.checkpoint, done), parent=parent)
        self._note_changed_files(rewind)
        return failed

    def _memories_to(self, checkpoint: int) -> tuple[tuple[Remembered, ...], tuple[Remembered, ...]]:
        """The memories to withdraw, and those to reinstate. A fork leaves its original's alone."""
        imported, name = self._storage.imported, self._storage.id

        def own_memories(head: int | None) -> list[Remembered]:
            saved = [e for e in branch_events(self._log.events, head) if isinstance(e, Remembered)]
            return [e for e in saved if e.id > imported and all(fact.session == name for fact in e.saved)]

        old, new = own_memories(None), own_memories(checkpoint)
        return tuple(e for e in old if e not in new), tuple(e for e in new if e not in old)

    def _note_changed_files(self, rewind: RewindPlan) -> None:
        """Tell the model which files differ from how its conversation has them."""
        events = self._log.events
        if paths := net_changed_paths(events[rewind.checkpoint :] if rewind.conversation else events[-1:]):
            listed = join_truncated(paths, 30)
            text = f"The user rewound this session. These files are not as you last saw them: {listed}."
            self._log.record(Reminded("rewind", text))

    @contextlib.contextmanager
    def _tracker(self) -> Iterator[tuple[Path, FileTracker]]:
        started = latest_event(self._log.events, SessionStarted)
        if started is None:
            raise UsageError("This session's journal names no directory, so no files can be restored.")
        root, imported = real_path(started.workspace), self._storage.imported
        if started.id <= imported and root != Path.cwd():
            raise UsageError(f"This session was imported. To restore its files, run this in {root}.")
        if not root.is_dir():
            raise UsageError(
                f"The session's directory {root} is gone. Move it back, or leave the files out with "
                f"`jumar rewind {self._storage.id[:8]} NUMBER --conversation`."
            )
        # An earlier process may have been given other directories than the last.
        starts = (event for event in self._log.events[imported:] if isinstance(event, SessionStarted))
        added = [path for start in starts for path in map(real_path, start.folders) if os.path.isdir(path)]
        state, quota = self._storage.state_dir, started.snapshot_quota_mib
        with contextlib.closing(open_tracker(state, root, added, self._log.emit, quota)) as tracker:
            yield root, tracker


def session_to_undo(stores: JournalRepository, sessions: Sequence[JournalSummary]) -> str:
    """The id of the session with the latest turn. `sessions` are ordered by latest activity."""

    def last_turn_at(events: Sequence[Event], name: str) -> float:
        return max((turn.at for turn in turns_of_session(branch_events(events), events, name)), default=0.0)

    if name := _latest(stores, sessions, last_turn_at)[1]:
        return name
    hint = "" if sessions else nearby_session_hint(stores, Path.cwd())
    raise UsageError(f"There is no turn to undo in this directory.{hint}")


def session_to_redo(stores: JournalRepository, sessions: Sequence[JournalSummary]) -> str:
    def worked_at(events: Sequence[Event], _: str) -> float:
        return max((e.at for e in events if isinstance(e, TurnStarted | TurnResumed)), default=0.0)

    def undone_at(events: Sequence[Event], _: str) -> float:
        return max((event.at for event in redo_stack(events)), default=0.0)

    last_worked, _ = _latest(stores, sessions, worked_at)
    if name := _latest(stores, sessions, undone_at, after=last_worked)[1]:
        return name
    hint = " A new turn ends what can be redone." if sessions else nearby_session_hint(stores, Path.cwd())
    raise UsageError(f"There is nothing to redo in this directory.{hint}")


def _latest(
    stores: JournalRepository,
    sessions: Sequence[JournalSummary],
    when: Callable[[Sequence[Event], str], float],
    after: float = 0.0,
) -> tuple[float, str]:
    """The latest time that `when` gives for any session, and that session's id."""
    best = (after, "")
    for stored in sessions:
        if stored.updated + 1 < best[0]:  # a file's time is coarser than an event's
            break
        if (at := when(stores.read(stored.id), stored.id)) > best[0]:
            best = (at, stored.id)
    return best
