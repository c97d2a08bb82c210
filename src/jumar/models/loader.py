"""Opens a model by name, remote or embedded, with fallbacks for when it stays overloaded or refuses."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Model, ModelInfo, ModelReply, Request
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.tokens import message_tokens, preamble_tokens
from jumar.core.types.progress import AbandonedAttempt, Emit, Retrying, WarningMessage
from jumar.models.catalogue.families import ESTIMATE_MARGIN
from jumar.models.catalogue.names import choose_model
from jumar.models.catalogue.profile import find_profile
from jumar.models.endpoint import Endpoint
from jumar.models.remote import RemoteModel
from jumar.models.retry import RetryPolicy
from jumar.models.routing import model_endpoint
from jumar.util.errors import Flag, ModelError, UsageError
from jumar.util.network import read_number

_RETRIES_BEFORE_FALLBACK = 4
_TOO_BUSY = {"overloaded": "is overloaded", "rate_limit": "is rate limited", "server": "keeps failing"}


async def open_model(
    name: str,
    *,
    environ: Mapping[str, str],
    cache: Path,
    emit: Emit,
    confirm: Callable[[Question], Awaitable[Answer]],
    settings: ModelSettings | None = None,
    retry_policy: RetryPolicy | None = None,
) -> Model:
    """Open a model. This may query its server for metadata, but does not call the model itself."""
    settings = settings or ModelSettings()
    first = choose_model(name, environ, settings)[0]
    others = (choose_model(other, environ, settings, current=first)[0] for other in settings.fallback)
    names = list(dict.fromkeys([first, *others]))
    if settings.fallback and len(names) == 1:
        emit(WarningMessage(f"The fallback model is {first}, the one in use, so there is no fallback."))
    # Resolve every endpoint now, so that a fallback's missing key is reported before it is needed.
    endpoints = {one: model_endpoint(one, environ, settings) for one in names if not one.startswith("local/")}

    async def open_one(name: str, emit: Emit) -> Model:
        prefix, _, model = name.partition("/")
        if prefix == "local":
            from jumar.models.local import open_local

            if settings.effort or settings.thinking or settings.thinking_tokens:
                emit(WarningMessage("The embedded engine takes no effort or thinking settings."))
            return await open_local(model, cache=cache, emit=emit, confirm=confirm, environ=environ)
        endpoint = endpoints[name]
        policy = retry_policy or _retry_policy_from(environ, endpoint)
        if name != names[-1]:
            policy = replace(policy, retries=min(policy.retries, _RETRIES_BEFORE_FALLBACK))
        profile = await find_profile(endpoint, model, settings, cache, emit)
        if settings.budgeted and name != first and profile.schedule is None:
            raise UsageError(
                Flag("--max-budget-usd"), f" cannot be enforced with {name}. Give its price in the settings."
            )
        return RemoteModel(endpoint, profile, policy)

    model = await open_one(first, emit)
    if len(names) == 1:
        return model
    return FallbackModel(model, [partial(open_one, other) for other in names[1:]])


def _retry_policy_from(environ: Mapping[str, str], endpoint: Endpoint) -> RetryPolicy:
    default = RetryPolicy()
    first = read_number(environ, "JUMAR_FIRST_TOKEN_TIMEOUT") or default.first_token
    # These send nothing while the model writes a tool call.
    holds_calls = endpoint.api in ("ollama", "gemini") or endpoint.provider.kind == "bedrock"
    idle = max(first, default.idle) if holds_calls else default.idle
    retries = read_number(environ, "JUMAR_MAX_RETRIES", minimum=0)
    idle = read_number(environ, "JUMAR_IDLE_TIMEOUT") or idle
    return RetryPolicy(
        first_token=first,
        idle=idle,
        only_pings=read_number(environ, "JUMAR_PING_TIMEOUT") or default.only_pings,
        retries=default.retries if retries is None else retries,
    )


class FallbackModel:
    """Wraps a model and its fallbacks. Each fallback is opened only when needed, and then stays in use."""

    def __init__(self, first: Model, others: Sequence[Callable[[Emit], Awaitable[Model]]]) -> None:
        self._opened = [first]
        self._others = list(others)
        self._handing_over = asyncio.Lock()

    @property
    def model(self) -> Model:
        """The one in use."""
        return self._opened[-1]

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    async def reply(self, request: Request, emit: Emit) -> ModelReply:
        while True:
            model = self._opened[-1]
            try:
                reply = await model.reply(request, emit)
            except ModelError as error:
                why = f"{model.info.name} {_TOO_BUSY.get(error.kind)}"
                if error.kind not in _TOO_BUSY or not await self._hand_over(model, why, emit):
                    raise
            else:
                why = f"{model.info.name} declined"
                refused = reply.stop == "refusal" and request.purpose == "work"
                if not (refused and await self._hand_over(model, why, emit)):
                    # Another agent may have handed over while this reply was written.
                    return replace(reply, replied_by=model.info)
                price = model.info.price
                cost = price.cost(reply.usage) if reply.cost is None and price else reply.cost
                emit(AbandonedAttempt(model.info.name, reply.usage, cost))
            emit(Retrying(why, len(self._opened) - 1, 0))
            _require_room(request, model.info, self.info)

    async def aclose(self) -> None:
        for model in self._opened:
            await model.aclose()

    async def _hand_over(self, failed: Model, why: str, emit: Emit) -> bool:
        async with self._handing_over:  # parallel agents fail together
            while self._opened[-1] is failed and self._others:
                try:
                    self._opened.append(await self._others[0](emit))
                except (UsageError, ModelError) as open_error:
                    emit(WarningMessage(f"A fallback model cannot take over. {open_error}"))
                else:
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
