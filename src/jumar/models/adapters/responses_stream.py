"""Replies in OpenAI's Responses format."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from jumar.core.protocols.model import StopReason
from jumar.core.types.messages import Text, Thinking, Usage
from jumar.core.types.progress import TextDelta, ThinkingDelta
from jumar.models.adapters.base import Draft, Token
from jumar.models.adapters.tool_calls import CUT_OFF, CallDraft, joined
from jumar.models.failures import from_event
from jumar.models.json_parsing import load_event, usage_of
from jumar.models.sse import EventSplitter
from jumar.util.text import replace_surrogates

_SHOWN: dict[str, type[TextDelta | ThinkingDelta]] = {
    "output_text": TextDelta,
    "refusal": TextDelta,
    "reasoning_summary_text": ThinkingDelta,
    "reasoning_text": ThinkingDelta,
}
_REPLAYED = ("type", "id", "summary", "content", "encrypted_content")


class _Item(Struct):
    data: dict[str, Any]
    index: int | None
    done: bool = False
    pieces: list[str] = []

    def finish(self) -> Iterator[Text | Thinking | CallDraft]:
        """The item as it ended counts; its deltas only if it never did."""
        data, content = self.data, self.data.get("content") or ()
        match data.get("type"):
            case "message":
                whole = [part.get("text") or part.get("refusal") or "" for part in content]
                text = joined(whole if self.done and any(whole) else self.pieces)
                if text.strip() and data.get("phase"):
                    yield Thinking("", {"phase": replace_surrogates(data["phase"])})
                yield Text(text)
            case "reasoning":
                whole = [part.get("text") or "" for part in data.get("summary") or content]
                kept = {"summary": [], **{key: data[key] for key in _REPLAYED if data.get(key)}}
                replayable = self.done and (data.get("encrypted_content") or content)
                text = joined(["\n\n".join(whole)] if self.done and any(whole) else self.pieces)
                yield Thinking(text, replace_surrogates(kept) if replayable else None)
            case "function_call":
                call = CallDraft(str(data.get("call_id") or ""), str(data.get("name") or ""))
                call.add((self.done and data.get("arguments")) or "".join(self.pieces))
                if not self.done or data.get("status") == "incomplete":
                    call.fault = CUT_OFF
                yield call


class ResponsesReader:
    def __init__(self) -> None:
        self.splitter = EventSplitter()
        self.complete = False
        self.closed = False
        self._items: list[_Item] = []
        self._draft = Draft()

    def read(self, event: bytes) -> Iterator[Token]:
        if event.strip() == b"[DONE]":
            return
        data = load_event(event)
        match str(data.get("type")).split("."):
            case ["response", "output_item", "added"]:
                self._items.append(_Item(data["item"], data.get("output_index")))
                # Reasoning may go on for minutes without a word, so it is not yet the first token.
                yield from () if data["item"].get("type") == "reasoning" else (None,)
            case ["response", "output_item", "done"]:
                if (item := self._find(data, data["item"].get("id"))) is None:
                    self._items.append(item := _Item({}, data.get("output_index")))
                item.data, item.done = data["item"], True
                yield None
            case ["response", "reasoning_summary_part", "added"] if data.get("summary_index"):
                yield ThinkingDelta("\n\n")
            case ["response", kind, "delta"]:
                if item := self._find(data, data.get("item_id")):
                    item.pieces.append(str(data["delta"]))
                yield _SHOWN[kind](str(data["delta"])) if kind in _SHOWN else None
            case ["response", "completed" | "incomplete"]:
                self._end(data["response"])
            case ["response", "failed"]:
                raise from_event({"error": data["response"].get("error") or "the response failed"})
            case kind if kind == ["error"] or data.get("error"):
                raise from_event(data)

    def draft(self) -> Draft:
        return self._draft

    def _find(self, event: dict[str, Any], item_id: Any) -> _Item | None:
        """Compatible servers leave out the index, or change the id."""
        waiting = [item for item in reversed(self._items) if not item.done]
        same = [item for item in waiting if item_id and item.data.get("id") == item_id]
        same += [item for item in waiting if item.index == event.get("output_index")]
        return same[0] if same else None

    def _end(self, response: dict[str, Any]) -> None:
        output = response.get("output") or []
        if len(output) >= len(self._items) and not (self._items and all(one.done for one in self._items)):
            self._items = [_Item(data, None, done=True) for data in output]
        contents = (part for item in self._items for part in item.data.get("content") or ())
        reason = (response.get("incomplete_details") or {}).get("reason")
        stop: StopReason = "length" if reason or response.get("status") == "incomplete" else "end"
        if reason == "content_filter" or any(part.get("type") == "refusal" for part in contents):
            stop = "refusal"
        parts = [part for item in self._items for part in item.finish()]
        self._draft = Draft(parts, stop, _usage(response.get("usage") or {}))
        self.complete = self.closed = True


def _usage(usage: dict[str, Any]) -> Usage | None:
    details = usage.get("input_tokens_details") or {}
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    return usage_of(usage.get("input_tokens"), usage.get("output_tokens"), read, written)
