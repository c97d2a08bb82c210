"""Requests in OpenAI's Chat Completions format, which many other servers speak."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolCall, ToolResult
from jumar.models.adapters.base import (
    data_url,
    function_tool,
    join_url,
    result_text,
    with_messages,
    with_prefill,
    with_system,
)
from jumar.models.adapters.chat_stream import ChatReader
from jumar.models.adapters.quirks import Quirks
from jumar.models.endpoint import Endpoint
from jumar.models.schemas import Schema, openai_format


class ChatWire:
    def __init__(self, endpoint: Endpoint, model: str, dialect: Quirks) -> None:
        self.url = join_url(endpoint.url, "/chat/completions")
        self._model = model
        self._dialect = dialect

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        if message.role == "assistant":
            return msgspec.json.encode({**self._dialect.with_every_reply, **_assistant(message)})
        return msgspec.json.encode(list(self._user(message)))[1:-1]

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        dialect = self._dialect
        fields: dict[str, Any] = {"model": self._model, dialect.limit_field: max_tokens, "stream": True}
        if dialect.stream_options:
            fields["stream_options"] = {"include_usage": True}
        fields |= self._thinking()
        for beginning, more in dialect.by_model.items():
            fields |= more if self._model.startswith(beginning) else {}
        if dialect.temperature and request.temperature is not None:
            fields["temperature"] = request.temperature
        if dialect.stop and request.stop:
            fields["stop"] = request.stop
        if request.schema is not None and (form := self._format(request.schema)):
            fields["response_format"] = form
        if request.tools:
            fields["tools"] = [function_tool(tool) for tool in request.tools]
        if request.prefill:
            fields |= dialect.prefill or {}
        return with_messages(fields, with_system(request, with_prefill(request, messages)))

    def reader(self) -> ChatReader:
        return ChatReader()

    def _thinking(self) -> Mapping[str, Any]:
        dialect = self._dialect
        if dialect.thinking is False:
            return dialect.thinking_off
        fields = dict(dialect.thinking_on if dialect.thinking else {})
        if dialect.effort and dialect.effort_in_object:
            fields["reasoning"] = {"effort": dialect.effort}
        elif dialect.effort:
            fields["reasoning_effort"] = dialect.effort
        return fields

    def _format(self, schema: Schema) -> dict[str, Any] | None:
        if not self._dialect.schema or not (form := openai_format(schema)):
            return None
        if self._dialect.schema == "json_object":
            return {"type": "json_object"}
        return {"type": "json_schema", "json_schema": form}

    def _user(self, message: Message) -> Iterator[dict[str, Any]]:
        results = [part for part in message.parts if isinstance(part, ToolResult)]
        # A tool's message holds only text, so its images follow in the user's.
        rest: list[Text | Image] = []
        for result in results:
            if result.images:
                rest += [Text(f"From the result of call {result.call_id}:"), *result.images]
        rest += [part for part in message.parts if isinstance(part, Text | Image)]
        texts = [result_text(result) for result in results]
        if results and rest and not self._dialect.user_after_tool:
            said = [part.text if isinstance(part, Text) else "[An image is left out.]" for part in rest]
            texts[-1] = "\n\n".join([texts[-1], "[End of the result. The user adds:]", *said])
            rest = []
        for result, text in zip(results, texts, strict=True):
            yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
        if any(isinstance(part, Image) for part in rest):
            yield {"role": "user", "content": [_content(part) for part in rest]}
        elif rest:
            yield {"role": "user", "content": message.text}


def _assistant(message: Message) -> dict[str, Any]:
    item: dict[str, Any] = {"role": "assistant", "content": message.text or None}
    for part in message.parts:
        if isinstance(part, Thinking):
            item |= part.opaque or {}
    if message.calls:
        item["tool_calls"] = [_call(call) for call in message.calls]
    return item


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function, **(call.opaque or {})}


def _content(part: Text | Image) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}
