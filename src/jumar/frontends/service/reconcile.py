"""What a run's record and its journal say together. A kill may have come between any two writes."""

from collections.abc import Sequence

from jumar.checkpoints.stores import Stores
from jumar.core.events import Event, Steered, TurnEnded, TurnResumed, TurnStarted
from jumar.core.journal_queries import ending_of, last_turn
from jumar.core.log import branch
from jumar.frontends.service.run_table import Run
from jumar.util.errors import UsageError


def journal_of(stores: Stores, id: str, after: int = 0) -> list[Event]:
    try:
        return stores.read(id, after)
    except UsageError:  # a session is stored only once its first turn starts
        return []


def strike_heard(run: Run, events: Sequence[Event]) -> None:
    """Take from the inbox what has reached the journal. `events` are at least those after `run.heard`."""
    for event in events:
        if event.id > run.heard and run.inbox and not event.agent:
            if isinstance(event, TurnStarted | TurnResumed) and event.prompt:
                del run.inbox[0]
            elif isinstance(event, Steered) and event.text in run.inbox:
                place = run.inbox.index(event.text)
                run.undelivered += run.inbox[:place]  # a hook has refused them
                del run.inbox[: place + 1]
        run.heard = max(run.heard, event.id)


def has_begun(run: Run, events: Sequence[Event]) -> bool:
    """Whether there has been work since the run last came to rest."""
    return any(isinstance(event, TurnStarted | TurnResumed) for event in events[run.settled :])


def new_ending(run: Run, events: Sequence[Event]) -> TurnEnded | None:
    ending = ending_of(last_turn(branch(events)))
    return ending if ending and ending.id > run.settled else None


def has_work(run: Run, events: Sequence[Event]) -> bool:
    """A turn that was interrupted, and by no request, was cut off by the service's own stop."""
    ending = new_ending(run, events)
    goes_on = ("interrupted", "done") if run.crew else ("interrupted",)  # a crew may have more tasks
    return not run.stopping and (ending is None or ending.reason in goes_on)
