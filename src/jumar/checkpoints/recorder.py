"""Takes a session's snapshots, and journals who changed what between them."""

import asyncio
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.checkpoints.diff import describe_changes
from jumar.checkpoints.files.hidden import HiddenRules
from jumar.checkpoints.files.scope import is_within
from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.heartbeat import WorkHeartbeat
from jumar.checkpoints.other_sessions import OtherSessions, SessionEntry
from jumar.checkpoints.shared_changes import ChangeStep, split_changes
from jumar.core.events import FilesChanged, Rewound, SessionStarted, TreeSeen
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Attribution, Author, Delta, FileChange, FileState, Snapshot
from jumar.core.types.activity import Activity
from jumar.core.types.progress import WarningMessage
from jumar.util.text import replace_surrogates

_MAX_SCANS = 3
_CLOCK_SLACK_SECONDS = 0.02  # file times lag behind the clock


class SnapshotRecorder:
    """The `SnapshotService` of a session: takes each snapshot and records its changes in the journal."""

    def __init__(
        self,
        tracker: FileTracker,
        root: Path,
        directory: Path,
        log: EventLog,
        can_read: Callable[[Path], bool],
        others: OtherSessions,
    ) -> None:
        self._tracker, self._root, self._log, self._can_read = tracker, root, log, can_read
        self._heartbeat = WorkHeartbeat(directory / "working")
        self._others = others
        self._activity: Activity = "idle"
        self._last: Snapshot | None = None
        self._last_at = 0.0
        self._taking = asyncio.Lock()

    @property
    def was_interrupted(self) -> bool:
        """Whether an earlier process was killed mid-work, leaving changes for the next snapshot."""
        return self._last is None and self._heartbeat.worked_until() is not None

    async def take(
        self, author: Author, exceptions: Attribution | None = None, *, thorough: bool = False
    ) -> Snapshot:
        async with self._taking:
            now, started_at, rival = await self._scan(thorough)
            if self._last is None:
                self._recover(now)
                left_out = tuple(sorted(now.left_out))
                self._log.record(TreeSeen(self._tracker.manifest, left_out, self._tracker.hidden_rules))
            elif now is not self._last:
                deltas = self._last.deltas(now)
                authors = exceptions(deltas) if exceptions and deltas else {}
                no_longer = self._last.left_out - now.left_out
                removed = [path for path in no_longer if not os.path.lexists(self._root / path)]
                self._record(deltas, author, authors, rival, now.left_out - self._last.left_out, removed)
            self._others.take_received()  # what matched no change is in this snapshot already
            self._last, self._last_at = now, started_at
            return now

    def hide(self, rules: HiddenRules) -> None:
        self._tracker.hide(rules)

    async def wait_for_others(self, activity: Activity) -> bool:
        return await self._others.wait(for_commands=activity == "command")

    def set_activity(self, activity: Activity) -> None:
        self._activity = activity
        self._others.set_activity(activity)
        if activity != "idle":
            self._heartbeat.start()
        elif self._last:
            self._heartbeat.stop()

    def content(self, state: FileState | None) -> bytes | None:
        return self._tracker.content(state)

    def describe(self, deltas: Iterable[Delta]) -> list[FileChange]:
        return describe_changes(self._mark_hidden(list(deltas)), self.content)

    def restore(
        self, states: Mapping[str, FileState | None], expected: Mapping[str, FileState | None] | None = None
    ) -> dict[str, str]:
        return self._tracker.restore(states, expected)

    def close(self) -> None:
        self._heartbeat.abandon()
        self._others.leave(keep_inbox=self._heartbeat.worked_until() is not None)
        self._tracker.close()

    async def _scan(self, thorough: bool) -> tuple[Snapshot, float, SessionEntry | None]:
        """Return the files, the time of the scan, and another session whose command is still running.

        Every change that the others have shared by then is in the snapshot.
        """
        self._others.receive()
        for attempt in range(_MAX_SCANS):
            started_at = time.time()
            now = await self._tracker.take(thorough=thorough and not attempt)
            rival = None
            if now is not self._last and self._activity != "edit":
                await self._others.wait(for_commands=False)
                rival = self._others.running_command()
            if not self._others.receive():
                break
        return now, started_at, rival

    def _record(
        self,
        deltas: Sequence[Delta],
        author: Author,
        exceptions: Mapping[str, Author],
        rival: SessionEntry | None = None,
        left_out: Collection[str] = (),
        removed: Collection[str] = (),
    ) -> None:
        """Journal the changes as `author`'s, but for the exceptions and those of other sessions."""
        chains = split_changes(self._mark_hidden(deltas), self._last_at, self._others.take_received())
        # A path's steps go into successive events, which keeps their order.
        groups: dict[tuple[int, Author, str], list[Delta]] = {}
        own = []
        for chain in chains:
            for position, step in enumerate(chain):
                assumed = exceptions.get(step.delta.path, author)
                groups.setdefault((position, *self._author_of(step, assumed, rival)), []).append(step.delta)
                if assumed == "agent" and not step.session:
                    own.append(step.delta)
        self._others.share(own, self._last_at)
        during = "" if self._activity == "idle" else self._activity
        if left_out or removed:
            groups.setdefault((0, author, ""), [])
        for key, group in sorted(groups.items()):
            event = FilesChanged(key[1], tuple(group), session=key[2], during=during)
            if key == (0, author, ""):
                event = replace(event, left_out=tuple(sorted(left_out)), removed=tuple(sorted(removed)))
            self._log.record(event)

    def _author_of(self, step: ChangeStep, assumed: Author, rival: SessionEntry | None) -> tuple[Author, str]:
        """Return who made a change, and the id of the other session if it was one."""
        if step.session:
            return "user", step.session
        if rival is None or self._changed_at(step.delta.path) < rival.since - _CLOCK_SLACK_SECONDS:
            return assumed, ""
        # Of two commands that overlap, the one that ends first takes the change.
        return ("unsure", "") if assumed == "agent" else ("user", rival.session)

    def _mark_hidden(self, deltas: Sequence[Delta]) -> tuple[Delta, ...]:
        """Mark the deltas of read-denied files as hidden, under any name that the tracker knows."""
        return tuple(
            delta if self._can_read(self._root / delta.path) else replace(delta, hidden=True)
            for delta in map(self._tracker.conceal, deltas)
        )

    def _recover(self, now: Snapshot) -> None:
        """Journal the changes that a killed process made after its last snapshot."""
        if (until := self._heartbeat.worked_until()) is None:
            return
        known = self._last_known()
        starts = self._starts_since_last_tree()
        if known is None or any(start.workspace != replace_surrogates(str(self._root)) for start in starts):
            text = "What was changed as the session stopped is not known, and cannot be undone."
            self._log.emit(WarningMessage(text))
        else:
            deltas = [delta for delta in known.deltas(now) if self._was_and_is_tracked(delta.path, starts)]
            seen = (e.at for e in self._log.newest_first() if isinstance(e, FilesChanged | TreeSeen))
            self._last_at = next(seen, 0.0)
            deltas = [delta for delta in deltas if not self._differs_only_in_storage(delta)]
            self._record([delta for delta in deltas if self._changed_at(delta.path) <= until], "unsure", {})
        self._heartbeat.stop()

    def _differs_only_in_storage(self, delta: Delta) -> bool:
        """Whether only one of two processes stored an unchanged file, as after a new deny rule."""
        if not delta.before or not delta.after or delta.before.stored == delta.after.stored:
            return False
        return self._changed_at(delta.path) < self._last_at - _CLOCK_SLACK_SECONDS

    def _starts_since_last_tree(self) -> list[SessionStarted]:
        """Return the start of the process that took the last full snapshot, and all later starts."""
        starts = []
        passed = False
        for event in reversed(self._log.events):
            passed = passed or isinstance(event, TreeSeen)
            if isinstance(event, SessionStarted):
                starts.append(event)
                if passed:
                    break
        return starts

    def _was_and_is_tracked(self, path: str, starts: Sequence[SessionStarted]) -> bool:
        """Whether every process tracked this path. If only some did, it was neither created nor deleted."""
        if not os.path.isabs(path):
            return True
        name = replace_surrogates(path)
        return self._tracker.in_scope(path) and all(
            any(is_within(name, directory) for directory in start.folders) for start in starts
        )

    def _last_known(self) -> Snapshot | None:
        states: dict[str, FileState | None] = {}
        for event in reversed(self._log.events):
            if isinstance(event, FilesChanged | Rewound):
                for delta in event.deltas:
                    states.setdefault(delta.path, delta.after)
            elif isinstance(event, TreeSeen):
                first = self._tracker.load_snapshot(event.manifest)
                return first and first.with_states(states)
        return None

    def _changed_at(self, path: str) -> float:
        try:
            return os.lstat(self._root / path).st_ctime
        except OSError:
            return 0.0  # a deletion leaves no time, and bringing a file back loses nothing
