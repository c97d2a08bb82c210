"""Leads a small model through guided repair, before it gets any tools."""

import contextlib

from jumar.agent.runner import AgentRunner
from jumar.core.budget import StopResult
from jumar.core.events import Notice
from jumar.session.turn.guided_team import GuidedTeam
from jumar.util.errors import JournalError
from jumar.util.text import join_truncated
from jumar.verify.evaluator import Evaluator
from jumar.verify.repair.apply import is_in_place, unchecked_repair
from jumar.verify.repair.guided import GuidedRepair

_OBJECTIVE_NOT_READ = (
    "Guided repair works from the failing tests, and does not read the objective."
    " Use --no-guided to give it to the model."
)
_MAX_PLACES = 10


async def guided_fix(main: AgentRunner, evaluator: Evaluator) -> StopResult | str:
    """Return the turn's result if the check now passes, and otherwise the suspect code for the model."""
    is_team = main.services.options.team
    await _mention_a_killed_repair(main)
    if evaluator.goal.must_change:
        main.log.record(Notice(_OBJECTIVE_NOT_READ))
    repair = GuidedRepair(await main.metered_model(), evaluator)
    async with contextlib.aclosing(repair):
        if is_team:
            await GuidedTeam(main, evaluator, repair).run()
        else:
            await repair.run()
    if repair.rewritten:
        judgement = (evaluator.judgement if is_team else None) or await evaluator.evaluate()
        if judgement.verdict != "failed":
            return StopResult("done", _describe(repair))
    main.warn("Guided repair did not make the check pass. The model now works on its own.")
    return repair.describe_suspects()


def _describe(repair: GuidedRepair) -> str:
    text = f"Guided repair changed {join_truncated(repair.rewritten, _MAX_PLACES)}."
    if repair.to_review:
        places = join_truncated(repair.to_review, _MAX_PLACES)
        text += f" Review {places}: the tests leave room for a different change."
    return text


async def _mention_a_killed_repair(main: AgentRunner) -> None:
    """Warn of an unchecked candidate that a killed session left, since it looks like the user's code."""
    services, storage = main.services, main.services.storage
    sessions = storage.stores.sessions(str(services.environment.root))
    previous = next((each for each in sessions if each.id != storage.id), None)
    if previous is None or previous.verdict:
        return
    with contextlib.suppress(JournalError):
        repair = unchecked_repair(storage.stores.read(previous.id))
        if repair is None:
            return
        now = await services.guard.current_snapshot()
        if is_in_place(repair, services.guard.snapshots.content(now.get(repair.path))):
            text = (
                f"{repair.path} holds a change that an earlier `jumar fix` never finished checking."
                f" To take it back, stop this run and use `jumar undo {previous.id[:8]}`."
            )
            main.log.record(Notice(text))
