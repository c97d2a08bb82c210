"""The settings keys that describe providers and models."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jumar.config.json_file import Warn, is_comment, source_error
from jumar.config.value_types import COUNT, FLAG, OBJECT, TEXT, ValueType, checked, is_text, one_of
from jumar.core.protocols.model_settings import (
    API_FORMATS,
    MODEL_ALIASES,
    VARIABLE_IN_HEADER,
    EndpointSettings,
    ModelOverride,
    ModelSettings,
)
from jumar.util.text import printable, shorten

PROVIDERS, MODELS, FALLBACK = "providers", "models", "fallbackModel"
EFFORT, THINKING = "effortLevel", "alwaysThinkingEnabled"

_DOLLARS = ValueType(
    "US dollars for a million tokens, as a number without quotes",
    lambda value: type(value) in (int, float) and 0 <= value < 10**6,
)
_TOKENS = ValueType(
    "a whole number of tokens, 512 or more", lambda value: COUNT.accepts(value) and 512 <= value < 10**12
)
_VARIABLE = ValueType(
    "the name of the variable that holds the key, not the key",
    lambda value: is_text(value) and bool(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", value)),
)
_PROVIDER = {
    "baseUrl": TEXT,
    "api": one_of(*API_FORMATS),
    "like": TEXT,
    "apiKeyEnv": _VARIABLE,
    "headers": OBJECT,
    "aliases": OBJECT,
}
_MODEL = {
    "contextWindow": _TOKENS,
    "maxOutputTokens": ValueType(COUNT.description, lambda value: COUNT.accepts(value) and value < 10**12),
    "price": OBJECT,
    "vision": FLAG,
    "nativeTools": FLAG,
    "small": FLAG,
}
_PRICE = dict.fromkeys(["input", "output", "cacheRead", "cacheWrite"], _DOLLARS)


def checked_providers(given: dict[str, Any], source: str, warn: Warn) -> dict[str, Any]:
    providers = {}
    for name, key, value in _entries(given, PROVIDERS, source):
        if not re.fullmatch("[a-z0-9][a-z0-9_.-]*", name.lower()) or name.lower() == "local":
            raise source_error(
                source, f': {key} needs another name: letters, digits, "-", "_" or ".", and not "local".'
            )
        fields = providers[name.lower()] = _fields(value, _PROVIDER, key, source, warn)
        aliases = dict.fromkeys(MODEL_ALIASES, TEXT)
        fields["aliases"] = _fields(fields.get("aliases", {}), aliases, f"{key}.aliases", source, warn)
        fields["headers"] = {
            header: checked(text, TEXT, where, source)
            for header, where, text in _entries(fields.get("headers", {}), f"{key}.headers", source)
        }
    return providers


def checked_models(given: dict[str, Any], source: str, warn: Warn) -> dict[str, Any]:
    models = {}
    for name, key, value in _entries(given, MODELS, source):
        fields = models[name] = _fields(value, _MODEL, key, source, warn)
        if "price" in fields:
            price = _fields(fields["price"], _PRICE, f"{key}.price", source, warn)
            if not {"input", "output"} <= price.keys():
                raise source_error(source, f': {key}.price needs both "input" and "output".')
            fields["price"] = {
                "input": price["input"],
                "output": price["output"],
                "cache_read": price.get("cacheRead", price["input"]),
                "cache_write": price.get("cacheWrite", price["input"]),
            }
    return models


def describe_provider(name: str, fields: Mapping[str, Any]) -> str:
    """Say where a provider's requests go, and with which secrets. Header values are never shown."""
    host = re.match(r"(?:\w+://)?(?:[^/?#]*@)?([^/?#\s]+)", fields.get("baseUrl", ""))
    variables = [fields["apiKeyEnv"]] if "apiKeyEnv" in fields else []
    variables += VARIABLE_IN_HEADER.findall(" ".join(fields["headers"].values()))
    text = f"provider {name} at {host[1]}" if host else f"provider {name}"
    if variables:
        text += f", which is sent {', '.join(variables)}"
    if fields["headers"]:
        text += f", with the headers {', '.join(fields['headers'])}"
    return text


def model_settings(layers: Sequence[Mapping[str, Any]]) -> ModelSettings:
    """Merge the model settings of layers, which are given highest priority first."""
    single = {key: value for layer in layers[::-1] for key, value in layer.items()}
    # A provider's entry is taken whole, or one file's secrets would go to another file's address.
    providers = {name: entry for layer in layers[::-1] for name, entry in layer.get(PROVIDERS, {}).items()}
    models: dict[str, Any] = {}
    for layer in layers[::-1]:
        models |= {name: models.get(name, {}) | entry for name, entry in layer.get(MODELS, {}).items()}
    return ModelSettings(
        effort=None if single.get(EFFORT) == "auto" else single.get(EFFORT),
        thinking=single.get(THINKING),
        endpoints={name: msgspec.convert(entry, EndpointSettings) for name, entry in providers.items()},
        overrides={name: msgspec.convert(entry, ModelOverride) for name, entry in models.items()},
        fallback=tuple(single.get(FALLBACK, ())),
    )


def _entries(given: Any, key: str, source: str) -> Iterator[tuple[str, str, Any]]:
    for name, value in checked(given, OBJECT, key, source).items():
        if value is not None and not is_comment(name):
            yield name, f"{key}.{shorten(printable(name), 80)}", value


def _fields(given: Any, types: Mapping[str, ValueType], key: str, source: str, warn: Warn) -> dict[str, Any]:
    fields = {}
    for name, where, value in _entries(given, key, source):
        if name not in types:
            warn(f'{source}: the key "{where}" is unknown and ignored. The keys are {", ".join(types)}.')
        elif (value := checked(value, types[name], where, source)) != "":
            fields[name] = value
    return fields
