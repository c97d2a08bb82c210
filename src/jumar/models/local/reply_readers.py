"""Turns generated text into deltas as it arrives, and into a message's parts at the end."""

import json
import re
import secrets

from jumar.core.types.messages import Part, Text, Thinking, ToolCall
from jumar.core.types.progress import Emit, TextDelta, ThinkingDelta
from jumar.models.adapters.tool_calls import CUT_OFF
from jumar.models.json_parsing import load_strict_json
from jumar.util.text import replace_surrogates

# As much of a JSON string as can be decoded: no half escape, and no first half of a surrogate pair
# until what follows it is known.
_HIGH = r"\\u[dD][89abAB][0-9a-fA-F]{2}"
_CHARACTERS = rf'(?:[^"\\]|\\[^u]|{_HIGH}(?=[^\\]|\\[^u]|\\u.{{4}})|(?!{_HIGH})\\u[0-9a-fA-F]{{4}})*+'
_REPLY = re.compile(
    rf'\s*\{{\s*"thought"\s*:\s*"(?P<thought>{_CHARACTERS})'
    rf'(?:"\s*,\s*"(?:answer"\s*:\s*"(?P<answer>{_CHARACTERS})|tool"\s*:\s*"(?P<tool>{_CHARACTERS})))?'
)


class PlainReader:
    """Reads a reply to a request that has no tools."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._text = ""

    def write(self, text: str) -> None:
        self._text += text
        self._emit(TextDelta(text))

    def parts(self) -> tuple[Part, ...]:
        return (Text(self._text),) if self._text else ()


class ToolReader:
    """Reads the JSON that `reply_schema` allows."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._raw = ""
        self._thought = ""
        self._answer = ""
        self._tool: str | None = None

    def write(self, text: str) -> None:
        self._raw += text
        match = _REPLY.match(self._raw)
        if not match:
            return
        thought, answer = _decoded(match["thought"]), _decoded(match["answer"] or "")
        if more := thought[len(self._thought) :]:
            self._emit(ThinkingDelta(more))
        if more := answer[len(self._answer) :]:
            self._emit(TextDelta(more))
        self._thought, self._answer = thought, answer
        self._tool = match["tool"]

    def parts(self) -> tuple[Part, ...]:
        parts: list[Part] = [Thinking(self._thought)] if self._thought.strip() else []
        if self._answer:
            parts.append(Text(self._answer))
        if self._tool is not None:
            call_id = f"call_{secrets.token_hex(8)}"
            name = _decoded(self._tool) or "unknown"
            try:
                parts.append(ToolCall(call_id, name, load_strict_json(self._raw, strict=False)["arguments"]))
            except ValueError:
                parts.append(ToolCall(call_id, name, {}, fault=CUT_OFF))
        return tuple(parts)


def _decoded(characters: str) -> str:
    return str(replace_surrogates(json.loads(f'"{characters}"', strict=False)))
