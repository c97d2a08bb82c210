"""A model that follows a script, for testing agents with no key and no network."""

import asyncio
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import Any, TypeAlias

from msgspec import Struct, structs

from jumar.core.protocols.model import ModelInfo, ModelReply, Price, Request
from jumar.core.tokens import message_tokens, preamble_tokens
from jumar.core.types.messages import Message, Part, Text, ToolCall, Usage
from jumar.core.types.progress import Emit, TextDelta
from jumar.util.errors import ModelError
from jumar.util.text import pluralize, replace_surrogates


class ScriptedCall(Struct, frozen=True):
    """A tool call in a script."""

    name: str
    arguments: dict[str, Any]


Step: TypeAlias = (
    "str | ScriptedCall | Sequence[str | ScriptedCall] | BaseException | Callable[[Request], Step]"
)


def call(tool: str, /, **arguments: Any) -> ScriptedCall:
    """A tool call for a script: `call("Read", file_path="x")`."""
    return ScriptedCall(tool, arguments)


class ScriptedModel:
    """Answers each request with the next step, and records it in `requests`.

    A step is a text, a `call`, a list of both (one reply), an exception to raise, or a function
    that makes a step from the request. `asides` gives other purposes, such as `compaction`, scripts of
    their own; their requests are kept in `aside_requests`. Unless it has one, `memory` gets no answer.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        *,
        context_window: int = 200_000,
        small: bool = False,
        vision: bool = True,
        price: Price | None = None,
        asides: Mapping[str, Iterable[Step]] | None = None,
    ) -> None:
        if isinstance(steps, str):
            raise TypeError("ScriptedModel takes a list of steps; put the text in a list.")
        output = min(32_000, context_window // 4)
        self.info = ModelInfo("scripted/model", context_window, output, vision, small, price)
        self.aside_requests: list[Request] = []
        scripts: dict[str, Iterable[Step]] = {"memory": repeat(""), **(asides or {})}
        self._asides = {purpose: iter(script) for purpose, script in scripts.items()}
        self.requests: list[Request] = []
        self._steps = iter(steps)
        self._numbers = count(1)

    async def reply(self, request: Request, emit: Emit) -> ModelReply:
        # Record a copy, since the caller may keep adding to its list.
        recorded = self.aside_requests if request.purpose in self._asides else self.requests
        recorded.append(structs.replace(request, messages=tuple(request.messages)))
        await asyncio.sleep(0)  # a real model can be cancelled here
        items = self._next_items(request)
        if request.prefill:
            continuation = items.pop(0) if items and isinstance(items[0], str) else ""
            items.insert(0, f"{request.prefill}{continuation}")
        ids = self._fresh_ids(request)
        parts: list[Part] = []
        for item in items:
            if isinstance(item, ScriptedCall):
                parts.append(ToolCall(next(ids), item.name, replace_surrogates(item.arguments)))
            elif text := replace_surrogates(item):
                for word in re.findall(r"\S+\s*|\s+", text):
                    emit(TextDelta(word))
                parts.append(Text(text))
        message = Message("assistant", tuple(parts), self.info.name)
        asked = preamble_tokens(request) + sum(map(message_tokens, request.messages))
        usage = Usage(asked, message_tokens(message))
        return ModelReply(message, "tool_calls" if message.calls else "end", usage)

    async def aclose(self) -> None:
        pass

    def _next_items(self, request: Request) -> list[str | ScriptedCall]:
        step = next(self._asides.get(request.purpose, self._steps), None)
        if step is None:
            asked = pluralize(len(self.requests), "time")
            raise ModelError("bad_request", f"The script ran out: the model was asked {asked}. Add a step.")
        while callable(step):
            step = step(request)
        if isinstance(step, BaseException):
            raise step
        items: list[Any] = list(step) if isinstance(step, list | tuple) else [step]
        for item in items:
            if not isinstance(item, str | ScriptedCall):
                raise TypeError(f"A scripted reply holds texts and calls, not {item!r}.")
        return items

    def _fresh_ids(self, request: Request) -> Iterator[str]:
        """Unused call ids. A resumed conversation may hold those of an earlier script."""
        taken = {earlier.id for message in request.messages for earlier in message.calls}
        ids = (f"call_{number}" for number in self._numbers)
        return (call_id for call_id in ids if call_id not in taken)
