"""Reconciles a run's record with its journal. The process may have been killed between any two writes."""

from collections.abc import Sequence

from jumar.checkpoints.stores import JournalRepository
from jumar.core.events import Event, Steered, TurnEnded, TurnResumed, TurnStarted
from jumar.core.journal_queries import last_turn, turn_end
from jumar.core.log import branch_events
from jumar.frontends.service.run_table import RunRecord
from jumar.util.errors import UsageError


def read_journal(stores: JournalRepository, id: str, after: int = 0) -> list[Event]:
    try:
        return stores.read(id, after)
    except UsageError:  # a session is stored only once its first turn starts
        return []


def drop_delivered(run: RunRecord, events: Sequence[Event]) -> None:
    """Remove inbox messages that reached the journal. `events` must include all those after `run.heard`."""
    for event in events:
        if event.id > run.heard and run.inbox and not event.agent:
            if isinstance(event, TurnStarted | TurnResumed) and event.prompt:
                del run.inbox[0]
            elif isinstance(event, Steered) and event.text in run.inbox:
                index = run.inbox.index(event.text)
                run.undelivered += run.inbox[:index]  # a hook blocked them
                del run.inbox[: index + 1]
        run.heard = max(run.heard, event.id)


def has_begun(run: RunRecord, events: Sequence[Event]) -> bool:
    """Whether a turn has started or resumed since the run last paused or ended."""
    return any(isinstance(event, TurnStarted | TurnResumed) for event in events[run.settled :])


def new_ending(run: RunRecord, events: Sequence[Event]) -> TurnEnded | None:
    """Return the end of the last turn, unless the run's record already reflects it."""
    ending = turn_end(last_turn(branch_events(events)))
    return ending if ending and ending.id > run.settled else None


def has_work(run: RunRecord, events: Sequence[Event]) -> bool:
    """Whether to execute the run. An interrupt that no client asked for was a service shutdown, so resume."""
    ending = new_ending(run, events)
    resumable = ("interrupted", "done") if run.crew else ("interrupted",)  # a crew may have more tasks
    return not run.stopping and (ending is None or ending.reason in resumable)
