"""The steps before a turn's loop: memories, a slash command, planning, and guided repair."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jumar.agent.planning import draft_approach, plan_first
from jumar.agent.runner import AgentRunner
from jumar.agent.skills import use_skill
from jumar.context.skills.review_command import review_argument
from jumar.core.budget import StopResult
from jumar.core.events import Event, ModelReplied, Reminded, Steered, TurnEnded, TurnResumed, TurnStarted
from jumar.core.journal_queries import latest_event
from jumar.tools.mcp.servers import find_prompt
from jumar.verify.evidence.wording import describe_weak_evidence

if TYPE_CHECKING:
    from jumar.verify.evaluator import Evaluator

DEFAULT_OBJECTIVE = "Make the check pass by fixing the code under test."
"""The prompt that the journal gets for `jumar fix` with no objective."""
_STORED_DEFAULT_OBJECTIVES = (DEFAULT_OBJECTIVE, "Make the check pass by mending the code under test.")
"""Every wording that stored journals have for it."""


async def set_goal(evaluator: "Evaluator", turn: Sequence[Event], *, fixing: bool) -> None:
    """Tell the evaluator what the turn's prompts ask for."""
    from jumar.verify.goal import asks_for_tests

    prompts = _prompts(turn)
    has_objective = len(prompts) != 1 or prompts[0] not in _STORED_DEFAULT_OBJECTIVES
    await evaluator.change_goal(
        must_fix=fixing and not has_objective,
        must_change=fixing and has_objective,
        asks_for_tests=any(map(asks_for_tests, prompts)),
    )


async def prepare(
    main: AgentRunner, evaluator: "Evaluator | None", turn: Sequence[Event]
) -> StopResult | None:
    """Take the steps that `turn` has not yet taken. Returns a result if `fix` does not need the loop."""
    options, prompts = main.services.options, _prompts(turn)
    task = "\n\n".join(prompts)
    done = {event.kind for event in turn if isinstance(event, Reminded)}
    sent_back = any(isinstance(event, Steered) for event in turn)
    fixing = options.fix and not sent_back
    if evaluator and fixing and (stop := await _nothing_to_fix(evaluator)):
        return stop
    if not any(isinstance(event, ModelReplied) for event in turn):
        _recall_weak_evidence(main)
    await main.recall_memories(task)
    if "skill" not in done and not (isinstance(turn[0], TurnStarted) and turn[0].verbatim):
        await _expand_command(main, prompts[0])
    if options.json_schema is not None and "schema" not in done:
        wanted = f"Your final answer is JSON alone, valid for this schema: {json.dumps(options.json_schema)}"
        main.log.record(Reminded("schema", wanted, pin="schema"))
    if (options.plan or options.team) and "plan" not in done:
        failures = ""
        if evaluator and evaluator.judgement and evaluator.judgement.verdict == "failed":
            failures = evaluator.describe(evaluator.judgement)
        await plan_first(main, task, failures)
    if main.definition.reasoning_attempts and "approach" not in done:
        await draft_approach(main, task, main.definition.reasoning_attempts)
    if evaluator and fixing and main.services.state.mode != "plan":
        return await _try_guided_repair(main, evaluator)
    return None


def _prompts(turn: Sequence[Event]) -> list[str]:
    return [event.prompt for event in turn if isinstance(event, TurnStarted | TurnResumed) and event.prompt]


def _recall_weak_evidence(main: AgentRunner) -> None:
    """Tell the model what the previous turn's tests left unproven."""
    ended = latest_event(main.log.branch(), TurnEnded)
    if ended and ended.judgement.evidence and ended.judgement.evidence.is_weak:
        main.log.record(Reminded("note", describe_weak_evidence(ended.judgement.evidence)))


async def _expand_command(main: AgentRunner, prompt: str) -> None:
    """Load the MCP prompt or the skill that a prompt names with a leading slash."""
    if call := await find_prompt(main.services.mcp, prompt):
        from jumar.agent.mcp_tools import use_mcp_prompt

        await use_mcp_prompt(main, call)
    elif review_argument(prompt, main.services.resources.skills) is not None:
        return  # a killed review, which a later prompt has taken over
    elif command := main.services.resources.skills.parse_slash_command(prompt):
        await use_skill(main, *command, by_model=False)


async def _nothing_to_fix(evaluator: "Evaluator") -> StopResult | None:
    resumed = evaluator.judgement is None
    judgement = evaluator.judgement or await evaluator.evaluate()
    if judgement.verdict == "failed" or not evaluator.goal.must_fix:
        return None
    if judgement.verdict == "unverified":
        return StopResult("done", "The check shows no failure to fix, but its result is in doubt.")
    passes = "The targeted tests already pass." if evaluator.goal.targets else "The check already passes."
    return StopResult("done", "The check passes." if resumed else f"{passes} Nothing was changed.")


async def _try_guided_repair(main: AgentRunner, evaluator: "Evaluator") -> StopResult | None:
    """Lead a small model through guided repair. If the check still fails, tell the model how."""
    judgement, options = evaluator.judgement, main.services.options
    if judgement is None or judgement.verdict != "failed":
        return None
    model, suspects = await main.metered_model(), ""
    if options.guided and model.model.info.small:
        from jumar.session.turn.guided_fix import guided_fix

        outcome = await guided_fix(main, evaluator)
        if isinstance(outcome, StopResult):
            return outcome
        judgement, suspects = evaluator.judgement or judgement, outcome
    main.log.record(Reminded("check", "\n\n".join(filter(None, (evaluator.describe(judgement), suspects)))))
    return None
