"""Opens a model by name: remote or embedded, with its fallbacks."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path

from msgspec import structs

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Model
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.types.progress import Emit, WarningMessage
from jumar.models.catalogue.names import choose_model
from jumar.models.catalogue.profile import find_profile, read_number
from jumar.models.endpoint import find_endpoint
from jumar.models.fallback import FallbackModel
from jumar.models.providers import known_providers
from jumar.models.remote import RemoteModel
from jumar.models.retry import RetryPolicy
from jumar.util.errors import Flag, UsageError

__all__ = ["choose_model", "open_model"]

_RETRIES_BEFORE_FALLBACK = 4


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
    providers = known_providers(settings)
    first = choose_model(name, environ, settings)[0]
    others = (choose_model(other, environ, settings, current=first)[0] for other in settings.fallback)
    names = list(dict.fromkeys([first, *others]))
    if settings.fallback and len(names) == 1:
        emit(WarningMessage(f"The fallback model is {first}, the one in use, so there is no fallback."))
    # Resolve every endpoint now, so that a fallback's missing key is reported before it is needed.
    prefixes = [one.partition("/")[0] for one in names]
    endpoints = {one: find_endpoint(providers[one], environ) for one in prefixes if one != "local"}

    async def open_one(name: str, emit: Emit) -> Model:
        prefix, _, model = name.partition("/")
        if prefix == "local":
            from jumar.models.local import open_local

            if settings.effort or settings.thinking or settings.thinking_tokens:
                emit(WarningMessage("The embedded engine takes no effort or thinking settings."))
            return await open_local(model, cache=cache, emit=emit, confirm=confirm, environ=environ)
        endpoint = endpoints[prefix]
        policy = retry_policy or _retry_policy_from(environ, endpoint.api)
        if name != names[-1]:
            policy = structs.replace(policy, retries=min(policy.retries, _RETRIES_BEFORE_FALLBACK))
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


def _retry_policy_from(environ: Mapping[str, str], api: str) -> RetryPolicy:
    default = RetryPolicy()
    first = read_number(environ, "JUMAR_FIRST_TOKEN_TIMEOUT") or default.first_token
    # These two APIs send nothing while the model writes a tool call.
    idle = max(first, default.idle) if api in ("ollama", "gemini") else default.idle
    retries = read_number(environ, "JUMAR_MAX_RETRIES", minimum=0)
    idle = read_number(environ, "JUMAR_IDLE_TIMEOUT") or idle
    return RetryPolicy(first_token=first, idle=idle, retries=default.retries if retries is None else retries)
