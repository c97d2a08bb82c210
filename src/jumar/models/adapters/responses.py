"""Requests in OpenAI's Responses format. Nothing is stored on the server, so each request is whole."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolCall, ToolResult
from jumar.models.adapters.base import data_url, join_url, result_text, with_messages
from jumar.models.adapters.quirks import Quirks
from jumar.models.adapters.responses_stream import ResponsesReader
from jumar.models.endpoint import Endpoint
from jumar.models.schemas import openai_format

_LEAST_OUTPUT = 16


class ResponsesWire:
    def __init__(self, endpoint: Endpoint, model: str, dialect: Quirks) -> None:
        self.url = join_url(endpoint.url, "/responses")
        self._model = model
        self._dialect = dialect

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        items = _assistant(message) if message.role == "assistant" else _user(message)
        return msgspec.json.encode(list(items))[1:-1]

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        dialect = self._dialect
        # The API takes no stop sequences.
        fields: dict[str, Any] = {
            "model": self._model,
            "max_output_tokens": max(max_tokens, _LEAST_OUTPUT),
            "stream": True,
            "store": False,
            # Requests with one key go to the same cache.
            "prompt_cache_key": hashlib.sha256(b"".join(messages[:1])).hexdigest()[:32],
        }
        reasoning = {"summary": "auto"} if dialect.reasoning == "levels" and dialect.summaries else {}
        if effort := "none" if dialect.thinking is False else dialect.effort:
            reasoning["effort"] = effort
        if reasoning:
            fields["reasoning"] = reasoning
        if reasoning or dialect.reasoning == "levels":
            fields["include"] = ["reasoning.encrypted_content"]
        elif dialect.temperature and request.temperature is not None:
            fields["temperature"] = request.temperature
        if request.schema is not None and dialect.schema and (form := openai_format(request.schema)):
            fields["text"] = {"format": {"type": "json_schema", **form}}
        if request.tools:
            fields["tools"] = [_tool(tool) for tool in request.tools]
        if request.system.strip():
            fields["instructions"] = request.system
        return with_messages(fields, messages, "input")

    def reader(self) -> ResponsesReader:
        return ResponsesReader()


def _assistant(message: Message) -> Iterator[dict[str, Any]]:
    # Items go without their ids, which would name what the server has not stored.
    phase: dict[str, Any] = {}
    for part in message.parts:
        match part:
            case Thinking(opaque=dict(item)) if "phase" in item:
                phase = item
            case Thinking(opaque=dict(item)):
                yield item
            case Text():
                yield {"type": "message", "role": "assistant", "content": part.text, **phase}
                phase = {}
            case ToolCall():
                arguments = msgspec.json.encode(part.arguments).decode()
                yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments}


def _user(message: Message) -> Iterator[dict[str, Any]]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            text = result_text(part)
            output = [_content(Text(text)), *map(_content, part.images)] if part.images else text
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}
    if said := [_content(part) for part in message.parts if isinstance(part, Text | Image)]:
        yield {"type": "message", "role": "user", "content": said}


def _content(part: Text | Image) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}


def _tool(tool: ToolSpec) -> dict[str, Any]:
    # Strict, the default here, would make the model fill in every optional argument.
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **described, "strict": False}
