"""The events that a session's journal holds. The model's context, the UI and the report derive from them.

Tags and field names are a stored format and a public API: add fields with defaults, and rename none.
"""

from typing import Any, Literal

from msgspec import Struct

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import StopReason, ToolSpec
from jumar.core.protocols.snapshots import Author, Delta, FileChange
from jumar.core.types.checks import CheckRun, Judgement
from jumar.core.types.evidence import Evidence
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
    """The fields that every event has. `EventLog.record` fills them in."""

    id: int = 0
    parent: int = 0
    at: float = 0.0
    agent: str = ""
    """The subagent that the event belongs to. Empty for the main agent."""


class SessionStarted(BaseEvent, frozen=True, tag="session_started"):
    """A process opened the session. Each resume records another one."""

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
    """The options that a resumed session keeps."""
    folders: tuple[str, ...] = ()
    """Directories outside the workspace that are also writable and snapshotted."""
    snapshot_quota_mib: int = 2048
    needs_code: bool = False
    """Its agents or tools are Python objects, so only the program that defines them can resume it."""
    check_source: str = ""
    """Where the check was detected, such as `tox.ini [testenv]`. Empty if the user gave it."""


class Configured(BaseEvent, frozen=True, tag="configured"):
    """Options changed during the session."""

    options: dict[str, Any]


class ToolsChanged(BaseEvent, frozen=True, tag="tools_changed"):
    """The tool definitions sent to the model changed, which invalidates the prompt cache."""

    added: tuple[ToolSpec, ...] = ()
    """Tools that are new or have a new definition."""
    removed: tuple[str, ...] = ()


class TurnStarted(BaseEvent, frozen=True, tag="turn_started"):
    """The user sent a prompt, which starts a turn."""

    prompt: str
    head: str = ""
    """The git branch and commit, if any."""
    images: tuple[Image, ...] = ()
    message_id: str = ""
    """The client's id for the prompt."""
    verbatim: bool = False
    """A leading slash in the prompt is plain text, not a command."""


class TurnResumed(BaseEvent, frozen=True, tag="turn_resumed"):
    """An unfinished turn was resumed, keeping its baseline and what it has spent."""

    prompt: str = ""
    images: tuple[Image, ...] = ()


class Steered(BaseEvent, frozen=True, tag="steered"):
    """The user sent a message while the turn was running."""

    text: str


class Reminded(BaseEvent, frozen=True, tag="reminded"):
    """jumar sent the model a message of its own, such as a failed check's output."""

    kind: str
    text: str
    pin: str = ""
    """If set, the latest reminder with this key survives compaction verbatim."""


class TodosChanged(BaseEvent, frozen=True, tag="todos_changed"):
    """The agent replaced its to-do list."""

    todos: tuple[Todo, ...]


class Compacted(BaseEvent, frozen=True, tag="compacted"):
    """The model's context was shortened, which invalidates the prompt cache. The journal keeps it all."""

    step: Literal["filed", "masked", "summary", "digest"]
    """Large new results were truncated, old results masked, or old messages summarised or listed."""
    before: int = 0
    after: int = 0
    """The estimated size of the request in tokens, before and after."""
    results: dict[str, str] = {}
    """The replacement text for tool results, by call id."""
    dropped: int = 0
    """How many of the oldest messages `head` replaces."""
    head: tuple[tuple[str, str], ...] = ()
    """The new first message, as (label, text) pairs."""
    images: int = 0
    """How many of the latest prompt's images are kept in the head."""
    summary: str = ""
    """The latest summary written by a model. It is also part of the head."""
    model: str = ""
    window: int = 0
    """The context window of `model`, if an overflow showed it to be smaller than assumed."""
    for_cost: bool = False
    """The context would still have fitted, but was cheaper to shorten than to keep."""
    without_reasoning: int = 0
    """How many of the oldest messages lose their reasoning."""


class Cleared(BaseEvent, frozen=True, tag="cleared"):
    """The model's context was emptied."""


class Remembered(BaseEvent, frozen=True, tag="remembered"):
    """Facts were saved to memory, possibly replacing older ones."""

    saved: tuple[Fact, ...]
    replaced: tuple[Fact, ...] = ()
    directory: str = ""
    """Where they are kept, if a `jumar.Memory` chose that."""


class AgentStarted(BaseEvent, frozen=True, tag="agent_started"):
    """A subagent started. This is its first event."""

    name: str
    prompt: str
    call_id: str
    caller: str
    """The parent agent."""
    model: str
    system: str
    tools: tuple[ToolSpec, ...]
    description: str = ""
    background: bool = False
    """Its call has returned at once, and the parent gets its report later."""


class AgentEnded(BaseEvent, frozen=True, tag="agent_ended"):
    """A subagent stopped. `text` is its report to the parent."""

    reason: EndReason
    text: str
    calls: int
    changed: tuple[str, ...] = ()
    unmerged: str = ""
    """Describes any changes in its isolated copy that could not be merged back."""


class JobEnded(BaseEvent, frozen=True, tag="job_ended"):
    """A background job ended. Those that end with the session's process have no such event."""

    job: str
    call_id: str
    command: str
    status: Literal["completed", "failed", "stopped", "ended"]
    """`ended` is for processes that a command left behind, whose exit codes are not known."""
    exit_code: int | None = None
    """For a pipeline that exited 0, that of any stage that failed."""
    output: str = ""
    """Its last lines."""
    description: str = ""
    """What the model said that the command does."""


class ModelReplied(BaseEvent, frozen=True, tag="model_replied"):
    """A model call finished. Only replies whose `purpose` is `work` join the conversation."""

    message: Message
    stop: StopReason
    usage: Usage
    model: str
    purpose: str
    seconds: float
    cost: float | None = None
    """In US dollars. None when the price is not known."""


class Decided(BaseEvent, frozen=True, tag="decided"):
    """The permission rules and mode decided on a tool call or a host. A question follows `ask`."""

    outcome: Behaviour
    reason: str
    call_id: str = ""
    host: str = ""


class HookRan(BaseEvent, frozen=True, tag="hook_ran"):
    """A hook ran. `event` is the hook event, such as `PreToolUse`."""

    event: str
    hook: str
    outcome: str
    """`ok`, `allow`, `ask`, `defer`, `block`, `stop` or `failed`."""
    reason: str = ""
    call_id: str = ""
    seconds: float = 0.0


class ApprovalAsked(BaseEvent, frozen=True, tag="approval_asked"):
    """The user was asked to approve something."""

    question: Question


class ApprovalAnswered(BaseEvent, frozen=True, tag="approval_answered"):
    """The user answered an approval question."""

    asked: int
    """The id of the `ApprovalAsked` event."""
    answer: Answer


class ToolStarted(BaseEvent, frozen=True, tag="tool_started"):
    """A tool call was permitted and began to run."""

    call_id: str
    call: ToolCall | None = None
    """The call as it ran, if jumar made or changed it. Otherwise it is in the model's reply."""


class ToolFinished(BaseEvent, frozen=True, tag="tool_finished"):
    """A tool call got its result. Denied and cancelled calls get one too."""

    result: ToolResult
    details: dict[str, Any] = {}
    seconds: float = 0.0
    denied: bool = False


class CheckRan(BaseEvent, frozen=True, tag="check_ran"):
    """The check command ran. A `rerun` covers only the tests whose status changed."""

    phase: Literal["baseline", "candidate", "final", "rerun"]
    run: CheckRun
    state: str = ""
    """A hash of the files and environment that the result is valid for. Empty if it cannot be reused."""
    reused: bool = False
    """Nothing ran: this is the result of an earlier run in the same state."""
    setup_problem: str = ""
    """Why this baseline cannot be used to judge changes, and how to fix that."""


class RepairStarted(BaseEvent, frozen=True, tag="repair_started"):
    """Guided repair is about to change a file and run the check. A `RepairTried` gives the result."""

    path: str
    digest: str
    """The SHA-256 of the file's new content."""


class RepairTried(BaseEvent, frozen=True, tag="repair_tried"):
    """Guided repair tried a change in or near one function, and kept or rejected it."""

    path: str
    function: str
    kept: bool
    reason: str
    change: str = ""
    """What was tried, in a few words."""


class EvidenceGathered(BaseEvent, frozen=True, tag="evidence_gathered"):
    """jumar measured how far the tests prove the change, after a run of the check that passed."""

    evidence: Evidence


class TreeSeen(BaseEvent, frozen=True, tag="tree_seen"):
    """A process took its first snapshot. With later changes, it gives the files at any later event."""

    manifest: str
    left_out: tuple[str, ...] = ()
    hidden: tuple[tuple[str, str], ...] = ()
    """The base directory and glob of each rule that hid files from it. Undo must not store those either."""


class FilesChanged(BaseEvent, frozen=True, tag="files_changed"):
    """Files changed since the previous snapshot."""

    author: Author
    deltas: tuple[Delta, ...]
    left_out: tuple[str, ...] = ()
    """New directories that are not tracked."""
    session: str = ""
    """The other session in this directory that made the changes. Their `author` is then `user`."""
    during: Literal["", "job", "edit", "command", "check"] = ""
    """What this session was running. jumar cannot see who writes a file while a command runs."""
    removed: tuple[str, ...] = ()
    """Directories that were not tracked, and are gone."""


class Rewound(BaseEvent, frozen=True, tag="rewound"):
    """The session was undone, redone or rewound to a checkpoint.

    If the conversation was rewound too, this event's parent is the checkpoint.
    """

    kind: Literal["undo", "redo", "rewind"]
    checkpoint: int
    deltas: tuple[Delta, ...] = ()


class Notice(BaseEvent, frozen=True, tag="notice"):
    """A warning for the user: something was truncated, skipped, unsandboxed or replaced by a fallback."""

    text: str


class TurnEnded(BaseEvent, frozen=True, tag="turn_ended"):
    """A turn ended, with its verdict and its file changes."""

    reason: EndReason
    text: str
    """The model's final answer, or why jumar stopped the turn."""
    judgement: Judgement
    changes: tuple[FileChange, ...] = ()
    structured: Any = None
    """The answer as data, when a schema was given."""
    head: str = ""
    """The git branch and commit, if the turn has moved them."""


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
    | JobEnded
    | ModelReplied
    | Decided
    | HookRan
    | ApprovalAsked
    | ApprovalAnswered
    | ToolStarted
    | ToolFinished
    | CheckRan
    | RepairStarted
    | RepairTried
    | TurnResumed
    | TreeSeen
    | FilesChanged
    | Rewound
    | Notice
    | EvidenceGathered
    | TurnEnded
)
