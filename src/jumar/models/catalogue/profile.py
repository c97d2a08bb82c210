"""All that is known of one remote model. The user's word comes first, then the server's, then our own."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, structs

from jumar.core.protocols.model import ModelInfo
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.types.progress import Emit, WarningMessage
from jumar.models.adapters.quirks import Quirks
from jumar.models.catalogue.families import ASSUMED_OUTPUT, ASSUMED_WINDOW, LONGEST_OUTPUT, Traits, look_up
from jumar.models.catalogue.prices import FREE, Tariff, flat, main_tariff
from jumar.models.endpoint import Endpoint, setting
from jumar.util.errors import UsageError


class Profile(Struct, frozen=True):
    info: ModelInfo
    dialect: Quirks
    tariff: Tariff | None
    window_known: bool


async def find_profile(
    endpoint: Endpoint,
    model: str,
    settings: ModelSettings,
    cache: Path,
    show: Emit,
    told: Traits | None = None,
) -> Profile:
    """`told` is what the server has said of the model, if it has been asked already."""
    name = f"{endpoint.provider.name}/{model}"
    own = _users_word(name, settings, endpoint.environ)
    usual = look_up(model)
    if endpoint.provider.self_hosted:  # the window is whatever the server was started with
        usual = Traits(vision=usual.vision, price=FREE)
    if endpoint.wire == "ollama":
        found = await _from_ollama(endpoint, model, own, usual, show)
    else:
        if told is None or endpoint.provider.kind == "llamacpp":  # its list says little
            told = await _from_server(endpoint, model, own.over(usual), cache)
        found = own.over(told.over(usual))
    if endpoint.address == "ollama.com" or (endpoint.provider.kind == "ollama" and model.endswith("cloud")):
        found = structs.replace(found, price=own.price)
    tariff = flat(found.price) if found.price else main_tariff(model)
    if tariff is None:
        from jumar.models.catalogue.price_list import listed_at

        entry = await listed_at(endpoint, model, cache, makers_own=bool(usual.context_window))
        tariff, found = entry.tariff, found.over(Traits(entry.context_window))
    window = found.context_window or ASSUMED_WINDOW
    if not found.context_window:
        show(
            WarningMessage(
                f"Assuming a context window of {window:,} tokens for {name}; JUMAR_CONTEXT_WINDOW sets it."
            )
        )
    output = own.max_output_tokens or min(
        found.max_output_tokens or ASSUMED_OUTPUT, LONGEST_OUTPUT, window // 2
    )
    price = tariff.rate().price if tariff else None
    small = bool(found.small) and _can_be_led(endpoint, name, show)
    info = ModelInfo(name, window, output, vision=bool(found.vision), small=small, price=price)
    return Profile(info, _dialect(endpoint, info, found, settings, show), tariff, bool(found.context_window))


def number(environ: Mapping[str, str], variable: str, *, least: int = 1) -> int | None:
    if not (text := setting(environ, variable)):
        return None
    digits = re.sub(r"[,_](?=\d{3})", "", text)
    if not re.fullmatch("[0-9]{1,12}", digits) or int(digits) < least:
        raise UsageError(f"{variable} is {text!r}. Set it to a whole number, {least} or more.")
    return int(digits)


def _can_be_led(endpoint: Endpoint, name: str, show: Emit) -> bool:
    """Guided repair begins each reply for the model."""
    able = endpoint.provider.dialect.prefill is not None and endpoint.wire == endpoint.provider.wire
    if not able:
        show(
            WarningMessage(
                f"{name} is not treated as small: that needs a server that goes on with a begun reply, "
                "which is ollama, llamacpp or vllm, or a provider like one, in its usual format."
            )
        )
    return able


def _users_word(name: str, settings: ModelSettings, environ: Mapping[str, str]) -> Traits:
    traits = Traits(
        number(environ, "JUMAR_CONTEXT_WINDOW", least=512), number(environ, "JUMAR_MAX_OUTPUT_TOKENS")
    )
    for pattern in sorted(settings.overrides, key=lambda pattern: ("*" in pattern, -len(pattern))):
        if any(_matches(pattern.lower(), form.lower()) for form in (name, name.partition("/")[2])):
            traits = traits.over(Traits(**structs.asdict(settings.overrides[pattern])))
    return traits


def _matches(pattern: str, name: str) -> bool:
    from fnmatch import fnmatchcase

    return fnmatchcase(name, re.sub(r"[?\[]", r"[\g<0>]", pattern))


async def _from_server(endpoint: Endpoint, model: str, known: Traits, cache: Path) -> Traits:
    routed = endpoint.provider.kind == "openrouter"
    unknown = not (known.context_window or endpoint.hosted or endpoint.wire == "gemini")
    if not (routed or unknown or endpoint.provider.self_hosted):
        return Traits()
    from jumar.models.catalogue.server_probe import remembered_traits, served_traits

    return await (remembered_traits(endpoint, model, cache) if routed else served_traits(endpoint, model))


async def _from_ollama(endpoint: Endpoint, model: str, own: Traits, usual: Traits, show: Emit) -> Traits:
    """Ollama takes the window from each request, and loads the model anew if it changes."""
    from jumar.models.catalogue.server_probe import ollama_model

    shown = await ollama_model(endpoint, model)
    trained = shown.traits.context_window
    asked = own.context_window or shown.num_ctx or number(endpoint.environ, "OLLAMA_CONTEXT_LENGTH", least=0)
    window = asked or (trained if shown.remote else None) or ASSUMED_WINDOW
    if trained and own.context_window and trained < own.context_window:
        show(WarningMessage(f"{model} takes no more than {trained:,} tokens, so that is its context window."))
    found = own.over(shown.traits if shown.remote else shown.traits.over(usual))
    return structs.replace(found, context_window=min(window, trained or window))


def _dialect(endpoint: Endpoint, info: ModelInfo, found: Traits, given: ModelSettings, show: Emit) -> Quirks:
    dialect = structs.replace(
        endpoint.provider.dialect,
        reasoning=found.reasoning,
        native_tools=found.native_tools is not False,
        window=info.context_window,
    )
    if endpoint.hosted and endpoint.provider.name == "openai":
        dialect = structs.replace(dialect, limit_field="max_completion_tokens")
    if not dialect.native_tools:
        show(
            WarningMessage(
                f"{info.name} has no tool calling of its own, so tools are described in the prompt."
            )
        )
    thinking = False if given.thinking_tokens == 0 else given.thinking
    if found.reasoning == "none":
        if given.effort or thinking or given.thinking_tokens:
            show(
                WarningMessage(
                    f"{info.name} does not think, so the effort and thinking settings do not apply."
                )
            )
        return dialect
    if given.thinking_tokens and (found.reasoning != "budget" or endpoint.wire not in ("messages", "gemini")):
        show(WarningMessage(f"{info.name} takes no number of thinking tokens. Use --effort."))
    return structs.replace(
        dialect, effort=given.effort, thinking=thinking, thinking_tokens=given.thinking_tokens
    )
