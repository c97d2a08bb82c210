"""Parses a hook's output, which is in Claude Code's format."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from jumar.util.text import replace_surrogates

Permission = Literal["allow", "ask", "defer"]
_TAKE_PLAIN_TEXT = ("UserPromptSubmit", "SessionStart")


class HookFailed(Exception):
    """A hook gave no usable reply. The message follows the hook's name, as in "timed out"."""


class HookReply(Struct, frozen=True):
    """What one hook decided and said."""

    objection: str = ""
    """Why it blocks, if it does."""
    permission: Permission | None = None
    reason: str = ""
    stop_reason: str = ""
    """Why the turn is to end, if it is."""
    context: str = ""
    """For the model."""
    message: str = ""
    """For the user."""
    input: dict[str, Any] | None = None
    output: Any = None

    @property
    def outcome(self) -> str:
        if self.stop_reason:
            return "stop"
        return "block" if self.objection else self.permission or "ok"


class _PermissionDecision(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    updated_input: dict[str, Any] | None = None
    updated_permissions: list[Any] | None = None
    message: str | None = None
    interrupt: bool | None = None


class _HookSpecificOutput(Struct, rename="camel"):
    hook_event_name: str | None = None
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    decision: _PermissionDecision | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    initial_user_message: str | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = msgspec.field(default=None, name="updatedMCPToolOutput")


class _HookOutput(Struct, rename="camel"):
    continue_: bool | None = msgspec.field(default=None, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "block"] | None = None
    reason: str | None = None
    hook_specific_output: _HookSpecificOutput | None = None


def read_text(event: str, text: str) -> HookReply:
    """Parse what a command printed, or a server sent."""
    text = text.strip()
    if not (text.startswith("{") and text.endswith("}")):
        return HookReply(context=text if event in _TAKE_PLAIN_TEXT else "")
    try:
        # A guard must not fail over its quoting: `echo` in sh writes \n as a line break.
        return read_object(event, replace_surrogates(json.loads(text, strict=False)))
    except (ValueError, RecursionError) as error:
        raise HookFailed(f"answered with broken JSON ({error})") from None


def read_object(event: str, data: Any) -> HookReply:
    try:
        output = msgspec.convert(data, _HookOutput | None) or _HookOutput()
    except msgspec.ValidationError as error:
        raise HookFailed(f"answered in the wrong format ({error})") from None
    specific = output.hook_specific_output or _HookSpecificOutput()
    if specific.hook_event_name not in (None, event):
        raise HookFailed(f"answered for the event {specific.hook_event_name!r}")

    verdict: Any = "deny" if output.decision == "block" else None
    reason = output.reason
    changed, tool_output = None, specific.updated_tool_output
    message = output.system_message or ""
    stop_reason = (output.stop_reason or "A hook ended the turn.") if output.continue_ is False else ""
    if event == "PreToolUse":
        verdict = verdict or specific.permission_decision or (output.decision and "allow")
        reason, changed = specific.permission_decision_reason or reason, specific.updated_input
    elif event == "PermissionRequest" and (decision := specific.decision):
        verdict, reason, changed = verdict or decision.behavior, decision.message, decision.updated_input
        if verdict == "deny" and decision.interrupt:
            stop_reason = stop_reason or reason or "A hook ended the turn."
        if decision.updated_permissions:
            message = f"{message}\nIts updatedPermissions are ignored.".strip()
    return HookReply(
        objection=((reason or "").strip() or "It gave no reason.") if verdict == "deny" else "",
        permission=None if verdict == "deny" else verdict,
        reason=reason or "",
        stop_reason=stop_reason,
        context="\n".join(filter(None, [specific.additional_context, specific.initial_user_message])),
        message=message,
        input=changed,
        output=specific.updated_mcp_output if tool_output is None else tool_output,
    )


def objections(replies: list[HookReply]) -> str:
    return "\n".join(reply.objection for reply in replies if reply.objection)


def contexts(replies: list[HookReply]) -> str:
    return "\n".join(reply.context for reply in replies if reply.context.strip())
