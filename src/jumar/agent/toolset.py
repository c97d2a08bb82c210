"""The tools of one agent."""

from collections.abc import Sequence

from jumar.core.gateway import Interceptor
from jumar.core.journal_queries import UnfinishedStep
from jumar.core.protocols.tool import Tool
from jumar.core.spawner import SubagentSpawner


class Toolset:
    """One agent's tools, the interceptors around its calls, and the subagents that it may start."""

    def __init__(
        self, tools: Sequence[Tool], interceptors: list[Interceptor], subagents: SubagentSpawner
    ) -> None:
        self.tools = tuple(tools)
        self.specs = tuple(tool.spec for tool in tools)
        """The definitions that the model is shown. Their order is part of the cached prompt."""
        self.is_simple = False
        """Whether the model is shown the short list for small models."""
        self.interceptors = interceptors
        self.subagents = subagents

    def has(self, name: str) -> bool:
        return any(spec.name == name for spec in self.specs)

    async def before_work(self, unfinished: UnfinishedStep | None) -> None:
        """Called before the loop starts, with the step that an earlier process left unfinished."""

    async def before_request(self) -> None:
        """Called before each model request. This is the only time at which the tools may change."""
