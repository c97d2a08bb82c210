"""Replies in the format of Gemini's generateContent."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from jumar.core.protocols.model import StopReason
from jumar.core.types.messages import Text, Thinking, Usage
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.base import Draft, Token
from jumar.models.adapters.tool_calls import CallDraft, joined
from jumar.models.failures import Failure, from_event
from jumar.models.json_parsing import load_event, token_count, usage_of
from jumar.models.sse import EventSplitter
from jumar.util.text import replace_surrogates

SIGNATURE = "thoughtSignature"
_STOPS: dict[str, StopReason] = {
    "STOP": "end",
    "MALFORMED_FUNCTION_CALL": "end",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
}
# Every reason that is in neither is a filter of some kind.
_FAILED = ("OTHER", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_MALFORMED = (
    "This call was malformed or cut off, so it did not run. "
    "Send less in one call, with one JSON object of arguments."
)


class _Run(Struct):
    """Text of one kind, up to its signature."""

    thought: bool
    pieces: list[str] = []
    signed: dict[str, Any] | None = None

    def finish(self) -> Iterator[Text | Thinking]:
        text = joined(self.pieces)
        if self.thought:
            yield Thinking(text, self.signed and {"thought": True, **self.signed})
            return
        if self.signed and text.strip():
            yield Thinking("", self.signed)  # a text has no place for it
        yield Text(text)


class GeminiReader:
    def __init__(self) -> None:
        self.splitter = EventSplitter()
        self.complete = False
        self.closed = False  # the stream has no last event of its own
        self._parts: list[_Run | CallDraft] = []
        self._stop: StopReason = "end"
        self._usage: Usage | None = None

    def read(self, event: bytes) -> Iterator[Token]:
        data = load_event(event)
        if data.get("error"):
            raise from_event(data)
        self._usage = _usage(data.get("usageMetadata") or {}) or self._usage
        if (data.get("promptFeedback") or {}).get("blockReason"):
            self._stop, self.complete = "refusal", True
        for candidate in (data.get("candidates") or [])[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                yield from self._add(part)
            if (reason := candidate.get("finishReason")) not in (None, "FINISH_REASON_UNSPECIFIED"):
                self._end(reason)

    def draft(self) -> Draft:
        draft = Draft([], self._stop, self._usage)
        for part in self._parts:
            draft.parts += part.finish() if isinstance(part, _Run) else [part]
        return draft

    def _add(self, part: dict[str, Any]) -> Iterator[Token]:
        signed = {SIGNATURE: replace_surrogates(part[SIGNATURE])} if part.get(SIGNATURE) else None
        if made := part.get("functionCall"):
            call = CallDraft(str(made.get("id") or ""), str(made.get("name") or ""), opaque=signed)
            call.add(made.get("args"))
            self._parts.append(call)
            yield None
        elif (text := str(part.get("text") or "")) or signed:
            thought, run = bool(part.get("thought")), self._parts[-1] if self._parts else None
            if not isinstance(run, _Run) or run.thought != thought or run.signed:
                self._parts.append(run := _Run(thought))
            run.pieces.append(text)
            run.signed = signed
            yield (ThinkingDelta if thought else TextDelta)(text) if text else None

    def _end(self, reason: str) -> None:
        if reason in _FAILED:
            raise Failure("protocol", f"gave up: {reason}")
        if reason == "MISSING_THOUGHT_SIGNATURE":
            raise Failure("bad_request", f"gave up: {reason}", details=reason)
        if reason == "MALFORMED_FUNCTION_CALL":
            self._parts.append(CallDraft(name="tool_call", fault=_MALFORMED))
        self._stop, self.complete = _STOPS.get(reason, "refusal"), True


def _usage(usage: dict[str, Any]) -> Usage | None:
    def count(name: str) -> int:
        return token_count(usage.get(f"{name}TokenCount"))

    prompt, output = count("prompt") + count("toolUsePrompt"), count("candidates") + count("thoughts")
    return usage_of(prompt, output, count("cachedContent"))
