"""The permission gate alone, with no session around it."""

import asyncio
import itertools

from jumar.core.events import Decided, Notice
from jumar.core.log import EventLog
from jumar.core.protocols.approval import Answer
from jumar.core.types.messages import ToolCall
from jumar.core.types.rules import RuleEntry
from jumar.permissions.approvals import Approvals
from jumar.permissions.decision import GateOptions
from jumar.permissions.gate import PermissionGate
from jumar.permissions.rules import PermissionRules
from jumar.tools.builtin import BUILTIN_TRAITS
from jumar.util.errors import AccessDenied


class Unstored:
    def append(self, event):
        pass


class GateHarness:
    """A gate, and the user who answers it. They refuse unless `answer` is changed."""

    def __init__(self, workspace, home, mode="sandboxed", *, allow=(), ask=(), deny=(), **options):
        self.answer = Answer(False)
        self.questions, self.remembered, self.preserved, self.own = [], [], [], set()
        self.cwd = workspace.root
        self.log = EventLog(Unstored())
        self._ids = itertools.count()
        self._asking = False
        lists = {"allow": allow, "ask": ask, "deny": deny}
        entries = [
            RuleEntry(kind, text, "settings.json", workspace.root) for kind in lists for text in lists[kind]
        ]
        rules = PermissionRules(entries, root=workspace.root, home=home, warn=print, tools=BUILTIN_TRAITS)
        options = {"save_rules": self.remembered.extend, **options}
        options = GateOptions(
            mode=mode,
            preserve=self._preserve,
            is_agent_work=self._is_own,
            shell_cwd=lambda: self.cwd,
            **options,
        )
        self.gate = PermissionGate(rules, Approvals(self._approve, self.log), self.log, workspace, options)

    @property
    def decisions(self):
        return [event for event in self.log.events if isinstance(event, Decided)]

    @property
    def notices(self):
        return [event.text for event in self.log.events if isinstance(event, Notice)]

    def permit(self, tool, **arguments):
        return self.gate.permit(ToolCall(f"call-{next(self._ids)}", tool, arguments))

    async def call(self, tool, **arguments):
        """The outcome as the journal has it."""
        call = ToolCall(f"call-{next(self._ids)}", tool, arguments)
        self.denial = self.unconfined = None
        try:
            async with self.gate.permit(call) as unconfined:
                self.unconfined = unconfined
        except AccessDenied as error:
            self.denial = str(error)
        [decided] = [event for event in self.decisions if event.call_id == call.id]
        assert decided.reason
        assert any(question.call_id == call.id for question in self.questions) == (decided.outcome == "ask")
        return decided.outcome

    async def bash(self, command, **arguments):
        return await self.call("Bash", command=command, **arguments)

    async def expect(self, outcome, commands):
        assert {command: await self.bash(command) for command in commands} == dict.fromkeys(commands, outcome)

    async def _approve(self, question):
        assert not self._asking, "two questions at once"
        self._asking = True
        self.questions.append(question)
        await asyncio.sleep(0)
        self._asking = False
        return self.answer

    async def _preserve(self, paths):
        self.preserved.append(sorted(paths))
        return "Copies are kept."

    async def _is_own(self, path):
        return path in self.own
