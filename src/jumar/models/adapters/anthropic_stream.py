"""Replies in Anthropic's Messages format."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from jumar.core.protocols.model import StopReason
from jumar.core.types.messages import Text, Thinking, Usage
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.base import Draft, Token
from jumar.models.adapters.tool_calls import CallDraft, joined
from jumar.models.failures import Failure, from_event
from jumar.models.json_parsing import load_event, token_count
from jumar.models.sse import EventSplitter
from jumar.util.text import replace_surrogates

_STOPS: Mapping[str, StopReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Block(Struct):
    start: dict[str, Any]
    pieces: list[str] = []
    signature: str = ""

    def finish(self) -> Text | Thinking | CallDraft | None:
        match self.start.get("type"):
            case "text":
                return Text(joined(self.pieces))
            case "thinking":
                return Thinking(
                    joined(self.pieces), {"signature": self.signature} if self.signature else None
                )
            case "redacted_thinking":
                return Thinking("", {"data": replace_surrogates(self.start.get("data"))})
            case "tool_use":
                call = CallDraft(str(self.start.get("id") or ""), str(self.start.get("name") or ""))
                call.add("".join(self.pieces) or self.start.get("input"))
                return call
        return None


class AnthropicReader:
    def __init__(self) -> None:
        self.splitter = EventSplitter()
        self.complete = False
        self.closed = False
        self._blocks: list[_Block] = []
        self._by_index: dict[int | None, _Block] = {}
        self._stop: StopReason = "end"
        self._usage = dict.fromkeys(_USAGE, 0)

    def read(self, event: bytes) -> Iterator[Token]:
        data = load_event(event)
        match data.get("type"):
            case "message_start":
                self._count(data["message"].get("usage") or {})
            case "content_block_start":
                block = self._by_index[data.get("index")] = _Block(data["content_block"])
                self._blocks.append(block)
                self.complete = False
                yield from self._add(block, block.start)
            case "content_block_delta":
                yield from self._add(self._by_index[data.get("index")], data["delta"])
            case "message_delta":
                self._count(data.get("usage") or {})
                if (reason := data["delta"].get("stop_reason")) == "schema_enforcement_failed":
                    raise Failure("protocol", f"gave up: {reason}")
                if reason:
                    self._stop, self.complete = _STOPS.get(reason, "end"), True
            case "message_stop":
                self.complete = self.closed = True
            case _ if data.get("error") or data.get("message"):
                raise from_event(data)

    def draft(self) -> Draft:
        parts = [part for block in self._blocks if (part := block.finish())]
        usage = Usage(*self._usage.values())
        return Draft(parts, self._stop, usage if usage.total else None)

    def _add(self, block: _Block, delta: dict[str, Any]) -> Iterator[Token]:
        if signature := delta.get("signature"):
            block.signature += replace_surrogates(signature)
            yield None
        for key, show in (("text", TextDelta), ("thinking", ThinkingDelta), ("partial_json", None)):
            if piece := delta.get(key):
                block.pieces.append(str(piece))
                yield show(str(piece)) if show else None

    def _count(self, usage: dict[str, Any]) -> None:
        """Later counts are totals, not increments."""
        self._usage |= {key: token_count(usage[key]) for key in _USAGE if usage.get(key) is not None}
