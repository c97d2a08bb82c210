"""What agents are told besides their task: instructions, skills, helpers and memory."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from jumar.bootstrap.builtin_agents import BUILT_IN, TEAM
from jumar.config.home import user_home
from jumar.config.project_records import project_key
from jumar.context.agents import load_agents
from jumar.context.instructions import Instructions
from jumar.context.memory import Memory, shared_root
from jumar.context.places import ContextDirectories
from jumar.context.skills import Skills
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.types.progress import Emit
from jumar.options.config import SessionConfig


def open_memory(state: Path, root: Path, environ: Mapping[str, str], show: Emit, agent: str = "") -> Memory:
    return Memory(
        state, project_key(shared_root(root, user_home(environ))), agent=agent, environ=environ, show=show
    )


class PromptResources:
    def __init__(
        self, options: SessionConfig, places: ContextDirectories, show: Emit, *, remembers: bool
    ) -> None:
        self._options, self._places, self._show = options, places, show
        self.remembers = remembers
        self.skills = Skills(places, show, () if options.bare else options.skills)
        places = replace(places, sources=()) if options.bare else places
        self.instructions = Instructions(places, show)
        defined = [*BUILT_IN, *load_agents(places, show), *(TEAM if options.team else ()), *options.agents]
        self.helpers = {helper.name: helper for helper in defined}

    def memory(self, agent: AgentDefinition) -> Memory | None:
        if not (self.remembers and agent.remembers):
            return None
        name = agent.name if agent.own_memory else ""
        return open_memory(self._places.state, self._places.root, self._options.variables, self._show, name)
