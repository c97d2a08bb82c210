"""Memory: saves and searches facts that last across sessions."""

from typing import Literal

from msgspec import Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.types.memory import MemoryAccess
from jumar.tools.base import TypedTool
from jumar.util.errors import ToolError, UsageError


class MemoryArguments(Struct):
    action: Literal["save", "search"]
    text: str
    scope: Literal["project", "user", "agent"] = "project"


class MemoryTool(TypedTool[MemoryArguments]):
    name = "Memory"
    description = (
        "Save one short fact for later sessions, or search those saved. "
        "Give a user's preference in their exact words. No secrets."
    )
    arguments = MemoryArguments
    traits = ToolTraits(subject="text", never_asks=True, for_small_models=False)

    def __init__(self, memory: MemoryAccess) -> None:
        self._memory = memory

    async def run(self, arguments: MemoryArguments, context: ToolContext) -> ToolOutput:
        try:
            if arguments.action == "search":
                return ToolOutput(self._memory.search(arguments.text))
            return ToolOutput(self._memory.save(arguments.text, arguments.scope))
        except UsageError as error:
            raise ToolError(str(error)) from None
