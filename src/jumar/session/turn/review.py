"""`--review`: shows the user a turn's work, and acts on the answer."""

from collections.abc import Awaitable, Callable, Collection, Sequence

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.core.budget import StopResult
from jumar.core.events import ApprovalAnswered, ApprovalAsked, Event, FilesChanged, Steered, TurnResumed
from jumar.core.journal_queries import last_turn, latest_event, net_changed_paths
from jumar.core.protocols.approval import Question
from jumar.core.protocols.snapshots import Delta, FileChange, FileState, Snapshot
from jumar.core.types.checks import Judgement
from jumar.permissions.approvals import is_rejection
from jumar.session.turn.rejection import reject_in_turn, reviewed_changes
from jumar.util.text import join_truncated, pluralize
from jumar.verify.evidence.wording import evidence_rows

Conclusion = tuple[Judgement, list[FileChange]]


class Review:
    """The reviews of one turn. A refusal always takes effect, and an approval only for the files shown."""

    def __init__(self, main: AgentRunner, conclude: Callable[[], Awaitable[Conclusion]]) -> None:
        self._main = main
        self._conclude = conclude
        self._log, self._guard = main.services.log, main.services.guard
        self._changed: list[str] = []
        """The files because of which the next question is a repeat."""
        self.conclusion: Conclusion | None = None
        """What the open question shows, or what a rejection left. The turn ends with it."""

    async def ask(self, answer: str) -> Steered | StopResult | None:
        """The user approves the work (None), sends it back, or rejects it, which reverts it."""
        asked_again_for: set[str] = set()
        await self._record_unseen_edits()
        while True:
            self.conclusion = judgement, changes = await self._conclude()
            reason = _describe(judgement, changes, self._changed)
            question = Question("review", answer.strip(), reason, diff=_joined_diffs(changes))
            reply = await self._main.services.approvals.ask(question)
            self.conclusion, self._changed = None, []
            if is_rejection(reply):
                return await self._reject(changes)
            if not reply.approved:
                return Steered(reply.message.strip())
            answered = latest_event(self._log.events, ApprovalAnswered)
            assert answered
            changed = await self._changed_since(answered.asked, [change.path for change in changes])
            # A background job that keeps writing its log must not make approval impossible.
            if not changed or (self._guard.workspace.busy and asked_again_for.issuperset(changed)):
                return None
            asked_again_for.update(changed)
            self._changed = changed

    async def resume(self, answered: ApprovalAnswered) -> StopResult | None:
        """Act on an answer that was given while the turn was not running. None continues the work."""
        turn, reply = last_turn(self._log.branch()), answered.answer
        shown = reviewed_changes(turn, answered.asked)
        if is_rejection(reply):
            return await self._reject(shown or ())
        if not reply.approved:
            self._log.record(Steered(reply.message.strip()))
            return None
        paths = net_changed_paths(turn) if shown is None else [change.path for change in shown]
        self._changed = await self._changed_since(answered.asked, paths)
        later = self._log.events[answered.id :]
        has_more_to_do = self._main.inbox or any(isinstance(e, TurnResumed) and e.prompt for e in later)
        if self._changed or has_more_to_do:
            return None
        asked = self._log.events[answered.asked - 1]
        assert isinstance(asked, ApprovalAsked)
        return StopResult("done", asked.question.subject)

    async def _reject(self, shown: Sequence[FileChange]) -> StopResult:
        ended = await reject_in_turn(self._guard, self._log, shown)
        self.conclusion = ended.judgement, list(ended.changes)
        return StopResult(ended.reason, ended.text)

    async def _record_unseen_edits(self) -> None:
        """Journal edits to the work that were made while no process ran, so the journal has what is shown."""
        turn = last_turn(self._log.branch())
        if latest_event(turn, TurnResumed) and self._guard.may_have_changed:
            now = await self._guard.current_snapshot()
            if edits := _differences(turn, now, net_changed_paths(turn)):
                self._log.record(FilesChanged("user", tuple(edits)))

    async def _changed_since(self, asked: int, shown: Collection[str]) -> list[str]:
        """Return the shown files that changed after the question, and any that a background job changed."""
        if not self._guard.may_have_changed:
            return []
        now = await self._guard.current_snapshot()
        events = self._log.events
        changed = {delta.path for delta in _differences(events[:asked], now, shown)}
        if latest_event(events[asked:], TurnResumed) is None:  # or they are a later run of the check's
            changed.update(net_changed_paths(events[asked:]))
        return sorted(changed)


def _differences(events: Sequence[Event], now: Snapshot, paths: Collection[str]) -> list[Delta]:
    """Return how these paths differ from their last state in the events."""
    recorded = (event for event in events if isinstance(event, FilesChanged))
    latest = {delta.path: delta for event in recorded for delta in event.deltas}
    return [
        replace(latest[path], before=latest[path].after, after=now.get(path))
        for path in paths
        if path in latest and now.covers(path) and _version(latest[path].after) != _version(now.get(path))
    ]


def _version(state: FileState | None) -> tuple[int, str] | None:
    return (state.mode, state.digest) if state else None


def _joined_diffs(changes: Sequence[FileChange]) -> str:
    parts = []
    for change in changes:
        if change.diff.startswith("---"):
            parts.append(change.diff)
        else:
            note = change.diff or f"{change.kind}\n"
            parts.append(f"{change.path}: {note}")
    return "".join(parts)


def _describe(judgement: Judgement, changes: Sequence[FileChange], changed_since: list[str]) -> str:
    lines = []
    if changed_since:
        names = join_truncated(changed_since, 10)
        lines.append(f"Asked again, because these files changed while the review waited: {names}.")
    lines.append(f"Verdict: {judgement.headline}. {judgement.reason}")
    if judgement.evidence and judgement.verdict != "failed":
        lines.append(f"Evidence: {judgement.evidence.reason}")
        lines += [
            f"{title}: {'; '.join(each)}" for title, each in evidence_rows(judgement.evidence, 3).items()
        ]
    if changes:
        added = sum(change.added or 0 for change in changes)
        removed = sum(change.removed or 0 for change in changes)
        lines.append(f"Changed: {pluralize(len(changes), 'file')}, +{added:,} -{removed:,}")
    if truncated := [change.path for change in changes if change.truncated]:
        lines.append(f"Too long to show in full: {join_truncated(truncated)}")
    return "\n".join(lines)
