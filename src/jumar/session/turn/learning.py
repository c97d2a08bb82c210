"""Saves what is worth remembering of a turn. It runs in the background after the turn has ended."""

from collections.abc import Sequence

from jumar.agent.runner import AgentRunner
from jumar.context.memory.learning_signals import worth_learning
from jumar.core.budget import Budget, MeteredModel
from jumar.core.events import Event
from jumar.tools.builtin import tool_names
from jumar.util.errors import JournalError

_ROUTINE_TOOLS = (*tool_names("read", "search", "edit"), "Memory")
"""The tools whose failures teach nothing."""


def should_learn(main: AgentRunner, turn: Sequence[Event]) -> bool:
    """A small model is slow and poor at this, so it learns only with `--memory`."""
    able = not main.services.models.main.info.small or main.services.options.memory is True
    return (
        bool(main.memory)
        and able
        and worth_learning(turn, piped=main.services.state.piped, routine_tools=_ROUTINE_TOOLS)
    )


async def learn(main: AgentRunner, turn: Sequence[Event]) -> None:
    assert main.memory
    services = main.services
    budget = Budget(max_usd=services.state.budget.max_usd, usd=services.state.budget.usd)
    model = MeteredModel(services.models.main, budget, services.log)
    try:
        if learned := await main.memory.learn(
            model, turn, services.storage.id, piped=services.state.piped, routine_tools=_ROUTINE_TOOLS
        ):
            services.log.record(learned)
    except JournalError:
        pass  # the next event that matters will report it
