"""Asks a server which models it serves and what they support. A slow or missing answer is not an error."""

import asyncio
import contextlib
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from jumar.core.protocols.model import Price
from jumar.models.catalogue.disk_cache import CacheEntry
from jumar.models.catalogue.families import ModelTraits
from jumar.models.client import EndpointClient
from jumar.models.endpoint import Endpoint, gemini_models_url, join_url
from jumar.models.failures import RequestFailure
from jumar.models.json_parsing import load
from jumar.util.text import replace_surrogates

_SECONDS = 3
_DAY = 24 * 3600
_MAX_ANSWER_BYTES = 16 * 2**20


class OllamaModel(Struct, frozen=True):
    traits: ModelTraits = ModelTraits()
    """The context window here is the one that the model was trained for."""
    num_ctx: int | None = None
    """The context window that its Modelfile sets."""
    remote: bool = False


async def served_models(endpoint: Endpoint) -> dict[str, ModelTraits] | None:
    """The server's models by name, or None if it gives no list."""
    url, list_key, key = _list_location(endpoint)
    entries = _lookup(await _fetch_json(endpoint, url), list_key)
    if not isinstance(entries, list):
        return None
    priced = endpoint.provider.kind == "openrouter"  # others who list prices use other units
    named = (entry for entry in entries if isinstance(_lookup(entry, key), str))
    prefix = "models/" if endpoint.api == "gemini" else ""
    return {entry[key].removeprefix(prefix): _traits(entry, priced) for entry in named if _can_chat(entry)}


async def served_traits(endpoint: Endpoint, model: str) -> ModelTraits:
    if endpoint.provider.kind == "llamacpp":
        properties = await _fetch_json(endpoint, f"{_root(endpoint)}/props")
        if window := _tokens(_lookup(properties, "default_generation_settings", "n_ctx")):
            return ModelTraits(
                window,
                vision=_flag(_lookup(properties, "modalities", "vision")),
                native_tools=_flag(_lookup(properties, "chat_template_caps", "supports_tool_calls")),
            )
    models = await served_models(endpoint) or {}
    # OpenRouter lists no entry for a routing suffix such as :nitro.
    return models.get(model) or models.get(model.partition(":")[0]) or ModelTraits()


async def cached_traits(endpoint: Endpoint, model: str, cache: Path) -> ModelTraits:
    """`served_traits`, cached for a day. A stale entry is used if the server gives no new one."""
    cached = CacheEntry(cache, ModelTraits, endpoint.url, model)
    if fresh := cached.read(max_age=_DAY):
        return fresh
    traits = await served_traits(endpoint, model)
    return cached.write(traits) if traits != ModelTraits() else cached.read() or traits


async def ollama_model(endpoint: Endpoint, model: str) -> OllamaModel:
    details = await _fetch_json(endpoint, f"{_root(endpoint)}/api/show", {"model": model})
    family = _lookup(details, "model_info", "general.architecture")
    traits = ModelTraits(_tokens(_lookup(details, "model_info", f"{family}.context_length")))
    capabilities = _lookup(details, "capabilities")
    if isinstance(capabilities, list):
        traits = structs.replace(
            traits,
            vision="vision" in capabilities,
            reasoning="levels" if "thinking" in capabilities else "none",
            native_tools="tools" in capabilities,
        )
    num_ctx = re.search(r"^num_ctx\s+(\d{1,9})\b", str(_lookup(details, "parameters")), re.MULTILINE)
    window = _tokens(int(num_ctx[1])) if num_ctx else None
    return OllamaModel(traits, window, remote=bool(_lookup(details, "remote_host")))


def _list_location(endpoint: Endpoint) -> tuple[str, str, str]:
    """The URL of the server's model list, the key of the list in its answer, and the key of each name."""
    if endpoint.provider.kind == "ollama" or endpoint.api == "ollama":
        return f"{_root(endpoint)}/api/tags", "models", "name"
    if endpoint.provider.kind == "lmstudio":
        return f"{_root(endpoint)}/api/v0/models", "data", "id"
    if endpoint.api == "gemini":
        return f"{gemini_models_url(endpoint.url)}?pageSize=1000", "models", "name"
    base = re.sub("/(chat/completions|responses|messages)$", "", endpoint.url)
    return join_url(base, "/v1/models" if endpoint.api == "messages" else "/models"), "data", "id"


def _can_chat(entry: dict[str, Any]) -> bool:
    methods = str(entry.get("supportedGenerationMethods", "generateContent"))
    return entry.get("type") != "embeddings" and "generateContent" in methods


def _traits(entry: dict[str, Any], priced: bool) -> ModelTraits:
    windows = [entry.get(key) for key in ("max_model_len", "loaded_context_length", "context_length")]
    windows += [entry.get(key) for key in ("context_window", "max_input_tokens", "inputTokenLimit")]
    windows += [_lookup(entry, "meta", "n_ctx")]
    inputs = _lookup(entry, "architecture", "input_modalities")
    parameters = entry.get("supported_parameters")
    return ModelTraits(
        next(filter(None, map(_tokens, windows)), None),
        _tokens(_lookup(entry, "top_provider", "max_completion_tokens")),
        vision="image" in inputs if isinstance(inputs, list) else entry.get("type") == "vlm" or None,
        native_tools="tools" in parameters if isinstance(parameters, list) else None,
        price=_price(entry.get("pricing")) if priced else None,
    )


def _price(pricing: Any) -> Price | None:
    """Parse OpenRouter's prices: dollars per token, as text. A router, whose price varies, has -1."""
    try:
        cached = [pricing.get(key) or pricing["prompt"] for key in ("input_cache_read", "input_cache_write")]
        parts = [round(float(part) * 1e6, 9) for part in (pricing["prompt"], pricing["completion"], *cached)]
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        return None
    return Price(*parts) if all(math.isfinite(part) and part >= 0 for part in parts) else None


async def _fetch_json(endpoint: Endpoint, url: str, body: Mapping[str, str] | None = None) -> Any:
    headers = {"x-jumar-purpose": "catalogue"}
    sent = json.dumps(body).encode() if body else b""
    with contextlib.suppress(RequestFailure, OSError, ValueError):
        async with (
            contextlib.aclosing(EndpointClient(endpoint)) as client,
            asyncio.timeout(_SECONDS),
            client.request(url, headers, sent) as response,
        ):
            data = bytearray()
            async for chunk in response.aiter_bytes():
                data += chunk
                if not response.is_success or len(data) > _MAX_ANSWER_BYTES:
                    return None
            return replace_surrogates(load(data.decode("utf-8-sig", "replace")))
    return None


def _root(endpoint: Endpoint) -> str:
    return re.sub("(/v1(/chat/completions)?|/api(/chat)?)$", "", endpoint.url)


def _lookup(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _tokens(value: Any) -> int | None:
    return value if type(value) is int and 256 <= value < 10**9 else None


def _flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None
