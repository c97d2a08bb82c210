"""What would bind a run in a folder above the workspace. Choosing a subfolder must not shed it."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.bootstrap.trust import find_settings
from jumar.config.home import state_folder, user_home
from jumar.core.types.rules import RuleEntry
from jumar.frontends.service.errors import Refusal
from jumar.options.config import SessionConfig
from jumar.permissions.rules import Rules
from jumar.permissions.specifiers import path_specifier
from jumar.util.patterns import PathPatterns, expand_braces


def inherit(options: SessionConfig, root: Path, workspace: Path) -> SessionConfig:
    """With the protected globs, and the deny and ask rules, as they count from each folder up to `root`."""
    if not (above := [folder for folder in workspace.parents if folder.is_relative_to(root)]):
        return options
    own = set(_rules(options, workspace))
    found = dict.fromkeys(r for folder in above for r in _rules(options, folder) if r not in own)
    asks = [text for behaviour, text in found if behaviour == "ask"]
    denies = [text for behaviour, text in found if behaviour == "deny"]
    entries, home = [RuleEntry("deny", text, "", root) for text in denies], user_home(options.variables)
    if workspace in Rules(entries, root=root, home=home, warn=lambda _: None).unreadable:
        raise Refusal("forbidden", "The workspace lies in a folder that a deny rule keeps from being read.")
    return replace(
        options,
        protect=[*options.protect, *dict.fromkeys(_globs(options.protect, above, workspace))],
        disallowed_tools=[*options.disallowed_tools, *denies],
        settings=[*options.settings, *([json.dumps({"permissions": {"ask": asks}})] if asks else [])],
    )


def _rules(options: SessionConfig, folder: Path) -> Iterator[tuple[str, str]]:
    """The deny and ask rules of a run in `folder`, with absolute paths."""
    state, home = state_folder(options.variables), user_home(options.variables)
    settings = find_settings(replace(options, trust=False), folder, state, lambda _: None).settings()
    denied = [
        *options.disallowed_tools,
        *(f"Read(/{path})" for path in settings.sandbox.deny_read),
        *(f"Edit(/{path})" for path in settings.sandbox.deny_write),
    ]
    for entry in (
        *settings.rules,
        *(RuleEntry("deny", text, "--disallowedTools", folder) for text in denied),
    ):
        if entry.behaviour == "allow":
            continue
        parsed = Rules([replace(entry, behaviour="deny")], root=folder, home=home, warn=lambda _: None)
        if not (paths := parsed.unreadable or parsed.unwritable):
            yield entry.behaviour, entry.text
            continue
        tool = "Read" if parsed.unreadable else "Edit"
        for place in sorted(paths.places):
            yield entry.behaviour, f"{tool}({_absolute(place)})"
        for base, patterns in sorted(paths.searches.items()):
            for glob in patterns.globs:
                yield entry.behaviour, f"{tool}({_absolute(base)}{'' if glob[0] == '/' else '/**/'}{glob})"


def _absolute(path: Path) -> str:
    return "/" + path_specifier(path, Path("/")).removeprefix(".")


def _globs(protect: Sequence[str], above: Sequence[Path], workspace: Path) -> Iterator[str]:
    """An exemption counts from the workspace alone."""
    for written in protect:
        for glob in expand_braces(written.strip()):
            if glob.startswith("!"):
                continue
            steps = [step for step in glob.split("/") if step not in ("", ".")]
            steps = steps if "/" in glob.rstrip("/") else ["**", *steps]
            readings = [(steps, folder) for folder in above]
            if glob.startswith("/") and not (real := Path(os.path.realpath(glob))).is_relative_to(workspace):
                readings.append((list(real.parts[1:]), Path("/")))
            for whole, folder in readings:
                for rest in _below(whole, workspace.relative_to(folder).parts):
                    if rest in ([], ["**"], ["*"], ["**", "*"]):
                        raise Refusal("forbidden", f"The operator protects all of the workspace: {written}")
                    if rest != steps:
                        yield "./" + "/".join(rest)


def _below(steps: list[str], names: Sequence[str]) -> Iterator[list[str]]:
    """What is left of a glob's steps, in each way that it leads through these folders."""
    if not steps or not names:
        yield steps
    elif steps[0] == "**":
        yield from _below(steps[1:], names)
        yield from _below(steps, names[1:])
    elif names[0] in PathPatterns([f"/{steps[0]}"]):
        yield from _below(steps[1:], names[1:])
