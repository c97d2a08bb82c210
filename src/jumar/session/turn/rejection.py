"""Reverts a turn whose review was rejected, and says what stays. It needs no model."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.checkpoints.files.restore import WriteFailure
from jumar.checkpoints.git_head import git_head
from jumar.checkpoints.rewind import RestorePlan, plan_restore
from jumar.core.events import (
    ApprovalAnswered,
    Event,
    Rewound,
    SessionStarted,
    TurnEnded,
    TurnResumed,
    TurnStarted,
)
from jumar.core.journal_queries import last_turn, latest_event, net_deltas
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Delta, FileChange
from jumar.core.types.checks import Judgement
from jumar.core.types.evidence import Evidence
from jumar.storage.history import SessionHistory
from jumar.storage.session_storage import SessionStorage, real_path
from jumar.storage.unfinished import UnfinishedRestore, describe_failures
from jumar.util.text import join_truncated
from jumar.util.threads import in_thread
from jumar.verify.protection.guard import ProtectionGuard

_NOT_CHECKED = "The work was rejected, and the check has not run since."
_MAX_NAMED = 100
_MAX_SEARCHED_ENTRIES = 200_000


def reviewed_changes(turn: Sequence[Event], asked: int) -> Sequence[FileChange] | None:
    """Return the changes that a paused review showed. None if its process ended without pausing."""
    ended = next((event for event in turn if event.id > asked and isinstance(event, TurnEnded)), None)
    return ended.changes if ended and ended.reason == "paused" else None


async def reject_in_turn(guard: ProtectionGuard, log: EventLog, shown: Sequence[FileChange]) -> TurnEnded:
    """Revert the running turn. Returns its end, which is not yet recorded."""
    snapshots, started = guard.snapshots, last_turn(log.branch())[0]
    now = await guard.current_snapshot()
    plan = plan_restore(log.events, started.id, now.get, lambda state: snapshots.content(state) is not None)
    # These may be the user's edits, and there is no redo.
    copies = (
        await guard.preserve([guard.workspace.root / path for path in plan.unsure]) if plan.unsure else ""
    )
    await guard.begin_agent_changes()
    failed = snapshots.restore(
        {delta.path: delta.after for delta in plan.deltas},
        {delta.path: delta.before for delta in plan.deltas},
    )
    now, _ = await guard.enforce()
    if retry := {path: reason for path, reason in failed.items() if isinstance(reason, WriteFailure)}:
        problem = f"The rejected work is not all reverted: {describe_failures(retry)}."
        raise UnfinishedRestore(f"{problem} Fix that, and resume the session. {copies}".strip())

    def describe_now(deltas: Sequence[Delta]) -> list[FileChange]:
        return snapshots.describe(replace(delta, after=now.get(delta.path)) for delta in deltas)

    ended = await _ending(log, plan, failed, describe_now, shown)
    return replace(ended, text=f"{ended.text} {copies}".strip())


async def reject_stored_turn(storage: SessionStorage) -> None:
    """Revert and end the last turn of a session whose agent is not open."""
    log, history = storage.open(), SessionHistory(storage)
    turn = last_turn(log.branch())
    answered = latest_event(turn, ApprovalAnswered)
    assert answered
    log.record(TurnResumed())
    rewind = await history.plan(turn[0].id, conversation=False)
    # The user may have finished an interrupted attempt, and chosen to skip some files.
    was_finished = latest_event(log.events[answered.id :], Rewound) is not None
    failed = history.apply(rewind, skip_failed=was_finished)
    shown = reviewed_changes(turn, answered.asked) or ()
    log.record(await _ending(log, rewind.files, failed, history.describe_now, shown))


async def _ending(
    log: EventLog,
    plan: RestorePlan,
    failed: Mapping[str, str],
    describe_now: Callable[[Sequence[Delta]], list[FileChange]],
    shown: Sequence[FileChange],
) -> TurnEnded:
    turn = last_turn(log.branch())
    started, answered = turn[0], latest_event(turn, ApprovalAnswered)
    session = latest_event(log.events, SessionStarted)
    assert isinstance(started, TurnStarted) and answered and session
    files = {
        **dict.fromkeys(plan.conflicts, "someone else changed it too"),
        **dict.fromkeys(plan.not_stored, "its content is not stored"),
        **failed,
    }
    deltas = [delta for delta in net_deltas(log.events[started.id :]) if delta.path in files]
    roles = {change.path: change.role for change in shown}
    changes = [replace(change, role=roles.get(change.path, "source")) for change in describe_now(deltas)]

    root = real_path(session.workspace)
    staying = await in_thread(lambda: _outside_snapshots(root, plan.left_out, started))
    staying += [f"{path} ({reason})" for path, reason in sorted(files.items())]
    cause = "Nobody answered in time." if answered.answer.expired else "Rejected."
    exceptions = f", except: {join_truncated(staying, _MAX_NAMED)}" if staying else ""
    evidence = Evidence("unknown", _NOT_CHECKED) if session.check else None
    reason = _NOT_CHECKED if session.check else "The work was rejected."
    judgement = Judgement("unverified", reason, evidence=evidence)
    return TurnEnded("rejected", f"{cause} Changes reverted{exceptions}.", judgement, tuple(changes))


def _outside_snapshots(root: Path, left_out: Sequence[str], started: TurnStarted) -> list[str]:
    """Name what has changed since the turn started, in places that no snapshot covers."""
    names = []
    head = git_head(root)
    if head != started.head:
        names.append(f"git's HEAD (moved from {started.head or 'nowhere'} to {head or 'nowhere'})")
    elif any(path.exists() and _has_changed(path, started.at) for path in _git_records(root)):
        names.append("git's index, branches or stash")
    changed = (name for name in left_out if _has_changed(root / name, started.at))
    return names + [f"{name}/ (not covered by snapshots)" for name in changed]


def _git_records(root: Path) -> tuple[Path, ...]:
    # Not the index itself, which `git status` rewrites. Staging new content adds an object.
    return root / ".git/refs", root / ".git/objects"


def _has_changed(directory: Path, since: float) -> bool:
    """Whether a directory may have been changed or deleted after a time. A huge one counts as changed."""
    if not os.path.lexists(directory):
        return _changed_at(directory.parent) > since
    searched = 0
    for parent, _, files in os.walk(directory):
        searched += 1 + len(files)
        paths = (parent, *(os.path.join(parent, name) for name in files))
        if searched > _MAX_SEARCHED_ENTRIES or any(_changed_at(path) > since for path in paths):
            return True
    return False


def _changed_at(path: str | Path) -> float:
    with contextlib.suppress(OSError):
        return os.lstat(path).st_ctime
    return 0.0
