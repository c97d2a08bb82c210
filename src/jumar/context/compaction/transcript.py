"""Renders messages as plain text, to be summarised, listed in a digest or saved in a file."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from jumar.context.compaction.truncation import excerpt, last_that_fit
from jumar.core.conversation import REQUESTS_LABEL
from jumar.core.types.messages import Message, Text, ToolCall, ToolResult
from jumar.util.text import replace_surrogates, shorten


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
            lines.append(
                f"- {_short_line(describe_call(part), 140)} -> {failed}{_short_line(result.text, 100)}"
            )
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
