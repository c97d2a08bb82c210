"""Which of the servers' tools one agent has, and which of their definitions its model is shown."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from jumar.core.events import Cleared, Reminded, ToolFinished, ToolsChanged
from jumar.core.journal_queries import Step
from jumar.core.protocols.tool import Tool
from jumar.core.types.mcp import SEARCH
from jumar.core.types.progress import WarningMessage
from jumar.tools.mcp.connection import McpConnection
from jumar.tools.mcp.prompts import PromptCall
from jumar.tools.mcp.search import ToolSearch, fitting
from jumar.tools.mcp.tools import ListResources, McpTool, ReadResource
from jumar.util.text import pluralize

if TYPE_CHECKING:
    from jumar.agent.runner import AgentRunner

_SHARE_OF_WINDOW = 10


class McpTools:
    """The list changes only between steps, so a reply's calls meet the tools that it was shown."""

    def __init__(self, member: "AgentRunner") -> None:
        self._member, self._servers = member, member.parts.mcp
        self._own = list(member.tools)
        self._made_from: object = None
        self._instructions = ""
        self._loaded: list[str] = []
        """The latest first."""
        for event in member.past():
            if event.agent == member.log.agent:
                if isinstance(event, Cleared):
                    self._loaded = []
                elif isinstance(event, ToolFinished):
                    self._load(event.details.get("loaded", ()))

    async def before_work(self, unfinished: Step | None) -> None:
        """A call that an earlier process left needs its server, however short the wait is otherwise."""
        calls = unfinished.reply.message.calls if unfinished else []
        for connection in self._servers.connections:
            if any(call.name.startswith(connection.prefix) or "Mcp" in call.name for call in calls):
                await connection.settled.wait()
        if calls:
            await self._take()

    async def before_request(self) -> None:
        await self._take()
        if self._instructions != self._member.conversation.pins.get("mcp", ""):
            self._member.log.record(Reminded("mcp", self._instructions, pin="mcp"))

    async def _take(self) -> None:
        member = self._member
        await self._servers.ready()
        room = (await member.metered()).model.info.context_window // _SHARE_OF_WINDOW
        made_from = ([each.catalogue for each in self._servers.connections], self._loaded, room)
        if made_from == self._made_from:
            return
        self._made_from = made_from
        tools = [
            McpTool(connection, definition)
            for connection in self._servers.connections
            for definition in connection.catalogue.tools
            if self._may_have(definition.spec.name)
        ]
        readers: list[Tool] = [ListResources(self._with_resources), ReadResource(self._with_resources)]
        readers = [tool for tool in readers if self._with_resources() and self._may_have(tool.spec.name)]
        # An agent that only reads is refused each of these calls, so it is spared their definitions.
        usable = [] if member.access == "read" else tools
        search, shown = self._within(usable, room)
        offered = [*self._own, *readers, *search, *shown]
        before, specs = member.specs, tuple(tool.spec for tool in offered)
        member.tools, member.specs = [*offered, *(tool for tool in tools if tool not in shown)], specs
        if specs != before:
            names = {spec.name for spec in specs}
            removed = tuple(spec.name for spec in before if spec.name not in names)
            member.log.record(ToolsChanged(tuple(spec for spec in specs if spec not in before), removed))
        self._instructions = "\n\n".join(
            f"The MCP server {each.server.name} says of its tools:\n{each.catalogue.instructions}"
            for each in dict.fromkeys(tool.connection for tool in usable)
            if each.catalogue.instructions
        )

    def _within(self, tools: list[McpTool], room: int) -> tuple[list[Tool], list[McpTool]]:
        """The search tool if it is needed, and the tools whose definitions are sent."""
        optional = {tool.spec.name: tool for tool in tools if not tool.connection.server.always_load}
        cost = sum(tool.tokens for tool in optional.values())
        if cost <= room or self._member.site.confinement.rules.removes(SEARCH):
            return [], tools
        if not self._member.caller and not self._member.has(SEARCH):
            many = pluralize(len(optional), "MCP tool")
            self._member.log.show(
                WarningMessage(f"{many} would take {cost:,} tokens, so they load on demand.")
            )
        loaded = fitting([optional[name] for name in self._loaded if name in optional], room)
        shown = [tool for tool in tools if tool.spec.name not in optional or tool in loaded]
        return [ToolSearch(list(optional.values()), room, self._load)], shown

    def _load(self, names: Sequence[str]) -> None:
        self._loaded = list(dict.fromkeys([*names, *self._loaded]))

    def _with_resources(self) -> list[McpConnection]:
        return [
            each
            for each in self._servers.connections
            if each.catalogue.has_resources and not _is_forbidden(self._member, each.prefix)
        ]

    def _may_have(self, name: str) -> bool:
        return _is_granted(self._member, name) and not _is_forbidden(self._member, name)


async def use_prompt(member: "AgentRunner", call: PromptCall) -> None:
    name = call.prompt.name
    text, left_out = await call.fetch()
    if left_out:
        member.log.show(
            WarningMessage(f"/{name} goes without {pluralize(left_out, 'block')} that is no text.")
        )
    member.log.record(Reminded("skill", f"The prompt /{name}:\n{text}", pin=f"skill:{name}"))


def _is_granted(member: "AgentRunner", name: str) -> bool:
    caller, wanted = member.caller, member.definition.tools
    if caller and not caller.definition.leads and not _is_granted(caller, name):
        return False
    return wanted is None or _covers([text.partition("(")[0] for text in wanted], name)


def _is_forbidden(member: "AgentRunner", name: str) -> bool:
    if member.site.confinement.rules.removes(name) or _covers(member.definition.disallowed_tools, name):
        return True
    return bool(member.caller and _is_forbidden(member.caller, name))


def _covers(patterns: Sequence[str], name: str) -> bool:
    server = "__".join(name.split("__")[:2])
    return any(text.strip() == server or fnmatchcase(name, text.strip()) for text in patterns)
