"""Has a model summarise messages, in pieces if they are more than its window holds."""

from collections.abc import Sequence
from pathlib import Path

from jumar.context.compaction.cutting import as_data, excerpt
from jumar.context.compaction.gauge import Gauge
from jumar.context.compaction.transcript import latest, transcript
from jumar.core.budget import MeteredModel
from jumar.core.conversation import Conversation
from jumar.core.protocols.model import Request
from jumar.core.tokens import text_tokens
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import WarningMessage, Working
from jumar.util.errors import ModelError
from jumar.util.text import pluralize

_MOST_PIECES = 4
_OUTPUT_CAPS = (1_000, 400, 150, 50)
# The work itself would fail next, and a digest would have cost the details for nothing.
_HOPELESS = ("auth", "billing", "network")


class NoSummary(Exception):
    """Its message says why."""


async def summarise(
    model: MeteredModel, gauge: Gauge, conversation: Conversation, count: int, tokens: int, focus: str
) -> str:
    """A summary of the first `count` messages in at most `tokens`, which takes in the last summary."""
    system = (Path(__file__).parent.parent / "prompts/compact.md").read_text(encoding="utf-8")
    order = f"Write the notes now, in at most {tokens // 2} words."
    if focus.strip():
        order += f" The user asks you to dwell on this: {excerpt(focus.strip(), gauge.window // 16)}"
    # Reasoning counts against the reply, so it gets far more than the notes need. A small model would ramble.
    info = model.model.info
    reply_tokens = min(info.max_output_tokens, 2 * tokens if info.small else gauge.window // 4)
    size = int((gauge.window - reply_tokens) / max(gauge.scale, 1.5)) - text_tokens(system + order) - tokens
    if size < 100:
        raise NoSummary("the window is too small to ask for one")
    messages = conversation.messages()[:count]
    for cap in _OUTPUT_CAPS:
        entries = [excerpt(entry, size - 1) for entry in transcript(messages, conversation.labels, cap)]
        if len(latest(entries, size)) == len(entries):
            break
    pieces = _pieces(entries, size)
    if skipped := len(entries) - sum(map(len, pieces)):
        model.log.show(WarningMessage(f"The summary leaves out the oldest {pluralize(skipped, 'step')}."))
    notes = excerpt(conversation.summary, tokens)
    for done, piece in enumerate(pieces):
        model.log.show(Working("Summarising the conversation", done, len(pieces)))
        earlier = f"Your notes on what came before:\n<notes>\n{as_data(notes)}\n</notes>\n\n" * bool(notes)
        steps = as_data("\n\n".join(piece))
        asked = Message("user", (Text(f"{earlier}<transcript>\n{steps}\n</transcript>\n\n{order}"),))
        request = Request(system, [asked], purpose="compaction", max_output_tokens=reply_tokens)
        notes = excerpt(await _ask(model, request), tokens)
    return notes


def _pieces(entries: Sequence[str], size: int) -> list[list[str]]:
    pieces: list[list[str]] = []
    while entries and len(pieces) < _MOST_PIECES:
        pieces.insert(0, latest(entries, size))
        entries = entries[: -len(pieces[0])]
    return pieces


async def _ask(model: MeteredModel, request: Request) -> str:
    try:
        reply = await model.ask(request)
    except ModelError as error:
        if error.kind in _HOPELESS:
            raise
        raise NoSummary(str(error).rstrip(".")) from None
    if reply.stop in ("length", "refusal"):
        raise NoSummary("it was cut short" if reply.stop == "length" else "the model declined")
    if reply.message.calls or not (text := reply.message.text.strip()):
        raise NoSummary("the model wrote none")
    return text
