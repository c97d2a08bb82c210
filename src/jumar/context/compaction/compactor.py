"""Asks the model for an agent's next step, and first makes room for it if need be."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jumar.context.compaction.gauge import MOST_SCALE, Gauge, context_window, fixed_tokens, read_gauge
from jumar.context.compaction.shares import breakdown
from jumar.core.budget import MeteredModel
from jumar.core.conversation import Conversation
from jumar.core.events import Compacted, ModelReplied
from jumar.core.log import EventLog
from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.progress import WarningMessage
from jumar.util.errors import ModelError
from jumar.util.large_output import OutputStore

if TYPE_CHECKING:
    from jumar.context.compaction.steps import Step, Steps

_SHRINK = (1, 4)  # after each overflow of one step, the scope is the messages divided by this
_SMALLEST_GUESS = 8_192
_SHARES_SHOWN = 6


class Compactor:
    """It keeps nothing of its own: all that must last is in `Compacted` events."""

    def __init__(
        self,
        system: str,
        tools: Sequence[ToolSpec],
        conversation: Conversation,
        model: MeteredModel,
        log: EventLog,
        outputs: OutputStore,
        *,
        automatic: bool = True,
        before: Callable[[str, str], Awaitable[bool]] | None = None,
        after: Callable[[str, Compacted], Awaitable[None]] | None = None,
    ) -> None:
        """Both stand around a summary, and get its trigger. `before` gets the focus too, and may refuse."""
        self._system = system
        self._tools = tools
        self._fixed = fixed_tokens(system, tools)
        self._conversation = conversation
        self._model = model
        self._log = log
        self._outputs = outputs
        self._automatic = automatic
        self._before, self._after = before, after

    @property
    def used_tokens(self) -> int:
        return self._gauge().used

    async def ask(self) -> ModelReplied:
        if self._automatic and (gauge := self._gauge()).full:
            await self._make_room(gauge)
        tries = iter(_SHRINK if self._automatic else ())
        while True:
            assumed = context_window(self._conversation, info := self._model.model.info)
            try:
                reply = await self._model.ask(
                    Request(self._system, self._conversation.messages(), self._tools)
                )
            except ModelError as error:
                if error.kind != "overflow":
                    raise
                if self._model.model.info.name != info.name:  # a fallback took over, with its own window
                    return await self.ask()
                gauge, divisor = self._corrected(assumed, error.window), next(tries, 0)
                if not divisor or not await self._shrink(gauge, divisor):
                    raise self._no_room(gauge, f"{error}\n") from None
            else:
                if not self._log.agent:  # subagents share the outputs, but not the window
                    self._outputs.fit(self._gauge().window)
                return reply

    async def compact(self, focus: str = "") -> Compacted | None:
        """None, with all as it was, when there is nothing to summarise or no summary came."""
        if len(self._conversation.messages()) < 2:
            return None
        gauge = self._gauge()
        return await self._replace(gauge, self._steps(gauge), "manual", focus)

    def _gauge(self) -> Gauge:
        return read_gauge(self._conversation, self._fixed, self._model.model.info)

    def _steps(self, gauge: Gauge, divisor: int = 1) -> "Steps":
        from jumar.context.compaction.steps import Steps

        return Steps(
            self._conversation, self._outputs, gauge.room, min(gauge.room, gauge.messages) // divisor
        )

    async def _make_room(self, gauge: Gauge) -> None:
        # A request that only just fits is seen whole at least once.
        if gauge.most > 0 and (len(self._conversation.messages()) > 1 or gauge.messages > gauge.most):
            await self._shrink(gauge)
        if self._conversation.tokens > gauge.most:
            raise self._no_room(gauge)

    async def _shrink(self, gauge: Gauge, divisor: int = 0) -> bool:
        """Take the cheapest step that is enough. A `divisor` means that the server has refused."""
        steps = self._steps(gauge, divisor or 1)
        if filed := bool((step := steps.filed()).event.results):
            self._record(step, steps, gauge)
            # This cut only what was never sent, so the cache holds and just fitting is enough.
            if self._conversation.tokens <= (steps.goal if divisor else steps.scope):
                return True
        if (step := steps.masked()).event.results and steps.size_after(step) <= steps.goal:
            self._record(step, steps, gauge)
            return True
        return bool(await self._replace(gauge, steps, "auto", insist=bool(divisor) and not filed)) or filed

    async def _replace(
        self, gauge: Gauge, steps: "Steps", trigger: str, focus: str = "", *, insist: bool = True
    ) -> Compacted | None:
        from jumar.context.compaction.summary import NoSummary, summarise

        if self._before and not await self._before(trigger, focus):
            return None
        count = len(self._conversation.messages())
        dropped = count if (point := steps.cut_point()) == 1 and insist else point
        summary = ""
        try:
            if dropped > 1:
                summary = await summarise(self._model, gauge, self._conversation, dropped, steps.notes, focus)
        except NoSummary as why:
            outcome = (
                "Nothing was compacted" if trigger == "manual" else "A list of the latest steps stands in"
            )
            self._log.show(WarningMessage(f"No summary: {why}. {outcome}."))
            if trigger == "manual":
                return None
        if dropped == count:
            dropped = len(self._conversation.messages())  # the user may have spoken meanwhile
        step = steps.replaced(dropped, summary)
        if dropped == 1 and steps.size_after(step) >= self._conversation.tokens:
            return None
        event = self._record(step, steps, gauge)
        if self._after:
            await self._after(trigger, event)
        return event

    def _record(self, step: "Step", steps: "Steps", gauge: Gauge) -> Compacted:
        path, info = step.archive.path, self._model.model.info
        try:
            step.archive.write()
        except OSError as error:
            self._log.show(
                WarningMessage(f"{path} could not be written ({error.strerror}). The journal has it all.")
            )
        if step.cut_pinned:
            self._log.show(
                WarningMessage(f"Some pinned text is too long for the window and was cut. See {path}.")
            )
        before, after = gauge.real(self._conversation.tokens), gauge.real(steps.size_after(step))
        event = replace(step.event, before=before, after=after)
        if gauge.corrected and self._conversation.windows.get(info.name) != gauge.window:
            event = replace(event, model=info.name, window=gauge.window)
            self._log.show(
                WarningMessage(f"{info.name} overflowed, so its window is taken as {gauge.window:,} tokens.")
            )
        return self._log.record(event)

    def _corrected(self, assumed: int, stated: int | None) -> Gauge:
        """The request did not fit, so either the window is smaller or our estimate is too low."""
        gauge = self._gauge()  # the adapter may have changed the window too, but only for this process
        guess = max(gauge.used * 9 // 10, 2 * gauge.real(0), _SMALLEST_GUESS)
        window = min(gauge.window, stated or guess)
        scale = min(max(gauge.scale, (stated or 0) / (gauge.fixed + gauge.messages)), MOST_SCALE)
        reserve = min(gauge.reserve, window // 8)
        return replace(gauge, window=window, reserve=reserve, scale=scale, corrected=window < assumed)

    def _no_room(self, gauge: Gauge, refusal: str = "") -> ModelError:
        shares = breakdown(
            [("system prompt and instructions", self._system)], self._tools, self._conversation
        )
        largest = sorted(shares, key=lambda share: -share.tokens)[:_SHARES_SHOWN]
        rows = [f"{one.tokens:>9,}  {one.label}{f' ({one.source})' * bool(one.source)}" for one in largest]
        fix = "Shorten the instruction files, load fewer tools, or choose a model with a larger window."
        if not self._automatic:
            fix = "Automatic compaction is off. Run /compact, or turn it on."
        opening = (
            f"{refusal}There is no room for a reply in the window of {gauge.window:,} tokens. It holds about:"
        )
        return ModelError("overflow", "\n".join([opening, *rows, fix]))
