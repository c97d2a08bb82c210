"""Splits the changes that a snapshot finds into a session's own and those of the others in its directory."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.protocols.snapshots import Delta, FileState


class SharedChanges(Struct, frozen=True):
    """Changes that a session made between the times `since` and `until`."""

    session: str
    since: float
    until: float
    deltas: list[Delta]


class ChangeStep(Struct, frozen=True):
    """A part of one path's change."""

    delta: Delta
    session: str = ""
    """The other session that made it, if one did."""


def split_changes(
    deltas: Sequence[Delta], since: float, shared: Sequence[SharedChanges]
) -> list[list[ChangeStep]]:
    """Return each delta as the steps that led to it. `since` is the time of the earlier snapshot."""
    by_path: dict[str, list[tuple[SharedChanges, Delta]]] = {}
    for changes in shared:
        for theirs in changes.deltas if changes.until >= since else ():
            by_path.setdefault(theirs.name, []).append((changes, theirs))
    return [_split(delta, since, by_path.get(delta.name, [])) for delta in deltas]


def _split(delta: Delta, since: float, shared: Sequence[tuple[SharedChanges, Delta]]) -> list[ChangeStep]:
    if not shared:
        return [ChangeStep(delta)]
    if not _is_stored(delta.before) or not _is_stored(delta.after):
        # Sessions may differ in which files they store, and then their states cannot be compared.
        return [ChangeStep(delta, shared[-1][0].session)]
    stops: list[tuple[FileState | None, str]] = []
    for changes, theirs in shared:
        if changes.since >= since:  # or the state that they began from is older than ours
            stops.append((theirs.before, ""))
        stops.append((theirs.after, changes.session))
    steps = []
    state = delta.before
    for following, session in [*stops, (delta.after, "")]:
        if following != state:
            steps.append(ChangeStep(replace(delta, before=state, after=following), session))
        state = following
    return steps


def _is_stored(state: FileState | None) -> bool:
    return state is None or state.stored
