"""The server's tools, with the types of their arguments and results. Clients see these docstrings."""

from typing import Annotated, Any, Literal

import msgspec
from mcp_types import Tool, ToolAnnotations
from msgspec import Meta, Struct

from jumar.core.types.checks import Verdict
from jumar.core.types.evidence import Evidence

MAX_DIFF = 20_000
_Short = Annotated[str, Meta(min_length=1, max_length=4_096, pattern=r"^[^\x00]*$")]


class RunTask(Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of run_task."""

    prompt: Annotated[
        str, Meta(max_length=1_000_000, description="The whole task. jumar cannot see your conversation.")
    ]
    check: Annotated[
        _Short | None, Meta(description="A command that passes when the work is right, such as `pytest -q`.")
    ] = None
    protect: Annotated[
        tuple[_Short, ...],
        Meta(max_length=100, description="Globs of files that must not change, such as `tests/**`."),
    ] = ()
    workspace: Annotated[
        _Short | None, Meta(description="A subdirectory to work in. The default is the server's directory.")
    ] = None
    session_id: Annotated[
        _Short | None, Meta(description="From an earlier result, to continue its conversation and check.")
    ] = None


class UndoTask(Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of undo_task."""

    session_id: Annotated[_Short, Meta(description="From the result of run_task.")]


class CheckCounts(Struct):
    """Test counts for one run of the check."""

    passed: int | None
    failed: int | None
    skipped: int | None
    exit_code: int


class CheckSummary(Struct):
    """Test results before and after the task."""

    before: CheckCounts | None
    after: CheckCounts | None
    fixed: list[str]
    still_failing: list[str]
    newly_failing: list[str]
    flaky: list[str]


class ChangedFile(Struct):
    """A file that the task changed."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    role: Literal["source", "test", "runner"]


class RunTaskResult(Struct):
    """The result of run_task."""

    session_id: str
    done: bool
    reason: Annotated[str, Meta(description="Why it ended: done, check_failed, denied, max_turns and so on.")]
    answer: Annotated[str, Meta(description="The model's final reply, or why the work stopped.")]
    verdict: Annotated[Verdict, Meta(description="Decided by running the check, not by the model.")]
    verdict_reason: str
    evidence: Annotated[
        Evidence | None, Meta(description="How far the tests prove the change. Null if there was no check.")
    ]
    tests: CheckSummary
    changed_files: list[ChangedFile]
    diff: str
    cut: Annotated[bool, Meta(description="The diff or a list is incomplete.")]
    denied: Annotated[list[str], Meta(description="Calls that were not allowed, each with the reason.")]
    notices: list[str]
    cost_usd: Annotated[float | None, Meta(description="Null when the model's price is not known.")]
    tokens: int
    seconds: float
    structured_output: Any = None


class UndoResult(Struct):
    """The result of undo_task."""

    session_id: str
    prompt: Annotated[str, Meta(description="The prompt of the task that was undone.")]
    restored: list[str]
    left_alone: Annotated[dict[str, str], Meta(description="Files that were not restored, with the reason.")]
    notices: list[str]


def tools() -> list[Tool]:
    return [
        Tool(
            name="run_task",
            title="Run a coding task",
            description=(
                "Have the coding agent jumar do a task, or answer a question, in the server's directory. "
                "It edits the files in place and runs commands. Give a check and protect its tests: jumar "
                "runs the check itself, so the verdict `verified` never rests on a model's claim. With no "
                "check the verdict is `unverified`. A pass proves the change only if `evidence.level` is "
                "`proven`. It may take minutes. Tasks in one directory queue."
            ),
            input_schema=_schema(RunTask),
            output_schema=_schema(RunTaskResult),
            annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True),
        ),
        Tool(
            name="undo_task",
            title="Undo a task",
            description=(
                "Undo a session's latest task: its file changes, including those by commands, and its "
                "part of the conversation. A file that someone has changed since is skipped and listed. "
                "Each further call undoes one more task."
            ),
            input_schema=_schema(UndoTask),
            output_schema=_schema(UndoResult),
            annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False),
        ),
    ]


def _schema(kind: type) -> dict[str, Any]:
    """Return a type's JSON schema with references inlined, since some clients cannot follow them."""
    (root,), named = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            return inlined(named[node["$ref"]])
        if isinstance(node, dict):
            return {key: inlined(value) for key, value in node.items()}
        return [inlined(item) for item in node] if isinstance(node, list | tuple) else node

    return dict(inlined(root))
