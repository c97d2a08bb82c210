"""Measures how full the context window is, and what fills it.

Sizes are jumar's estimates, except "real" ones, which are scaled to match the server's count.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from jumar.core.conversation import REQUESTS_LABEL, Conversation
from jumar.core.protocols.model import ModelInfo, Request, ToolSpec
from jumar.core.tokens import BYTES_PER_TOKEN, part_tokens, preamble_tokens, text_tokens
from jumar.core.types.messages import Image, Text, Thinking, ToolCall, ToolResult

MAX_SCALE = 4.0  # a token for every byte
_SAFETY_MARGIN = 1.3  # the margin that adapters use when they compute a reply's maximum length
_MIN_SOFT_LIMIT = 400


class WindowMeasurement(Struct, frozen=True):
    """The size of the next request, compared with the model's context window."""

    window: int
    reserve: int
    """Real tokens reserved for the reply."""
    fixed: int
    """The size of the system prompt and the tools."""
    messages: int
    scale: float
    """Real tokens per estimated token."""
    unexplained: int
    """Real tokens that the server counted beyond what `scale` accounts for."""
    corrected: bool = False
    """An overflow has just shown the window to be smaller than was assumed."""

    @property
    def used(self) -> int:
        return self.real(self.messages) + self.unexplained

    def real(self, messages: int) -> int:
        """Return the real size of a request whose messages have this estimated size."""
        return round((self.fixed + messages) * self.scale)

    @property
    def hard_limit(self) -> int:
        """The size of messages beyond which no useful reply is possible."""
        return int((self.window - self.reserve // 2) / self.scale) - self.fixed

    @property
    def soft_limit(self) -> int:
        """The size of messages at which compaction begins."""
        safe = int((self.window - self.reserve) / max(self.scale, _SAFETY_MARGIN)) - self.fixed
        return max(safe, self.hard_limit // 2, _MIN_SOFT_LIMIT)

    @property
    def full(self) -> bool:
        return self.messages + self.unexplained / self.scale > min(self.soft_limit, self.hard_limit)


def measure_window(conversation: Conversation, fixed: int, model: ModelInfo) -> WindowMeasurement:
    measurement = conversation.measurement
    scale = 1.0
    unexplained = 0
    if measurement.model == model.name:
        # Ignore a count below the estimate: some servers omit cached or truncated tokens.
        estimated = max(1, fixed + measurement.estimated)
        scale = min(max(measurement.reported / estimated, 1.0), MAX_SCALE)
        unexplained = max(0, measurement.reported - round(estimated * scale)) if measurement.current else 0
    window = context_window(conversation, model)
    reserve = min(model.max_output_tokens, window // 8)
    return WindowMeasurement(window, reserve, fixed, conversation.tokens, scale, unexplained)


def context_window(conversation: Conversation, model: ModelInfo) -> int:
    """Return the model's context window, as corrected by any overflows."""
    return min(model.context_window, conversation.corrected_windows.get(model.name, model.context_window))


def fixed_tokens(system: str, tools: Sequence[ToolSpec]) -> int:
    return preamble_tokens(Request(system, (), tools))


def used_tokens(system: str, tools: Sequence[ToolSpec], conversation: Conversation, model: ModelInfo) -> int:
    """Return the size of the next request, without scanning the messages."""
    return measure_window(conversation, fixed_tokens(system, tools), model).used


class PromptSection(NamedTuple):
    """A labelled part of the system prompt."""

    label: str
    text: str
    source: str = ""


class WindowShare(Struct, frozen=True):
    """The tokens that one kind of content takes up, and where it came from."""

    label: str
    tokens: int
    source: str


def window_breakdown(
    system: Iterable[PromptSection], tools: Sequence[ToolSpec], conversation: Conversation
) -> list[WindowShare]:
    """Estimate what fills the window, in request order."""
    sizes: Counter[tuple[str, str]] = Counter()
    for label, text, source in system:
        sizes[label, source] += text_tokens(text)
    for tool in tools:
        server = tool.name.split("__")[1] if tool.name.startswith("mcp__") else ""
        size = len(msgspec.json.encode(tool)) // BYTES_PER_TOKEN
        sizes["tools", f"MCP server {server}" if server else "jumar"] += size
    for label, source, size in _message_shares(conversation):
        sizes[label, source] += size
    return [WindowShare(label, size, source) for (label, source), size in sizes.items() if size]


def _message_shares(conversation: Conversation) -> Iterator[tuple[str, str, int]]:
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
                    source = {REQUESTS_LABEL: "the user", "summary": "the model"}.get(label, "jumar")
            yield label, source, part_tokens(part)
