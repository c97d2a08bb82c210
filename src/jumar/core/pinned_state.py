"""The state that survives compaction. It is read from events, so a bad summary cannot change it."""

from msgspec import Struct

from jumar.core.events import (
    AgentEnded,
    AgentStarted,
    CheckRan,
    EndReason,
    Event,
    Reminded,
    Steered,
    TodosChanged,
    TurnEnded,
    TurnResumed,
    TurnStarted,
)
from jumar.core.protocols.snapshots import Delta
from jumar.core.types.checks import CheckRun
from jumar.core.types.messages import Image
from jumar.core.types.todos import Todo


class UserRequest(Struct):
    """One prompt, with the messages that the user added while it ran."""

    texts: list[str]
    images: tuple[Image, ...] = ()
    ended: EndReason | None = None


class PinnedState:
    """The requests, reminders, to-dos, changed files and check result that compaction restates."""

    def __init__(self) -> None:
        self.requests: list[UserRequest] = []
        self.reminders: dict[str, str] = {}
        self.todos: tuple[Todo, ...] = ()
        self.files: dict[str, Delta] = {}
        """The net change to each file, by name."""
        self.check: CheckRun | None = None

    def apply(self, event: Event) -> None:
        match event:
            case TurnStarted(prompt=text, images=images):
                self._begin(UserRequest([text], images))
            case AgentStarted(prompt=text):
                self._begin(UserRequest([text]))
            case TurnResumed(prompt=text) | Steered(text=text):
                if not self.requests:
                    self._begin(UserRequest([]))
                self.requests[-1].ended = None
                self.requests[-1].texts.append(text)
            case TurnEnded(reason=reason) | AgentEnded(reason=reason) if self.requests:
                self.requests[-1].ended = reason
            case Reminded(pin=pin, text=text) if pin:
                self.reminders.pop(pin, None)
                if text.strip():
                    self.reminders[pin] = text
            case TodosChanged(todos=todos):
                self.todos = todos
            case CheckRan(phase=phase, run=run) if phase != "rerun":
                self.check = run

    def add_changes(self, deltas: tuple[Delta, ...]) -> None:
        for delta in deltas:
            first = self.files.pop(delta.name, delta)
            if first.before != delta.after and not delta.is_directory:
                self.files[delta.name] = Delta(delta.name, first.before, delta.after)

    def _begin(self, request: UserRequest) -> None:
        if self.requests and not self.requests[-1].ended:
            self.requests[-1].ended = "interrupted"
        self.requests.append(request)
