"""Handing a task to a helper."""

import json
import re
from functools import cached_property
from typing import Any

from jumar.core.protocols.model import ToolSpec
from jumar.core.protocols.tool import Resumable, ToolContext, ToolOutput, ToolTraits
from jumar.core.spawner import Spawner, SubagentRequest
from jumar.util.errors import ToolError
from jumar.util.text import join_truncated, pluralize, shorten

DEFAULT_SUBAGENT = "general-purpose"
_MOST_CHARS = 2_800
"""The point of a helper is that its parent's context stays small."""
_DESCRIPTION = (
    "Hand a task to a helper, which works in a context of its own and returns a short report. It sees "
    "nothing of this conversation, so say all that it needs. Use it for a wide search or a separable piece "
    "of work, not for a few reads. Readers and isolated helpers that are called in one reply run together."
)


class AgentTool(Resumable):
    name = "Agent"
    # It counts as read-only because each of the subagent's own calls is watched.
    traits = ToolTraits(
        kind="subagent", subject="subagent_type", read_only=True, never_asks=True, for_small_models=False
    )
    read_only = True

    def __init__(self, spawner: Spawner) -> None:
        self._spawner = spawner

    @cached_property
    def spec(self) -> ToolSpec:
        helpers = self._spawner.helpers
        listing = "".join(f"\n- {name}: {shorten(purpose, 400)}" for name, purpose in helpers.items())
        properties = {
            "subagent_type": {"type": "string", "enum": list(helpers)},
            "description": {"type": "string", "description": "A few words for the user."},
            "prompt": {"type": "string"},
            "isolation": {
                "type": "string",
                "enum": ["worktree"],
                "description": "Work in a copy, merged back.",
            },
        }
        required = ["prompt"] if DEFAULT_SUBAGENT in helpers else ["subagent_type", "prompt"]
        return ToolSpec(
            self.name,
            _DESCRIPTION + listing,
            {"type": "object", "properties": properties, "required": required},
        )

    def tidy(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {**arguments, "subagent_type": self._helper(arguments.get("subagent_type"))}

    def parse(self, arguments: dict[str, Any]) -> SubagentRequest:
        if not (prompt := _as_text(arguments.get("prompt"))).strip():
            raise ToolError("Give the helper its task in `prompt`.")
        return SubagentRequest(
            self._helper(arguments.get("subagent_type")),
            prompt,
            shorten(_as_text(arguments.get("description")), 100),
            model if (model := arguments.get("model")) in ("sonnet", "opus", "haiku") else None,
            arguments.get("isolation") == "worktree",
        )

    def runs_concurrently(self, arguments: dict[str, Any]) -> bool:
        try:
            return self._spawner.runs_apart(self.parse(arguments))
        except ToolError:
            return True

    async def run(self, arguments: SubagentRequest, context: ToolContext) -> ToolOutput:
        ended = await self._spawner.run(arguments, context.call_id)
        text = ended.text
        if len(text) > _MOST_CHARS:
            (path := context.outputs.new_path("report.txt")).write_text(text, errors="replace")
            text = f"{text[:_MOST_CHARS]}\n[Cut. The whole report is in {path}.]"
        status = "finished" if ended.reason == "done" else f"did NOT finish ({ended.reason})"
        changed = f"changed {join_truncated(ended.changed, 12)}" if ended.changed else "changed no files"
        summary = f"[{arguments.helper} {status}, made {pluralize(ended.calls, 'tool call')}, and {changed}.]"
        unmerged = f"\n[{ended.unmerged}]" if ended.unmerged else ""
        return ToolOutput(f"{text}\n{summary}{unmerged}", is_error=ended.reason != "done" or bool(unmerged))

    def _helper(self, given: object) -> str:
        helpers = self._spawner.helpers
        if isinstance(given, dict | list):
            given = next(iter(given.values() if isinstance(given, dict) else given), None)
        name = str(given or (next(iter(helpers)) if len(helpers) == 1 else DEFAULT_SUBAGENT))
        if name in helpers:
            return name
        if alike := [helper for helper in helpers if _plain(helper) == _plain(name)]:
            return alike[0]
        raise ToolError(f"There is no helper {shorten(name, 80)!r}. Choose one of: {', '.join(helpers)}.")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _as_text(value: object) -> str:
    """Models sometimes send an object for a string."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else ""
