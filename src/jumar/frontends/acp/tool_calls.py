"""Converts tool calls and results to ACP's fields: kind, location, content and diff."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from acp import schema

from jumar.core.events import ToolFinished
from jumar.core.protocols.tool import ToolKind
from jumar.core.types.messages import ToolCall
from jumar.frontends.acp.content import image_block, text_content
from jumar.frontends.shared.wording import call_title, code_block
from jumar.tools.builtin import traits_of
from jumar.util.diff import DIFF_TRUNCATED

ReadFile = Callable[[str], str | None]
_ACP_KINDS: dict[ToolKind, schema.ToolKind] = {
    "read": "read",
    "edit": "edit",
    "search": "search",
    "execute": "execute",
    "fetch": "fetch",
    "subagent": "think",
    "todo": "think",
    "plan": "switch_mode",
}
_PROSE_KINDS = ("subagent", "plan")
_HUNK = re.compile(r"^@@ -(\S+) \+(\d+)\S* @@.*\n", re.MULTILINE)


def describe_call(call: ToolCall, agent: str, root: Path, read: ReadFile) -> dict[str, Any]:
    """Return the ACP fields of a call that has not run yet."""
    given = call.arguments
    kind, path = traits_of(call.name).kind, _path(call, root)
    content: list[object] = []
    if path and call.name == "Edit":
        content = [_diff(path, str(given.get("old_string") or "") or None, str(given.get("new_string", "")))]
    elif path and call.name == "Write":
        content = [_diff(path, read(path), str(given.get("content", "")))]
    elif kind in _PROSE_KINDS:
        content = [text_content(str(given.get("prompt") or given.get("plan") or ""))]
    line = given.get("offset") if kind == "read" else None
    line = line if type(line) is int and 0 < line < 2**31 else None
    return {
        "title": call_title(agent, call),
        "name": call.name,
        "kind": _ACP_KINDS.get(kind, "other"),
        "locations": [schema.ToolCallLocation(path=path, line=line)] if path else None,
        "content": content or None,
        "raw_input": given,
    }


def describe_result(call: ToolCall, finished: ToolFinished, root: Path) -> dict[str, Any]:
    """Return the ACP fields that change when a call finishes."""
    result, path = finished.result, _path(call, root)
    fields: dict[str, Any] = {"status": "failed" if result.is_error else "completed"}
    diff = finished.details.get("diff")
    if path and diff and not result.is_error:
        hunks = _hunks(diff)
        return fields | {
            "content": [
                *(_diff(path, old, new) for _, old, new in hunks),
                *([text_content(DIFF_TRUNCATED)] if diff.endswith(f"\n{DIFF_TRUNCATED}\n") else []),
            ],
            "locations": [schema.ToolCallLocation(path=path, line=max(1, line)) for line, _, _ in hunks],
            "raw_output": result.text,
        }
    prose = traits_of(call.name).kind in _PROSE_KINDS
    images = [schema.ContentToolCallContent(type="content", content=image_block(i)) for i in result.images]
    return fields | {"content": [text_content(result.text if prose else code_block(result.text)), *images]}


def _path(call: ToolCall, root: Path) -> str | None:
    argument = traits_of(call.name).path
    path = call.arguments.get(argument) if argument else None
    return os.path.normpath(root / path) if isinstance(path, str) else None


def _diff(path: str, old: str | None, new: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(type="diff", path=path, old_text=old, new_text=new)


def _hunks(diff: str) -> list[tuple[int, str | None, str]]:
    """Split a diff into hunks: the first line number, the old text and the new text of each."""
    _, *parts = _HUNK.split(diff)
    hunks = []
    for old_range, start, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        lines = [line for line in body.split("\n") if line]
        old = "".join(f"{line[1:]}\n" for line in lines if line[0] in " -")
        new = "".join(f"{line[1:]}\n" for line in lines if line[0] in " +")
        hunks.append((int(start), None if old_range == "0,0" else old, new))
    return hunks
