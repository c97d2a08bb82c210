"""Lists the commands, permissions and models that a project's skills and agents need the user to trust."""

import hashlib
from collections.abc import Iterator

from msgspec.structs import replace

from jumar.context.agent_definitions import discover_agents
from jumar.context.directories import ContextDirectories
from jumar.context.file_reader import ContextFileReader
from jumar.context.front_matter import model_needs_trust
from jumar.context.skills.discovery import discover_skills
from jumar.context.skills.skills import inline_commands
from jumar.util.text import one_line, shorten


def project_claims(places: ContextDirectories) -> dict[str, str]:
    """Return a description of each claim by its hash, covering everything that trust would load."""
    reader = ContextFileReader(replace(places, trusted=True), lambda _: None)
    return {
        hashlib.sha256(line.encode(errors="surrogatepass")).hexdigest(): shorten(one_line(line), 240)
        for line in _claims(reader)
    }


def _claims(reader: ContextFileReader) -> Iterator[str]:
    """Hashes of these lines are stored, so rewording one makes every user trust it again."""
    for skill in discover_skills(reader).values():
        if not skill.origin.is_always_trusted:
            label = reader.display_path(skill.source)
            yield from (f"{label}: allows {rule}" for rule in skill.allowed_tools)
            yield from (f"{label}: runs {command}" for command in inline_commands(skill))
            if model_needs_trust(skill.model):
                yield f"{label}: uses the model {skill.model}"
    for agent, origin, _ in discover_agents(reader):
        if not origin.is_always_trusted and model_needs_trust(agent.model):
            yield f"the agent {agent.name}: uses the model {agent.model}"
