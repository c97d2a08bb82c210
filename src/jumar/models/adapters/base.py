"""What an adapter supplies. Transport, retries, history and call ids are shared by all of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from jumar.core.protocols.model import Request, StopReason, ToolSpec
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolResult, Usage
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.tool_calls import CallDraft
from jumar.util.text import replace_surrogates

Token = TextDelta | ThinkingDelta | None
"""A sign that the model is writing. None has nothing to show, as for a piece of a call."""


class Draft(Struct):
    """A reply as it was streamed, before its calls are parsed."""

    parts: list[Text | Thinking | CallDraft] = []
    stop: StopReason = "end"
    usage: Usage | None = None
    cost: float | None = None


class Splitter(Protocol):
    def feed(self, chunk: bytes) -> list[bytes]: ...

    def finish(self) -> list[bytes]: ...


class Reader(Protocol):
    """Reads one reply's stream."""

    @property
    def splitter(self) -> Splitter: ...

    @property
    def complete(self) -> bool:
        """The model has stopped, though usage may still follow."""
        ...

    @property
    def closed(self) -> bool:
        """The stream's last event has come."""
        ...

    def read(self, event: bytes) -> Iterator[Token]:
        """Raises `Failure` for an error event."""
        ...

    def draft(self) -> Draft: ...


class Adapter(Protocol):
    """One wire format, set up for one endpoint and model."""

    @property
    def url(self) -> str: ...

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        """A message that `History` has made fit to send, as JSON array items without the brackets.

        `tools` holds the tool's name for each call's id.
        """
        ...

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes: ...

    def reader(self) -> Reader: ...


def with_messages(fields: dict[str, Any], messages: Sequence[bytes], key: str = "messages") -> bytes:
    """A request body. The messages come last, so that each body extends the one before."""
    items = list(messages) or [b""]
    items[0] = b'%b,"%b":[%b' % (_encoded(fields)[:-1], key.encode(), items[0])
    items[-1] += b"]}"
    return b",".join(items)  # the one copy that is made of them


def _encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # rare, and too slow to look for in every tool at every step
        return msgspec.json.encode(replace_surrogates(value))


def with_system(request: Request, messages: Sequence[bytes]) -> Sequence[bytes]:
    if not request.system.strip():
        return messages
    return [_encoded({"role": "system", "content": request.system}), *messages]


def with_prefill(request: Request, messages: Sequence[bytes]) -> Sequence[bytes]:
    if not request.prefill:
        return messages
    return [*messages, _encoded({"role": "assistant", "content": request.prefill})]


def function_tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def result_text(result: ToolResult) -> str:
    """For a format that cannot mark a result as an error."""
    return f"Error: {result.text}" if result.is_error else result.text


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def gemini_models(base: str) -> str:
    return f"{base}/models" if re.search(r"/v\d\w*$", base) else f"{base}/v1beta/models"


def join_url(base: str, path: str) -> str:
    """People also give a base URL that holds some or all of the path."""
    for cut in [len(path), *reversed([slash.start() for slash in re.finditer("/", path)])]:
        if base.endswith(path[:cut]):
            return base + path[cut:]
    return base + path
