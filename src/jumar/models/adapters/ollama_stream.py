"""Replies in the format of Ollama's own chat API."""

from collections.abc import Iterator

from jumar.core.protocols.model import StopReason
from jumar.core.types.messages import Text, Thinking, Usage
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.base import Draft, Token
from jumar.models.adapters.tool_calls import CallDraft, joined
from jumar.models.failures import from_event
from jumar.models.json_parsing import load_event, usage_of
from jumar.models.sse import LineSplitter

_COUNTS = ("prompt_eval_count", "eval_count", "prompt_eval_cached_count")


class OllamaReader:
    def __init__(self) -> None:
        self.splitter = LineSplitter()
        self.complete = False
        self.closed = False
        self._text: list[str] = []
        self._thought: list[str] = []
        self._calls: list[CallDraft] = []
        self._stop: StopReason = "end"
        self._usage: Usage | None = None

    def read(self, event: bytes) -> Iterator[Token]:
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
        for made in message.get("tool_calls") or ():
            self._calls.append(CallDraft(str(made.get("id") or ""), str(made["function"].get("name") or "")))
            self._calls[-1].add(made["function"].get("arguments"))
            yield None
        if data.get("done"):
            self._stop = "length" if data.get("done_reason") == "length" else "end"
            self._usage = usage_of(*map(data.get, _COUNTS))
            self.complete = self.closed = True

    def draft(self) -> Draft:
        draft = Draft([Text(joined(self._text)), *self._calls], self._stop, self._usage)
        if self._thought:
            draft.parts.insert(0, Thinking(joined(self._thought), {}))  # unsigned, but it goes back
        return draft
