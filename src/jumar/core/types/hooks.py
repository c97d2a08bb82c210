"""The hook events, and the hook that calls a Python function."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
MATCHER_FIELD_BY_EVENT = {
    **dict.fromkeys(TOOL_EVENTS, "tool_name"),
    **dict.fromkeys(["UserPromptSubmit", "Stop"], ""),
    **dict.fromkeys(["SubagentStart", "SubagentStop"], "agent_type"),
    **dict.fromkeys(["PreCompact", "PostCompact"], "trigger"),
    "SessionStart": "source",
    "SessionEnd": "reason",
    "Notification": "notification_type",
}
"""Every hook event, with the input field that its matcher is tested against."""

HookCallback = Callable[[dict[str, Any]], dict[str, Any] | Awaitable[dict[str, Any] | None] | None]


class Hook(Struct, frozen=True):
    """A Python function to call at a hook event.

    `callback` takes the JSON that a command hook reads on stdin, and returns what it would print, or None.
    """

    callback: HookCallback
    """A plain function runs in a thread, and an async one in the session's event loop."""
    matcher: str | None = None
    timeout: float | None = None
    """In seconds."""
    on_failure: Literal["continue", "block"] = "continue"
