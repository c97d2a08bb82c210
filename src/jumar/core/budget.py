"""A turn's limits on model calls, tokens and cost, and the model wrapper that enforces them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from jumar.core.events import EndReason, ModelReplied
from jumar.core.log import EventLog
from jumar.core.protocols.model import Model, ModelInfo, ModelReply, Request, Sample, batch_model
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import AbandonedAttempt, Progress, Retrying, TextDelta, ThinkingDelta, Working
from jumar.util.text import pluralize

ABANDONED = "abandoned"
"""The `purpose` of a call that was billed, but whose reply was not used."""


class StopResult(Struct, frozen=True):
    """Why an agent stopped, with its final answer or an explanation."""

    reason: EndReason
    text: str


class LimitReached(Exception):
    """Raised instead of making a model call that `budget` does not allow."""

    def __init__(self, result: StopResult, budget: "Budget") -> None:
        self.result = result
        self.budget = budget


class Budget(Struct):
    """Limits and the amounts spent so far, shared by everything that works on one turn."""

    max_turns: int | None = None
    max_tokens: int | None = None
    max_usd: float | None = None
    parent: "Budget | None" = None
    """An enclosing budget, such as that of a subagent's parent, which is charged too."""
    turns: int = 0
    tokens: int = 0
    usd: float = 0.0
    in_flight: int = 0
    """Calls in progress. They count, so that concurrent subagents cannot each take the last one."""

    def check_limits(self, model: ModelInfo, *, is_retry: bool = False) -> None:
        """Raise `LimitReached` unless another call to this model is allowed. A retry is not a new turn."""
        if self.parent:
            self.parent.check_limits(model, is_retry=is_retry)
        if not is_retry and self.max_turns is not None and self.turns + self.in_flight >= self.max_turns:
            text = f"Stopped at the limit of {pluralize(self.max_turns, 'model call')} (--max-turns)."
            raise LimitReached(StopResult("max_turns", text), self)
        if self.max_tokens is not None and self.tokens >= self.max_tokens:
            text = f"Stopped after {self.tokens:,} tokens; the limit is {self.max_tokens:,} (--max-tokens)."
            raise LimitReached(StopResult("max_tokens", text), self)
        if self.max_usd is not None and model.price is None:
            text = (
                f"--max-budget-usd cannot be enforced: the price of {model.name} is not known. "
                "Give its price in the settings, or limit the run with --max-tokens."
            )
            raise LimitReached(StopResult("max_budget", text), self)
        if self.max_usd is not None and self.usd >= self.max_usd:
            text = f"Stopped after ${self.usd:.4f}; the limit is ${self.max_usd:g} (--max-budget-usd)."
            raise LimitReached(StopResult("max_budget", text), self)

    @contextmanager
    def track_call(self) -> Iterator[None]:
        """Count a call as in progress while the block runs."""
        self.in_flight += 1
        try:
            with self.parent.track_call() if self.parent else nullcontext():
                yield
        finally:
            self.in_flight -= 1

    def charge(self, reply: ModelReplied) -> None:
        if reply.purpose != ABANDONED:
            self.turns += 1
        self.tokens += reply.usage.total
        self.usd += reply.cost or 0.0
        if self.parent:
            self.parent.charge(reply)


class MeteredModel(Struct, frozen=True):
    """A model whose calls are checked against a budget, charged to it, and recorded in the log."""

    model: Model
    budget: Budget
    log: EventLog

    async def ask(self, request: Request) -> ModelReplied:
        self.budget.check_limits(self.model.info)
        started = time.monotonic()

        def emit(progress: Progress) -> None:
            nonlocal started
            if isinstance(progress, AbandonedAttempt):
                self._record_abandoned(progress, round(time.monotonic() - started, 3))
                started = time.monotonic()
                return
            if isinstance(progress, Retrying):
                self.budget.check_limits(self.model.info, is_retry=True)  # raising ends the call
            # Side calls, such as summaries, are not streamed to the user.
            if request.purpose == "work" or not isinstance(progress, TextDelta | ThinkingDelta):
                self.log.emit(progress)

        with self.budget.track_call():
            reply = await self.model.reply(request, emit)
        return self._record(request, reply, started)

    async def samples(self, request: Request, count: int) -> list[Sample]:
        """Get `count` replies in one call, or a single reply from a model that is not a `BatchModel`."""
        model = batch_model(self.model)
        if model is None:
            replied = await self.ask(request)
            return [Sample(replied.message.text, replied.stop)]
        self.budget.check_limits(self.model.info)
        started = time.monotonic()
        with self.budget.track_call():
            samples, usage = await model.samples(request, count, self._emit_without_bars)
        texts = dict.fromkeys(sample.text for sample in samples)
        message = Message("assistant", (Text("\n\n".join(texts)),))
        self._record(request, ModelReply(message, "end", usage), started)
        return samples

    async def likelihoods(self, request: Request, continuations: Sequence[str]) -> list[float] | None:
        """Score texts that could follow the prefill, in one call. None if the model is not a `BatchModel`.

        The scores are log-probabilities that can be compared only with each other.
        """
        model = batch_model(self.model)
        if model is None:
            return None
        self.budget.check_limits(self.model.info)
        started = time.monotonic()
        with self.budget.track_call():
            scores, usage = await model.likelihoods(request, continuations, self._emit_without_bars)
        self._record(request, ModelReply(Message("assistant", ()), "end", usage), started)
        return scores

    def _emit_without_bars(self, progress: Progress) -> None:
        """These calls are many and short, so a progress bar for each would bury the results."""
        if not isinstance(progress, Working) or not progress.total:
            self.log.emit(progress)

    def _record(self, request: Request, reply: ModelReply, started: float) -> ModelReplied:
        seconds = round(time.monotonic() - started, 3)
        info = reply.replied_by or self.model.info  # a fallback may have taken over
        cost = info.price.cost(reply.usage) if reply.cost is None and info.price else reply.cost
        replied = ModelReplied(
            reply.message, reply.stop, reply.usage, info.name, request.purpose, seconds, cost
        )
        self.budget.charge(replied)
        return self.log.record(replied)

    def _record_abandoned(self, attempt: AbandonedAttempt, seconds: float) -> None:
        empty = Message("assistant", ())
        replied = ModelReplied(empty, "end", attempt.usage, attempt.model, ABANDONED, seconds, attempt.cost)
        self.budget.charge(replied)
        self.log.record(replied)
