"""The crew's own journal entry, which comes before each task's turn and says which task that is."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from jumar.core.events import Configured, Event, TurnStarted
from jumar.crew.task import Task
from jumar.util.errors import UsageError

FORMAT = 1


class TaskMarker(Struct, frozen=True):
    """Identifies the task of the next turn, and holds the run's inputs."""

    format: int
    task: int
    fingerprint: str
    inputs: dict[str, str]

    def event(self) -> Configured:
        return Configured({"crew": msgspec.to_builtins(self)})


def fingerprint(task: Task) -> str:
    """Hash what a task's stored work and verdict depend on. Agents and models may change between runs."""
    parts: list[object] = [task.description, task.check, task.protect]
    judging = [task.auto_check, task.allow_known_failures, task.allow_test_changes, task.target]
    if any(judging):  # a task without them keeps the fingerprint that stored runs have
        parts += judging
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def read_markers(
    branch: Sequence[Event], tasks: Sequence[Task]
) -> tuple[TaskMarker | None, list[list[Event]]]:
    """The latest marker, and the turn of each task that has begun."""
    marker = None
    waiting = False
    turns: list[list[Event]] = []
    for event in branch:
        if isinstance(event, Configured) and "crew" in event.options:
            marker = _checked(event.options["crew"], tasks, len(turns))
            waiting = True
        elif isinstance(event, TurnStarted):
            if not waiting:
                raise UsageError(
                    "This session has a turn that is no crew's task, so a crew cannot resume it. "
                    "Give resume_at a checkpoint before that turn, or start a new run."
                )
            turns.append([event])
            waiting = False
        elif turns and not waiting:
            turns[-1].append(event)
    return marker, turns


def _checked(data: object, tasks: Sequence[Task], expected: int) -> TaskMarker:
    try:
        marker = msgspec.convert(data, TaskMarker)
    except msgspec.ValidationError:
        marker = None
    if marker is None or marker.format != FORMAT:
        raise UsageError("This run is stored in a format that this jumar does not know. Upgrade jumar.")
    if (
        marker.task != expected
        or expected >= len(tasks)
        or marker.fingerprint != fingerprint(tasks[expected])
    ):
        raise UsageError(
            f"Task {expected + 1} of the stored run is not this crew's: its description, check or protect "
            "differs. Resume it with the crew that began it, or start a new run."
        )
    return marker
