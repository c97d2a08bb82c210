"""The hooks around one agent's tool calls."""

import time
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jumar.agent.hooks.replies import Reply, contexts, objections
from jumar.agent.hooks.shapes import suggestions, text_of, tool_input, tool_response
from jumar.agent.runner import AgentRunner
from jumar.core.events import Decided, ToolStarted
from jumar.core.gateway import Interceptor
from jumar.core.protocols.tool import Resumable, Tool, ToolOutput
from jumar.core.types.messages import ToolCall
from jumar.permissions.decision import Ruling
from jumar.permissions.rules import EDITORS
from jumar.tools.files.document import MAX_BYTES
from jumar.tools.paths import locate
from jumar.util.diff import unified_diff
from jumar.util.encoding import decode
from jumar.util.errors import AccessDenied, ToolError

if TYPE_CHECKING:
    from jumar.agent.hooks import Hooks

_LONGEST_DIFF = 4000


class CallHooks(Interceptor):
    """It comes first, so that the agent's limits and the rules judge a call as the hooks leave it."""

    def __init__(self, hooks: "Hooks", member: AgentRunner) -> None:
        self._hooks, self._member = hooks, member
        self._original: bytes | None = None
        """Of the file that is about to be changed. Such calls take turns."""

    async def before(self, call: ToolCall) -> ToolCall:
        member = self._member
        self._require_no_halt()
        member.rulings.pop(call.id, None)
        member.bash.preamble = self._hooks.preamble
        call = await self._consult("PreToolUse", call)
        if self._hooks.has("PermissionRequest"):
            gate = await member.gate(self._tool(call))
            ruling = member.rulings.get(call.id)
            decision = await gate.judge(call, member.bash.cwd, ruling)
            if decision.outcome == "ask" and not (ruling and ruling.outcome == "defer"):
                call = await self._consult(
                    "PermissionRequest", call, permission_suggestions=suggestions(decision.rules)
                )
        if call.name in EDITORS and self._hooks.has("PostToolUse"):
            self._original = self._content(call)
        return call

    async def after(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        event = "PostToolUseFailure" if output.is_error else "PostToolUse"
        if not self._hooks.has(event):
            return output
        member, fields = self._member, self._fields(call)
        starts = (
            e for e in reversed(member.log.events) if isinstance(e, ToolStarted) and e.call_id == call.id
        )
        fields["duration_ms"] = max(0, round((time.time() - next(starts).at) * 1000))
        if output.is_error:
            fields |= {"error": output.text, "is_interrupt": False}
        else:
            original = decode(self._original) if call.name in EDITORS and self._original is not None else None
            given, root = fields["tool_input"], member.site.root
            fields["tool_response"] = tool_response(call.name, given, output, root, original)
        written = self._content(call) if call.name in EDITORS and not output.is_error else None
        replies = await self._hooks.fire(member, event, fields)
        for reply in replies[::-1]:
            if reply.output is not None:
                output = replace(output, text=text_of(reply.output), images=())
        if replies and written is not None:
            output = self._follow_change(call, written, output)
        if said := "\n".join(filter(None, [objections(replies), contexts(replies)])):
            output = replace(output, text=f"{output.text}\n[From the user's {event} hook:\n{said}]")
        return output

    async def _consult(self, event: str, call: ToolCall, **more: Any) -> ToolCall:
        if not self._hooks.has(event):
            return call
        member, fields = self._member, self._fields(call)
        replies = await self._hooks.fire(member, event, fields | more)
        if context := contexts(replies):
            self._hooks.tell(member, event, context)
        if objection := objections(replies):
            member.log.record(Decided("deny", why := f"A hook blocked this call: {objection}", call.id))
            raise AccessDenied(why)
        self._require_no_halt()

        given = fields["tool_input"]
        final = next((reply.input for reply in replies if reply.input not in (None, given)), given)
        earlier = member.rulings.get(call.id)
        if (ruling := _ruling(replies, given, final)) and not (earlier and earlier.outcome == "ask"):
            member.rulings[call.id] = ruling
        elif final != given and earlier and earlier.outcome == "allow":
            del member.rulings[call.id]
        if final == given:
            return call
        tool = self._tool(call)
        try:
            tool.parse(final)
        except ToolError as error:
            raise ToolError(f"A hook changed this call's input, and made it invalid. {error}") from None
        return replace(call, arguments=tool.tidy(final) if isinstance(tool, Resumable) else final)

    def _require_no_halt(self) -> None:
        if ending := self._hooks.ending:
            raise ToolError(f"This call was not run, because a hook ended the turn: {ending.text}")

    def _tool(self, call: ToolCall) -> Tool:
        return next(tool for tool in self._member.tools if tool.spec.name == call.name)

    def _fields(self, call: ToolCall) -> dict[str, Any]:
        try:
            given = tool_input(call, self._member.site.workspace)
        except ToolError:  # it is no path, as the tool will say
            given = call.arguments
        return {"tool_name": call.name, "tool_input": given, "tool_use_id": call.id}

    def _content(self, call: ToolCall) -> bytes | None:
        workspace = self._member.site.workspace
        try:
            with workspace.open(locate(workspace, call.arguments["file_path"])) as file:
                data = file.read(MAX_BYTES + 1)
        except (OSError, ToolError):
            return None
        return data if len(data) <= MAX_BYTES else None

    def _follow_change(self, call: ToolCall, written: bytes, output: ToolOutput) -> ToolOutput:
        """Show the model what a formatter did, so that its next edit quotes the file as it is."""
        if (now := self._content(call)) is None or now == written:
            return output
        member, name = self._member, call.arguments["file_path"]
        before, after = (data.decode(errors="replace") for data in (written, now))
        small = abs(len(now) - len(written)) <= _LONGEST_DIFF
        diff = "\n".join(unified_diff(name, before, after)) if small else ""
        if not diff or len(diff) > _LONGEST_DIFF:
            return replace(
                output, text=f"{output.text}\n[A hook then changed {name}. Read it before you edit it.]"
            )
        path = locate(member.site.workspace, name)
        seen = member.seen.note_write(path, now, whole=member.seen.knowledge(path, written) == "whole")
        text = f"{output.text}\n[A hook then changed the file:\n{diff}]"
        return replace(output, text=text, details={**output.details, "seen": seen})


def _ruling(replies: list[Reply], given: dict[str, Any], final: dict[str, Any] | None) -> Ruling | None:
    """The strictest wins. An `allow` holds only for the input that its hook saw or made."""
    for outcome in ("defer", "ask", "allow"):
        for reply in replies:
            meant = given if reply.input is None else reply.input
            if reply.permission == outcome and (outcome != "allow" or meant == final):
                verb = {"defer": "deferred", "ask": "asks about", "allow": "allows"}[outcome]
                return Ruling(reply.permission, f"A hook {verb} this call. {reply.reason}".strip())
    return None
