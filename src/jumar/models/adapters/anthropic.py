"""Requests in Anthropic's Messages format."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.messages import Image, Message, Part, Text, Thinking, ToolCall, ToolResult
from jumar.models.adapters.anthropic_stream import AnthropicReader
from jumar.models.adapters.base import join_url, with_messages
from jumar.models.adapters.quirks import Quirks
from jumar.models.endpoint import Endpoint
from jumar.models.schemas import closed

_LEAST_BUDGET = 1_024


class AnthropicWire:
    def __init__(self, endpoint: Endpoint, model: str, dialect: Quirks) -> None:
        self.url = join_url(endpoint.url, "/v1/messages")
        self._model = model
        self._hosted = endpoint.hosted
        self._dialect = dialect

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        return msgspec.json.encode(
            {"role": message.role, "content": [_block(part) for part in message.parts]}
        )

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        # The API takes no temperature.
        fields: dict[str, Any] = {"model": self._model, "max_tokens": max_tokens, "stream": True}
        if thinking := self._thinking(max_tokens):
            fields["thinking"] = thinking
        if output := self._output(request):
            fields["output_config"] = output
        if request.stop:
            fields["stop_sequences"] = request.stop
        if request.tools:
            fields["tools"] = [self._tool(tool) for tool in request.tools]
        if request.system.strip():
            fields["system"] = [
                {"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}
            ]
        # A marker looks back only some 20 blocks for a cache entry, so the last request's end keeps one.
        marked = list(messages)
        for at in (-1, -3):
            if len(marked) >= -at:
                marked[at] = marked[at].removesuffix(b"}]}") + b',"cache_control":{"type":"ephemeral"}}]}'
        return with_messages(fields, marked)

    def reader(self) -> AnthropicReader:
        return AnthropicReader()

    def _thinking(self, max_tokens: int) -> dict[str, Any] | None:
        dialect = self._dialect
        if dialect.thinking is False:
            return {"type": dialect.least_thinking}
        if dialect.reasoning == "levels":
            return (
                {"type": "adaptive", "display": "summarized"} if dialect.summaries else {"type": "adaptive"}
            )
        # The budget is a part of max_tokens, and must leave room for the reply.
        if dialect.budget and max_tokens >= 2 * _LEAST_BUDGET:
            budget = min(max(dialect.budget, _LEAST_BUDGET), max_tokens - _LEAST_BUDGET)
            return {"type": "enabled", "budget_tokens": budget}
        return None

    def _output(self, request: Request) -> dict[str, Any]:
        dialect = self._dialect
        config: dict[str, Any] = {}
        if dialect.effort and dialect.reasoning == "levels":
            config["effort"] = dialect.effort
        if request.schema is not None and dialect.schema and (schema := closed(request.schema)):
            config["format"] = {"type": "json_schema", "schema": schema}
        return config

    def _tool(self, tool: ToolSpec) -> dict[str, Any]:
        # Otherwise a long argument is held back until it is whole, which looks like a stall.
        eager = {"eager_input_streaming": True} if self._hosted else {}
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters, **eager}


def _block(part: Part) -> dict[str, Any]:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            return {
                "type": "image",
                "source": {"type": "base64", "media_type": part.media_type, "data": part.base64},
            }
        case Thinking():
            opaque = part.opaque or {}
            if "data" in opaque:
                return {"type": "redacted_thinking", **opaque}
            return {"type": "thinking", "thinking": part.text, **opaque}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            content = [_block(Text(part.text)), *map(_block, part.images)] if part.images else part.text
            failed = {"is_error": True} if part.is_error else {}
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": content, **failed}
