"""The agent loop: ask the model, run what it asks for, and go on until it answers without a call."""

from collections.abc import Awaitable, Callable, Sequence

from jumar.core import stuck
from jumar.core.budget import StopResult
from jumar.core.events import ModelReplied, Reminded, Steered
from jumar.core.gateway import Gateway
from jumar.core.journal_queries import Step
from jumar.core.log import EventLog
from jumar.core.protocols.tool import ToolOutput

Ask = Callable[[], Awaitable[ModelReplied]]
"""For the next step, with the conversation as the journal has it."""

FinishCheck = Callable[[str], Awaitable[Reminded | Steered | StopResult | None]]
"""Given the answer when the model wants to finish. A message sends it back to work."""

_MOST_NUDGES = 2
_EMPTY = "Your reply was empty. Go on with a tool call, or give your final answer."
_CUT = "Your reply was cut at the output limit. Go on from where it stopped, in smaller pieces."
_STUCK = (
    "You have made the same calls and got the same results several times, so another try will not differ. "
    "Change your approach, or stop and say what blocks you. If you go on repeating, the run will be ended."
)


async def run_loop(
    ask: Ask, gateway: Gateway, log: EventLog, review: FinishCheck, unfinished: Step | None = None
) -> StopResult:
    """A limit raises `LimitReached`, a provider's failure `ModelError`, and an open question `Pause`."""
    detector = stuck.StuckDetector()
    nudges = 0
    said = ""
    due = [unfinished.reply] if unfinished and not unfinished.reply.message.calls else []
    if unfinished and not due and (ending := _given_up(await gateway.resume(unfinished))):
        return ending
    while True:
        reply = due.pop() if due else await ask()
        calls, text = reply.message.calls, reply.message.text

        if reply.stop == "refusal":
            return StopResult("refusal", text.strip() or "The model declined to answer.")

        if calls:
            nudges, said = 0, ""
            outputs = await gateway.run(calls)
            if ending := _given_up(outputs):
                return ending
            repeats = detector.repeats(calls, outputs)
            if repeats >= stuck.STOP_AT:
                return StopResult("stuck", f"Stopped: the same calls gave the same results {repeats} times.")
            if repeats == stuck.WARN_AT:
                log.record(Reminded("stuck", _STUCK))
            continue

        said += text
        if (cut := reply.stop == "length") or not text.strip():
            nudges += 1
            if nudges > _MOST_NUDGES:
                fault = "cut at its output limit" if cut else "empty"
                return StopResult(
                    "empty_reply", f"Stopped: the model's reply was {fault} {nudges} times in a row."
                )
            log.record(Reminded("cut", _CUT) if cut else Reminded("empty", _EMPTY))
            continue

        if (word := await review(said)) is None or isinstance(word, StopResult):
            return word or StopResult("done", said.strip())
        nudges, said = 0, ""
        log.record(word)


def _given_up(outputs: Sequence[ToolOutput]) -> StopResult | None:
    return next((StopResult("gave_up", output.text) for output in outputs if output.gives_up), None)
