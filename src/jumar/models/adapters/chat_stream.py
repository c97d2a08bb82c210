"""Replies in the Chat Completions format, as OpenAI and compatible servers stream them."""

from collections.abc import Iterator, Mapping
from typing import Any

from jumar.core.protocols.model import StopReason
from jumar.core.types.messages import Text, Thinking, Usage
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.base import Draft, Token
from jumar.models.adapters.tool_calls import CallAssembler, joined
from jumar.models.failures import Failure, from_event
from jumar.models.json_parsing import load_event, usage_of
from jumar.models.sse import EventSplitter
from jumar.util.text import replace_surrogates

_STOPS: Mapping[str, StopReason] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_FAILED = ("error", "abort", "insufficient_system_resource")


class ChatReader:
    def __init__(self) -> None:
        self.splitter = EventSplitter()
        self.complete = False
        self.closed = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = ""
        self._details: list[dict[str, Any]] = []
        self._calls = CallAssembler()
        self._stop: StopReason = "end"
        self._usage: Usage | None = None
        self._cost: float | None = None

    def read(self, event: bytes) -> Iterator[Token]:
        if event.strip() == b"[DONE]":
            self.complete = self.closed = True
            return
        data = load_event(event)
        if data.get("error") or data.get("object") == "error":
            raise from_event(data)
        if usage := data.get("usage"):
            self._usage, self._cost = _usage(usage), _cost(usage)
        for choice in (data.get("choices") or [])[:1]:
            for token in self._add(choice.get("delta") or {}):
                self.complete = False  # some servers give a finish reason after each call
                yield token
            if (reason := choice.get("finish_reason")) in _FAILED:
                raise from_event(choice) if choice.get("error") else Failure("server", f"gave up: {reason}")
            if reason:
                self._stop, self.complete = _STOPS.get(reason, self._stop), True

    def draft(self) -> Draft:
        draft = Draft([Text(joined(self._text)), *self._calls.calls], self._stop, self._usage, self._cost)
        if self._reasoning or self._details:
            # It goes back in the field in which it came. Details hold the text and its signature.
            thought = joined(self._reasoning)
            opaque = (
                {"reasoning_details": self._details} if self._details else {self._reasoning_field: thought}
            )
            cut = self._stop == "length" and not (self._text or self._calls.calls)
            draft.parts.insert(0, Thinking(thought, None if cut else replace_surrogates(opaque)))
        return draft

    def _add(self, delta: dict[str, Any]) -> Iterator[Token]:
        if field := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            self._reasoning_field = field
            self._reasoning.append(str(delta[field]))
            yield ThinkingDelta(self._reasoning[-1])
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
            yield None
        if delta.get("refusal"):
            self._stop = "refusal"
        if text := _text(delta.get("content") or delta.get("refusal") or ""):
            self._text.append(text)
            yield TextDelta(text)
        for fragment in delta.get("tool_calls") or ():
            function = fragment.get("function") or {}
            call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
            call = self._calls.add(fragment.get("index"), call_id, name, function.get("arguments"))
            if extra := fragment.get("extra_content"):  # Gemini's thought signature
                call.opaque = {"extra_content": extra}
            yield None

    def _add_detail(self, detail: dict[str, Any]) -> None:
        """A signature covers a whole block, so the block's fragments are put together again."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and same) or "data" in detail or last.get("signature"):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if key in ("text", "summary"):
                last[key] = (last.get(key) or "") + (value or "")
            elif value:
                last[key] = value


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _usage(usage: dict[str, Any]) -> Usage | None:
    details = usage.get("prompt_tokens_details") or {}
    read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    written = details.get("cache_write_tokens")
    return usage_of(usage.get("prompt_tokens"), usage.get("completion_tokens"), read, written)


def _cost(usage: dict[str, Any]) -> float | None:
    """OpenRouter's. With the user's own key for the maker, the maker's bill comes on top."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    dollars = [part for part in parts if isinstance(part, int | float) and 0 <= part < 10**6]
    return sum(dollars) if len(dollars) == len(parts) else None
