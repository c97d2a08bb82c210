"""Finding skills and commands, and reading their fields."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from jumar.context.front_matter import FrontMatter
from jumar.context.model_field import model_named
from jumar.context.places import ContextDirectories, Origin
from jumar.context.reading import ContextFileReader, File, one_line
from jumar.util.text import join_truncated, shorten

NAME = r"\w[\w.:+-]{0,127}"
_LONGEST_DESCRIPTION = 1_536
_HONOURED = """name description when_to_use argument-hint arguments allowed-tools disallowed-tools model
    context agent disable-model-invocation user-invocable"""
_ABOUT_A_FOLDER = ("README", "AGENTS", "CLAUDE", "LICENSE", "CHANGELOG", "CONTRIBUTING", "INDEX")
_ONLY_DESCRIBE = "license compatibility metadata version author tags category"


class Skill(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    argument_hint: str
    source: Path
    origin: Origin
    user_invocable: bool
    model_invocable: bool
    body: str
    aliases: tuple[str, ...]
    argument_names: tuple[str, ...]
    allowed_tools: tuple[str, ...]
    """As written, like `model`. `Skills` takes trust into account."""
    disallowed_tools: tuple[str, ...]
    model: str | None
    fork: bool
    agent: str | None
    unhonoured: tuple[str, ...]


def skill_folders(places: ContextDirectories) -> list[Path]:
    """The user's, for the sandbox to keep readable. Never a link, which could reopen a hidden folder."""
    homes = places.user_folders if "user" in places.sources else ()
    folders = (Path(os.path.realpath(home), "skills") for home in homes)
    return [folder for folder in folders if os.path.isdir(folder) and not os.path.islink(folder)]


def discover(reader: ContextFileReader) -> dict[str, Skill]:
    found: dict[str, Skill] = {}
    hidden: list[str] = []
    for name, path, origin in _candidates(reader):
        if not (file := reader.read(path, origin)):
            continue
        name = "-".join(name.split())
        if not re.fullmatch(NAME, name):
            reader.warn(f"{reader.places.label(path)} is left out. Name it with letters, digits and hyphens.")
            continue
        skill = _skill(name, file, reader)
        if found.setdefault(name, skill).body != skill.body:
            hidden.append(f"{reader.places.label(path)} (by {reader.places.label(found[name].source)})")
    if hidden:
        reader.warn(
            f"Hidden by a skill or command of the same name: {join_truncated(hidden)}. Rename one to use both."
        )
    return found


def _candidates(reader: ContextFileReader) -> Iterator[tuple[str, Path, Origin]]:
    """The one that wins comes first."""
    configs = [pair for pair in reader.places.configs(project_first=False) if os.path.isdir(pair[0])]
    misplaced: list[Path] = []
    # Nothing of a project's or a user's takes the name of a managed command.
    for managed in (True, False):
        chosen = [(config, origin) for config, origin in configs if (origin.scope == "managed") == managed]
        for config, origin in chosen:
            for folder in reader.entries(config / "skills", origin):
                spellings = (folder / name for name in ("SKILL.md", "skill.md", "Skill.md"))
                if path := next(filter(os.path.lexists, spellings), None):
                    yield folder.name, path, origin
                elif folder.suffix == ".md" and folder.stem.upper() not in _ABOUT_A_FOLDER:
                    misplaced.append(folder)
                else:
                    inner = (each / "SKILL.md" for each in reader.entries(folder, origin))
                    misplaced += filter(os.path.lexists, inner)
        for config, origin in chosen:
            for path in reader.markdown_below(config / "commands", origin):
                yield ":".join(path.relative_to(config / "commands").with_suffix("").parts), path, origin
    if misplaced:
        labels = join_truncated([reader.places.label(path) for path in misplaced])
        reader.warn(f"Not loaded: {labels}. A skill's place is skills/NAME/SKILL.md.")


def _skill(name: str, file: File, reader: ContextFileReader) -> Skill:
    fields = FrontMatter(file.text)
    description = fields.text("description") or shorten(fields.body.partition("\n")[0].lstrip("# "), 120)
    skill = Skill(
        name=name,
        description=shorten(one_line(f"{description} {fields.text('when_to_use')}"), _LONGEST_DESCRIPTION),
        argument_hint=shorten(one_line(fields.text("argument-hint")), 200),
        source=file.path,
        origin=file.origin,
        user_invocable=fields.flag("user-invocable", default=True, unclear=True),
        model_invocable=not fields.flag("disable-model-invocation", default=False, unclear=True),
        body=fields.body,
        aliases=(fields.text("name"), name.rpartition(":")[2]),
        argument_names=fields.items("arguments") or (),
        allowed_tools=fields.items("allowed-tools") or (),
        disallowed_tools=fields.items("disallowed-tools") or (),
        model=model_named(fields.text("model")),
        fork=fields.text("context").lower() == "fork",
        agent=one_line(fields.text("agent")) or None,
        unhonoured=tuple(fields.others(f"{_HONOURED} {_ONLY_DESCRIBE}".split())),
    )
    for fault in fields.faults:
        reader.warn(f"{reader.places.label(file.path)}: {fault}.")
    return skill
