"""Messages as plain text: for a summary, for a digest and for the archive."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from jumar.context.compaction.cutting import excerpt
from jumar.core.conversation import REQUESTS
from jumar.core.tokens import text_tokens
from jumar.core.types.messages import Message, Text, ToolCall, ToolResult
from jumar.util.text import replace_surrogates, shorten


def transcript(messages: Sequence[Message], labels: Mapping[str, str], cap: int | None = None) -> list[str]:
    """An entry for each thing said or done. Tool output gets `cap` tokens, and words four times that."""

    def cut(text: str, weight: int = 1) -> str:
        return text if cap is None else excerpt(text, cap * weight)

    entries = []
    for role, part, result in _steps(messages):
        if isinstance(part, ToolCall):
            outcome = "Error" if result.is_error else "Result"
            entries.append(f"Agent called {cut(_call(part))}\n{outcome}: {cut(result.text)}")
        elif role == "assistant":
            entries.append(f"Agent: {cut(part.text, 4)}")
        elif (label := labels[part.text]) == REQUESTS:
            entries.append(f"User: {cut(part.text, 4)}")
        elif label != "summary" or cap is None:  # a summariser is given that one whole
            entries.append(f"Harness ({label}): {cut(part.text, 4 if label == 'digest' else 1)}")
    return entries


def digest(messages: Sequence[Message], labels: Mapping[str, str], tokens: int) -> str:
    """A line for each of the latest things that the agent said and did."""
    lines = []
    for role, part, result in _steps(messages):
        if isinstance(part, ToolCall):
            outcome = "failed: " * result.is_error + _line(result.text, 100)
            lines.append(f"- {_line(_call(part), 140)} -> {outcome}")
        elif role == "assistant":
            lines.append(f"- You said: {_line(part.text, 300)}")
        elif labels[part.text] == "digest":
            lines += [line for line in part.text.split("\n") if line.startswith("- ")]
    return "\n".join(latest(lines, tokens))


def latest(texts: Sequence[str], tokens: int) -> list[str]:
    """As many from the end as fit."""
    start = len(texts)
    while start and (tokens := tokens - text_tokens(texts[start - 1]) - 1) >= 0:
        start -= 1
    return list(texts[start:])


def _steps(messages: Sequence[Message]) -> Iterator[tuple[str, Text | ToolCall, ToolResult]]:
    parts = [(message.role, part) for message in messages for part in message.parts]
    results = {part.call_id: part for _, part in parts if isinstance(part, ToolResult)}
    for role, part in parts:
        if isinstance(part, Text | ToolCall):
            yield role, part, results[part.id] if isinstance(part, ToolCall) else ToolResult("", "")


def _call(call: ToolCall) -> str:
    return f"{call.name} {msgspec.json.encode(replace_surrogates(call.arguments)).decode()}"


def _line(text: str, limit: int) -> str:
    return shorten(" ".join(text[: 4 * limit].split()), limit)
