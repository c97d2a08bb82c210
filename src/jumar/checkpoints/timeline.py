"""Splits a branch of a session into turns and steps, each of which ends in a checkpoint."""

from collections.abc import Sequence

from msgspec import Struct

from jumar.core import events as ev


class TimelineStep(Struct):
    """A turn's start, one model reply with all that followed from it, or the events between turns."""

    events: list[ev.Event]

    @property
    def checkpoint(self) -> int:
        """The id of the last event, which names the state after this step."""
        return self.events[-1].id


def split_into_steps(branch: Sequence[ev.Event]) -> list[TimelineStep]:
    steps: list[TimelineStep] = []
    for event in branch:
        begins = isinstance(
            event, ev.SessionStarted | ev.TurnStarted | ev.TurnResumed | ev.TurnEnded | ev.Rewound
        )
        is_reply = isinstance(event, ev.ModelReplied) and event.purpose in ("work", "repair")
        if begins or is_reply or not steps:
            steps.append(TimelineStep([]))
        steps[-1].events.append(event)
    return steps


def turns_of_session(
    branch: Sequence[ev.Event], events: Sequence[ev.Event], session_id: str
) -> list[ev.TurnStarted]:
    """Return the turns that this session ran or resumed, without those inherited from a fork's parent."""
    start_ids = (e.id for e in events if isinstance(e, ev.SessionStarted) and e.session_id == session_id)
    first = next(start_ids, len(events))
    turns: list[ev.TurnStarted] = []
    resumed_here = False
    for event in reversed(branch):
        resumed_here = resumed_here or (isinstance(event, ev.TurnResumed) and event.id > first)
        if isinstance(event, ev.TurnStarted) and (resumed_here or event.id > first):
            turns.append(event)
            resumed_here = False
    return turns[::-1]
