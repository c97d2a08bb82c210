"""The bodies of requests and responses."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from jumar.core.events import EndReason
from jumar.core.types.checks import TestStatus, Verdict

Status = Literal["queued", "running", "paused", "ended"]
Code = Literal[
    "bad_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "conflict",
    "too_large",
    "invalid",
    "too_many",
    "unavailable",
]
Text = Annotated[str, Field(max_length=500_000, pattern=r"\S")]
Name = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=1, le=10**12)]
Amount = Annotated[float, Field(gt=0, le=10**12)]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Told(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class Start(Asked):
    """Whatever is left out is as the operator set it. What is given may only narrow that."""

    workspace: Name = Field(".", description="A folder under a root: absolute, or relative to the first.")
    prompt: Text | None = Field(None, description="The task. Give this or `crew`.")
    crew: Name | None = Field(None, description="One that the operator has registered.")
    inputs: dict[Name, str] = Field({}, description="For the crew's placeholders.")
    model: Name | None = Field(None, description="One that the operator allows.")
    check: Name | None = Field(None, description="One that the operator allows, word for word.")
    fix: bool = Field(False, description="Protect the tests, as `jumar fix` does. Needs a check.")
    review: bool = Field(False, description="Pause for a person's word on the finished work.")
    plan: bool = Field(False, description="Make a plan before any work.")
    permission_mode: Literal["plan", "default", "dontAsk"] | None = None
    protect: list[Name] = Field([], max_length=100, description="Added to the operator's.")
    disallowed_tools: list[Name] = Field([], max_length=100, description="Added to the operator's.")
    max_turns: Count | None = None
    max_tokens: Count | None = None
    max_seconds: Amount | None = None
    max_budget_usd: Amount | None = None


class Message(Asked):
    text: Text


class Reply(Asked):
    decision: Literal["approve", "deny", "revise"] = Field(description="To deny a review undoes the work.")
    feedback: str = Field("", max_length=500_000, description="For the model. `revise` needs it.")


class Fork(Asked):
    checkpoint: Count | None = Field(None, description="An event's id. The default is the latest.")


class Rewind(Asked):
    checkpoint: Count = Field(description="An event's id.")
    files: bool = True
    conversation: bool = True
    dry_run: bool = False


class Rewound(Told):
    restored: list[str]
    conflicts: list[str] = Field(description="Changed by someone else, and left alone.")
    lost: list[str] = Field(description="Their content is not stored, so they are left alone.")
    failed: dict[str, str]


class Call(Told):
    name: str
    arguments: dict[str, Any]


class OpenQuestion(Told):
    id: int = Field(description="The id of its `approval_asked` event.")
    kind: Literal["tool", "plan", "review", "network"]
    subject: str
    reason: str
    diff: str = Field(description="The work under review, or what an Edit or a Write would change.")
    call: Call | None = Field(None, description="The tool call, as it would run.")
    expires_at: float


class Judgement(Told):
    verdict: Verdict
    reason: str
    fixed: list[str]
    still_failing: list[str]
    newly_failing: list[str]
    flaky: list[str]


class Change(Told):
    path: str
    kind: Literal["added", "modified", "deleted"]


class ChangeWithDiff(Change):
    diff: str


class Diff(Told):
    files: list[ChangeWithDiff]


class TestResult(Told):
    id: str
    status: TestStatus
    message: str


class CheckRun(Told):
    exit_code: int
    timed_out: bool
    tests: list[TestResult]


class Usage(Told):
    input: int
    output: int
    cache_read: int
    cache_write: int


class RunReport(Told):
    """The report of the latest turn."""

    reason: EndReason
    text: str
    verdict: Verdict
    judgement: Judgement
    changes: list[Change]
    before: CheckRun | None
    after: CheckRun | None
    usage: Usage
    model_calls: int
    seconds: float
    cost: float | None = Field(description="In US dollars. Null when a price is not known.")
    structured: Any


class RunSummary(Told):
    id: str = Field(description="Also the session's id.")
    status: Status
    title: str
    workspace: str
    crew: str | None
    created_at: float
    updated_at: float
    reason: EndReason | None = Field(description="Why the latest turn stopped. Null while one is under way.")
    verdict: Verdict | None
    waits_for: Literal["tool", "plan", "review", "network"] | None


class RunView(RunSummary):
    question: OpenQuestion | None
    report: RunReport | None
    blocked_by: str | None = Field(description="The run that has this queued one's workspace.")
    undelivered: list[str] = Field(description="Messages that an interrupt or a fault kept from the model.")


class RunList(Told):
    runs: list[RunSummary] = Field(description="Newest first.")
    next: str | None = Field(description="Give it as `before` to get the next page.")


class Offer(Told):
    """What a request may choose from."""

    version: str
    roots: list[str]
    models: list[str]
    checks: list[str]
    crews: list[str]


class Fault(Told):
    code: Code
    message: str


class Failure(Told):
    error: Fault
