"""After a turn, picking out what is worth remembering. It runs beside whatever comes next."""

from collections.abc import Sequence

from jumar.agent.runner import AgentRunner
from jumar.core.budget import Budget, MeteredModel
from jumar.core.events import Event
from jumar.util.errors import JournalError


def should_learn(main: AgentRunner, turn: Sequence[Event]) -> bool:
    """A small model is slow at it and poor, so it does so only when asked."""
    from jumar.context.memory.signals import worth_learning

    able = not main.parts.models.main.info.small or main.parts.options.memory is True
    return bool(main.memory) and able and worth_learning(turn, piped=main.parts.options.piped)


async def learn(main: AgentRunner, turn: Sequence[Event]) -> None:
    assert main.memory
    parts = main.parts
    budget = Budget(max_usd=parts.budget.max_usd, usd=parts.budget.usd)
    model = MeteredModel(parts.models.main, budget, parts.log)
    try:
        if learned := await main.memory.learn(model, turn, parts.record.id, piped=parts.options.piped):
            parts.log.record(learned)
    except JournalError:
        pass  # the next event that matters will report it
