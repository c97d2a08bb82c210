"""Finds the work of earlier turns that this turn's evidence must still answer for."""

from collections.abc import Sequence
from itertools import pairwise

from jumar.core.events import Event, TurnEnded, TurnStarted
from jumar.core.journal_queries import latest_event, non_user_deltas
from jumar.core.protocols.snapshots import FileState


def states_before_open_work(branch: Sequence[Event], *, includes_weak: bool) -> dict[str, FileState | None]:
    """Return the source files that the latest turns left in doubt, as they were before those turns.

    Lines that game the tests stay in doubt. `includes_weak` adds the code that no test has proven.
    """
    starts = [index for index, event in enumerate(branch) if isinstance(event, TurnStarted)]
    states: dict[str, FileState | None] = {}
    for start, end in reversed(list(pairwise(starts))):
        turn = branch[start:end]
        ended = latest_event(turn, TurnEnded)
        evidence = ended.judgement.evidence if ended else None
        if ended is None or evidence is None or evidence.level == "unknown":
            continue
        if evidence.suspicious or (includes_weak and evidence.is_weak):
            sources = {change.path for change in ended.changes if change.role == "source"}
            for delta in reversed(list(non_user_deltas(turn))):
                if delta.path in sources:
                    states[delta.path] = delta.before
        elif ended.changes:
            break
    return states
