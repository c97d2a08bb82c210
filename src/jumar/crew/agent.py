"""`Agent`: a member of a crew, with its role, model and tools."""

import re
from collections.abc import Sequence
from typing import Any, Literal, Never

from jumar.core.protocols.agent_definition import AgentAccess
from jumar.core.types.mcp import LIST_RESOURCES, READ_RESOURCE, TOOL_SEARCH
from jumar.crew import arguments
from jumar.crew.llm import ModelChoice, checked_model
from jumar.tools.builtin import BUILTIN_TRAITS, tool_names
from jumar.tools.function import FunctionTool
from jumar.util.errors import UsageError

Checkpoint = bool | Literal["json", "sqlite"]

# jumar gives an agent these by itself, when they are needed.
_AUTOMATIC = ("Agent", "ExitPlanMode", "TaskOutput", "TaskStop", TOOL_SEARCH, LIST_RESOURCES, READ_RESOURCE)
_BUILT_IN = tuple(name for name in BUILTIN_TRAITS if name not in _AUTOMATIC)
_CREWAI_TOOLS = {
    "FileReadTool": "Read",
    "FileWriterTool": "Write",
    "DirectoryReadTool": "Glob",
    "DirectorySearchTool": "Grep",
    "CodeInterpreterTool": "Bash",
    "E2BExecTool": "Bash",
    "E2BPythonTool": "Bash",
    "ScrapeWebsiteTool": "WebFetch",
}


class Agent:
    """An agent with a role, a goal and tools, to which a crew gives tasks."""

    def __init__(
        self,
        role: str = "",
        goal: str = "",
        backstory: str = "",
        *,
        tools: Sequence[str | FunctionTool[..., Any]] = (),
        llm: ModelChoice | None = None,
        reasoning: bool = False,
        max_reasoning_attempts: int = 3,
        allow_delegation: bool = False,
        memory: bool | None = None,
        checkpoint: Checkpoint | None = None,
        max_iter: int | None = None,
        verbose: bool = False,
        **unsupported: Never,
    ) -> None:
        """`memory` and `checkpoint` are the crew's unless given. `memory=True` gives it its own."""
        arguments.reject_unsupported("Agent", Agent, unsupported)
        self.role = arguments.text("Agent's role", role)
        self.goal = arguments.text("Agent's goal", goal)
        self.backstory = arguments.require("Agent's backstory", backstory, str, "a string")
        self.tools = tuple(map(_checked_tool, arguments.items("Agent's tools", tools, object, "tools")))
        self.llm = checked_model("Agent's llm", llm)
        self.reasoning = arguments.flag("Agent's reasoning", reasoning)
        attempts = arguments.positive("max_reasoning_attempts", max_reasoning_attempts)
        self.max_reasoning_attempts = attempts or 3
        self.allow_delegation = arguments.flag("Agent's allow_delegation", allow_delegation)
        self.memory = arguments.switch("Agent's memory", memory)
        if checkpoint is not None:
            arguments.checkpoint("Agent's checkpoint", checkpoint)
        self.checkpoint = checkpoint
        self.max_iter = arguments.positive("Agent's max_iter", max_iter)
        self.verbose = arguments.flag("Agent's verbose", verbose)

    def __repr__(self) -> str:
        return f"Agent(role={self.role!r})"


def access_of(agent: Agent) -> AgentAccess:
    """The access to the workspace that an agent's tools call for."""
    names = {_tool_name(tool) for tool in agent.tools if isinstance(tool, str)}
    if names.intersection(tool_names("edit")):
        return "write"
    if "Bash" in names:
        return "run"
    # What a function or a server does is not known, and may be meant to change files.
    unknown = [tool for tool in agent.tools if isinstance(tool, FunctionTool) and not tool.traits.read_only]
    return "write" if unknown or any(name.startswith("mcp__") for name in names) else "read"


def slug(role: str) -> str:
    """The name by which other agents call the agent with this role."""
    if not (name := re.sub(r"[\W_]+", "-", role.casefold()).strip("-")[:60]):
        raise UsageError(f"The role {role!r} has no letter or digit. Coworkers call an agent by its role.")
    return name


def _tool_name(written: str) -> str:
    return written.partition("(")[0].strip()


def _checked_tool(given: Any) -> str | FunctionTool[..., Any]:
    if isinstance(given, FunctionTool):
        return given
    name = _tool_name(given) if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)
    if isinstance(given, str) and (name in _BUILT_IN or name.startswith("mcp__")):
        return given.strip()
    by_lowercase = {one.lower(): one for one in _BUILT_IN}
    if equivalent := _CREWAI_TOOLS.get(name) or by_lowercase.get(str(given).lower()):
        raise UsageError(f'There is no tool {name}. Write "{equivalent}".')
    if name == "Agent":
        raise UsageError("Give the agent allow_delegation=True in place of the tool Agent.")
    known = ", ".join(_BUILT_IN)
    raise UsageError(f"{name!r} is not a tool. Give a jumar @tool function, or one of: {known}.")
