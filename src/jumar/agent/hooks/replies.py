"""What a hook has answered, in Claude Code's format, read into one shape."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from jumar.util.text import replace_surrogates

Permission = Literal["allow", "ask", "defer"]
_TAKE_PLAIN_TEXT = ("UserPromptSubmit", "SessionStart")


class HookFailed(Exception):
    """Its text goes on from the hook's name, as in "timed out"."""


class Reply(Struct, frozen=True):
    objection: str = ""
    """Why it blocks, if it does."""
    permission: Permission | None = None
    reason: str = ""
    halt: str = ""
    """Why the turn is to end, if it is."""
    context: str = ""
    """For the model."""
    message: str = ""
    """For the user."""
    input: dict[str, Any] | None = None
    output: Any = None

    @property
    def outcome(self) -> str:
        return "stop" if self.halt else "block" if self.objection else self.permission or "ok"


class _Decision(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    updated_input: dict[str, Any] | None = None
    updated_permissions: list[Any] | None = None
    message: str | None = None
    interrupt: bool | None = None


class _Specific(Struct, rename="camel"):
    hook_event_name: str | None = None
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    decision: _Decision | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    initial_user_message: str | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = msgspec.field(default=None, name="updatedMCPToolOutput")


class _Output(Struct, rename="camel"):
    goes_on: bool | None = msgspec.field(default=None, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "block"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def read_text(event: str, text: str) -> Reply:
    """What a command printed, or a server sent."""
    text = text.strip()
    if not (text.startswith("{") and text.endswith("}")):
        return Reply(context=text if event in _TAKE_PLAIN_TEXT else "")
    try:
        # A guard must not lapse over its wording: `echo` in sh writes \n as a line break.
        return read_object(event, replace_surrogates(json.loads(text, strict=False)))
    except (ValueError, RecursionError) as error:
        raise HookFailed(f"answered with broken JSON ({error})") from None


def read_object(event: str, data: Any) -> Reply:
    try:
        said = msgspec.convert(data, _Output | None) or _Output()
    except msgspec.ValidationError as error:
        raise HookFailed(f"answered in the wrong shape ({error})") from None
    own = said.hook_specific_output or _Specific()
    if own.hook_event_name not in (None, event):
        raise HookFailed(f"answered for the event {own.hook_event_name!r}")

    verdict: Any = "deny" if said.decision == "block" else None
    reason, changed, message = said.reason, None, said.system_message or ""
    halt = (said.stop_reason or "A hook ended the turn.") if said.goes_on is False else ""
    if event == "PreToolUse":
        verdict = verdict or own.permission_decision or (said.decision and "allow")
        reason, changed = own.permission_decision_reason or reason, own.updated_input
    elif event == "PermissionRequest" and (decision := own.decision):
        verdict, reason, changed = verdict or decision.behavior, decision.message, decision.updated_input
        if verdict == "deny" and decision.interrupt:
            halt = halt or reason or "A hook ended the turn."
        if decision.updated_permissions:
            message = f"{message}\nIts updatedPermissions are ignored.".strip()
    return Reply(
        objection=((reason or "").strip() or "It gave no reason.") if verdict == "deny" else "",
        permission=None if verdict == "deny" else verdict,
        reason=reason or "",
        halt=halt,
        context="\n".join(filter(None, [own.additional_context, own.initial_user_message])),
        message=message,
        input=changed,
        output=own.updated_mcp_output if own.updated_tool_output is None else own.updated_tool_output,
    )


def objections(replies: list[Reply]) -> str:
    return "\n".join(reply.objection for reply in replies if reply.objection)


def contexts(replies: list[Reply]) -> str:
    return "\n".join(reply.context for reply in replies if reply.context.strip())
