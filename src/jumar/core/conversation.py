"""The model's view of the journal. It is a valid request wherever the journal stops."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from jumar.core.events import (
    AgentStarted,
    BaseEvent,
    Cleared,
    Compacted,
    Event,
    FilesChanged,
    ModelReplied,
    Reminded,
    Rewound,
    Steered,
    ToolFinished,
    ToolStarted,
    TurnResumed,
    TurnStarted,
)
from jumar.core.pinned import Pinned
from jumar.core.tokens import message_tokens
from jumar.core.types.messages import Image, Message, Part, Text, Thinking, ToolCall, ToolResult
from jumar.core.types.progress import Progress

NOT_RUN = "This call was not run, because the turn ended first."
OUTCOME_UNKNOWN = "Outcome unknown: the session stopped while this call ran. Look before you repeat it."
REQUESTS = "requests"


class Measured(Struct, frozen=True):
    """A server's count of one whole request, beside our estimate of that request's messages."""

    model: str = ""
    reported: int = 0
    estimated: int = 0
    current: bool = False
    """The view still begins with that request."""


class Conversation:
    """One agent's. It takes the events of one branch, and passes over those of other agents."""

    def __init__(self, events: Iterable[Event] = (), agent: str = "") -> None:
        self._agent = agent
        self.windows: dict[str, int] = {}
        """By model, the context windows that overflows have corrected."""
        self._clear()
        for event in events:
            self.apply(event)

    def _clear(self) -> None:
        self._messages: list[Message] = []
        self._settled_tokens = 0
        # The user's side since the last reply. It is not settled until the next one.
        self._open: list[ToolCall] = []
        self._started: set[str] = set()
        self._results: dict[str, ToolResult] = {}
        self._said: list[Part] = []
        self._pending: Message | None = None
        self.pinned = Pinned()
        self.measured = Measured()
        self.summary = ""
        self.labels: dict[str, str] = {}
        """For each text on the user's side, what it is: `requests`, a reminder's pin or kind, and so on."""

    def apply(self, event: Event | Progress) -> None:
        if not isinstance(event, BaseEvent):
            return
        # The main agent answers for its subagents' changes too.
        if isinstance(event, FilesChanged) and event.author != "user" and self._agent in ("", event.agent):
            self.pinned.note_changes(event.deltas)
        if event.agent != self._agent:
            return
        self.pinned.apply(event)
        match event:
            case TurnStarted(prompt=prompt, images=images) | TurnResumed(prompt=prompt, images=images):
                self._say(REQUESTS, prompt, images)
            case AgentStarted(prompt=text) | Steered(text=text):
                self._say(REQUESTS, text)
            case Reminded(text=text) if text.strip():
                self._say(event.pin or event.kind, from_harness(text))
            case ModelReplied(message=message, usage=usage, purpose="work"):
                self.measured = Measured(event.model, usage.total - usage.output, self.tokens, current=True)
                parts = tuple(part for part in message.parts if not _is_blank(part))
                if not all(isinstance(part, Thinking) for part in parts):
                    self._settle(Message("assistant", parts, message.origin))
            case ToolStarted(call_id=call_id):
                self._started.add(call_id)
                self._pending = None
            case ToolFinished(result=result):
                self._results[result.call_id] = result
                self._pending = None
            case Rewound(deltas=deltas):
                self.pinned.note_changes(tuple(one for one in deltas if one.name in self.pinned.files))
            case Compacted():
                self._compact(event)
            case Cleared():
                self._clear()

    def messages(self) -> list[Message]:
        return [*self._messages, *self._users_side()]

    @property
    def tokens(self) -> int:
        """An estimate of the messages, which costs no more as they grow."""
        return self._settled_tokens + sum(map(message_tokens, self._users_side()))

    @property
    def pins(self) -> Mapping[str, str]:
        """The text in view for each pin. A blank reminder lifts its pin."""
        return self.pinned.reminders

    def after(self, event: Compacted) -> list[Message]:
        """The view that the event would leave. Replies stay whole, so their signatures hold."""
        kept = [_with_results(message, event.results) for message in self.messages()[event.dropped :]]
        if not event.dropped:
            return kept
        images = self.pinned.requests[-1].images[: event.images] if event.images else ()
        return [Message("user", (*images, *(Text(text) for _, text in event.head))), *kept]

    def _compact(self, event: Compacted) -> None:
        view = self.after(event)
        last = view.pop().parts if view and view[-1].role == "user" else ()
        self._messages, self._settled_tokens = view, sum(map(message_tokens, view))
        self._open, self._pending = view[-1].calls if view else [], None
        self._said = [part for part in last if not isinstance(part, ToolResult)]
        for call_id in self._results.keys() & event.results.keys():
            self._results[call_id] = _replaced(self._results[call_id], event.results)
        self.measured = Measured(self.measured.model, self.measured.reported, self.measured.estimated)
        if event.window:
            self.windows[event.model] = event.window
        if event.dropped:
            self.summary = event.summary
            labels = self.labels | {text: label for label, text in event.head}
            self.labels = {text: labels[text] for text in users_texts(self.messages())}

    def _say(self, label: str, text: str, images: tuple[Image, ...] = ()) -> None:
        self._said += [*images, Text(text)] if text.strip() else images
        self.labels[text] = label
        self._pending = None

    def _users_side(self) -> list[Message]:
        # The same object each time, since adapters keep what they have encoded by identity.
        if self._pending is None and (self._open or self._said):
            self._pending = Message("user", (*(self._result(call.id) for call in self._open), *self._said))
        return [self._pending] if self._pending else []

    def _settle(self, reply: Message) -> None:
        self._settled_tokens = self.tokens + message_tokens(reply)
        self._messages += self._users_side()
        self._open, self._started, self._results, self._said, self._pending = reply.calls, set(), {}, [], None
        if self._messages and self._messages[-1].role == "assistant":
            reply = Message("assistant", self._messages.pop().parts + reply.parts, reply.origin)
        self._messages.append(reply)

    def _result(self, call_id: str) -> ToolResult:
        missing = OUTCOME_UNKNOWN if call_id in self._started else NOT_RUN
        return self._results.get(call_id) or ToolResult(call_id, missing, is_error=True)


def from_harness(text: str) -> str:
    return f"<harness>\n{text}\n</harness>"


def users_texts(messages: Iterable[Message]) -> list[str]:
    parts = (part for message in messages if message.role == "user" for part in message.parts)
    return [part.text for part in parts if isinstance(part, Text)]


def _with_results(message: Message, texts: Mapping[str, str]) -> Message:
    parts = tuple(_replaced(part, texts) if isinstance(part, ToolResult) else part for part in message.parts)
    return message if parts == message.parts else Message(message.role, parts)


def _replaced(result: ToolResult, texts: Mapping[str, str]) -> ToolResult:
    if result.call_id not in texts:
        return result
    return ToolResult(result.call_id, texts[result.call_id], result.is_error)


def _is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()
