"""Asking genai-prices, which is slow to import, once per model. Only its bundled data is read."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct

from jumar.core.protocols.model import Price
from jumar.models.catalogue.disk_cache import Remembered
from jumar.models.catalogue.prices import Rate, Tariff
from jumar.models.endpoint import Endpoint
from jumar.util.threads import in_thread

_SELLERS = {"gemini": "google"}


class Listed(Struct, frozen=True):
    tariff: Tariff | None = None
    context_window: int | None = None


async def listed_at(endpoint: Endpoint, model: str, cache: Path, *, makers_own: bool) -> Listed:
    if endpoint.provider.self_hosted:
        return Listed()
    if endpoint.hosted:
        return await _listed(
            cache, model, seller=_SELLERS.get(endpoint.provider.name, endpoint.provider.name)
        )
    entry = Listed() if endpoint.loopback else await _listed(cache, model, url=endpoint.url)
    # A gateway is taken to charge what the maker does.
    return await _listed(cache, model) if makers_own and entry.tariff is None else entry


async def _listed(cache: Path, model: str, *, seller: str | None = None, url: str | None = None) -> Listed:
    """With neither a seller nor a URL, the model's maker is the seller."""
    spec = find_spec("genai_prices")
    if spec is None or spec.origin is None:
        return Listed()
    installed = os.stat(spec.origin).st_mtime_ns, os.stat(Path(spec.origin).parent).st_ino
    kept = Remembered(cache, Listed, installed, model, seller, url)
    return kept.read() or kept.write(await in_thread(lambda: look_up_listed(model, seller, url)))


def look_up_listed(model: str, seller: str | None = None, url: str | None = None) -> Listed:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, found = get_snapshot().find_provider_model(model, None, seller, url)
    except LookupError:
        return Listed()
    given = found.prices
    pairs = [(one.prices, one.constraint) for one in given] if isinstance(given, list) else [(given, None)]
    if any(prices.input_mtok is None or prices.output_mtok is None for prices, _ in pairs):
        return Listed(None, found.context_window)
    return Listed(Tariff(tuple(_rate(*pair) for pair in pairs)), found.context_window)


def _rate(prices: Any, constraint: Any) -> Rate:
    cached = (prices.cache_read_mtok, prices.cache_write_mtok)
    parts = [prices.input_mtok, prices.output_mtok]
    parts += [prices.input_mtok if part is None else part for part in cached]
    starts = sorted({tier.start for part in parts for tier in getattr(part, "tiers", ())})
    hours = None
    if hasattr(constraint, "start_time"):
        hours = constraint.start_time.replace(tzinfo=None), constraint.end_time.replace(tzinfo=None)
    return Rate(
        Price(*(_dollars(part, -1) for part in parts)),
        tuple((start, Price(*(_dollars(part, start) for part in parts))) for start in starts),
        getattr(constraint, "start_date", None),
        hours,
    )


def _dollars(part: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(part, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(part, "base", part))
