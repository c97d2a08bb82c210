"""What of a folder's set-up for agents a session would use, and what it would not."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from jumar.bootstrap.sandbox_config import SandboxConfig
from jumar.bootstrap.trust import find_places
from jumar.config.project_records import ProjectRecord
from jumar.context.agents import load_agents
from jumar.context.claims import project_claims
from jumar.context.instructions import Instructions
from jumar.context.instructions.documents import Finder
from jumar.context.places import ContextDirectories
from jumar.context.reading import ContextFileReader
from jumar.context.skills import Skills
from jumar.core.types.progress import Progress, WarningMessage
from jumar.util.text import join_truncated
from jumar.workspace.policy import PathAccess

_MOST_NAMED = 40
_UNUSED_FOLDERS = {"plugins": "Plugins", "output-styles": "Styles"}


def inventory(confinement: SandboxConfig, state: Path) -> Iterator[tuple[str, bool, str]]:
    """Each as its topic, whether it is used, and the text. Nothing is run."""
    caveats: list[str] = []

    def show(progress: Progress) -> None:
        if isinstance(progress, WarningMessage):
            caveats.append(progress.text)

    def said(topic: str, **lists: list[str]) -> Iterator[tuple[str, bool, str]]:
        for title, names in lists.items():
            if names:
                yield topic, True, f"{title.replace('_', ' ')}: {join_truncated(names, _MOST_NAMED)}."
        while caveats:
            yield topic, False, caveats.pop(0)

    options, policy, settings = confinement.options, confinement.policy, confinement.settings
    places = find_places(options, policy.root, state)
    agreed = ProjectRecord(state, policy.root, "prompts").read()
    waiting = [line for claim, line in project_claims(places).items() if claim not in agreed]
    places = replace(
        places,
        can_read=lambda path: policy.access(path) is not PathAccess.HIDDEN,
        trusted=options.trust or (bool(agreed) and not waiting),
        excludes=tuple(settings.instruction_excludes),
    )

    loaded = [places.label(file.path) for file in Instructions(places, show).loaded if file.tokens]
    by_path = [
        places.label(one.path)
        for one in Finder(ContextFileReader(places, lambda _: None)).at_start()
        if one.globs
    ]
    yield from said("Prompt", Instructions_and_rules=loaded, Rules_for_some_paths=by_path)

    skills = Skills(places, show).all
    caveats += [
        f"Not honoured in {places.label(skill.source)}: {', '.join(skill.unhonoured)}."
        for skill in skills
        if skill.unhonoured
    ]
    in_folders = [skill.name for skill in skills if skill.source.name.lower() == "skill.md"]
    commands = [f"/{skill.name}" for skill in skills if skill.name not in in_folders]
    yield from said("Skills", Skills=in_folders, Commands=commands)
    yield from said("Agents", Subagents=[agent.name for agent in load_agents(places, show)])
    yield from said(
        "Hooks", Hooks=[f"{one.event} `{one.label}`" for one in settings.hooks if not one.obstacle]
    )
    yield from said(
        "Rules",
        **{
            kind.title(): [r.text for r in settings.rules if r.behaviour == kind]
            for kind in ("deny", "ask", "allow")
        },
    )
    for line in () if options.trust else waiting:
        yield "Settings", False, f"Ignored until you pass --trust: {line}"
    yield from _unused(places)


def _unused(places: ContextDirectories) -> Iterator[tuple[str, bool, str]]:
    for config, _ in places.configs(project_first=True):
        for name, topic in _UNUSED_FOLDERS.items():
            try:
                held = sorted(os.listdir(config / name))
            except OSError:
                continue
            if held:
                yield (
                    topic,
                    False,
                    f"Not used by jumar: {places.label(config / name)} ({join_truncated(held)}).",
                )
