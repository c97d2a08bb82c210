"""Looks up prices in the data bundled with genai-prices. It is slow to import, so results are cached."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from jumar.core.protocols.model import Price
from jumar.models.catalogue.disk_cache import CacheEntry
from jumar.models.catalogue.prices import PriceRate, PriceSchedule
from jumar.models.endpoint import Endpoint
from jumar.util.threads import in_thread


class PriceListEntry(Struct, frozen=True):
    """What genai-prices knows about one model."""

    schedule: PriceSchedule | None = field(default=None, name="tariff")
    context_window: int | None = None


async def price_list_entry(
    endpoint: Endpoint, model: str, cache: Path, *, known_family: bool
) -> PriceListEntry:
    """The entry for a model as this endpoint sells it."""
    if endpoint.provider.self_hosted:
        return PriceListEntry()
    if endpoint.hosted:
        seller = endpoint.provider.price_list_id or endpoint.provider.name
        return await _cached_entry(cache, model, seller=seller)
    entry = PriceListEntry() if endpoint.loopback else await _cached_entry(cache, model, url=endpoint.url)
    # Assume that a gateway charges what the model's vendor does.
    return await _cached_entry(cache, model) if known_family and entry.schedule is None else entry


async def _cached_entry(
    cache: Path, model: str, *, seller: str | None = None, url: str | None = None
) -> PriceListEntry:
    """A cached lookup. With neither a seller nor a URL, the model's vendor is the seller."""
    spec = find_spec("genai_prices")
    if spec is None or spec.origin is None:
        return PriceListEntry()
    installed = os.stat(spec.origin).st_mtime_ns, os.stat(Path(spec.origin).parent).st_ino
    cached = CacheEntry(cache, PriceListEntry, installed, model, seller, url)
    return cached.read() or cached.write(await in_thread(lambda: look_up_entry(model, seller, url)))


def look_up_entry(model: str, seller: str | None = None, url: str | None = None) -> PriceListEntry:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, found = get_snapshot().find_provider_model(model, None, seller, url)
    except LookupError:
        return PriceListEntry()
    if isinstance(found.prices, list):
        pairs: list[tuple[Any, Any]] = [(one.prices, one.constraint) for one in found.prices]
    else:
        pairs = [(found.prices, None)]
    if any(prices.input_mtok is None or prices.output_mtok is None for prices, _ in pairs):
        return PriceListEntry(None, found.context_window)
    return PriceListEntry(PriceSchedule(tuple(_rate(*pair) for pair in pairs)), found.context_window)


def _rate(prices: Any, constraint: Any) -> PriceRate:
    cached = (prices.cache_read_mtok, prices.cache_write_mtok)
    parts = [prices.input_mtok, prices.output_mtok]
    parts += [prices.input_mtok if part is None else part for part in cached]
    starts = sorted({tier.start for part in parts for tier in getattr(part, "tiers", ())})
    hours = None
    if hasattr(constraint, "start_time"):
        hours = constraint.start_time.replace(tzinfo=None), constraint.end_time.replace(tzinfo=None)
    return PriceRate(
        Price(*(_dollars(part, -1) for part in parts)),
        tuple((start, Price(*(_dollars(part, start) for part in parts))) for start in starts),
        getattr(constraint, "start_date", None),
        hours,
    )


def _dollars(part: Any, start: int) -> float:
    """The price per million tokens in the tier that begins at `start`."""
    reached = [tier.price for tier in getattr(part, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(part, "base", part))
