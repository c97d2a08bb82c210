"""Agents that are defined in Markdown files, or in the JSON of `--agents`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jumar.context.front_matter import FrontMatter, plain_key, split_list
from jumar.context.model_field import model_named, needs_trust
from jumar.context.places import ContextDirectories, Origin
from jumar.context.reading import LARGEST_FILE, ContextFileReader, one_line
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, printable, replace_surrogates, shorten

_Names = tuple[str, ...] | str | None
_EXAMPLE = """'{"reviewer": {"description": "Reviews a change", "prompt": "You review code."}}'"""


class _Fields(Struct, rename="camel", frozen=True):
    description: str = ""
    prompt: str = ""
    tools: _Names = None
    disallowed_tools: _Names = None
    skills: _Names = None
    model: str | None = None
    permission_mode: str | None = None
    max_turns: int | str | None = None
    memory: str | bool | None = None
    isolation: str | None = None


_KEYS = {plain_key(key): key for key in _Fields.__struct_encode_fields__}
_LISTS = ("tools", "disallowedTools", "skills")


def load_agents(places: ContextDirectories, show: Emit) -> list[AgentDefinition]:
    """One for each name: managed beats the project's, which beats the user's."""
    reader = ContextFileReader(places, show)
    agents: dict[str, AgentDefinition] = {}
    unhonoured: dict[str, list[str]] = defaultdict(list)
    for agent, origin, ignored in found_agents(reader):
        if agent.name in agents:
            continue
        if (
            isinstance(agent.model, str)
            and needs_trust(agent.model)
            and not (places.trusted or origin.personal)
        ):
            reader.warn(
                f"The agent {agent.name} uses the session's model, not {agent.model}, since this folder is "
                "not trusted. Pass --trust to allow it."
            )
            agent = replace(agent, model=None)
        agents[agent.name] = agent
        for field in ignored:
            unhonoured[field].append(agent.name)
    _report(unhonoured, show)
    return list(agents.values())


def found_agents(reader: ContextFileReader) -> Iterator[tuple[AgentDefinition, Origin, list[str]]]:
    """Each as written, with the fields that we do not honour. The one that wins comes first."""
    for config, origin in reader.places.configs(project_first=True):
        for path in reader.markdown_below(config / "agents", origin):
            if path.stem.upper() == "README" or not (file := reader.read(path, origin)):
                continue
            front, label = FrontMatter(file.text), reader.places.label(path)
            values: dict[str, Any] = {
                key: front.items(key) if key in _LISTS else front.text(key) for key in _KEYS.values()
            }
            values["prompt"] = front.body or values["prompt"]
            try:
                if front.faults:
                    raise UsageError(front.faults[0])
                fields = msgspec.convert(values, _Fields)
                agent, ignored = _definition(front.text("name") or path.stem, fields, str(path))
            except UsageError as error:
                reader.warn(f"The agent in {label} is left out: {error}.")
            else:
                yield agent, file.origin, [*ignored, *front.others(["name", *_KEYS])]


def parse_agents(json_text: str, show: Emit | None = None) -> list[AgentDefinition]:
    """The value of `--agents`: an object with an entry for each agent's name."""
    if len(json_text) > 8 * LARGEST_FILE:
        raise UsageError("--agents is over 2 MiB. Put the agents in files under .jumar/agents.")
    try:
        data = replace_surrogates(json.loads(json_text.strip().lstrip("\ufeff")))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--agents is not valid JSON ({error}). Write it like {_EXAMPLE}.") from None
    if not isinstance(data, dict) or not all(isinstance(entry, dict) for entry in data.values()):
        raise UsageError(f"--agents must map each name to an object. Write it like {_EXAMPLE}.")
    agents = []
    unhonoured: dict[str, list[str]] = defaultdict(list)
    for name, entry in data.items():
        values = {_KEYS[plain_key(key)]: value for key, value in entry.items() if plain_key(key) in _KEYS}
        try:
            agent, ignored = _definition(name, msgspec.convert(values, _Fields), "--agents")
        except (UsageError, msgspec.ValidationError) as error:
            raise UsageError(f"--agents, {shorten(one_line(name), 80)!r}: {error}.") from None
        agents.append(agent)
        for field in [*ignored, *(key for key in entry if plain_key(key) not in (*_KEYS, "name"))]:
            unhonoured[field].append(agent.name)
    if show:
        _report(unhonoured, show)
    return agents


def _definition(name: str, fields: _Fields, source: str) -> tuple[AgentDefinition, list[str]]:
    name = "-".join(name.split())
    if not re.fullmatch(r"\w[\w.:+-]{0,127}", name):
        raise UsageError("its name must be made of letters, digits and hyphens")
    if not fields.description.strip():
        raise UsageError("it has no description. Add one that says when to use it")
    turns = str(fields.max_turns if fields.max_turns is not None else "")
    if turns and not re.fullmatch(r"[1-9][0-9]{0,8}", turns):
        raise UsageError("maxTurns must be a whole number above 0")
    mode, isolation, memory = (
        str(value or "").strip().lower()
        for value in (fields.permission_mode, fields.isolation, fields.memory)
    )
    remembers = memory in ("user", "project", "local", "true")
    understood = {
        f"permissionMode: {fields.permission_mode}": mode in ("", "default", "plan"),
        f"isolation: {fields.isolation}": isolation in ("", "none", "worktree"),
        f"memory: {fields.memory}": remembers or memory in ("", "none", "false"),
    }
    tools = _tools(fields.tools)
    agent = AgentDefinition(
        name=name,
        description=one_line(fields.description.replace("\\n", " ")),
        prompt=fields.prompt.strip(),
        tools=None if tools and "*" in tools else tools,
        disallowed_tools=_tools(fields.disallowed_tools) or (),
        model=model_named(fields.model or ""),
        access="read" if mode == "plan" else "write",
        isolated=isolation == "worktree",
        max_turns=int(turns) if turns else None,
        skills=_names(fields.skills) or (),
        own_memory=remembers,
        source=replace_surrogates(source),
    )
    return agent, [field for field, known in understood.items() if not known]


def _names(written: _Names) -> tuple[str, ...] | None:
    return (tuple(split_list(written)) or None) if isinstance(written, str) else written


def _tools(written: _Names) -> tuple[str, ...] | None:
    """Task is the Agent tool's older name."""
    names = _names(written)
    return names and tuple(re.sub(r"^Task(?=$|\()", "Agent", name.strip()) for name in names)


def _report(unhonoured: dict[str, list[str]], show: Emit) -> None:
    if unhonoured:
        listed = [f"{shorten(field, 60)} ({join_truncated(names, 3)})" for field, names in unhonoured.items()]
        show(
            WarningMessage(
                printable(f"jumar does not honour these fields of agents: {join_truncated(listed, 20)}.")
            )
        )
