"""Which tools an agent gets. Their order is part of the cached prompt."""

from collections.abc import Iterator, Sequence
from functools import partial

from jumar.agent.interceptors import NearbyInstructions, vetoes
from jumar.agent.planning import submit_plan
from jumar.agent.runner import AgentRunner
from jumar.agent.skills import use_skill
from jumar.agent.subagents import Subagents
from jumar.context.memory import SessionNotebook
from jumar.core.events import TodosChanged
from jumar.core.protocols.tool import Tool
from jumar.core.types.mcp import LIST_RESOURCES, READ_RESOURCE, SEARCH
from jumar.core.types.progress import WarningMessage
from jumar.tools.agent import AgentTool
from jumar.tools.builtin import builtin_tools
from jumar.tools.exit_plan_mode import ExitPlanMode
from jumar.tools.memory import MemoryTool
from jumar.tools.skill import SkillTool
from jumar.tools.todo_write import TodoWrite
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

_OPTIONAL = ("Agent", "Skill", "Memory", "ExitPlanMode", SEARCH, LIST_RESOURCES, READ_RESOURCE)
"""These exist only where there is a use for them."""
_BEYOND_SMALL_MODELS = (*_OPTIONAL, "TodoWrite")
_COME_WITH = {"Bash": ("TaskOutput", "TaskStop")}


def build_toolset(member: AgentRunner, *, small: bool) -> AgentRunner:
    parts, definition, caller = member.parts, member.definition, member.caller
    subagents = Subagents(member, build_toolset)
    tools = {tool.spec.name: tool for tool in _all_tools(member, subagents)}
    custom = {tool.spec.name for tool in parts.options.custom_tools}
    names = [name for name in tools if not member.site.confinement.rules.removes(name)]

    if parts.options.tools is not None:
        chosen = _named(parts.options.tools)
        if caller is None and (unknown := sorted(chosen - {*tools, *_OPTIONAL})):
            member.log.show(WarningMessage(f"--tools: there is no tool named {join_truncated(unknown)}."))
        names = [name for name in names if name in chosen or name in custom or name.startswith("mcp__")]
    if caller and not caller.definition.leads:
        names = [name for name in names if caller.has(name)]
    if definition.tools is not None:
        wanted = _named(definition.tools) | ({"ExitPlanMode"} if parts.mode == "plan" else set())
        names = [name for name in names if name in wanted or "__".join(name.split("__")[:2]) in wanted]
        if unknown := sorted(name for name in wanted - {*tools, *_OPTIONAL} if not name.startswith("mcp__")):
            member.log.show(
                WarningMessage(
                    f"The agent {definition.name} goes without {join_truncated(unknown)}: no such tool."
                )
            )
    elif small and parts.options.tools is None:
        names = [name for name in names if name not in _BEYOND_SMALL_MODELS]
    without = {*definition.disallowed_tools, *(("Edit", "Write") if member.access != "write" else ())}
    member.take_tools([tools[name] for name in names if name not in without])
    if parts.hooks:
        member.interceptors.insert(0, parts.hooks.around_calls(member))
    member.interceptors += [*vetoes(member), NearbyInstructions(member)]
    return member


def _all_tools(member: AgentRunner, subagents: Subagents) -> Iterator[Tool]:
    parts, log, site = member.parts, member.log, member.site
    environ = {**parts.options.variables, **parts.settings.env}
    built_in = builtin_tools(
        member.bash,
        parts.jobs,
        member.seen,
        lambda host, port: site.gate(parts.mode).host(host, port),
        environ,
    )
    yield from built_in
    yield TodoWrite(lambda todos: log.record(TodosChanged(todos)))
    if subagents.helpers:
        yield AgentTool(subagents)
    if parts.knowledge.skills.listing():
        yield SkillTool(partial(use_skill, member, subagents, by_model=True))
    if member.memory:
        yield MemoryTool(SessionNotebook(member.memory, log, parts.record.id, piped=parts.options.piped))
    if member.caller is None:
        yield ExitPlanMode(partial(submit_plan, member))
    taken = {"TodoWrite", *_OPTIONAL, *(tool.spec.name for tool in built_in)}
    for tool in parts.options.custom_tools:
        if tool.spec.name in taken:
            raise UsageError(f"Two tools are named {tool.spec.name}. Give yours another name.")
        taken.add(tool.spec.name)
        yield tool


def _named(written: Sequence[str]) -> set[str]:
    """Without their specifiers, which `vetoes` enforces."""
    names = {text.partition("(")[0].strip() for text in written}
    return names.union(*(_COME_WITH.get(name, ()) for name in names))
