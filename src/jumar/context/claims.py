"""What a project's skills and agents would run or widen, for the user's trust to be bound to."""

import hashlib
from collections.abc import Iterator

from msgspec.structs import replace

from jumar.context.agents import found_agents
from jumar.context.model_field import needs_trust
from jumar.context.places import ContextDirectories
from jumar.context.reading import ContextFileReader, one_line
from jumar.context.skills.discovery import discover
from jumar.context.skills.skills import snippets
from jumar.util.text import shorten


def project_claims(places: ContextDirectories) -> dict[str, str]:
    """A line to show for each hash, as in the claims of settings. It covers all that trust would load."""
    reader = ContextFileReader(replace(places, trusted=True), lambda _: None)
    return {
        hashlib.sha256(line.encode(errors="surrogatepass")).hexdigest(): shorten(one_line(line), 240)
        for line in _lines(reader)
    }


def _lines(reader: ContextFileReader) -> Iterator[str]:
    for skill in discover(reader).values():
        if not skill.origin.personal:
            label = reader.places.label(skill.source)
            yield from (f"{label}: allows {rule}" for rule in skill.allowed_tools)
            yield from (f"{label}: runs {command}" for command in snippets(skill))
            if needs_trust(skill.model):
                yield f"{label}: uses the model {skill.model}"
    for agent, origin, _ in found_agents(reader):
        if not origin.personal and isinstance(agent.model, str) and needs_trust(agent.model):
            yield f"the agent {agent.name}: uses the model {agent.model}"
