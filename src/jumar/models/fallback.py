"""A model that hands over to another when its provider stays overloaded."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from jumar.core.protocols.model import Model, ModelInfo, ModelReply, Request
from jumar.core.tokens import message_tokens, preamble_tokens
from jumar.core.types.progress import Emit, Retrying, WarningMessage
from jumar.models.catalogue.families import ESTIMATE_MARGIN
from jumar.util.errors import ModelError, UsageError

_TOO_BUSY = {"overloaded": "is overloaded", "rate_limit": "is rate limited", "server": "keeps failing"}


class FallbackModel:
    """Wraps a model and its fallbacks. Each fallback is opened only when needed, and then stays in use."""

    def __init__(self, first: Model, others: Sequence[Callable[[Emit], Awaitable[Model]]]) -> None:
        self._opened = [first]
        self._others = list(others)
        self._handing_over = asyncio.Lock()

    @property
    def info(self) -> ModelInfo:
        return self._opened[-1].info

    async def reply(self, request: Request, emit: Emit) -> ModelReply:
        while True:
            model = self._opened[-1]
            try:
                # Another agent may hand over while this reply is written.
                return replace(await model.reply(request, emit), replied_by=model.info)
            except ModelError as error:
                if error.kind not in _TOO_BUSY or not await self._hand_over(model, error, emit):
                    raise
                emit(Retrying(f"{model.info.name} {_TOO_BUSY[error.kind]}", len(self._opened) - 1, 0))
                _require_room(request, model.info, self.info)

    async def aclose(self) -> None:
        for model in self._opened:
            await model.aclose()

    async def _hand_over(self, failed: Model, error: ModelError, emit: Emit) -> bool:
        async with self._handing_over:  # parallel agents fail together
            while self._opened[-1] is failed and self._others:
                try:
                    self._opened.append(await self._others[0](emit))
                except (UsageError, ModelError) as open_error:
                    emit(WarningMessage(f"A fallback model cannot take over. {open_error}"))
                else:
                    why = f"{failed.info.name} {_TOO_BUSY[error.kind]}"
                    emit(WarningMessage(f"{why}, so {self.info.name} takes over from here on."))
                del self._others[0]
        return self._opened[-1] is not failed


def _require_room(request: Request, before: ModelInfo, after: ModelInfo) -> None:
    """Raise if the request does not fit the new model's window: some servers would cut it silently."""
    if after.context_window < before.context_window:
        tokens = preamble_tokens(request) + sum(map(message_tokens, request.messages))
        if tokens * ESTIMATE_MARGIN > after.context_window:
            raise ModelError(
                "overflow",
                f"About {tokens:,} tokens leave no room for a reply in the window of {after.name}. "
                "Choose a fallback model with a larger one.",
                window=after.context_window,
            )
