"""What the journal holds. The model's context, the screen and the report are all views of these."""

from typing import Any, Literal

from msgspec import Struct

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import StopReason, ToolSpec
from jumar.core.protocols.snapshots import Author, Delta, FileChange
from jumar.core.types.checks import CheckRun, Judgement
from jumar.core.types.memory import Fact
from jumar.core.types.messages import Image, Message, ToolCall, ToolResult, Usage
from jumar.core.types.rules import Behaviour
from jumar.core.types.todos import Todo

EndReason = Literal[
    "done",
    "check_failed",
    "unverified",
    "gave_up",
    "denied",
    "stuck",
    "empty_reply",
    "refusal",
    "max_turns",
    "max_tokens",
    "max_seconds",
    "max_budget",
    "context_full",
    "model_error",
    "harness_error",
    "interrupted",
    "paused",
    "rejected",
    "stopped",
]


class BaseEvent(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """The log fills these in."""

    id: int = 0
    parent: int = 0
    at: float = 0.0
    agent: str = ""
    """The subagent that it belongs to. Empty for the main one."""


class SessionStarted(BaseEvent, frozen=True, tag="session_started"):
    """Each process that works on the session records one."""

    session_id: str
    version: str
    workspace: str
    model: str
    model_reason: str
    sandbox: str
    mode: str
    system: str
    tools: tuple[ToolSpec, ...]
    check: str | None = None
    protect: tuple[str, ...] = ()
    options: dict[str, Any] = {}
    """Those that a resumed session goes on with."""
    folders: tuple[str, ...] = ()
    """Writable and snapshotted, beside the workspace."""
    snapshot_quota_mib: int = 2048
    needs_code: bool = False
    """Its agents or tools are Python objects, so only its own program can go on with the work."""
    check_source: str = ""
    """Where the check came from, unless it was given. For example: tox.ini [testenv]."""


class Configured(BaseEvent, frozen=True, tag="configured"):
    """Options have changed in mid-course."""

    options: dict[str, Any]


class ToolsChanged(BaseEvent, frozen=True, tag="tools_changed"):
    """The definitions that the model is shown have changed, which breaks the prompt cache."""

    added: tuple[ToolSpec, ...] = ()
    """New, or with a new definition."""
    removed: tuple[str, ...] = ()


class TurnStarted(BaseEvent, frozen=True, tag="turn_started"):
    prompt: str
    head: str = ""
    """The git branch and commit, if any."""
    images: tuple[Image, ...] = ()
    message_id: str = ""
    """A client's own name for the prompt."""
    verbatim: bool = False
    """A slash at its start names no command."""


class TurnResumed(BaseEvent, frozen=True, tag="turn_resumed"):
    """A turn that was left unfinished goes on, with its baseline and what it has spent."""

    prompt: str = ""
    images: tuple[Image, ...] = ()


class Steered(BaseEvent, frozen=True, tag="steered"):
    """The user speaks in mid-turn."""

    text: str


class Reminded(BaseEvent, frozen=True, tag="reminded"):
    """The harness speaks to the model."""

    kind: str
    text: str
    pin: str = ""
    """The latest reminder with each pin outlasts compaction, word for word."""


class TodosChanged(BaseEvent, frozen=True, tag="todos_changed"):
    todos: tuple[Todo, ...]


class Compacted(BaseEvent, frozen=True, tag="compacted"):
    """The model's view has shrunk, which breaks the prompt cache. The journal keeps all that it had."""

    step: Literal["filed", "masked", "summary", "digest"]
    before: int = 0
    after: int = 0
    """The request's size in tokens, as estimated."""
    results: dict[str, str] = {}
    """By call id, the text that takes a result's place."""
    dropped: int = 0
    """How many messages, from the first, give way to `head`."""
    head: tuple[tuple[str, str], ...] = ()
    """The new first message, as labelled texts."""
    images: int = 0
    """How many of the latest request's images go with the head."""
    summary: str = ""
    """The latest one that a model wrote. It is in the head too."""
    model: str = ""
    window: int = 0
    """That model's context window, where an overflow showed it to be smaller than assumed."""


class Cleared(BaseEvent, frozen=True, tag="cleared"):
    """The model's view starts anew."""


class Remembered(BaseEvent, frozen=True, tag="remembered"):
    saved: tuple[Fact, ...]
    replaced: tuple[Fact, ...] = ()


class AgentStarted(BaseEvent, frozen=True, tag="agent_started"):
    """A subagent's first event."""

    name: str
    prompt: str
    call_id: str
    caller: str
    """The agent that made the call."""
    model: str
    system: str
    tools: tuple[ToolSpec, ...]
    description: str = ""


class AgentEnded(BaseEvent, frozen=True, tag="agent_ended"):
    reason: EndReason
    text: str
    calls: int
    changed: tuple[str, ...] = ()
    unmerged: str = ""
    """What of its work in an isolated copy could not be merged."""


class ModelReplied(BaseEvent, frozen=True, tag="model_replied"):
    message: Message
    stop: StopReason
    usage: Usage
    model: str
    purpose: str
    seconds: float
    cost: float | None = None
    """In US dollars. None when the price is not known."""


class Decided(BaseEvent, frozen=True, tag="decided"):
    """What the rules and the mode say of a call, or of a host. `ask` is followed by a question."""

    outcome: Behaviour
    reason: str
    call_id: str = ""
    host: str = ""


class HookRan(BaseEvent, frozen=True, tag="hook_ran"):
    event: str
    hook: str
    outcome: str
    """`ok`, `allow`, `ask`, `defer`, `block`, `stop` or `failed`."""
    reason: str = ""
    call_id: str = ""
    seconds: float = 0.0


class ApprovalAsked(BaseEvent, frozen=True, tag="approval_asked"):
    question: Question


class ApprovalAnswered(BaseEvent, frozen=True, tag="approval_answered"):
    asked: int
    """The id of the question's event."""
    answer: Answer


class ToolStarted(BaseEvent, frozen=True, tag="tool_started"):
    call_id: str
    call: ToolCall | None = None
    """Where no reply holds it as it runs: the harness made it, or changed it."""


class ToolFinished(BaseEvent, frozen=True, tag="tool_finished"):
    result: ToolResult
    details: dict[str, Any] = {}
    seconds: float = 0.0
    denied: bool = False


class CheckRan(BaseEvent, frozen=True, tag="check_ran"):
    """A run of the check. A `rerun` has only some tests: those whose status changed."""

    phase: Literal["baseline", "candidate", "final", "rerun"]
    run: CheckRun
    state: str = ""
    """A digest of the files and environment that the result holds for. Empty if it cannot be reused."""
    reused: bool = False
    """Nothing ran: this is the result of an earlier run in the same state."""
    setup_problem: str = ""
    """Why this baseline cannot judge any change, and the fix."""


class RepairTried(BaseEvent, frozen=True, tag="repair_tried"):
    path: str
    function: str
    kept: bool
    reason: str


class TreeSeen(BaseEvent, frozen=True, tag="tree_seen"):
    """A process's first snapshot. With the changes after it, it gives the files at any later event."""

    manifest: str
    left_out: tuple[str, ...] = ()


class FilesChanged(BaseEvent, frozen=True, tag="files_changed"):
    author: Author
    deltas: tuple[Delta, ...]
    left_out: tuple[str, ...] = ()
    """Folders that have appeared and are not tracked."""


class Rewound(BaseEvent, frozen=True, tag="rewound"):
    """When the conversation goes back too, this event's parent is the checkpoint."""

    kind: Literal["undo", "redo", "rewind"]
    checkpoint: int
    deltas: tuple[Delta, ...] = ()


class Notice(BaseEvent, frozen=True, tag="notice"):
    """For the user: something was cut, skipped, unconfined or replaced by a fallback."""

    text: str


class TurnEnded(BaseEvent, frozen=True, tag="turn_ended"):
    reason: EndReason
    text: str
    """The model's last words, or why the harness stopped."""
    judgement: Judgement
    changes: tuple[FileChange, ...] = ()
    structured: Any = None
    """The answer as data, when a schema was given."""


Event = (
    SessionStarted
    | Configured
    | ToolsChanged
    | TurnStarted
    | Steered
    | Reminded
    | TodosChanged
    | Compacted
    | Cleared
    | Remembered
    | AgentStarted
    | AgentEnded
    | ModelReplied
    | Decided
    | HookRan
    | ApprovalAsked
    | ApprovalAnswered
    | ToolStarted
    | ToolFinished
    | CheckRan
    | RepairTried
    | TurnResumed
    | TreeSeen
    | FilesChanged
    | Rewound
    | Notice
    | TurnEnded
)
