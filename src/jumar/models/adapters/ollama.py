"""The adapter for Ollama's native chat API, the only one of its APIs that takes a context size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolResult
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.base import Adapter, ReplyDraft, ReplyReader, StreamToken, chat_body, result_text
from jumar.models.adapters.tool_calls import CallDraft, join_deltas
from jumar.models.failures import from_event
from jumar.models.json_parsing import load_event, usage_of
from jumar.models.sse import LineSplitter

_COUNTS = ("prompt_eval_count", "eval_count", "prompt_eval_cached_count")


class OllamaAdapter(Adapter):
    path = "/api/chat"

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        items = [_assistant(message)] if message.role == "assistant" else list(_user(message, tools))
        return msgspec.json.encode(items)[1:-1]

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        quirks = self.quirks
        options: dict[str, Any] = {"num_ctx": quirks.window, "num_predict": max_tokens}
        if request.temperature is not None:
            options["temperature"] = request.temperature
        if request.stop:
            options["stop"] = request.stop
        fields: dict[str, Any] = {"model": self.model, "stream": True, "options": options}
        # Otherwise what does not fit is dropped silently. Older servers ignore these two.
        fields |= {"truncate": False, "shift": False}
        if quirks.effort and quirks.thinking is not False:
            fields["think"] = "high" if quirks.effort in ("xhigh", "max") else quirks.effort
        elif quirks.thinking is not None:
            fields["think"] = quirks.thinking
        if request.schema is not None and quirks.schema:
            fields["format"] = request.schema
        return chat_body(fields, request, messages, quirks)


def _assistant(message: Message) -> dict[str, Any]:
    item: dict[str, Any] = {"role": "assistant", "content": message.text}
    if thought := "".join(part.text for part in message.parts if isinstance(part, Thinking)):
        item["thinking"] = thought
    if message.calls:
        functions = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
        item["tool_calls"] = [{"function": function} for function in functions]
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


class OllamaReader(ReplyReader):
    def __init__(self) -> None:
        self.splitter = LineSplitter()
        self._text: list[str] = []
        self._thought: list[str] = []
        self._calls: list[CallDraft] = []

    def read(self, event: bytes) -> Iterator[StreamToken]:
        data = load_event(event)
        if data.get("error"):
            raise from_event(data)
        message = data.get("message") or {}
        if thought := message.get("thinking"):
            self._thought.append(str(thought))
            yield ThinkingDelta(str(thought))
        if text := message.get("content"):
            self._text.append(str(text))
            yield TextDelta(str(text))
        for call in message.get("tool_calls") or ():
            self._calls.append(CallDraft(str(call.get("id") or ""), str(call["function"].get("name") or "")))
            self._calls[-1].add(call["function"].get("arguments"))
            yield None
        if data.get("done"):
            self.stop = "length" if data.get("done_reason") == "length" else "end"
            self.usage = usage_of(*map(data.get, _COUNTS))
            self.complete = self.closed = True

    def draft(self) -> ReplyDraft:
        draft = ReplyDraft([Text(join_deltas(self._text)), *self._calls], self.stop, self.usage)
        if self._thought:
            draft.parts.insert(0, Thinking(join_deltas(self._thought), {}))  # unsigned, but it is sent back
        return draft
