"""Gives an agent the tools and prompts of the session's MCP servers."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from jumar.agent.runner import AgentRunner, Toolset
from jumar.core.events import Cleared, Reminded, ToolFinished, ToolsChanged
from jumar.core.journal_queries import UnfinishedStep
from jumar.core.protocols.tool import Tool
from jumar.core.types.mcp import TOOL_SEARCH
from jumar.tools.mcp.connection import McpConnection
from jumar.tools.mcp.servers import PromptCall
from jumar.tools.mcp.tool_search import ToolSearch, tools_within_budget
from jumar.tools.mcp.tools import ListResources, McpTool, ReadResource
from jumar.util.text import pluralize

_WINDOW_DIVISOR = 10
"""Tool definitions may take a tenth of the context window. Beyond that they load on demand."""


class McpToolset(Toolset):
    """A toolset that adds MCP tools. It changes only between steps, so a reply meets the tools it saw."""

    def __init__(self, agent: AgentRunner, base: Toolset) -> None:
        super().__init__(base.tools, base.interceptors, base.subagents)
        self._agent = agent
        self._servers = agent.services.mcp
        self._base_tools = base.tools
        self._built_from: object = None
        self._instructions = ""
        self._loaded: list[str] = []
        """The tools that the model has loaded on demand, latest first."""
        for event in agent.history():
            if event.agent == agent.log.agent:
                if isinstance(event, Cleared):
                    self._loaded = []
                elif isinstance(event, ToolFinished):
                    self._load(event.details.get("loaded", ()))

    async def before_work(self, unfinished: UnfinishedStep | None) -> None:
        """Wait for the servers of the calls that an earlier process left, however long they take."""
        calls = unfinished.reply.message.calls if unfinished else []
        for connection in self._servers.connections:
            if any(call.name.startswith(connection.prefix) or "Mcp" in call.name for call in calls):
                await connection.settled.wait()
        if calls:
            await self._refresh()

    async def before_request(self) -> None:
        await self._refresh()
        if self._instructions != self._agent.conversation.pins.get("mcp", ""):
            self._agent.log.record(Reminded("mcp", self._instructions, pin="mcp"))

    async def _refresh(self) -> None:
        agent = self._agent
        await self._servers.ready()
        room = (await agent.metered_model()).model.info.context_window // _WINDOW_DIVISOR
        built_from = ([each.catalogue for each in self._servers.connections], self._loaded, room)
        if built_from == self._built_from:
            return
        self._built_from = built_from
        tools = [
            McpTool(connection, definition)
            for connection in self._servers.connections
            for definition in connection.catalogue.tools
            if self._may_have(definition.spec.name)
        ]
        readers: list[Tool] = [ListResources(self._with_resources), ReadResource(self._with_resources)]
        readers = [tool for tool in readers if self._with_resources() and self._may_have(tool.spec.name)]
        # An agent that only reads is refused each of these calls, so it is spared their definitions.
        usable = [] if agent.access == "read" else tools
        search, shown = self._fit_to_window(usable, room)
        offered = [*self._base_tools, *readers, *search, *shown]
        before, specs = self.specs, tuple(tool.spec for tool in offered)
        self.tools = (*offered, *(tool for tool in tools if tool not in shown))
        self.specs = specs
        if specs != before:
            names = {spec.name for spec in specs}
            removed = tuple(spec.name for spec in before if spec.name not in names)
            agent.log.record(ToolsChanged(tuple(spec for spec in specs if spec not in before), removed))
        self._instructions = "\n\n".join(
            f"The MCP server {each.server.name} says of its tools:\n{each.catalogue.instructions}"
            for each in dict.fromkeys(tool.connection for tool in usable)
            if each.catalogue.instructions
        )

    def _fit_to_window(self, tools: list[McpTool], room: int) -> tuple[list[Tool], list[McpTool]]:
        """The search tool if it is needed, and the tools whose definitions are sent."""
        optional = {tool.spec.name: tool for tool in tools if not tool.connection.server.always_load}
        cost = sum(tool.tokens for tool in optional.values())
        if cost <= room or self._agent.environment.config.rules.removes(TOOL_SEARCH):
            return [], tools
        if not self._agent.parent and not self.has(TOOL_SEARCH):
            many = pluralize(len(optional), "MCP tool")
            self._agent.warn(f"{many} would take {cost:,} tokens, so they load on demand.")
        loaded = tools_within_budget([optional[name] for name in self._loaded if name in optional], room)
        shown = [tool for tool in tools if tool.spec.name not in optional or tool in loaded]
        return [ToolSearch(list(optional.values()), room, self._load)], shown

    def _load(self, names: Sequence[str]) -> None:
        self._loaded = list(dict.fromkeys([*names, *self._loaded]))

    def _with_resources(self) -> list[McpConnection]:
        offering = [each for each in self._servers.connections if each.catalogue.has_resources]
        return [each for each in offering if not _is_forbidden(self._agent, each.prefix)]

    def _may_have(self, name: str) -> bool:
        return _is_granted(self._agent, name) and not _is_forbidden(self._agent, name)


async def use_mcp_prompt(agent: AgentRunner, call: PromptCall) -> None:
    name = call.prompt.name
    text, left_out = await call.fetch()
    if left_out:
        agent.warn(f"/{name}: skipped {pluralize(left_out, 'non-text block')}.")
    agent.log.record(Reminded("skill", f"The prompt /{name}:\n{text}", pin=f"skill:{name}"))


def _is_granted(agent: AgentRunner, name: str) -> bool:
    parent, wanted = agent.parent, agent.definition.tools
    if parent and not parent.definition.leads and not _is_granted(parent, name):
        return False
    return wanted is None or _covers([text.partition("(")[0] for text in wanted], name)


def _is_forbidden(agent: AgentRunner, name: str) -> bool:
    if agent.environment.config.rules.removes(name) or _covers(agent.definition.disallowed_tools, name):
        return True
    return bool(agent.parent and _is_forbidden(agent.parent, name))


def _covers(patterns: Sequence[str], name: str) -> bool:
    server = "__".join(name.split("__")[:2])
    return any(text.strip() == server or fnmatchcase(name, text.strip()) for text in patterns)
