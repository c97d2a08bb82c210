"""Undo, redo and rewind. They need neither a model nor a sandbox."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jumar.bootstrap.prompt_resources import open_memory
from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.git_head import git_head
from jumar.checkpoints.recorder import SnapshotRecorder
from jumar.checkpoints.rewind import Restoration, changed_in, plan_restoration, undone
from jumar.checkpoints.stores import Stored, Stores
from jumar.config.home import make_private
from jumar.config.project_records import project_key
from jumar.core.events import Event, Remembered, Reminded, Rewound, SessionStarted, TurnResumed, TurnStarted
from jumar.core.journal_queries import latest, net_changes
from jumar.core.log import EventLog, branch
from jumar.core.types.progress import Emit
from jumar.storage.session_storage import SessionStorage, on_disk, require_checkpoint, worked_nearby
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

Kind = Literal["undo", "redo", "rewind"]


class Rewind(Struct, frozen=True):
    """What a restore will do. Nothing has changed yet."""

    kind: Kind
    checkpoint: int
    conversation: bool
    files: Restoration
    prompt: str = ""
    """Of the first turn that it takes back, or that a redo brings back."""
    moved_head: str = ""
    """How git's HEAD has moved since, which is not taken back."""
    withdrawn: tuple[Remembered, ...] = ()
    reinstated: tuple[Remembered, ...] = ()


def snapshot_store(state: Path, root: Path) -> Path:
    return make_private(state, "snapshots") / f"{project_key(root)}.db"


def open_tracker(state: Path, root: Path, folders: Sequence[Path], show: Emit, quota_mib: int) -> FileTracker:
    return FileTracker(
        root, folders, snapshot_store(state, root), skip=[state], show=show, quota_mib=quota_mib
    )


class History:
    """Of a session whose journal is open, and in which no turn runs."""

    def __init__(self, record: SessionStorage) -> None:
        self._record = record
        self._log: EventLog = record.open()

    async def plan_undo(self) -> Rewind:
        if (turn := latest(self._log.branch(), TurnStarted)) is None:
            raise UsageError("There is no turn to undo.")
        return await self.plan(turn.parent, kind="undo")

    async def plan_redo(self) -> Rewind:
        if not (stack := undone(self._log.events)):
            raise UsageError("There is nothing to redo. A new turn ends what can be redone.")
        return await self.plan(stack[-1].id - 1, kind="redo")

    async def plan(
        self, checkpoint: int, *, files: bool = True, conversation: bool = True, kind: Kind = "rewind"
    ) -> Rewind:
        events = self._log.events
        require_checkpoint(events, checkpoint)
        present = [event for event in self._log.branch() if isinstance(event, TurnStarted)]
        turns = [turn for turn in present if turn.id > checkpoint]
        prompt = turns[0].prompt if turns else ""
        if kind == "redo":
            ids = {turn.id for turn in present}
            coming = (e for e in branch(events, checkpoint) if isinstance(e, TurnStarted) and e.id not in ids)
            prompt = next((turn.prompt for turn in coming), "")
        gone, back = self._memories_to(checkpoint) if conversation else ((), ())
        if not files:
            return Rewind(kind, checkpoint, conversation, Restoration(), prompt, "", gone, back)
        with self._tracker() as (root, tracker):
            # What a kill left unrecorded is of unknown readability, so it is not shown.
            recorder = SnapshotRecorder(tracker, root, self._record.folder, self._log, lambda _: False)
            if recorder.was_cut_off:
                await recorder.take("user")
            only = changed_in(turns[0], events) if kind == "undo" else None
            restoration = plan_restoration(events, checkpoint, tracker.look, tracker.has, only)
            if restoration.lost and tracker.fault:  # or the turn would count as undone, with its files left
                raise UsageError(
                    f"Nothing was changed: the snapshot store {tracker.fault} "
                    "If the disk is full, free some space. Then try again."
                )
        turn = (
            turns[0] if turns and turns[0].parent == checkpoint else latest(events[:checkpoint], TurnStarted)
        )
        then, now = turn.head if turn else "", git_head(root)
        moved = f"from {then} to {now or 'nowhere'}" if then and then != now and restoration.deltas else ""
        return Rewind(kind, checkpoint, conversation, restoration, prompt, moved, gone, back)

    def apply(self, rewind: Rewind) -> dict[str, str]:
        """Returns the paths that could not be restored, with the reason.

        The journal comes last: if this is cut short, the same command finishes the job.
        """
        failed: dict[str, str] = {}
        deltas = rewind.files.deltas
        if deltas:
            with self._tracker() as (_, tracker):
                failed = {d.path: "it changed meanwhile" for d in deltas if tracker.look(d.path) != d.before}
                tracker.pin(state for delta in deltas for state in (delta.before, delta.after) if state)
                failed |= tracker.restore({d.path: d.after for d in deltas if d.path not in failed})
        started = latest(self._log.events, SessionStarted)
        if started and (rewind.withdrawn or rewind.reinstated):
            record = self._record
            memory = open_memory(record.state, on_disk(started.workspace), record.environ, self._log.show)
            memory.withdraw(rewind.withdrawn)
            memory.reinstate(rewind.reinstated)
        done = (*(delta for delta in deltas if delta.path not in failed), *rewind.files.settled)
        parent = rewind.checkpoint if rewind.conversation else None
        self._log.record(Rewound(rewind.kind, rewind.checkpoint, done), parent=parent)
        self._tell_of_differences(rewind)
        return failed

    def _memories_to(self, checkpoint: int) -> tuple[tuple[Remembered, ...], tuple[Remembered, ...]]:
        """Those that go, and those that come back. A fork leaves alone what its original has learned."""
        imported, name = self._record.imported, self._record.id
        old, new = (
            [
                event
                for event in branch(self._log.events, head)
                if isinstance(event, Remembered)
                and event.id > imported
                and all(fact.session == name for fact in event.saved)
            ]
            for head in (None, checkpoint)
        )
        return tuple(e for e in old if e not in new), tuple(e for e in new if e not in old)

    def _tell_of_differences(self, rewind: Rewind) -> None:
        """The model must hear where the files are not as its conversation has them."""
        events = self._log.events
        if paths := net_changes(events[rewind.checkpoint :] if rewind.conversation else events[-1:]):
            text = f"The user rewound this session. These files are not as you last saw them: {join_truncated(paths, 30)}."
            self._log.record(Reminded("rewind", text))

    @contextlib.contextmanager
    def _tracker(self) -> Iterator[tuple[Path, FileTracker]]:
        if (started := latest(self._log.events, SessionStarted)) is None:
            raise UsageError("This session's journal names no folder, so no files can be restored.")
        root, imported = on_disk(started.workspace), self._record.imported
        if started.id <= imported and root != Path.cwd():
            raise UsageError(f"This session was imported. To restore its files, run this in {root}.")
        if not root.is_dir():
            raise UsageError(
                f"The session's folder {root} is gone. Move it back, or leave the files out with "
                f"`jumar rewind {self._record.id[:8]} NUMBER --conversation`."
            )
        # An earlier process may have been given other folders than the last.
        starts = (event for event in self._log.events[imported:] if isinstance(event, SessionStarted))
        folders = [path for start in starts for path in map(on_disk, start.folders) if os.path.isdir(path)]
        tracker = open_tracker(self._record.state, root, folders, self._log.show, started.snapshot_quota_mib)
        try:
            yield root, tracker
        finally:
            tracker.close()


def session_to_undo(stores: Stores, sessions: Sequence[Stored]) -> str:
    """Of these, latest activity first, the one with the latest turn."""
    from jumar.checkpoints.timeline import own_turns

    def last_turn_at(events: Sequence[Event], name: str) -> float:
        return max((turn.at for turn in own_turns(branch(events), events, name)), default=0.0)

    if name := _latest(stores, sessions, last_turn_at)[1]:
        return name
    hint = "" if sessions else worked_nearby(stores, Path.cwd())
    raise UsageError(f"There is no turn to undo in this folder.{hint}")


def session_to_redo(stores: Stores, sessions: Sequence[Stored]) -> str:
    def worked_at(events: Sequence[Event], _: str) -> float:
        return max((e.at for e in events if isinstance(e, TurnStarted | TurnResumed)), default=0.0)

    def undone_at(events: Sequence[Event], _: str) -> float:
        return max((event.at for event in undone(events)), default=0.0)

    if name := _latest(stores, sessions, undone_at, after=_latest(stores, sessions, worked_at)[0])[1]:
        return name
    hint = " A new turn ends what can be redone." if sessions else worked_nearby(stores, Path.cwd())
    raise UsageError(f"There is nothing to redo in this folder.{hint}")


def _latest(
    stores: Stores,
    sessions: Sequence[Stored],
    when: Callable[[Sequence[Event], str], float],
    after: float = 0.0,
) -> tuple[float, str]:
    best = (after, "")
    for stored in sessions:
        if stored.updated + 1 < best[0]:  # a file's time is coarser than an event's
            break
        if (at := when(stores.read(stored.id), stored.id)) > best[0]:
            best = (at, stored.id)
    return best
