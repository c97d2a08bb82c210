"""Tool use for a model without native tool calls: tools are described in the prompt and called in text."""

import json
from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.messages import Message, Part, Text, ToolCall, ToolResult
from jumar.models.adapters.base import Adapter, ReplyReader

_INSTRUCTIONS = """\
To use a tool, end your reply with one line for each call, outside any code block:
<tool_call>{"name": "NAME", "arguments": {...}}</tool_call>
Then stop. The next message brings the results; never write one yourself. \
A reply without a call is your final answer.

The tools, each with the JSON Schema of its arguments:"""
_RESULT_TAG = "<tool_result"


class PromptedToolsAdapter:
    """Wraps another adapter, and turns tools, calls and results into plain text."""

    def __init__(self, inner: Adapter) -> None:
        self.url = inner.url
        self._inner = inner

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        parts = tuple(item for part in message.parts for item in _as_text(part, tools))
        return self._inner.encode(Message(message.role, parts), tools)

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        if request.tools:
            system = "\n\n".join([request.system, _INSTRUCTIONS, *map(_describe, request.tools)]).strip()
            request = structs.replace(request, system=system, tools=(), stop=(*request.stop[:3], _RESULT_TAG))
        return self._inner.body(request, messages, max_tokens)

    def reader(self) -> ReplyReader:
        return self._inner.reader()


def _describe(tool: ToolSpec) -> str:
    return f"{tool.name}: {tool.description}\n{json.dumps(tool.parameters, ensure_ascii=False)}"


def _as_text(part: Part, tools: Mapping[str, str]) -> Iterator[Part]:
    if isinstance(part, ToolCall):
        call = json.dumps({"name": part.name, "arguments": part.arguments}, ensure_ascii=False)
        yield Text(f"<tool_call>{call}</tool_call>")
    elif isinstance(part, ToolResult):
        failed = ' error="true"' if part.is_error else ""
        text = part.text.replace("</tool_result", "<\\/tool_result")  # or a file could pose as the user
        yield Text(f'{_RESULT_TAG} name="{tools.get(part.call_id, "")}"{failed}>\n{text}\n</tool_result>')
        yield from part.images
    else:
        yield part
