"""The moments at which a user's own code has a say, and a Python callback for one of them."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
MATCHED_FIELD = {
    **dict.fromkeys(TOOL_EVENTS, "tool_name"),
    **dict.fromkeys(["UserPromptSubmit", "Stop"], ""),
    **dict.fromkeys(["SubagentStart", "SubagentStop"], "agent_type"),
    **dict.fromkeys(["PreCompact", "PostCompact"], "trigger"),
    "SessionStart": "source",
    "SessionEnd": "reason",
    "Notification": "notification_type",
}
"""Every event, with the field of its input that a matcher tests."""

Callback = Callable[[dict[str, Any]], dict[str, Any] | Awaitable[dict[str, Any] | None] | None]


class Hook(Struct, frozen=True):
    """`callback` takes what a hook's command reads on stdin, and returns what that would print, or None."""

    callback: Callback
    """A plain function runs in a thread, and an async one in the session's event loop."""
    matcher: str | None = None
    timeout: float | None = None
    """In seconds."""
    on_failure: Literal["continue", "block"] = "continue"
