"""Finds the run of the check that saw the files as they are now, for a turn that cannot run it again."""

from collections.abc import Sequence, Set

from msgspec import Struct

from jumar.core.events import CheckRan, Event, FilesChanged, Rewound
from jumar.core.protocols.snapshots import Delta, FileState, Snapshot, changed_paths
from jumar.core.types.checks import CheckRun
from jumar.verify.ecosystems import SOURCE_SUFFIXES
from jumar.verify.execution.reuse import upgrade_stored_run


class CurrentRun(Struct, frozen=True):
    """A full run of the check on the current files."""

    run: CheckRun
    flaky: list[str]
    """The tests that failed in it, and passed when they were run again."""


def usable_baseline(turn: Sequence[Event]) -> CheckRan | None:
    """Return the turn's latest baseline, unless the check could not run then."""
    baselines = [event for event in turn if isinstance(event, CheckRan) and event.phase == "baseline"]
    return baselines[-1] if baselines and not baselines[-1].setup_problem else None


def find_current_run(turn: Sequence[Event], now: Snapshot, artifacts: Set[str]) -> CurrentRun | None:
    """Return the turn's latest run on files that equal `now`, apart from what test runs write."""
    then: dict[str, FileState | None] = {}
    passed_on_rerun: set[str] = set()
    for event in reversed(turn):
        match event:
            case FilesChanged() | Rewound():
                then |= {
                    each.path: each.before for each in event.deltas if not _is_output(each, event, artifacts)
                }
            case CheckRan(phase="rerun"):
                passed_on_rerun.update(event.run.ids("passed"))
            case CheckRan():
                # A run has no state if its result fits no version of the files.
                if event.state and not changed_paths(now.with_states(then), now):
                    flaky = [name for name in event.run.ids("failed") if name in passed_on_rerun]
                    return CurrentRun(upgrade_stored_run(event.run), flaky)
                passed_on_rerun.clear()
    return None


def _is_output(delta: Delta, event: FilesChanged | Rewound, artifacts: Set[str]) -> bool:
    """Whether a test run wrote this, be it the check's, one that was cut short, or the agent's own."""
    if isinstance(event, Rewound) or delta.path.endswith(SOURCE_SUFFIXES):
        return False
    if event.during == "check" and delta.before is None:
        return True
    return event.during in ("check", "command") and delta.path in artifacts
