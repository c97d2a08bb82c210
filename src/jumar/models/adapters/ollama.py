"""Ollama's own chat API, the only one of its formats that takes a context size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Image, Message, Thinking, ToolResult
from jumar.models.adapters.base import (
    function_tool,
    join_url,
    result_text,
    with_messages,
    with_prefill,
    with_system,
)
from jumar.models.adapters.ollama_stream import OllamaReader
from jumar.models.adapters.quirks import Quirks
from jumar.models.endpoint import Endpoint


class OllamaWire:
    def __init__(self, endpoint: Endpoint, model: str, dialect: Quirks) -> None:
        self.url = join_url(endpoint.url, "/api/chat")
        self._model = model
        self._dialect = dialect

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        items = [_assistant(message)] if message.role == "assistant" else list(_user(message, tools))
        return msgspec.json.encode(items)[1:-1]

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        dialect = self._dialect
        options: dict[str, Any] = {"num_ctx": dialect.window, "num_predict": max_tokens}
        if request.temperature is not None:
            options["temperature"] = request.temperature
        if request.stop:
            options["stop"] = request.stop
        fields: dict[str, Any] = {"model": self._model, "stream": True, "options": options}
        # Otherwise what does not fit is dropped without a word. Older servers ignore these two.
        fields |= {"truncate": False, "shift": False}
        if dialect.effort and dialect.thinking is not False:
            fields["think"] = "high" if dialect.effort in ("xhigh", "max") else dialect.effort
        elif dialect.thinking is not None:
            fields["think"] = dialect.thinking
        if request.schema is not None and dialect.schema:
            fields["format"] = request.schema
        if request.tools:
            fields["tools"] = [function_tool(tool) for tool in request.tools]
        if request.prefill:
            fields |= dialect.prefill or {}
        return with_messages(fields, with_system(request, with_prefill(request, messages)))

    def reader(self) -> OllamaReader:
        return OllamaReader()


def _assistant(message: Message) -> dict[str, Any]:
    item: dict[str, Any] = {"role": "assistant", "content": message.text}
    if thought := "".join(part.text for part in message.parts if isinstance(part, Thinking)):
        item["thinking"] = thought
    if message.calls:
        item["tool_calls"] = [
            {"function": {"name": call.name, "arguments": call.arguments}} for call in message.calls
        ]
    return item


def _user(message: Message, tools: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    images = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_name": tools.get(part.call_id, ""), "content": result_text(part)}
            images += [image.base64 for image in part.images]
        elif isinstance(part, Image):
            images.append(part.base64)
    if images:
        yield {"role": "user", "content": message.text or "(image)", "images": images}
    elif message.text:
        yield {"role": "user", "content": message.text}
