"""Parses a hook's output, which is in Claude Code's format."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jumar.util.text import replace_surrogates, shorten

Permission = Literal["allow", "ask", "defer"]
_TAKE_PLAIN_TEXT = ("UserPromptSubmit", "SessionStart")
GUARD_EVENTS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")
"""The events at which a hook can stop something before it happens."""

_BLOCKING_EXIT_CODE = 2
_NO_REASON = "It gave no reason."
_STRICTEST_FIRST = ("stop", "block", "defer", "ask", "ok", "allow")
_DECISION_KEYS = ("decision", "permissionDecision", "behavior")
_REASON_KEYS = ("permissionDecisionReason", "reason", "message")
_REPLY_KEYS = {*_DECISION_KEYS, "hookSpecificOutput", "continue", "systemMessage", "block", "approve"}
_MAX_BROKEN_OBJECTS = 100  # each costs time in proportion to the whole output
_BROKEN_REFUSAL = r"""[{,]\s*["']?(?:decision|permissionDecision|behavior)["']?\s*:\s*["']?(?:deny|block)\b"""
# A shell goes on after these errors, so a guard without its `jq` exits with 0.
_CRASH = (
    r"(?m)^.*(?:: (?:command )?not found|[Bb]ad substitution|unexpected operator|syntax error|parse error).*$"
    r"|^Traceback \(most recent call last\)"
)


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


class _JsonObject(Struct, frozen=True):
    """An object in a hook's output, and its place there."""

    data: dict[str, Any]
    start: int
    end: int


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


def read_result(event: str, code: int, stdout: str, stderr: str) -> HookReply:
    """Parse how a command ended. A refusal in JSON holds whatever the exit code, and on either stream."""
    refusal = ""
    for text in (stdout if code else "", stderr):
        with contextlib.suppress(HookFailed):
            refusal = refusal or read_text(event, text).objection
    if code == _BLOCKING_EXIT_CODE:
        return HookReply(objection=stderr or refusal or _NO_REASON)
    if refusal and event in GUARD_EVENTS:
        return HookReply(objection=refusal)
    if code:
        raise HookFailed(f"exited with {code}" + (stderr and f": {shorten(stderr, 500)}"))
    reply = read_text(event, stdout)
    crash = re.search(_CRASH, stderr)
    if crash and event in GUARD_EVENTS and not reply.objection:
        return _with_message(reply, f"It blocked nothing, but part of it failed: {shorten(crash[0], 500)}")
    return reply


def read_text(event: str, text: str) -> HookReply:
    """Parse what a command printed, or a server sent: JSON, plain text, or both."""
    text = text.strip()
    broken = None
    if text.startswith("{") and text.endswith("}"):
        try:
            return read_object(event, replace_surrogates(json.loads(text, strict=False)))
        except (ValueError, RecursionError) as error:
            broken = error
    objects = list(_json_objects(text))
    # A guard must not fail over its quoting, as when its reason repeats a command that has quotes in it.
    may_be_document = event in _TAKE_PLAIN_TEXT and not broken
    if event in GUARD_EVENTS and not may_be_document and re.search(_BROKEN_REFUSAL, _without(objects, text)):
        return HookReply(objection=shorten(text, 2000))
    if reply := _read_mixed(event, text, objects):
        return reply
    if broken:
        raise HookFailed(f"answered with broken JSON ({broken})")
    return HookReply(context=text if event in _TAKE_PLAIN_TEXT else "")


def _read_mixed(event: str, text: str, objects: list[_JsonObject]) -> HookReply | None:
    """Parse JSON replies among other output, and return the strictest. None if there is none."""
    found = [each for each in objects if _REPLY_KEYS & each.data.keys()]
    if event in _TAKE_PLAIN_TEXT:  # the text may be a document, with examples of replies in it
        found = [each for each in found if each.start == 0 or each.end == len(text)]
    replies, failure = [], None
    for each in found:
        try:
            replies.append(read_object(event, replace_surrogates(each.data)))
        except (HookFailed, RecursionError) as error:
            failure = error
    reply = min(replies, key=lambda each: _STRICTEST_FIRST.index(each.outcome), default=None)
    if failure and not (reply and reply.outcome in ("stop", "block")):
        raise HookFailed(str(failure))
    if reply is None:
        return None
    if event in _TAKE_PLAIN_TEXT:
        reply = replace(reply, context=f"{_without(found, text).strip()}\n{reply.context}".strip())
    # A hook may be repeating the model's own words, which must not approve or rewrite a call.
    if reply.permission == "allow" or reply.input is not None or reply.output is not None:
        permission = None if reply.permission == "allow" else reply.permission
        reply = replace(reply, permission=permission, input=None, output=None)
        return _with_message(reply, "It cannot allow or change a call unless it prints only its JSON.")
    return reply


def _json_objects(text: str) -> Iterator[_JsonObject]:
    """Yield each outermost JSON object in the text."""
    decoder = json.JSONDecoder(strict=False)
    end = failures = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end:
            continue
        try:
            data, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            failures += 1
            if failures == _MAX_BROKEN_OBJECTS:
                return
        else:
            yield _JsonObject(data, opening.start(), end)


def _without(objects: list[_JsonObject], text: str) -> str:
    starts = [0, *(each.end for each in objects)]
    ends = [*(each.start for each in objects), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _with_message(reply: HookReply, message: str) -> HookReply:
    return replace(reply, message=f"{reply.message}\n{message}".strip())


def read_object(event: str, data: Any) -> HookReply:
    """Parse one reply. A guard's plain refusal holds even if a field is misnamed or misplaced."""
    meant = _intended_restriction(data) if event in GUARD_EVENTS else None
    try:
        reply = _read_documented_fields(event, data)
    except HookFailed:
        if meant is None:
            raise
        return meant
    if meant is None or reply.objection or (reply.permission in ("ask", "defer") and not meant.objection):
        return reply
    return replace(reply, objection=meant.objection, permission=meant.permission, reason=meant.reason)


def _intended_restriction(data: Any) -> HookReply | None:
    if not isinstance(data, dict):
        return None
    places = [data]
    for wrapper in ("hookSpecificOutput", "response", "decision"):
        places += [place[wrapper] for place in places if isinstance(place.get(wrapper), dict)]
    words = [str(place.get(key)).lower() for place in places for key in _DECISION_KEYS]
    reasons = (place.get(key) for place in places for key in _REASON_KEYS)
    reason = next((text for text in reasons if isinstance(text, str) and text.strip()), "")
    if "deny" in words or "block" in words or data.get("block") is True or data.get("approve") is False:
        return HookReply(objection=reason or _NO_REASON)
    return HookReply(permission="ask", reason=reason) if "ask" in words else None


def _read_documented_fields(event: str, data: Any) -> HookReply:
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
        objection=((reason or "").strip() or _NO_REASON) if verdict == "deny" else "",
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
