"""A person's word on the finished work: approve it, send it back, or reject and undo it."""

from jumar.bootstrap.services import SessionServices
from jumar.checkpoints.rewind import plan_restoration
from jumar.core.budget import StopResult
from jumar.core.events import Steered
from jumar.core.protocols.approval import Question
from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import Judgement
from jumar.util.text import join_truncated


async def ask_for_review(
    parts: SessionServices, answer: str, judgement: Judgement, changes: list[FileChange], since: int
) -> Steered | StopResult | None:
    """`since` is the turn's first event. None when the work is approved."""
    diff = "".join(c.diff if c.diff.startswith("---") else f"{c.path}: {c.diff or c.kind}\n" for c in changes)
    verdict = f"Verdict: {judgement.verdict}. {judgement.reason}"
    reply = await parts.approvals.ask(Question("review", answer, verdict, diff=diff))
    if reply.approved:
        return None
    if reply.message.strip():
        return Steered(reply.message.strip())
    guard = parts.guard
    now = await guard.begin_work()
    plan = plan_restoration(
        parts.log.events, since, now.get, lambda state: guard.snapshots.content(state) is not None
    )
    failed = guard.snapshots.restore({delta.path: delta.after for delta in plan.deltas})
    await guard.enforce()
    left = [*plan.conflicts, *plan.lost, *failed]
    return StopResult(
        "rejected",
        "The work was rejected, and is undone." + (f" But for: {join_truncated(left)}." if left else ""),
    )
