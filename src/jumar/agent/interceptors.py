"""What stands around one agent's calls: its own limits, and the instructions that its paths bring."""

from collections.abc import Container, Sequence
from pathlib import Path

from jumar.agent.runner import AgentRunner
from jumar.config.home import user_home
from jumar.core.events import Decided, ModelReplied, Reminded
from jumar.core.gateway import Interceptor
from jumar.core.journal_queries import latest
from jumar.core.protocols.tool import ToolOutput
from jumar.core.types.messages import ToolCall
from jumar.core.types.progress import WarningMessage
from jumar.core.types.rules import Behaviour, RuleEntry
from jumar.permissions.gate import PermissionGate
from jumar.permissions.rules import EDITORS, Rules
from jumar.util.errors import AccessDenied, ToolError

_HELD = (
    "Nothing was written: this folder has instructions, which follow. Repeat the call if it keeps to them."
)


class Veto(Interceptor):
    """A second gate, which can only refuse."""

    def __init__(
        self, member: AgentRunner, gate: PermissionGate, why: str, tools: Container[str] | None = None
    ) -> None:
        self._member, self._gate, self.why, self._tools = member, gate, why, tools
        self.binds_helpers = True

    def for_helper(self, helper: AgentRunner) -> "Veto":
        return Veto(helper, self._gate, self.why, self._tools)

    async def before(self, call: ToolCall) -> ToolCall:
        if self._tools is None or call.name in self._tools:
            decision = await self._gate.judge(call, self._member.bash.cwd)
            if decision.outcome == "deny":
                self._member.log.record(Decided("deny", self.why, call.id))
                raise AccessDenied(self.why)
        return call


def vetoes(member: AgentRunner) -> list[Veto]:
    definition, caller = member.definition, member.caller
    above = caller.interceptors if caller else ()
    inherited = [veto.for_helper(member) for veto in above if isinstance(veto, Veto) and veto.binds_helpers]
    found: list[Veto] = []
    if definition.access == "read":
        gate = member.site.gate_for(_rules(member, "deny", ()), "plan", member.site.workspace)
        found.append(Veto(member, gate, f"{definition.name} only reads, and this call may change something."))
    if narrowed := [text for text in definition.tools or () if "(" in text and not text.startswith("Agent(")]:
        gate = member.site.gate_for(
            _rules(member, "allow", narrowed), "dontAsk", member.site.workspace, unasked=False
        )
        tools = {text.partition("(")[0] for text in narrowed} - set(definition.tools or ())
        found.append(Veto(member, gate, f"{definition.name} may only use: {', '.join(narrowed)}.", tools))
    for veto in found:  # a lead's team brings its own tools
        veto.binds_helpers = not definition.leads
    if denied := [text for text in definition.disallowed_tools if "(" in text or text.startswith("mcp__")]:
        found.append(forbid(member, denied, definition.name))
    return inherited + found


def forbid(member: AgentRunner, rules: Sequence[str], who: str) -> Veto:
    gate = member.site.gate_for(_rules(member, "deny", rules), "bypassPermissions", member.site.workspace)
    return Veto(member, gate, f"{who} may not use: {', '.join(rules)}.")


def _rules(member: AgentRunner, behaviour: Behaviour, texts: Sequence[str]) -> Rules:
    root, source = member.site.root, member.definition.source or member.definition.name
    return Rules(
        [RuleEntry(behaviour, text, source, root) for text in texts],
        root=root,
        home=user_home(member.parts.options.variables).resolve(),
        warn=lambda text: member.log.show(WarningMessage(text)),
    )


class NearbyInstructions(Interceptor):
    """A folder's instructions come with the first read there, and in any case before the first edit."""

    def __init__(self, member: AgentRunner) -> None:
        self._member, past = member, member.past()
        reply = latest(past, ModelReplied, member.log.agent)
        self._brought_at = reply.id if reply else len(member.log.events)
        late = (e for e in past if e.id > self._brought_at and e.agent == member.log.agent)
        self._unseen = {e.pin for e in late if isinstance(e, Reminded) and e.kind == "instructions"}
        """Pins that were brought since the model last spoke, in an earlier process too."""

    async def before(self, call: ToolCall) -> ToolCall:
        if call.name in EDITORS and self._bring(call):
            raise ToolError(_HELD)
        return call

    async def after(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        if call.name == "Read" and not output.is_error:
            self._bring(call)
        return output

    def _bring(self, call: ToolCall) -> bool:
        """Returns whether the call's file has instructions that the model has not yet seen."""
        member, log = self._member, self._member.log
        if (
            self._unseen
            and (reply := latest(log.events, ModelReplied, log.agent))
            and reply.id > self._brought_at
        ):
            self._unseen = set()
        path = member.site.root / Path(str(call.arguments.get("file_path", "")))
        if path.is_relative_to(member.site.root):  # an isolated copy has the project's instructions
            path = member.parts.site.root / path.relative_to(member.site.root)
        pins = member.conversation.pins
        due = member.parts.knowledge.instructions.for_paths([path], pins.keys() - self._unseen)
        for reminder in due:
            if reminder.pin not in pins:
                self._unseen.add(reminder.pin)
                self._brought_at = log.record(reminder).id
        return bool(due)
