"""The tools: what they take and what they give back. The schemas are made from these types."""

from typing import Annotated, Any, Literal

import msgspec
from mcp_types import Tool, ToolAnnotations
from msgspec import Meta, Struct

from jumar.core.types.checks import Verdict

MOST_DIFF = 20_000
MOST_LISTED = 200
_Short = Annotated[str, Meta(min_length=1, max_length=4_096, pattern=r"^[^\x00]*$")]
_Count = int | None


class RunTask(Struct, frozen=True, forbid_unknown_fields=True):
    prompt: Annotated[
        str,
        Meta(
            max_length=1_000_000,
            description="The whole task. jumar sees the files, and nothing of your conversation.",
        ),
    ]
    check: Annotated[
        _Short | None,
        Meta(description="A command that passes when the work is right, such as `pytest -q`."),
    ] = None
    protect: Annotated[
        tuple[_Short, ...],
        Meta(max_length=100, description="Globs of files that must not change, such as `tests/**`."),
    ] = ()
    workspace: Annotated[
        _Short | None,
        Meta(description="A folder under the server's own to keep the work in. By default, the server's."),
    ] = None
    session_id: Annotated[
        _Short | None,
        Meta(description="From an earlier result, to go on with its conversation, folder and check."),
    ] = None


class UndoTask(Struct, frozen=True, forbid_unknown_fields=True):
    session_id: Annotated[_Short, Meta(description="From the result of run_task.")]


class Counts(Struct):
    passed: _Count
    failed: _Count
    skipped: _Count
    exit_code: int


class Tests(Struct):
    before: Counts | None
    after: Counts | None
    fixed: list[str]
    still_failing: list[str]
    newly_failing: list[str]
    flaky: list[str]


class Change(Struct):
    path: str
    kind: Literal["added", "modified", "deleted"]
    role: Literal["source", "test", "runner"]


class Outcome(Struct):
    session_id: str
    done: bool
    reason: Annotated[str, Meta(description="Why it ended: done, check_failed, denied, max_turns and so on.")]
    answer: Annotated[str, Meta(description="The model's last words, or why the work stopped.")]
    verdict: Annotated[Verdict, Meta(description="From running the check. The model has no say in it.")]
    verdict_reason: str
    tests: Tests
    changed_files: list[Change]
    diff: str
    cut: Annotated[bool, Meta(description="The diff or a list is incomplete.")]
    denied: Annotated[list[str], Meta(description="Calls that were not allowed, each with the reason.")]
    notices: list[str]
    cost_usd: Annotated[float | None, Meta(description="Null when the model's price is not known.")]
    tokens: int
    seconds: float
    structured_output: Any = None


class Undone(Struct):
    session_id: str
    prompt: Annotated[str, Meta(description="Of the task that was taken back.")]
    restored: list[str]
    left_alone: Annotated[dict[str, str], Meta(description="Files that were not restored, with the reason.")]
    notices: list[str]


def tools() -> list[Tool]:
    return [
        Tool(
            name="run_task",
            title="Hand jumar a coding task",
            description=(
                "Have the coding agent jumar carry out a task, or answer a question, in the server's folder. "
                "It edits the files in place and runs commands. Give a check and protect its tests: jumar "
                "runs the check itself, so the verdict `verified` never rests on a model's word. With no "
                "check the verdict is `unverified`. It may take minutes. Tasks in one folder run in turn."
            ),
            input_schema=_schema(RunTask),
            output_schema=_schema(Outcome),
            annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True),
        ),
        Tool(
            name="undo_task",
            title="Undo a task",
            description=(
                "Take back a session's latest task: its changes to files, those by commands too, and its "
                "part of the conversation. A file that someone has changed since is left alone and named. "
                "Each further call takes back one more task."
            ),
            input_schema=_schema(UndoTask),
            output_schema=_schema(Undone),
            annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False),
        ),
    ]


def _schema(kind: type) -> dict[str, Any]:
    """With no references, which some clients cannot follow."""
    (root,), named = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, dict):
            return (
                inlined(named[node["$ref"]]) if "$ref" in node else {k: inlined(v) for k, v in node.items()}
            )
        return [inlined(item) for item in node] if isinstance(node, list | tuple) else node

    return dict(inlined(root))
