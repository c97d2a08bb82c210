"""Limits on one turn, and the one place where model calls are counted against them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from jumar.core.events import EndReason, ModelReplied
from jumar.core.log import EventLog
from jumar.core.protocols.model import Model, ModelInfo, Request
from jumar.core.types.progress import Progress, TextDelta, ThinkingDelta
from jumar.util.text import pluralize


class StopResult(Struct, frozen=True):
    reason: EndReason
    text: str


class LimitReached(Exception):
    def __init__(self, ending: StopResult, budget: "Budget") -> None:
        self.ending = ending
        self.budget = budget


class Budget(Struct):
    """Shared by everything that works on one turn."""

    max_turns: int | None = None
    max_tokens: int | None = None
    max_usd: float | None = None
    within: "Budget | None" = None
    """A wider budget, such as a subagent's parent has, which is spent too."""
    turns: int = 0
    tokens: int = 0
    usd: float = 0.0
    in_flight: int = 0
    """Calls that have begun. Helpers that run side by side must not each take the last one."""

    def require_room(self, model: ModelInfo) -> None:
        if self.within:
            self.within.require_room(model)
        if self.max_turns is not None and self.turns + self.in_flight >= self.max_turns:
            text = f"Stopped at the limit of {pluralize(self.max_turns, 'model call')} (--max-turns)."
            raise LimitReached(StopResult("max_turns", text), self)
        if self.max_tokens is not None and self.tokens >= self.max_tokens:
            text = f"Stopped after {self.tokens:,} tokens; the limit is {self.max_tokens:,} (--max-tokens)."
            raise LimitReached(StopResult("max_tokens", text), self)
        if self.max_usd is not None and model.price is None:
            text = (
                f"--max-budget-usd cannot hold, since the price of {model.name} is not known. "
                "Give its price in the settings, or limit the run with --max-tokens."
            )
            raise LimitReached(StopResult("max_budget", text), self)
        if self.max_usd is not None and self.usd >= self.max_usd:
            text = f"Stopped after ${self.usd:.4f}; the limit is ${self.max_usd:g} (--max-budget-usd)."
            raise LimitReached(StopResult("max_budget", text), self)

    @contextmanager
    def calling(self) -> Iterator[None]:
        self.in_flight += 1
        try:
            with self.within.calling() if self.within else nullcontext():
                yield
        finally:
            self.in_flight -= 1

    def spend(self, reply: ModelReplied) -> None:
        self.turns += 1
        self.tokens += reply.usage.total
        self.usd += reply.cost or 0.0
        if self.within:
            self.within.spend(reply)


class MeteredModel(Struct, frozen=True):
    model: Model
    budget: Budget
    log: EventLog

    async def ask(self, request: Request) -> ModelReplied:
        self.budget.require_room(self.model.info)
        started = time.monotonic()
        # Only the work is the user's to watch.
        watched = request.purpose in ("work", "repair")
        with self.budget.calling():
            reply = await self.model.reply(request, self.log.show if watched else self._show_quietly)
        seconds = round(time.monotonic() - started, 3)
        info = reply.by or self.model.info  # a fallback may have taken over
        cost = info.price.of(reply.usage) if reply.cost is None and info.price else reply.cost
        replied = ModelReplied(
            reply.message, reply.stop, reply.usage, info.name, request.purpose, seconds, cost
        )
        self.budget.spend(replied)
        return self.log.record(replied)

    def _show_quietly(self, progress: Progress) -> None:
        if not isinstance(progress, TextDelta | ThinkingDelta):
            self.log.show(progress)
