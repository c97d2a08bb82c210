"""Loads what agents are told besides their task."""

from msgspec.structs import replace

from jumar.bootstrap.builtin_agents import BUILT_IN, TEAM
from jumar.context.agent_definitions import load_agents
from jumar.context.directories import ContextDirectories
from jumar.context.instructions import Instructions
from jumar.context.memory import Memory
from jumar.context.skills import Skills
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.types.progress import Emit
from jumar.options.config import SessionConfig
from jumar.storage.memory import open_memory


class PromptResources:
    """A session's instructions, skills, agent definitions and memory."""

    def __init__(
        self, options: SessionConfig, directories: ContextDirectories, emit: Emit, *, remembers: bool
    ) -> None:
        self._options = options
        self._directories = directories
        self._emit = emit
        self._remembers = remembers
        self.skills = Skills(directories, emit, () if options.bare else options.skills)
        directories = replace(directories, sources=()) if options.bare else directories
        self.instructions = Instructions(directories, emit)
        defined = [
            *BUILT_IN,
            *load_agents(directories, emit),
            *(TEAM if options.team else ()),
            *options.agents,
        ]
        self.agents = {agent.name: agent for agent in defined}

    def memory(self, agent: AgentDefinition) -> Memory | None:
        if not (self._remembers and agent.remembers):
            return None
        name = agent.name if agent.own_memory else ""
        return open_memory(
            self._directories.state, self._directories.root, self._options.variables, self._emit, name
        )
