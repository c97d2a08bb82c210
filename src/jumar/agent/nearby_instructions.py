"""Gives an agent a subdirectory's instructions when it first works there."""

from pathlib import Path

from jumar.agent.runner import AgentRunner
from jumar.core.events import ModelReplied, Reminded
from jumar.core.gateway import Interceptor
from jumar.core.journal_queries import latest_event
from jumar.core.protocols.tool import ToolOutput
from jumar.core.types.messages import ToolCall
from jumar.tools.builtin import traits_of
from jumar.util.errors import ToolError

_EDIT_POSTPONED = (
    "Nothing was written: this directory has instructions, which follow. Repeat the call if it obeys them."
)


class NearbyInstructions(Interceptor):
    """Adds a directory's instructions after the first read there, and in any case before the first edit."""

    def __init__(self, agent: AgentRunner) -> None:
        self._agent = agent
        history = agent.history()
        reply = latest_event(history, ModelReplied, agent.log.agent)
        self._added_at = reply.id if reply else len(agent.log.events)
        since = (e for e in history if e.id > self._added_at and e.agent == agent.log.agent)
        self._unseen = {e.pin for e in since if isinstance(e, Reminded) and e.kind == "instructions"}
        """The pins that were added since the model last replied, also by an earlier process."""

    async def before(self, call: ToolCall) -> ToolCall:
        if traits_of(call.name).kind == "edit" and self._add_instructions(call):
            raise ToolError(_EDIT_POSTPONED)
        return call

    async def after(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        if traits_of(call.name).kind == "read" and not output.is_error:
            self._add_instructions(call)
        return output

    def _add_instructions(self, call: ToolCall) -> bool:
        """Returns whether the call's file has instructions that the model has not yet seen."""
        agent, log, root = self._agent, self._agent.log, self._agent.environment.root
        if self._unseen:
            reply = latest_event(log.events, ModelReplied, log.agent)
            if reply and reply.id > self._added_at:
                self._unseen = set()
        path = root / Path(str(call.arguments.get(traits_of(call.name).path, "")))
        if path.is_relative_to(root):  # an isolated copy has the project's instructions
            path = agent.services.environment.root / path.relative_to(root)
        pins = agent.conversation.pins
        due = agent.services.resources.instructions.reminders_for_paths([path], pins.keys() - self._unseen)
        for reminder in due:
            if reminder.pin not in pins:
                self._unseen.add(reminder.pin)
                self._added_at = log.record(reminder).id
        return bool(due)
