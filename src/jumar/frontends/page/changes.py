"""What the page shows as a run's changes, live or saved."""

from collections.abc import Iterable

from msgspec.structs import replace

from jumar.core.events import Event
from jumar.core.journal_queries import non_user_deltas
from jumar.core.protocols.snapshots import Delta


def net_deltas(events: Iterable[Event]) -> list[Delta]:
    """Return each file's change from its first state to its last. A file that was ever hidden stays so."""
    net: dict[str, Delta] = {}
    for delta in non_user_deltas(events):
        first = net.get(delta.path, delta)
        net[delta.path] = replace(delta, before=first.before, hidden=first.hidden or delta.hidden)
    return [delta for _, delta in sorted(net.items()) if delta.before != delta.after]
