"""What `jumar fix` tries before the loop."""

from jumar.agent.runner import AgentRunner
from jumar.core.budget import StopResult
from jumar.core.events import Reminded
from jumar.core.types.progress import WarningMessage
from jumar.util.text import join_truncated
from jumar.verify.evaluator import Evaluator


async def nothing_to_fix(evaluator: Evaluator) -> StopResult | None:
    resumed = evaluator.judgement is None
    judgement = evaluator.judgement or await evaluator.evaluate()
    if judgement.verdict == "failed" or not evaluator.goal.must_fix:
        return None
    if judgement.verdict == "unverified":
        return StopResult("done", "The check shows no failure to fix, but its result is in doubt.")
    passes = "The targeted tests already pass." if evaluator.goal.targets else "The check already passes."
    return StopResult("done", "The check passes." if resumed else f"{passes} Nothing was changed.")


async def fix_without_the_loop(main: AgentRunner, evaluator: Evaluator) -> StopResult | None:
    """Lead a small model through guided repair. If that falls short, tell the model what is left."""
    judgement = evaluator.judgement
    if judgement is None or judgement.verdict != "failed":
        return None
    if main.parts.options.guided and (model := await main.metered()).model.info.small:
        from jumar.session.turn.guided_team import LedTeam
        from jumar.verify.repair.guided import GuidedRepair

        repair = GuidedRepair(model, evaluator)
        if team := main.parts.options.team:
            await LedTeam(main, evaluator, repair).run()
        else:
            await repair.run()
        if repair.rewritten:
            judgement = (evaluator.judgement if team else None) or await evaluator.evaluate()
            if judgement.verdict != "failed":
                return StopResult("done", f"Guided repair rewrote {join_truncated(repair.rewritten, 10)}.")
        main.log.show(
            WarningMessage("Guided repair did not make the check pass. The model now works on its own.")
        )
    main.log.record(Reminded("check", evaluator.describe(judgement)))
    return None
