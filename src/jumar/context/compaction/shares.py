"""What fills the window, and where each part came from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from jumar.core.conversation import Conversation
from jumar.core.protocols.model import ToolSpec
from jumar.core.tokens import BYTES_PER_TOKEN, part_tokens, text_tokens
from jumar.core.types.messages import Image, Text, Thinking, ToolCall, ToolResult


class Section(NamedTuple):
    """A piece of the system prompt."""

    label: str
    text: str
    source: str = ""


class WindowShare(Struct, frozen=True):
    label: str
    tokens: int
    source: str


def breakdown(
    system: Iterable[tuple[str, str] | tuple[str, str, str]],
    tools: Sequence[ToolSpec],
    conversation: Conversation,
) -> list[WindowShare]:
    """Estimates, in the order of the request. `system` holds `Section`s, or tuples like them."""
    sizes: Counter[tuple[str, str]] = Counter()
    for label, text, source in (Section(*section) for section in system):
        sizes[label, source] += text_tokens(text)
    for tool in tools:
        server = tool.name.split("__")[1] if tool.name.startswith("mcp__") else ""
        size = len(msgspec.json.encode(tool)) // BYTES_PER_TOKEN
        sizes["tools", f"MCP server {server}" if server else "jumar"] += size
    for label, source, size in _parts(conversation):
        sizes[label, source] += size
    return [WindowShare(label, size, source) for (label, source), size in sizes.items() if size]


def _parts(conversation: Conversation) -> Iterator[tuple[str, str, int]]:
    names: dict[str, str] = {}
    for message in conversation.messages():
        names |= {call.id: call.name for call in message.calls}
        for part in message.parts:
            match part:
                case ToolResult():
                    label, source = "tool results", names[part.call_id]
                case ToolCall():
                    label, source = "tool calls", "the model"
                case Thinking():
                    label, source = "reasoning", "the model"
                case Image():
                    label, source = "images", "the user"
                case Text() if message.role == "assistant":
                    label, source = "replies", "the model"
                case Text():
                    label = conversation.labels[part.text]
                    source = {"requests": "the user", "summary": "the model"}.get(label, "jumar")
            yield label, source, part_tokens(part)
