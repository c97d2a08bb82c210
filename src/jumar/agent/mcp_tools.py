"""Gives an agent the tools and prompts of the session's MCP servers."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from jumar.agent.on_demand import OnDemandToolset
from jumar.agent.runner import AgentRunner
from jumar.core.events import Reminded
from jumar.core.journal_queries import UnfinishedStep
from jumar.core.protocols.tool import Tool
from jumar.core.types.tool_names import current_name, listed_name
from jumar.tools.mcp.connection import McpConnection
from jumar.tools.mcp.servers import McpServers, PromptCall
from jumar.tools.mcp.tool_search import ToolSearch, tools_within_budget
from jumar.tools.mcp.tools import ListResources, McpTool, ReadResource
from jumar.util.text import pluralize

_WINDOW_DIVISOR = 10
"""Tool definitions may take a tenth of the context window. Beyond that they load on demand."""


class McpToolset(OnDemandToolset):
    """A toolset that adds MCP tools. It changes only between steps, so a reply meets the tools it saw."""

    _built_from: object = None
    _instructions = ""
    _is_crowded = False

    @property
    def _servers(self) -> McpServers:
        return self._agent.services.mcp

    async def before_work(self, unfinished: UnfinishedStep | None) -> None:
        """Wait for the servers of the calls that an earlier process left, however long they take."""
        await super().before_work(unfinished)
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
        await self._follow_model()
        room = (await agent.metered_model()).model.info.context_window // _WINDOW_DIVISOR
        catalogues = [each.catalogue for each in self._servers.connections]
        built_from = (catalogues, self._loaded, self._patch, self.is_simple, room)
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
        deferred, shown = self._fit_to_window(usable, room)
        self._search = [ToolSearch(self._load, self._rare, deferred, room)] if self._rare or deferred else []
        self.tools = (*self._common, *self._search, *self._rare, *self._patch, *readers, *tools)
        self._show([*self._shown_builtins(), *readers, *shown])
        self._instructions = "\n\n".join(
            f"The MCP server {each.server.name} says of its tools:\n{each.catalogue.instructions}"
            for each in dict.fromkeys(tool.connection for tool in usable)
            if each.catalogue.instructions
        )

    def _fit_to_window(self, tools: list[McpTool], room: int) -> tuple[list[McpTool], list[McpTool]]:
        """The tools that load on demand, and the tools whose definitions are sent."""
        optional = {tool.spec.name: tool for tool in tools if not tool.connection.server.always_load}
        cost = sum(tool.tokens for tool in optional.values())
        was_crowded, self._is_crowded = self._is_crowded, cost > room and self._may_search()
        if not self._is_crowded:
            return [], tools
        if not self._agent.parent and not was_crowded:
            many = pluralize(len(optional), "MCP tool")
            self._agent.warn(f"{many} would take {cost:,} tokens, so they load on demand.")
        loaded = tools_within_budget([optional[name] for name in self._loaded if name in optional], room)
        shown = [tool for tool in tools if tool.spec.name not in optional or tool in loaded]
        return list(optional.values()), shown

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
    return wanted is None or _covers([listed_name(text) for text in wanted], name)


def _is_forbidden(agent: AgentRunner, name: str) -> bool:
    if agent.environment.config.rules.removes(name) or _covers(agent.definition.disallowed_tools, name):
        return True
    return bool(agent.parent and _is_forbidden(agent.parent, name))


def _covers(patterns: Sequence[str], name: str) -> bool:
    server = "__".join(name.split("__")[:2])
    return any(text.strip() == server or fnmatchcase(name, current_name(text.strip())) for text in patterns)
