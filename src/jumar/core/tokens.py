"""Estimates token counts without a tokenizer, to fit a window and for servers that report none."""

import math

import msgspec

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Image, Message, Part, Text, Thinking, ToolCall, ToolResult
from jumar.util.text import replace_surrogates

BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1_600
_TOKENS_PER_PART = 4


def text_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return math.ceil(size / BYTES_PER_TOKEN)


def message_tokens(message: Message) -> int:
    return sum(map(part_tokens, message.parts))


def part_tokens(part: Part) -> int:
    return _TOKENS_PER_PART + _content_tokens(part)


def preamble_tokens(request: Request) -> int:
    """Estimate the size of the system prompt and the tool definitions."""
    return text_tokens(request.system) + len(msgspec.json.encode(request.tools)) // BYTES_PER_TOKEN


def _content_tokens(part: Part) -> int:
    match part:
        case Text() | Thinking():
            return text_tokens(part.text)
        case Image():
            return _TOKENS_PER_IMAGE
        case ToolCall():
            encoded = msgspec.json.encode(replace_surrogates([part.name, part.arguments]))
            return len(encoded) // BYTES_PER_TOKEN
        case ToolResult():
            return text_tokens(part.text) + _TOKENS_PER_IMAGE * len(part.images)
