"""A model behind HTTP, in any wire format."""

import asyncio
import os
from collections.abc import Container, Mapping
from urllib.parse import quote

from msgspec import structs

from jumar.core.protocols.model import Reply, Request
from jumar.core.tokens import message_tokens, preamble_tokens
from jumar.core.types.messages import Image, Message, Part, Text, Usage
from jumar.core.types.progress import Emit, Progress, Retrying, TextDelta, WarningMessage
from jumar.models.adapters import open_wire
from jumar.models.adapters.base import Draft
from jumar.models.adapters.history import Encoded, History
from jumar.models.adapters.quirks import concede
from jumar.models.adapters.tool_calls import CUT_OFF, CallDraft, is_portable, made_id
from jumar.models.catalogue.families import ESTIMATE_MARGIN
from jumar.models.catalogue.profile import Profile
from jumar.models.endpoint import Endpoint
from jumar.models.failures import Failure
from jumar.models.retry import RetryPolicy
from jumar.models.schemas import instructed
from jumar.models.transport import Transport
from jumar.util.text import pluralize

_LEAST_OUTPUT = 256
_MOST_CHANGES = 8
_ABOUT_IMAGES = r"image|vision|multi-?modal|request_too_large|entity too large|must be a string"
_ABOUT_REASONING = (
    r"signature|`?(redacted_)?thinking`? block|encrypted.content|reasoning_(content|details)"
    r"|of type .reasoning|item with id .rs_"
)


class RemoteModel:
    def __init__(self, endpoint: Endpoint, profile: Profile, patience: RetryPolicy) -> None:
        self.info = profile.info
        self._endpoint = endpoint
        self._model = profile.info.name.partition("/")[2]
        self._dialect = profile.dialect
        self._wire = open_wire(endpoint, self._model, profile.dialect)
        self._tariff = profile.tariff
        self._patience = patience
        self._window_known = profile.window_known
        self._origin = endpoint.origin(self._model)
        self._history = History(self._encode_message, self._origin, vision=self.info.vision)
        self._transport = Transport(endpoint, patience)
        self._accepted_images: set[Image] = set()
        self._call_ids: set[str] = set()
        self._changes = 0
        self._longest_prompt = 0

    async def reply(self, request: Request, show: Emit) -> Reply:
        request = instructed(request)
        failures: list[Failure] = []
        attempt = 0
        while True:
            attempt += 1
            sent, changes = self._encode(request, show), self._changes
            asked = preamble_tokens(request) + sent.tokens
            body = self._wire.body(request, sent.messages, self._output_limit(request, asked))
            try:
                return await self._attempt(request, sent, body, asked, show)
            except Failure as failure:
                delay: float | None = 0
                if changes != self._changes and not failure.passing:
                    pass  # a request beside this one has met the refusal already
                elif attempt - len(failures) <= _MOST_CHANGES and (
                    change := self._adapt(failure, request, sent, body)
                ):
                    self._changes += 1
                    show(WarningMessage(change))
                else:
                    delay = self._patience.delay(failure, failures)
                    failures.append(failure)
                if delay is None:
                    raise failure.error(self._endpoint, self._model) from None
                show(Retrying(failure.summary(self._endpoint), attempt, delay))
            await asyncio.sleep(delay)

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _encode_message(self, message: Message, tools: Mapping[str, str]) -> bytes:
        return self._wire.encode(message, tools)

    def _encode(self, request: Request, show: Emit) -> Encoded:
        told = self._history.hid_images
        sent = self._history.encode(request.messages)
        if self._history.hid_images and not told:
            show(
                WarningMessage(
                    f"{self.info.name} is not known to see images, so it gets a note in place of each."
                )
            )
        return sent

    async def _attempt(self, request: Request, sent: Encoded, body: bytes, asked: int, show: Emit) -> Reply:
        reader = self._wire.reader()
        headers = {"x-jumar-purpose": quote(request.purpose)}
        await self._transport.stream(self._wire.url, headers, body, reader, _begun(request.prefill, show))
        self._accepted_images |= sent.images
        draft = reader.draft()
        if request.prefill:
            written = "".join(part.text for part in draft.parts if isinstance(part, Text))
            draft.parts = [Text(request.prefill + written.removeprefix(request.prefill))]
        makers_own = self._endpoint.hosted and self._endpoint.wire != "chat" and self._dialect.native_tools
        if request.tools and not makers_own:
            _recover_text_calls(draft, request)
        message = Message("assistant", self._finish(draft, sent.call_ids), self._origin)
        stop = draft.stop if draft.stop in ("length", "refusal") else "tool_calls" if message.calls else "end"
        usage = draft.usage or Usage(asked, message_tokens(message))
        if not sent.images:  # their tokens vary too much from model to model
            self._look_for_loss(asked, usage, show)
        cost = draft.cost if self._dialect.reports_cost else None
        if cost is None and self._tariff:
            cost = self._tariff.cost(usage)
        return Reply(message, stop, usage, cost)

    def _finish(self, draft: Draft, sent_ids: Container[str]) -> tuple[Part, ...]:
        # Arguments that were cut short can still be valid JSON, with a value missing.
        if draft.stop in ("length", "refusal") and draft.parts and isinstance(draft.parts[-1], CallDraft):
            draft.parts[-1].fault = CUT_OFF
        return tuple(
            part.finish(self._claim(part.id, sent_ids)) if isinstance(part, CallDraft) else part
            for part in draft.parts
            if not isinstance(part, Text) or part.text.strip()
        )

    def _claim(self, call_id: str, sent_ids: Container[str]) -> str:
        """Front ends tell calls apart by id, also those of other agents and from before a compaction."""
        if call_id in sent_ids or call_id in self._call_ids or not is_portable(call_id):
            call_id = made_id(os.urandom(8))
        self._call_ids.add(call_id)
        return call_id

    def _look_for_loss(self, asked: int, usage: Usage, show: Emit) -> None:
        """Ollama may cut a prompt silently. It may also leave what it had cached out of its count."""
        endpoint, read = self._endpoint, usage.total - usage.output
        new, self._longest_prompt = asked - self._longest_prompt, max(asked, self._longest_prompt)
        ollama = endpoint.wire == "ollama" or endpoint.provider.kind == "ollama"
        if (ollama or endpoint.address.endswith(":11434")) and new > 1_000 and 0 < read < new / 2:
            fix = "Raise JUMAR_CONTEXT_WINDOW" if endpoint.wire == "ollama" else f"Use ollama/{self._model}"
            lost = f"The server read {read:,} tokens of about {asked:,}, so it may have cut the prompt."
            show(WarningMessage(f"{lost} {fix}."))

    def _output_limit(self, request: Request, asked: int) -> int:
        limit = min(request.max_output_tokens or self.info.max_output_tokens, self.info.max_output_tokens)
        if not self._window_known:
            return limit  # a guess at the window is no reason to cut a reply short
        return min(limit, max(_LEAST_OUTPUT, self.info.context_window - int(asked * ESTIMATE_MARGIN)))

    def _adapt(self, failure: Failure, request: Request, sent: Encoded, body: bytes) -> str | None:
        """Change what is sent so that it may be accepted, and say how."""
        # llama.cpp answers 500 to what its template or model cannot take, and OpenRouter 404.
        if failure.kind not in ("bad_request", "overflow", "server", "unknown_model"):
            return None
        if (window := failure.window) and (window < self.info.context_window or not self._window_known):
            self.info = structs.replace(self.info, context_window=window)
            self._window_known = True
            if failure.mentions(r"max_(completion_|output_)?tokens|completion|output"):
                return f"The context window is {window:,} tokens, so replies are limited to what fits."
        failure = failure.apart_from(self._model)
        if conceded := concede(self._dialect, failure, body, schema=request.schema is not None):
            self._dialect, change = conceded
            self._wire = open_wire(self._endpoint, self._model, self._dialect)
            self._history.forget()
            return change
        if failure.mentions(_ABOUT_REASONING) and self._history.refuse_reasoning(request.messages):
            return (
                "The provider refused the model's earlier reasoning, so the conversation goes on without it."
            )
        if sent.images and failure.mentions(_ABOUT_IMAGES):
            refused = sent.images - self._accepted_images or sent.images
            self._history.refuse_images(refused)
            return f"{pluralize(len(refused), 'image')} left out: {failure.summary(self._endpoint)}."
        return None


def _begun(prefill: str, show: Emit) -> Emit:
    """Shows the prefill first, and once: some servers repeat it."""
    waiting = prefill

    def show_begun(progress: Progress) -> None:
        nonlocal waiting
        if waiting and isinstance(progress, TextDelta):
            progress, waiting = TextDelta(waiting + progress.text.removeprefix(waiting)), ""
        show(progress)

    return show_begun


def _recover_text_calls(draft: Draft, request: Request) -> None:
    from jumar.models.adapters.text_calls import recover_calls

    native = any(isinstance(part, CallDraft) for part in draft.parts)
    if draft.parts and isinstance(last := draft.parts[-1], Text) and not native:
        words, calls = recover_calls(last.text, request.tools)
        draft.parts[-1:] = [Text(words), *calls]
