"""The embedded engine as a `Model`."""

import asyncio
import secrets
from typing import Any

from jumar.core.protocols.model import ModelInfo, ModelReply, Request
from jumar.core.types.messages import Message
from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.models.catalogue.prices import FREE
from jumar.models.local.chat_format import PlainReader, ToolReader, render
from jumar.models.local.engine import LocalEngine
from jumar.models.local.schemas import answer_schema, reply_schema
from jumar.models.schemas import with_schema_instruction
from jumar.util.errors import ModelError, UsageError
from jumar.util.text import replace_surrogates

MAX_SMALL_PARAMETERS = 8_500_000_000  # "8B" models have a little over that many parameters
DEFAULT_TEMPERATURE = 0.6
MAX_REPLY_TOKENS = 4_096
MIN_REPLY_TOKENS = 64


class LocalModel:
    """A `Model` that runs in the embedded engine, one request at a time."""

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
        async with self._lock:
            if not self._engine.alive:
                await self._reload(emit)
            prompt = await self._engine.prompt(render(request, self.info.name), request.prefill)
            options = self._options(request, len(prompt))
            reader = ToolReader(emit) if request.tools else PlainReader(emit)
            if request.prefill:
                reader.write(replace_surrogates(request.prefill))
            stop, usage = await self._engine.complete(prompt, options, reader.write, emit)
        message = Message("assistant", reader.parts(), origin=self.info.name)
        if any(call.fault is None for call in message.calls):
            stop = "tool_calls"
        return ModelReply(message, stop, usage)

    async def aclose(self) -> None:
        await self._engine.stop()

    async def _reload(self, emit: Emit) -> None:
        emit(Working(f"Loading {self.info.name.removeprefix('local/')}"))
        try:
            await self._engine.start(emit)
        except UsageError as error:
            raise ModelError("server", str(error)) from None

    def _options(self, request: Request, prompt_tokens: int) -> dict[str, Any]:
        wanted = request.max_output_tokens or self.info.max_output_tokens
        room = self.info.context_window - prompt_tokens - 1
        if room < min(wanted, MIN_REPLY_TOKENS):
            raise ModelError(
                "overflow",
                f"The prompt's {prompt_tokens:,} tokens leave no room for a reply in the window of "
                f"{self.info.context_window:,}. Send less, or choose a model with a larger window.",
                window=self.info.context_window,
            )
        options: dict[str, Any] = {
            "n_predict": min(wanted, room),
            "temperature": DEFAULT_TEMPERATURE if request.temperature is None else request.temperature,
            "seed": secrets.randbits(31),
        }
        # A stop string inside JSON would only cut the call off.
        constraint = {"json_schema": reply_schema(request.tools)} if request.tools else {"stop": request.stop}
        if request.schema is not None and not request.tools and not request.prefill:
            constraint = {"json_schema": answer_schema(request.schema)}
        return options | dict(replace_surrogates(constraint))
