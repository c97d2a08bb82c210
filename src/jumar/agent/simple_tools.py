"""Shortens the list of tools that a small model is shown. It reads slowly, and invents optional arguments."""

from collections.abc import Sequence

from jumar.agent.runner import AgentRunner
from jumar.core.protocols.model import ToolSpec
from jumar.core.protocols.tool import Tool
from jumar.core.types.tool_names import current_name

_DESCRIPTIONS = {
    "Read": "Show a file (for the rest of a long one, run sed -n).",
    "Edit": "Replace old_string, copied exactly from the file without line numbers, with new_string.",
    "Write": "Create a file with this content.",
    "Grep": "List the files that contain a regular expression.",
    "Bash": "Run a shell command.",
    "GiveUp": "Stop, if the task cannot be done.",
}
_SHOWN_IF_NAMED = frozenset(["Glob", "TaskOutput", "TaskStop", "WebFetch"])


def simple_specs(agent: AgentRunner, tools: Sequence[Tool]) -> tuple[ToolSpec, ...]:
    """Return the basic tools in short form, and in full those that the user added or named."""
    named = [*agent.services.options.allowed_tools]
    named += [name for binding in agent.custom_tools for name in binding.builtins]
    hidden = _SHOWN_IF_NAMED - {current_name(rule.partition("(")[0].strip()) for rule in named}
    if not any(tool.spec.name == "Bash" for tool in tools):
        hidden -= {"Glob"}  # nothing else could list files
    return tuple(_simplified(tool.spec) for tool in tools if tool.spec.name not in hidden)


def _simplified(spec: ToolSpec) -> ToolSpec:
    if spec.name not in _DESCRIPTIONS:
        return spec
    properties = {name: spec.parameters["properties"][name] for name in spec.parameters["required"]}
    return ToolSpec(spec.name, _DESCRIPTIONS[spec.name], spec.parameters | {"properties": properties})
