"""Renders a request as plain chat turns, with earlier replies in the format that the next one must use."""

import json
from typing import Any

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolCall, ToolResult
from jumar.models.local.engine import ChatTurns
from jumar.models.local.schemas import describe

IMAGE_NOTE = "[An image was here. This model cannot see images.]"

_FORMAT = """\
Each of your replies is one JSON object that starts with a thought of one short sentence.
To use a tool: {"thought": "...", "tool": "NAME", "arguments": {...}}
Its result comes in the next message. Use it, and do not repeat the call.
When the work is done or needs no tool: {"thought": "...", "answer": "..."}

Tools (? marks an optional argument):"""


def render(request: Request, origin: str) -> ChatTurns:
    system = [request.system.strip()]
    if request.tools:
        system.append("\n".join([_FORMAT, *map(describe, request.tools)]))
    chat = [("system", _join(system))] if any(system) else []
    names: dict[str, str] = {}
    for message in request.messages:
        names |= {call.id: call.name for call in message.calls}
        if message.role == "user":
            text = _user(message, names)
        else:
            text = _assistant(message, origin) if request.tools or message.calls else message.text
        if chat and chat[-1][0] == message.role:
            text = _join([chat.pop()[1], text])
        chat.append((message.role, text if text.strip() else "(empty)"))
    return chat


def _user(message: Message, names: dict[str, str]) -> str:
    blocks = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            heading = f"{'Error from' if part.is_error else 'Result of'} {names.get(part.call_id, 'a tool')}:"
            blocks += [f"{heading}\n{part.text or '(no output)'}", *(IMAGE_NOTE for _ in part.images)]
        elif isinstance(part, Text):
            blocks.append(part.text)
        elif isinstance(part, Image):
            blocks.append(IMAGE_NOTE)
    return _join(blocks)


def _assistant(message: Message, origin: str) -> str:
    # Another model's reasoning is long, so it is not replayed.
    own = message.parts if message.origin == origin else ()
    thought = _join([part.text for part in own if isinstance(part, Thinking)])
    if not message.calls:
        return _json(thought=thought, answer=message.text)
    thought = _join([thought, message.text])
    return "\n".join(_call(call, "" if number else thought) for number, call in enumerate(message.calls))


def _call(call: ToolCall, thought: str) -> str:
    return _json(thought=thought, tool=call.name, arguments=call.arguments)


def _json(**fields: Any) -> str:
    return json.dumps(fields, ensure_ascii=False)


def _join(blocks: list[str]) -> str:
    return "\n\n".join(block for block in blocks if block)
