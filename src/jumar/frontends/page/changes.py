"""What the page shows as a run's changes, live or saved."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from jumar.core.journal_queries import last_turn, net_deltas, turn_end
from jumar.core.log import branch_events
from jumar.core.protocols.snapshots import FileChange
from jumar.permissions.approvals import pending_question
from jumar.storage.archive import StoredSession


def run_changes(session: StoredSession) -> Sequence[FileChange]:
    """Return what all the turns have changed."""
    return session.describe(net_deltas(session.events))


def turn_changes(session: StoredSession) -> Sequence[FileChange]:
    """Return what the latest turn has changed: the work under review, or what a rejection left of it."""
    turn = last_turn(branch_events(session.events))
    if not turn:
        return []
    ended, asked = turn_end(turn), pending_question(turn)
    is_under_review = asked is not None and asked.question.kind == "review"
    if ended and (is_under_review or ended.reason == "rejected"):
        return ended.changes
    return session.describe(net_deltas(session.events[turn[0].id :]))


def as_files(changes: Iterable[FileChange]) -> list[dict[str, Any]]:
    return [asdict(change) for change in changes]
