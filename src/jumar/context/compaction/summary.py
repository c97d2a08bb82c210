"""Condenses messages: as a plain transcript, as a digest of steps, or as a model's summary in chunks."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from jumar.context.compaction.truncation import escape_tags, excerpt, last_that_fit
from jumar.context.compaction.window import WindowMeasurement
from jumar.context.prompt import load_prompt
from jumar.core.budget import MeteredModel
from jumar.core.conversation import REQUESTS_LABEL, Conversation
from jumar.core.protocols.model import Request
from jumar.core.tokens import text_tokens
from jumar.core.types.messages import Message, Text, ToolCall, ToolResult
from jumar.core.types.progress import WarningMessage, Working
from jumar.util.errors import ModelError
from jumar.util.text import pluralize, replace_surrogates, shorten

_MAX_CHUNKS = 4
_OUTPUT_CAPS = (1_000, 400, 150, 50)
# After these the next call would fail too, so falling back to a digest would lose details for nothing.
_FATAL_ERRORS = ("auth", "billing", "network")


class SummaryError(Exception):
    """No summary could be made. The message says why."""


async def summarise(
    model: MeteredModel,
    usage: WindowMeasurement,
    conversation: Conversation,
    count: int,
    tokens: int,
    focus: str,
) -> str:
    """Summarise the first `count` messages and the previous summary in at most `tokens`."""
    system = load_prompt("compact")
    instruction = f"Write the notes now, in at most {tokens // 2} words."
    if focus.strip():
        instruction += f" The user asks you to focus on this: {excerpt(focus.strip(), usage.window // 16)}"
    # Reasoning counts as output, so allow far more than the notes need, unless a small model would ramble.
    info = model.model.info
    reply_tokens = min(info.max_output_tokens, 2 * tokens if info.small else usage.window // 4)
    prompt_tokens = int((usage.window - reply_tokens) / max(usage.scale, 1.5))
    size = prompt_tokens - text_tokens(system + instruction) - tokens
    if size < 100:
        raise SummaryError("the window is too small to ask for one")
    messages = conversation.messages()[:count]
    for cap in _OUTPUT_CAPS:
        entries = [excerpt(entry, size - 1) for entry in transcript(messages, conversation.labels, cap)]
        if len(last_that_fit(entries, size)) == len(entries):
            break
    chunks = _split_into_chunks(entries, size)
    if skipped := len(entries) - sum(map(len, chunks)):
        model.log.emit(WarningMessage(f"The summary leaves out the oldest {pluralize(skipped, 'step')}."))
    notes = excerpt(conversation.summary, tokens)
    for done, chunk in enumerate(chunks):
        model.log.emit(Working("Summarising the conversation", done, len(chunks)))
        earlier = f"Your earlier notes:\n<notes>\n{escape_tags(notes)}\n</notes>\n\n" if notes else ""
        steps = escape_tags("\n\n".join(chunk))
        message = Message("user", (Text(f"{earlier}<transcript>\n{steps}\n</transcript>\n\n{instruction}"),))
        request = Request(system, [message], purpose="compaction", max_output_tokens=reply_tokens)
        notes = excerpt(await _ask(model, request), tokens)
    return notes


def _split_into_chunks(entries: Sequence[str], size: int) -> list[list[str]]:
    chunks: list[list[str]] = []
    while entries and len(chunks) < _MAX_CHUNKS:
        chunks.insert(0, last_that_fit(entries, size))
        entries = entries[: -len(chunks[0])]
    return chunks


async def _ask(model: MeteredModel, request: Request) -> str:
    try:
        reply = await model.ask(request)
    except ModelError as error:
        if error.kind in _FATAL_ERRORS:
            raise
        raise SummaryError(str(error).rstrip(".")) from None
    if reply.stop in ("length", "refusal"):
        raise SummaryError("it was cut short" if reply.stop == "length" else "the model declined")
    text = reply.message.text.strip()
    if reply.message.calls or not text:
        raise SummaryError("the model wrote none")
    return text


def transcript(messages: Sequence[Message], labels: Mapping[str, str], cap: int | None = None) -> list[str]:
    """Return an entry for each text and tool call. Output gets `cap` tokens, prose four times that."""

    def cut(text: str, weight: int = 1) -> str:
        return text if cap is None else excerpt(text, cap * weight)

    entries = []
    for role, part, result in _entries(messages):
        if isinstance(part, ToolCall):
            outcome = "Error" if result.is_error else "Result"
            entries.append(f"Agent called {cut(describe_call(part))}\n{outcome}: {cut(result.text)}")
        elif role == "assistant":
            entries.append(f"Agent: {cut(part.text, 4)}")
        elif labels[part.text] == REQUESTS_LABEL:
            entries.append(f"User: {cut(part.text, 4)}")
        elif labels[part.text] != "summary" or cap is None:  # the summariser gets the last summary separately
            label = labels[part.text]
            entries.append(f"Harness ({label}): {cut(part.text, 4 if label == 'digest' else 1)}")
    return entries


def digest(messages: Sequence[Message], labels: Mapping[str, str], tokens: int) -> str:
    """List what the agent last said and did, one line each. It needs no model call."""
    lines = []
    for role, part, result in _entries(messages):
        if isinstance(part, ToolCall):
            failed = "failed: " if result.is_error else ""
            call = _short_line(describe_call(part), 140)
            lines.append(f"- {call} -> {failed}{_short_line(result.text, 100)}")
        elif role == "assistant":
            lines.append(f"- You said: {_short_line(part.text, 300)}")
        elif labels[part.text] == "digest":
            lines += [line for line in part.text.split("\n") if line.startswith("- ")]
    return "\n".join(last_that_fit(lines, tokens))


def _entries(messages: Sequence[Message]) -> Iterator[tuple[str, Text | ToolCall, ToolResult]]:
    """Yield each text and call with its role. A call comes with its result, a text with an empty one."""
    parts = [(message.role, part) for message in messages for part in message.parts]
    results = {part.call_id: part for _, part in parts if isinstance(part, ToolResult)}
    for role, part in parts:
        if isinstance(part, Text | ToolCall):
            yield role, part, results[part.id] if isinstance(part, ToolCall) else ToolResult("", "")


def describe_call(call: ToolCall) -> str:
    return f"{call.name} {msgspec.json.encode(replace_surrogates(call.arguments)).decode()}"


def _short_line(text: str, limit: int) -> str:
    return shorten(" ".join(text[: 4 * limit].split()), limit)
