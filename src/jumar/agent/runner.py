"""One agent, the main one or a helper: its prompt, tools and conversation, and the place where it works."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.agent.background_jobs import NoChanges, OwnJobs, ProjectFiles
from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.bootstrap.services import SessionServices
from jumar.context.compaction import Compactor, Section
from jumar.context.prompt import prompt_text, session_facts
from jumar.core.budget import Budget, LimitReached, MeteredModel, StopResult
from jumar.core.conversation import Conversation
from jumar.core.events import Cleared, Event, ModelReplied, Reminded, SessionStarted, Steered, ToolFinished
from jumar.core.gateway import CallEnvironment, Gateway, Interceptor
from jumar.core.journal_queries import Step, latest
from jumar.core.log import EventLog
from jumar.core.loop import FinishCheck, run_loop
from jumar.core.protocols.agent_definition import AgentAccess, AgentDefinition
from jumar.core.protocols.model import Model, ToolSpec
from jumar.core.protocols.tool import Tool, ToolContext
from jumar.core.types.messages import ToolCall
from jumar.core.types.progress import WarningMessage
from jumar.permissions.decision import Ruling
from jumar.permissions.gate import PermissionGate
from jumar.tools.bash import Bash
from jumar.tools.seen import SeenFiles

if TYPE_CHECKING:
    from jumar.agent.isolation import Copy
    from jumar.agent.mcp_tools import McpTools

_PLAN_MODE = (
    "Plan mode: nothing can be changed. Look into the task, then give your plan to ExitPlanMode. "
    "If the request is only a question, just answer it."
)
_PLAN_MODE_OVER = "Plan mode is over. You may make changes."
STRICTEST_FIRST: tuple[AgentAccess, ...] = ("read", "run", "write")


class AgentRunner:
    """`toolset.equip` gives it its tools."""

    def __init__(
        self,
        parts: SessionServices,
        definition: AgentDefinition,
        log: EventLog,
        site: ExecutionEnvironment,
        caller: "AgentRunner | None",
        copy: "Copy | None" = None,
        since: int = 0,
    ) -> None:
        """`since` is the id that a helper's first event has, or will have at the least."""
        self._since = since
        self.parts, self.definition, self.log, self.site, self.caller = parts, definition, log, site, caller
        self.depth: int = caller.depth + 1 if caller else 0
        self.copy = copy
        """The isolated copy that it works in, its own or a caller's."""
        granted: AgentAccess = caller.grants if caller else "write"
        self.access: AgentAccess = min(definition.access, granted, key=STRICTEST_FIRST.index)
        self.grants: AgentAccess = granted if definition.leads else self.access
        """The most that its helpers may have."""
        self.jobs = OwnJobs(parts.jobs)
        self._no_changes = NoChanges(copy or ProjectFiles(parts.guard), self.jobs)
        self.memory = parts.knowledge.memory(definition)
        self.model: str | Model | None = definition.model or (caller.model if caller else None)
        """None stands for the session's."""
        self.own_budget: Budget | None = None
        self.tools: list[Tool] = []
        self.specs: tuple[ToolSpec, ...] = ()
        self._mcp: McpTools | None = None
        self.interceptors: list[Interceptor] = [self.jobs]
        self.rulings: dict[str, Ruling] = {}
        """By call id, from the hooks to the gate."""
        self.inbox: list[str] = []
        """What the user has said since the last request."""
        self.notes: list[Reminded] = []
        """What the harness has to say with the next request."""
        self.before_request: Callable[[], Awaitable[None]] | None = None
        self.bash, self.seen = Bash(parts.jobs), SeenFiles()
        self.sections: list[Section] = []
        self.system = ""
        past = self.past()
        self.conversation = Conversation(past, log.agent)
        log.listeners.append(self.conversation.apply)
        since = cleared.id if (cleared := latest(past, Cleared, log.agent)) else 0
        calls = [e for e in past if isinstance(e, ToolFinished) and e.agent == log.agent and e.id > since]
        self.seen.restore(each.details["seen"] for each in calls if "seen" in each.details)
        if last := next((each for each in reversed(calls) if each.details.get("cwd")), None):
            # A session that has moved must not run its commands in the folder that it left.
            then = latest(log.events[: last.id], SessionStarted)
            if then and then.workspace == str(parts.site.root):
                self.bash.cwd = Path(last.details["cwd"])

    @property
    def budget(self) -> Budget:
        return self.own_budget or (self.caller.budget if self.caller else self.parts.budget)

    @property
    def only_reads(self) -> bool:
        return self.access == "read" or self.parts.mode == "plan"

    @property
    def compacts(self) -> bool:
        options, settings = self.parts.options, self.parts.settings
        return settings.compaction if options.compaction is None else options.compaction

    def past(self) -> list[Event]:
        """The branch since it began, so that a helper costs no more late in a session than early."""
        return list(takewhile(lambda event: event.id >= self._since, self.log.backwards()))[::-1]

    def has(self, tool: str) -> bool:
        return any(spec.name == tool for spec in self.specs)

    def take_tools(self, tools: Sequence[Tool]) -> None:
        self.tools, self.specs = list(tools), tuple(tool.spec for tool in tools)
        if self.parts.mcp.connections:
            from jumar.agent import mcp_tools

            self._mcp = mcp_tools.McpTools(self)
        self.sections = [section for section in self._sections() if section.text]
        self.system = "\n\n".join(section.text for section in self.sections)

    async def take_mcp_tools(self) -> None:
        """The first time, it waits for the servers as long as the options say."""
        if self._mcp:
            await self._mcp.before_request()

    async def metered(self, model: str | Model | None = None) -> MeteredModel:
        return MeteredModel(await self.parts.models.get(model or self.model), self.budget, self.log)

    async def compactor(self) -> Compactor:
        parts, model = self.parts, await self.metered()
        return Compactor(
            self.system,
            self.specs,
            self.conversation,
            model,
            self.log,
            parts.outputs,
            automatic=self.compacts,
            before=partial(parts.hooks.may_compact, self) if parts.hooks else None,
            after=partial(parts.hooks.compacted, self) if parts.hooks else None,
        )

    def gateway(self) -> Gateway:
        return Gateway(lambda: self.tools, self._station, self.interceptors, self.parts.outputs, self.log)

    async def gate(self, tool: Tool) -> PermissionGate:
        await self.site.enter(read_only=(held := self.only_reads and not tool.read_only))
        return self.site.gate(self.parts.mode, read_only=held)

    def hear_notes(self) -> None:
        while self.notes:
            self.log.record(self.notes.pop(0))

    async def next_said(self) -> Steered | None:
        """The user's next message that the hooks let through."""
        while self.inbox:
            refusal = self.parts.hooks and await self.parts.hooks.refuses(self.inbox[0])
            text = self.inbox.pop(0)
            if not refusal:
                return Steered(text)
            self.log.show(WarningMessage(refusal))
        return None

    async def work(self, review: FinishCheck, unfinished: Step | None) -> StopResult:
        if self._mcp:
            await self._mcp.before_work(unfinished)
        loop = partial(run_loop, self._ask, self.gateway(), self.log)
        if self.caller or self.access != "run":
            return await loop(review, unfinished)

        async def review_at_rest(answer: str) -> Reminded | Steered | StopResult | None:
            await self.end_jobs()
            return await review(answer)

        try:
            return await loop(review_at_rest, unfinished)
        finally:
            await self.end_jobs()

    async def end_jobs(self) -> list[str]:
        ended = await self.jobs.stop()
        await self.sweep()
        return ended

    async def sweep(self) -> None:
        """If it may only run things, put back what its jobs have changed."""
        if self.access == "run":
            await self._no_changes.sweep()

    async def recall(self, task: str) -> None:
        if self.memory:
            past = [event for event in self.past() if event.agent == self.log.agent]
            for reminder in self.memory.recall(task, (await self.metered()).model.info.context_window, past):
                self.log.record(reminder)

    def close(self) -> None:
        self.log.listeners.remove(self.conversation.apply)

    async def _ask(self) -> ModelReplied:
        await self.take_mcp_tools()
        if self.before_request:
            await self.before_request()
        self.hear_notes()
        while said := await self.next_said():
            self.log.record(said)
            self.hear_notes()
        if self.parts.hooks and self.parts.hooks.ending:
            raise LimitReached(self.parts.hooks.ending, self.parts.budget)
        plans = self.parts.mode == "plan"
        if not self.caller and plans != (self.conversation.pins.get("mode") == _PLAN_MODE):
            self.log.record(Reminded("mode", _PLAN_MODE if plans else _PLAN_MODE_OVER, pin="mode"))
        return await (await self.compactor()).ask()

    async def _station(self, tool: Tool, call: ToolCall) -> CallEnvironment:
        # A tool that only reads needs no second sandbox to hold it.
        held = self.only_reads and not tool.read_only
        workspace = await self.site.enter(read_only=held)
        usual = self._no_changes if self.access == "run" else self.site.watcher
        watcher = None if held or tool.read_only else usual
        context = ToolContext(workspace, self.parts.outputs, (await self.metered()).model.info)
        gate = self.site.gate(self.parts.mode, read_only=held)
        if self.parts.guard.is_taking_baseline and gate.only_reads(call, self.bash.cwd):
            watcher = None  # or `ls` would wait for the baseline
        return CallEnvironment(
            context, lambda call: gate.permit(call, self.bash.cwd, self.rulings.pop(call.id, None)), watcher
        )

    def _sections(self) -> list[Section]:
        parts, options, main = self.parts, self.parts.options, self.caller is None
        protect = list(options.protect)
        if options.fix:
            protect.append("the test runner's configuration")
        if options.fix and not options.allow_test_changes:
            protect.append(
                "the existing tests (you may add tests beside them, and carry a rename through them)"
            )
        check = parts.check.command if parts.check else None
        facts = session_facts(self.site.workspace, self.site.confinement.folders, check, protect, parts.began)
        role = self.definition.prompt
        own = options.system_prompt if main else None
        return [
            Section("system prompt", prompt_text("system") if own is None else own, "jumar"),
            Section("system prompt", "" if main else prompt_text("helper"), "jumar"),
            Section("role", role and f"# Your role\n{role}", self.definition.source or self.definition.name),
            Section("system prompt", facts, "jumar"),
            Section("instructions", parts.knowledge.instructions.standing()),
            Section("list of skills", parts.knowledge.skills.listing() if self.has("Skill") else ""),
            Section("system prompt", options.append_system_prompt if main else "", "--append-system-prompt"),
        ]
