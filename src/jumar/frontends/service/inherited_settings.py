"""Applies the restrictions of parent directories to a run, so that a subdirectory cannot evade them."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.bootstrap.trust import load_settings
from jumar.config.state_directory import state_dir, user_home
from jumar.core.types.rules import RuleEntry
from jumar.frontends.service.errors import ApiError
from jumar.options.config import SessionConfig
from jumar.permissions.rules import PermissionRules
from jumar.permissions.specifiers import path_specifier
from jumar.tools.builtin import BUILTIN_TRAITS
from jumar.util.patterns import PathPatterns, expand_braces


def inherit_restrictions(options: SessionConfig, root: Path, workspace: Path) -> SessionConfig:
    """Add the protected globs and the deny and ask rules of each directory between `root` and `workspace`."""
    above = [directory for directory in workspace.parents if directory.is_relative_to(root)]
    if not above:
        return options
    own = set(_restricting_rules(options, workspace))
    found = dict.fromkeys(
        r for directory in above for r in _restricting_rules(options, directory) if r not in own
    )
    asks = [text for behaviour, text in found if behaviour == "ask"]
    denies = [text for behaviour, text in found if behaviour == "deny"]
    entries = [RuleEntry("deny", text, "", root) for text in denies]
    if workspace in parse_rules(entries, root, options).unreadable:
        raise ApiError("forbidden", "The workspace is in a directory that a deny rule makes unreadable.")
    return replace(
        options,
        protect=[*options.protect, *dict.fromkeys(_rebased_globs(options.protect, above, workspace))],
        disallowed_tools=[*options.disallowed_tools, *denies],
        settings=[*options.settings, *([json.dumps({"permissions": {"ask": asks}})] if asks else [])],
    )


def parse_rules(entries: Sequence[RuleEntry], root: Path, options: SessionConfig) -> PermissionRules:
    """Parse permission rules as a run in `root` would. Raises `UsageError` for a malformed one."""
    return PermissionRules(
        entries, root=root, home=user_home(options.variables), warn=lambda _: None, tools=BUILTIN_TRAITS
    )


def _restricting_rules(options: SessionConfig, directory: Path) -> Iterator[tuple[str, str]]:
    """Yield the deny and ask rules of a run in `directory`, with absolute paths."""
    state = state_dir(options.variables)
    settings = load_settings(replace(options, trust=False), directory, state, lambda _: None).settings()
    denied = [
        *options.disallowed_tools,
        *(f"Read(/{path})" for path in settings.sandbox.deny_read),
        *(f"Edit(/{path})" for path in settings.sandbox.deny_write),
    ]
    for entry in (
        *settings.rules,
        *(RuleEntry("deny", text, "--disallowedTools", directory) for text in denied),
    ):
        if entry.behaviour == "allow":
            continue
        parsed = parse_rules([replace(entry, behaviour="deny")], directory, options)
        if not (paths := parsed.unreadable or parsed.unwritable):
            yield entry.behaviour, entry.text
            continue
        tool = "Read" if parsed.unreadable else "Edit"
        for path in sorted(paths.literal_paths):
            yield entry.behaviour, f"{tool}({_absolute(path)})"
        for base, patterns in sorted(paths.patterns_by_base.items()):
            for glob in patterns.globs:
                yield entry.behaviour, f"{tool}({_absolute(base)}{'' if glob[0] == '/' else '/**/'}{glob})"


def _absolute(path: Path) -> str:
    return "/" + path_specifier(path, Path("/")).removeprefix(".")


def _rebased_globs(protect: Sequence[str], above: Sequence[Path], workspace: Path) -> Iterator[str]:
    """Rewrite protected globs relative to the workspace. `!` exemptions apply only from the workspace."""
    for written in protect:
        for glob in expand_braces(written.strip()):
            if glob.startswith("!"):
                continue
            segments = [segment for segment in glob.split("/") if segment not in ("", ".")]
            segments = segments if "/" in glob.rstrip("/") else ["**", *segments]
            interpretations = [(segments, directory) for directory in above]
            if glob.startswith("/"):
                real = Path(os.path.realpath(glob))
                if not real.is_relative_to(workspace):
                    interpretations.append((list(real.parts[1:]), Path("/")))
            for whole, directory in interpretations:
                for rest in _glob_remainders(whole, workspace.relative_to(directory).parts):
                    if rest in ([], ["**"], ["*"], ["**", "*"]):
                        raise ApiError("forbidden", f"The operator protects all of the workspace: {written}")
                    if rest != segments:
                        yield "./" + "/".join(rest)


def _glob_remainders(segments: list[str], names: Sequence[str]) -> Iterator[list[str]]:
    """Yield what remains of a glob's segments, for each way that it can match these directory names."""
    if not segments or not names:
        yield segments
    elif segments[0] == "**":
        yield from _glob_remainders(segments[1:], names)
        yield from _glob_remainders(segments, names[1:])
    elif names[0] in PathPatterns([f"/{segments[0]}"]):
        yield from _glob_remainders(segments[1:], names[1:])
