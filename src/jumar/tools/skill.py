"""Skill: loads a skill's instructions."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.base import TypedTool


class SkillArguments(Struct):
    skill: str
    args: str = ""


class SkillTool(TypedTool[SkillArguments]):
    """The tool that loads a skill. It is not read-only: a skill may run commands or start a subagent."""

    name = "Skill"
    description = "Load a skill by its exact name in the list of skills, then follow what it says."
    arguments = SkillArguments
    traits = ToolTraits(subject="skill", never_asks=True, for_small_models=False)

    def __init__(self, load: Callable[[str, str], Awaitable[str]]) -> None:
        """`load` takes the name and the arguments, and raises `ToolError` for a skill that cannot be used."""
        self._load = load

    async def run(self, arguments: SkillArguments, context: ToolContext) -> ToolOutput:
        text = await self._load(arguments.skill, arguments.args)
        return ToolOutput(text, details={"skill": arguments.skill})
