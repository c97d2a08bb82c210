"""From a name to a model."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path

from msgspec import structs

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Model
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.types.progress import Emit, WarningMessage
from jumar.models.catalogue.names import choose_model
from jumar.models.catalogue.profile import find_profile, number
from jumar.models.endpoint import find_endpoint
from jumar.models.providers import known_providers
from jumar.models.remote import RemoteModel
from jumar.models.retry import RetryPolicy
from jumar.util.errors import UsageError

__all__ = ["choose_model", "open_model"]

_RETRIES_BEFORE_FALLBACK = 4


async def open_model(
    name: str,
    *,
    environ: Mapping[str, str],
    cache: Path,
    show: Emit,
    confirm: Callable[[Question], Awaitable[Answer]],
    settings: ModelSettings | None = None,
    patience: RetryPolicy | None = None,
) -> Model:
    """Its server may be asked what it serves. The model is not called until it is asked for a reply."""
    given = settings or ModelSettings()
    providers = known_providers(given)
    first = choose_model(name, environ, given)[0]
    others = (choose_model(other, environ, given, current=first)[0] for other in given.fallback)
    names = list(dict.fromkeys([first, *others]))
    if given.fallback and len(names) == 1:
        show(WarningMessage(f"The fallback model comes to {first}, the one in use, so there is no fallback."))
    # A fallback's missing key should not wait for the overload to be found.
    prefixes = [one.partition("/")[0] for one in names]
    endpoints = {one: find_endpoint(providers[one], environ) for one in prefixes if one != "local"}

    async def open_one(name: str, show: Emit) -> Model:
        prefix, _, model = name.partition("/")
        if prefix == "local":
            from jumar.models.local import open_local

            if given.effort or given.thinking or given.thinking_tokens:
                show(WarningMessage("The embedded engine takes no effort or thinking settings."))
            return await open_local(model, cache=cache, show=show, confirm=confirm, environ=environ)
        endpoint = endpoints[prefix]
        waits = patience or _patience(environ, endpoint.wire)
        if name != names[-1]:
            waits = structs.replace(waits, retries=min(waits.retries, _RETRIES_BEFORE_FALLBACK))
        profile = await find_profile(endpoint, model, given, cache, show)
        if given.budgeted and name != first and profile.tariff is None:
            raise UsageError(f"--max-budget-usd could not hold with {name}. Give its price in the settings.")
        return RemoteModel(endpoint, profile, waits)

    model = await open_one(first, show)
    if len(names) == 1:
        return model
    from jumar.models.fallback import FallbackModel

    return FallbackModel(model, [partial(open_one, other) for other in names[1:]])


def _patience(environ: Mapping[str, str], wire: str) -> RetryPolicy:
    usual = RetryPolicy()
    first = number(environ, "JUMAR_FIRST_TOKEN_TIMEOUT") or usual.first_token
    # These two are silent for as long as the model writes a call.
    idle = max(first, usual.idle) if wire in ("ollama", "gemini") else usual.idle
    retries = number(environ, "JUMAR_MAX_RETRIES", least=0)
    return RetryPolicy(
        first_token=first,
        idle=number(environ, "JUMAR_IDLE_TIMEOUT") or idle,
        retries=usual.retries if retries is None else retries,
    )
