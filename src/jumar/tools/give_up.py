"""GiveUp: lets the model end a task that it cannot do honestly."""

from msgspec import Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool


class GiveUpArguments(Struct):
    reason: str


class GiveUp(TypedTool[GiveUpArguments]):
    name = "GiveUp"
    description = (
        "End the task as not done, when it cannot be done honestly: the tests contradict each other or the "
        "request, or something that you need is out of reach. Say what you found and what would unblock it."
    )
    arguments = GiveUpArguments
    traits = ToolTraits(kind="finish", never_asks=True)

    async def run(self, arguments: GiveUpArguments, context: ToolContext) -> ToolOutput:
        return ToolOutput(arguments.reason.strip() or "The model gave no reason.", gives_up=True)
