"""Keeps the definitions of rare tools out of the prompt until the model asks for them."""

from collections.abc import Sequence

from jumar.agent.runner import AgentRunner
from jumar.agent.simple_tools import simple_specs
from jumar.agent.toolset import Toolset
from jumar.core.events import Cleared, ToolFinished, ToolsChanged
from jumar.core.gateway import Interceptor
from jumar.core.journal_queries import UnfinishedStep
from jumar.core.protocols.model import ModelInfo, ToolSpec
from jumar.core.protocols.tool import Tool
from jumar.core.spawner import SubagentSpawner
from jumar.core.types.mcp import TOOL_SEARCH
from jumar.tools.apply_patch import ApplyPatch
from jumar.tools.mcp.tool_search import ToolSearch

_REPLACED_BY_PATCH = ("Edit", "Write")
_BEGAN_SMALL = (
    "This session began with a small model, so it keeps the short system prompt and lacks some tools. "
    "Exit and resume it to get them all."
)


class OnDemandToolset(Toolset):
    """A toolset whose `on_demand` tools can always be called, but are shown only once they are loaded.

    Loading changes the start of the prompt, which costs the whole cache. The built-in tools therefore load
    together, so that they break it once at most, and a direct call loads nothing.

    A model that was trained on `apply_patch` is shown that in place of Edit and Write. A small model
    is shown fewer and simpler tools, unless `--tools` or the agent's definition lists them.
    """

    def __init__(
        self,
        agent: AgentRunner,
        tools: Sequence[Tool],
        interceptors: list[Interceptor],
        subagents: SubagentSpawner,
        *,
        model: ModelInfo,
    ) -> None:
        self._agent = agent
        self._loaded: list[str] = []
        """The tools that the model has loaded, latest first."""
        for event in agent.history():
            if event.agent == agent.log.agent:
                if isinstance(event, Cleared):
                    self._loaded = []
                elif isinstance(event, ToolFinished):
                    self._load(event.details.get("loaded", ()))
        self._has_list = agent.definition.tools is not None or agent.services.options.tools is not None
        defers = self._may_search() and not self._has_list and not model.small
        self._rare = [tool for tool in tools if defers and tool.traits.on_demand]
        self._common = [tool for tool in tools if tool not in self._rare]
        self._search: list[Tool] = [ToolSearch(self._load, self._rare)] if self._rare else []
        self._patch: list[Tool] = []
        """`apply_patch`, while the model prefers it."""
        super().__init__(self._shown_builtins(), interceptors, subagents)
        self.tools = (*self._common, *self._search, *self._rare)
        self._fit_to_model(model)
        self._has_short_prompt = self.is_simple
        self.specs = self._specs_of(self._shown_builtins())

    def has(self, name: str) -> bool:
        return any(tool.spec.name == name for tool in self.tools)

    def _fit_to_model(self, model: ModelInfo) -> None:
        """Choose the tools that edit, and the short or the full list. The next request shows them."""
        self.is_simple = model.small and not self._has_list
        names = {tool.spec.name for tool in self._common}
        can_replace = ApplyPatch.name not in names and not names.isdisjoint(_REPLACED_BY_PATCH)
        wanted = model.apply_patch and can_replace and self._may_use(ApplyPatch.name)
        if wanted != bool(self._patch):
            bash = self._agent.bash
            others = [tool for tool in self.tools if tool not in self._patch]
            self._patch = [ApplyPatch(self._agent.seen, lambda: bash.cwd)] if wanted else []
            self.tools = (*others, *self._patch)

    async def before_work(self, unfinished: UnfinishedStep | None) -> None:
        await self._follow_model()

    async def before_request(self) -> None:
        await self._follow_model()
        self._show(self._shown_builtins())

    async def _follow_model(self) -> None:
        self._fit_to_model((await self._agent.services.models.get(self._agent.model)).info)
        if self._has_short_prompt and not self.is_simple:
            self._has_short_prompt = False
            self._agent.warn(_BEGAN_SMALL)

    def _may_search(self) -> bool:
        return self._may_use(TOOL_SEARCH)

    def _may_use(self, name: str) -> bool:
        agent = self._agent
        return (
            not agent.environment.config.rules.removes(name) and name not in agent.definition.disallowed_tools
        )

    def _shown_builtins(self) -> list[Tool]:
        is_loaded = any(tool.spec.name in self._loaded for tool in self._rare)
        common = [
            tool for tool in self._common if not self._patch or tool.spec.name not in _REPLACED_BY_PATCH
        ]
        return [*common, *self._patch, *self._search, *(self._rare if is_loaded else ())]

    def _specs_of(self, tools: Sequence[Tool]) -> tuple[ToolSpec, ...]:
        return simple_specs(self._agent, tools) if self.is_simple else tuple(tool.spec for tool in tools)

    def _show(self, tools: Sequence[Tool]) -> None:
        """Send these tools' definitions from now on, and record the change if there is one."""
        before, specs = self.specs, self._specs_of(tools)
        if specs != before:
            self.specs = specs
            names = {spec.name for spec in specs}
            removed = tuple(spec.name for spec in before if spec.name not in names)
            self._agent.log.record(ToolsChanged(tuple(spec for spec in specs if spec not in before), removed))

    def _load(self, names: Sequence[str]) -> None:
        self._loaded = list(dict.fromkeys([*names, *self._loaded]))
