"""All that comes before a turn's loop. A resumed turn does not repeat what it has got."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jumar.agent.planning import plan_first, reason
from jumar.agent.runner import AgentRunner
from jumar.agent.skills import use_skill
from jumar.agent.subagents import Subagents
from jumar.agent.toolset import build_toolset
from jumar.core.budget import StopResult
from jumar.core.events import Event, Reminded, Steered, TurnResumed, TurnStarted
from jumar.tools.mcp.prompts import find_prompt

if TYPE_CHECKING:
    from jumar.verify.evaluator import Evaluator

DEFAULT_OBJECTIVE = "Make the check pass by mending the code under test."


def has_no_objective(turn: Sequence[Event]) -> bool:
    """Whether the user has asked for nothing but a passing check."""
    said = [event.prompt for event in turn if isinstance(event, TurnStarted | TurnResumed) and event.prompt]
    return said == [DEFAULT_OBJECTIVE]


async def prepare(
    main: AgentRunner, evaluator: "Evaluator | None", turn: Sequence[Event]
) -> StopResult | None:
    """An ending, if `fix` has no need of the loop."""
    options = main.parts.options
    said = [e.prompt for e in turn if isinstance(e, TurnStarted | TurnResumed) and e.prompt]
    task, got = "\n\n".join(said), {event.kind for event in turn if isinstance(event, Reminded)}
    sent_back = any(isinstance(event, Steered) for event in turn)
    if fixer := evaluator if options.fix and not sent_back else None:
        from jumar.session.turn import guided_repair as fixing

        if ending := await fixing.nothing_to_fix(fixer):
            return ending
    await main.recall(task)
    if "skill" not in got and not (isinstance(turn[0], TurnStarted) and turn[0].verbatim):
        await _expand_command(main, said[0])
    if options.json_schema is not None and "schema" not in got:
        wanted = f"Your final answer is JSON alone, valid for this schema: {json.dumps(options.json_schema)}"
        main.log.record(Reminded("schema", wanted, pin="schema"))
    if (options.plan or options.team) and "plan" not in got:
        await plan_first(main, task, _failures(evaluator))
    if (attempts := main.definition.reasoning_attempts) and "approach" not in got:
        await reason(main, task, attempts)
    return await fixing.fix_without_the_loop(main, fixer) if fixer and main.parts.mode != "plan" else None


async def _expand_command(main: AgentRunner, prompt: str) -> None:
    """A slash at the prompt's start names an MCP server's prompt, or a skill."""
    if asked := await find_prompt(main.parts.mcp, prompt):
        from jumar.agent.mcp_tools import use_prompt

        await use_prompt(main, asked)
    elif command := main.parts.knowledge.skills.parse(prompt):
        await use_skill(main, Subagents(main, build_toolset), *command, by_model=False)


def _failures(evaluator: "Evaluator | None") -> str:
    if evaluator and evaluator.judgement and evaluator.judgement.verdict == "failed":
        return evaluator.describe(evaluator.judgement)
    return ""
