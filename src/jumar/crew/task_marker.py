"""The crew's own entry in the journal. One stands before each task's turn, and says which task that is."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from jumar.core.events import Configured, Event, TurnStarted
from jumar.crew.task import Task
from jumar.util.errors import UsageError

FORMAT = 1


class Mark(Struct, frozen=True):
    format: int
    task: int
    fingerprint: str
    inputs: dict[str, str]

    def event(self) -> Configured:
        return Configured({"crew": msgspec.to_builtins(self)})


def fingerprint(task: Task) -> str:
    """Of what its journalled work and verdict rest on. Agents and models may change between runs."""
    parts: list[object] = [task.description, task.check, task.protect]
    judging = [task.auto_check, task.allow_known_failures, task.allow_test_changes, task.target]
    if any(judging):  # a task without them keeps the fingerprint that stored runs have
        parts += judging
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def read_marks(branch: Sequence[Event], tasks: Sequence[Task]) -> tuple[Mark | None, list[list[Event]]]:
    """The latest mark, and the turn of each task that has begun."""
    mark, waiting = None, False
    turns: list[list[Event]] = []
    for event in branch:
        if isinstance(event, Configured) and "crew" in event.options:
            mark, waiting = _checked(event.options["crew"], tasks, len(turns)), True
        elif isinstance(event, TurnStarted):
            if not waiting:
                raise UsageError(
                    "This session has a turn that is no crew's task, so a crew cannot go on with it. "
                    "Give resume_at a checkpoint before that turn, or start anew."
                )
            turns.append([event])
            waiting = False
        elif turns and not waiting:
            turns[-1].append(event)
    return mark, turns


def _checked(data: object, tasks: Sequence[Task], due: int) -> Mark:
    try:
        mark = msgspec.convert(data, Mark)
    except msgspec.ValidationError:
        mark = None
    if mark is None or mark.format != FORMAT:
        raise UsageError("This run is stored in a format that this jumar does not know. Upgrade jumar.")
    if mark.task != due or due >= len(tasks) or mark.fingerprint != fingerprint(tasks[due]):
        raise UsageError(
            f"Task {due + 1} of the stored run is not this crew's: its description, check or protect "
            "differs. Resume it with the crew that began it, or start anew."
        )
    return mark
