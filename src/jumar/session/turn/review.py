"""`--review`: the user approves the finished work, sends it back, or rejects it, which undoes it."""

from jumar.bootstrap.services import SessionServices
from jumar.checkpoints.rewind import plan_restore
from jumar.core.budget import StopResult
from jumar.core.events import Steered
from jumar.core.protocols.approval import Question
from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import Judgement
from jumar.util.text import join_truncated


async def ask_for_review(
    services: SessionServices, answer: str, judgement: Judgement, changes: list[FileChange], since: int
) -> Steered | StopResult | None:
    """Returns None if the work is approved. `since` is the id of the turn's first event."""
    diff = "".join(c.diff if c.diff.startswith("---") else f"{c.path}: {c.diff or c.kind}\n" for c in changes)
    verdict = f"Verdict: {judgement.verdict}. {judgement.reason}"
    reply = await services.approvals.ask(Question("review", answer, verdict, diff=diff))
    if reply.approved:
        return None
    if reply.message.strip():
        return Steered(reply.message.strip())
    guard = services.guard
    now = await guard.begin_agent_changes()
    plan = plan_restore(
        services.log.events, since, now.get, lambda state: guard.snapshots.content(state) is not None
    )
    failed = guard.snapshots.restore({delta.path: delta.after for delta in plan.deltas})
    await guard.enforce()
    left = [*plan.conflicts, *plan.not_stored, *failed]
    exceptions = f", except: {join_truncated(left)}" if left else ""
    return StopResult("rejected", f"Rejected. Changes reverted{exceptions}.")
