"""Asking a server what it serves. A server that does not say, or not at once, is no fault."""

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
from jumar.models.adapters.base import gemini_models, join_url
from jumar.models.catalogue.disk_cache import Remembered
from jumar.models.catalogue.families import Traits
from jumar.models.connection import Client
from jumar.models.endpoint import Endpoint
from jumar.models.failures import Failure
from jumar.models.json_parsing import load
from jumar.util.text import replace_surrogates

_SECONDS = 3
_DAY = 24 * 3600
_LARGEST_ANSWER = 16 * 2**20


class OllamaModel(Struct, frozen=True):
    traits: Traits = Traits()
    """Its window is the one that it was trained for."""
    num_ctx: int | None = None
    """What its Modelfile asks for."""
    remote: bool = False


async def served_models(endpoint: Endpoint) -> dict[str, Traits] | None:
    """None if the server gives no list."""
    if endpoint.provider.kind == "ollama" or endpoint.wire == "ollama":
        entries, key = _at(await _ask(endpoint, f"{_root(endpoint)}/api/tags"), "models"), "name"
    elif endpoint.provider.kind == "lmstudio":
        entries, key = _at(await _ask(endpoint, f"{_root(endpoint)}/api/v0/models"), "data"), "id"
    elif endpoint.wire == "gemini":
        entries, key = (
            _at(await _ask(endpoint, f"{gemini_models(endpoint.url)}?pageSize=1000"), "models"),
            "name",
        )
    else:
        base = re.sub("/(chat/completions|responses|messages)$", "", endpoint.url)
        url = join_url(base, "/v1/models" if endpoint.wire == "messages" else "/models")
        entries, key = _at(await _ask(endpoint, url), "data"), "id"
    if not isinstance(entries, list):
        return None
    priced = endpoint.provider.kind == "openrouter"  # others who list prices use other units
    named = (entry for entry in entries if isinstance(_at(entry, key), str))
    folder = "models/" if endpoint.wire == "gemini" else ""
    return {entry[key].removeprefix(folder): _traits(entry, priced) for entry in named if _can_chat(entry)}


async def served_traits(endpoint: Endpoint, model: str) -> Traits:
    if endpoint.provider.kind == "llamacpp":
        properties = await _ask(endpoint, f"{_root(endpoint)}/props")
        if window := _tokens(_at(properties, "default_generation_settings", "n_ctx")):
            return Traits(
                window,
                vision=_flag(_at(properties, "modalities", "vision")),
                native_tools=_flag(_at(properties, "chat_template_caps", "supports_tool_calls")),
            )
    models = await served_models(endpoint) or {}
    # OpenRouter lists no entry for a routing suffix such as :nitro.
    return models.get(model) or models.get(model.partition(":")[0]) or Traits()


async def remembered_traits(endpoint: Endpoint, model: str, cache: Path) -> Traits:
    """For a long list that seldom changes. An older answer stands when no new one comes."""
    kept = Remembered(cache, Traits, endpoint.url, model)
    if (traits := kept.read(seconds=_DAY)) is None:
        traits = await served_traits(endpoint, model)
        return kept.write(traits) if traits != Traits() else kept.read() or traits
    return traits


async def ollama_model(endpoint: Endpoint, model: str) -> OllamaModel:
    shown = await _ask(endpoint, f"{_root(endpoint)}/api/show", {"model": model})
    family = _at(shown, "model_info", "general.architecture")
    traits = Traits(_tokens(_at(shown, "model_info", f"{family}.context_length")))
    if isinstance(able := _at(shown, "capabilities"), list):
        traits = structs.replace(
            traits,
            vision="vision" in able,
            reasoning="levels" if "thinking" in able else "none",
            native_tools="tools" in able,
        )
    asked = re.search(r"^num_ctx\s+(\d{1,9})\b", str(_at(shown, "parameters")), re.MULTILINE)
    return OllamaModel(traits, _tokens(int(asked[1])) if asked else None, bool(_at(shown, "remote_host")))


def _can_chat(entry: dict[str, Any]) -> bool:
    methods = str(entry.get("supportedGenerationMethods", "generateContent"))
    return entry.get("type") != "embeddings" and "generateContent" in methods


def _traits(entry: dict[str, Any], priced: bool) -> Traits:
    windows = [entry.get(key) for key in ("max_model_len", "loaded_context_length", "context_length")]
    windows += [entry.get(key) for key in ("context_window", "max_input_tokens", "inputTokenLimit")]
    windows += [_at(entry, "meta", "n_ctx")]
    inputs, parameters = _at(entry, "architecture", "input_modalities"), entry.get("supported_parameters")
    return Traits(
        next(filter(None, map(_tokens, windows)), None),
        _tokens(_at(entry, "top_provider", "max_completion_tokens")),
        vision="image" in inputs if isinstance(inputs, list) else entry.get("type") == "vlm" or None,
        native_tools="tools" in parameters if isinstance(parameters, list) else None,
        price=_price(entry.get("pricing")) if priced else None,
    )


def _price(pricing: Any) -> Price | None:
    """Dollars for one token, as text. A router, whose price varies, has -1."""
    try:
        cached = [pricing.get(key) or pricing["prompt"] for key in ("input_cache_read", "input_cache_write")]
        parts = [round(float(part) * 1e6, 9) for part in (pricing["prompt"], pricing["completion"], *cached)]
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        return None
    return Price(*parts) if all(math.isfinite(part) and part >= 0 for part in parts) else None


async def _ask(endpoint: Endpoint, url: str, body: Mapping[str, str] | None = None) -> Any:
    headers, sent = {"x-jumar-purpose": "catalogue"}, json.dumps(body).encode() if body else b""
    with contextlib.suppress(Failure, OSError, ValueError):
        async with (
            contextlib.aclosing(Client(endpoint)) as client,
            asyncio.timeout(_SECONDS),
            client.request(url, headers, sent) as (head, chunks),
        ):
            data = bytearray()
            async for chunk in chunks:
                data += chunk
                if not head.ok or len(data) > _LARGEST_ANSWER:
                    return None
            return replace_surrogates(load(data.decode("utf-8-sig", "replace")))
    return None


def _root(endpoint: Endpoint) -> str:
    return re.sub("(/v1(/chat/completions)?|/api(/chat)?)$", "", endpoint.url)


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _tokens(value: Any) -> int | None:
    return value if type(value) is int and 256 <= value < 10**9 else None


def _flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None
