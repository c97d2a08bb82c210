"""The embedded engine as a `Model`."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from typing import Any

from jumar.core.protocols.model import ModelInfo, ModelReply, Request, Sample
from jumar.core.types.messages import Message, Usage
from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.models.catalogue.prices import FREE
from jumar.models.local.chat_format import PlainReader, ToolReader, render
from jumar.models.local.engine import LocalEngine
from jumar.models.local.jobs import SLOTS
from jumar.models.local.likelihood import score
from jumar.models.local.schemas import answer_schema, reply_schema
from jumar.models.schemas import with_schema_instruction
from jumar.util.errors import ModelError, UsageError
from jumar.util.text import replace_surrogates

MAX_SMALL_PARAMETERS = 8_500_000_000  # "8B" models have a little over that many parameters
DEFAULT_TEMPERATURE = 0.6
MAX_REPLY_TOKENS = 4_096
MIN_REPLY_TOKENS = 64


class LocalModel:
    """A `Model` and `BatchModel` that runs in the embedded engine, one request at a time."""

    def __init__(self, info: ModelInfo, engine: LocalEngine) -> None:
        self.info = info
        self._engine = engine
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, name: str, engine: LocalEngine, emit: Emit) -> "LocalModel":
        emit(Working(f"Loading {name}"))
        loaded = await engine.start(emit)
        try:
            small = await engine.parameter_count() <= MAX_SMALL_PARAMETERS
            if not loaded.has_template:
                warning = f"{name} has no chat template, so ChatML is assumed. Prefer an instruct model."
                emit(WarningMessage(warning))
        except BaseException:
            await engine.stop()
            raise
        max_reply = min(MAX_REPLY_TOKENS, loaded.window // 4)
        return cls(ModelInfo(f"local/{name}", loaded.window, max_reply, small=small, price=FREE), engine)

    async def reply(self, request: Request, emit: Emit) -> ModelReply:
        if request.tools and request.prefill:
            raise ModelError("bad_request", "A request with tools cannot have a prefill. Leave one out.")
        request = with_schema_instruction(request)
        async with self._engine_in_use(emit):
            prompt = await self._engine.prompt(render(request, self.info.name), request.prefill)
            options = self._options(request, len(prompt))
            reader = ToolReader(emit) if request.tools else PlainReader(emit)
            if request.prefill:
                reader.write(replace_surrogates(request.prefill))
            (completion,), usage = await self._engine.complete(prompt, options, emit, reader.write)
        stop = completion.stop
        message = Message("assistant", reader.parts(), origin=self.info.name)
        if any(call.fault is None for call in message.calls):
            stop = "tool_calls"
        return ModelReply(message, stop, usage)

    async def samples(self, request: Request, count: int, emit: Emit) -> tuple[list[Sample], Usage]:
        request = with_schema_instruction(request)
        prefill = replace_surrogates(request.prefill)
        samples: list[Sample] = []
        usage = Usage()
        async with self._engine_in_use(emit):
            prompt = await self._engine.prompt(render(request, self.info.name), request.prefill)
            while len(samples) < count:
                batch = min(SLOTS, count - len(samples))
                options = self._options(request, len(prompt), batch)
                completions, used = await self._engine.complete(prompt, options, emit, count=batch)
                usage += used
                samples += [Sample(prefill + one.text, one.stop) for one in completions]
        return samples, usage

    async def likelihoods(
        self, request: Request, continuations: Sequence[str], emit: Emit
    ) -> tuple[list[float], Usage]:
        if not continuations:
            return [], Usage()
        chat = render(request, self.info.name)
        async with self._engine_in_use(emit):
            # Each is tokenised with the prefill, as a token may span the join.
            texts = [await self._engine.prompt(chat, request.prefill + text) for text in continuations]
            self._room(max(map(len, texts)), wanted=1)
            return await score(self._engine, texts, emit)

    async def aclose(self) -> None:
        await self._engine.stop()

    @contextlib.asynccontextmanager
    async def _engine_in_use(self, emit: Emit) -> AsyncIterator[None]:
        async with self._lock:
            if not self._engine.alive:
                await self._reload(emit)
            yield

    async def _reload(self, emit: Emit) -> None:
        emit(Working(f"Loading {self.info.name.removeprefix('local/')}"))
        try:
            await self._engine.start(emit)
        except UsageError as error:
            raise ModelError("server", str(error)) from None

    def _room(self, prompt_tokens: int, wanted: int, count: int = 1) -> int:
        """How many tokens each of `count` replies may have."""
        room = (self.info.context_window - prompt_tokens - 1) // count
        if room < min(wanted, MIN_REPLY_TOKENS):
            raise ModelError(
                "overflow",
                f"The prompt's {prompt_tokens:,} tokens leave no room for a reply in the window of "
                f"{self.info.context_window:,}. Send less, or choose a model with a larger window.",
                window=self.info.context_window,
            )
        return min(wanted, room)

    def _options(self, request: Request, prompt_tokens: int, count: int = 1) -> dict[str, Any]:
        wanted = request.max_output_tokens or self.info.max_output_tokens
        options: dict[str, Any] = {
            "n_predict": self._room(prompt_tokens, wanted, count),
            "temperature": DEFAULT_TEMPERATURE if request.temperature is None else request.temperature,
            "seed": secrets.randbits(31),
        }
        # A stop string inside JSON would only cut the call off.
        constraint = {"json_schema": reply_schema(request.tools)} if request.tools else {"stop": request.stop}
        if request.schema is not None and not request.tools and not request.prefill:
            constraint = {"json_schema": answer_schema(request.schema)}
        return options | dict(replace_surrogates(constraint))
