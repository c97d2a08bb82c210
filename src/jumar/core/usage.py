"""Adds up tokens and cost from events."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from jumar.core.events import Event, ModelReplied
from jumar.core.types.messages import Usage
from jumar.util.text import pluralize


class Spent(Struct, frozen=True):
    """The number of model calls, and their total tokens and cost."""

    calls: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0
    """In US dollars. None when any price is not known, since an unknown cost is not zero."""

    def __add__(self, other: "Spent") -> "Spent":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Spent(self.calls + other.calls, self.usage + other.usage, cost)

    def __str__(self) -> str:
        usage = self.usage
        cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
        tokens = f"{usage.total - usage.output:,} tokens in{cached}, {usage.output:,} out"
        return f"{pluralize(self.calls, 'model call')}, {tokens}, {format_cost(self.cost)}"


def format_cost(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.2f}" if cost >= 1 or not cost else f"${cost:.4f}"


def total_spent(events: Iterable[Event]) -> Spent:
    return spent_by(events, lambda _: "").get("", Spent())


def spent_by(events: Iterable[Event], key: Callable[[ModelReplied], str]) -> dict[str, Spent]:
    """Return a total for each group of model calls, as `key` groups them."""
    totals: dict[str, Spent] = {}
    for event in events:
        if isinstance(event, ModelReplied):
            totals[key(event)] = totals.get(key(event), Spent()) + Spent(1, event.usage, event.cost)
    return totals
