"""What earlier turns of a session have broken. Those tests fail in the next baseline, but are not excused."""

from collections.abc import Sequence

from jumar.core.events import CheckRan, Event, FilesChanged, TurnEnded, TurnStarted


def broken_by_the_agent(events: Sequence[Event]) -> frozenset[str]:
    """The tests that the agent broke, and that have failed in each baseline since."""
    broken: set[str] = set()
    failing: set[str] | None = None
    has_edited = False
    left_unchecked = False
    for event in events:
        if isinstance(event, FilesChanged) and event.author != "user":
            has_edited = True
        elif isinstance(event, TurnStarted):
            left_unchecked = has_edited  # as after an interrupt
        elif isinstance(event, TurnEnded):
            broken.update(event.judgement.newly_failing)
        elif isinstance(event, CheckRan):
            has_edited = False
            if event.phase not in ("baseline", "final") or event.setup_problem:
                continue
            now = set(event.run.ids("failed"))
            if event.phase == "baseline":
                if left_unchecked and failing is not None:
                    broken |= now - failing
                broken &= now
            failing = now
    return frozenset(broken)
