"""From a request to a session's options. It may narrow what the operator has set, and never widen it."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jumar.bootstrap.trust import find_settings
from jumar.config.home import state_folder, user_home
from jumar.core.types.rules import RuleEntry
from jumar.frontends.service.config import LIMITS, ServiceConfig
from jumar.frontends.service.crews import base_options
from jumar.frontends.service.errors import Refusal
from jumar.frontends.service.inherited_settings import inherit
from jumar.frontends.service.schemas import Start
from jumar.options.config import SessionConfig
from jumar.permissions.modes import resolve_mode
from jumar.permissions.rules import Rules
from jumar.util.patterns import PathPatterns
from jumar.util.text import shorten

_NOT_FOR_CREWS = ("model", "check", "fix", "plan", "permission_mode")
_NO_NARROWER_THAN = {
    "plan": ("plan", "sandboxed", "bypassPermissions"),  # an approved plan goes on as `sandboxed`
    "default": ("default", "acceptEdits", "sandboxed", "bypassPermissions"),
    "dontAsk": ("dontAsk", "default", "acceptEdits", "sandboxed", "bypassPermissions"),
}


def find_workspace(config: ServiceConfig, name: str) -> Path:
    """With every link resolved. Of what lies outside the roots, not even its existence is told."""
    path, shown = Path(os.path.realpath(config.roots[0] / name)), repr(shorten(name, 200))
    if not (root := _root_of(config, path)):
        raise Refusal("forbidden", f"The workspace {shown} is not under a root. GET /v1/service lists them.")
    # In .git, .claude or .ssh, the files that a sandbox guards would be the workspace's own.
    hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
    if hidden or path.is_relative_to(state_folder(config.options.variables)):
        raise Refusal("forbidden", f"The workspace {shown} lies in a hidden folder, or in jumar's own.")
    if not os.path.isdir(path) or not str(path).isprintable():
        fix = f"Name one that exists, by its absolute path or from {config.roots[0]}."
        raise Refusal("invalid", f"The workspace {shown} is not a folder. {fix}")
    return path


def _root_of(config: ServiceConfig, path: Path) -> Path | None:
    """The nearest."""
    return next((folder for folder in (path, *path.parents) if folder in config.roots), None)


def validate_operators(config: ServiceConfig) -> None:
    """A slip of the operator's must stop the start, and not come back as the fault of each request."""
    options, root = replace(config.options, trust=False, setting_sources=[]), config.roots[0]
    settings = find_settings(options, root, state_folder(options.variables), lambda _: None).settings()
    entries = [
        *settings.rules,
        *(RuleEntry("allow", text, "--allowedTools", root) for text in options.allowed_tools),
        *(RuleEntry("deny", text, "--disallowedTools", root) for text in options.disallowed_tools),
    ]
    Rules(entries, root=root, home=user_home(options.variables), warn=config.warn)
    _ = "any" in PathPatterns(options.protect)  # they compile on first use


def narrow(config: ServiceConfig, start: Start, workspace: Path, *, opens: bool = False) -> SessionConfig:
    """Asked again before each stretch of work, since the folders and the operator's word may change.

    `--trust` speaks for the folder as it is when a run first `opens`, not for what that run makes of it.
    """
    if find_workspace(config, str(workspace)) != workspace:
        raise Refusal("forbidden", f"The workspace {workspace} has become a link. Start a new run.")
    given = replace(_operators(config, start), trust=config.options.trust and opens)
    given = inherit(given, _root_of(config, workspace) or workspace, workspace)
    chosen = _chosen(config, given, start)
    state = state_folder(given.variables)
    settings = find_settings(given, workspace, state, lambda _: None).settings()
    if config.port in (*given.allow_ports, *settings.sandbox.host_ports):
        raise Refusal("forbidden", f"The settings open the service's own port, {config.port}, to commands.")
    if mode := start.permission_mode:
        usual = resolve_mode(given.permission_mode or settings.mode or "sandboxed", lambda _: None)
        if usual not in _NO_NARROWER_THAN[mode]:
            raise Refusal("forbidden", f"The mode {mode} allows what the operator's mode, {usual}, does not.")
        chosen["permission_mode"] = mode
    _validate_patterns(start, workspace, user_home(given.variables))
    return replace(
        given,
        workspace=workspace,
        fix=start.fix,
        review=given.review or start.review,
        plan=given.plan or start.plan,
        protect=[*given.protect, *start.protect],
        # Many names lead to this machine, so the port is closed on all of them.
        disallowed_tools=[
            *given.disallowed_tools,
            *start.disallowed_tools,
            f"WebFetch(domain:*:{config.port})",
        ],
        **chosen,
    )


def _operators(config: ServiceConfig, start: Start) -> SessionConfig:
    if start.crew is None:
        return config.options
    if start.crew not in config.crews:
        raise Refusal("forbidden", "There is no such crew. GET /v1/service lists them.")
    if given := [name for name in _NOT_FOR_CREWS if getattr(start, name)]:
        raise Refusal("invalid", f"A crew decides on {given[0]} itself. Leave that out.")
    return base_options(config.crews[start.crew], config.options)


def _chosen(config: ServiceConfig, given: SessionConfig, start: Start) -> dict[str, Any]:
    chosen = {}
    for name, allowed in (("model", config.models), ("check", config.checks)):
        if (value := getattr(start, name)) is not None:
            if value != getattr(given, name) and value not in allowed:
                fix = f"GET /v1/service lists those that --allow-{name} has allowed."
                raise Refusal("forbidden", f"The {name} {shorten(value, 200)!r} is not allowed. {fix}")
            chosen[name] = value
    if start.fix and not (start.check or given.check):
        raise Refusal("invalid", "`fix` needs a check. Give one that the operator allows.")
    for name in LIMITS:
        if (value := getattr(start, name)) is not None:
            if (most := getattr(given, name)) is not None and value > most:
                raise Refusal("forbidden", f"{name} may be at most {most:g}.")
            chosen[name] = value
    return chosen


def _validate_patterns(start: Start, workspace: Path, home: Path) -> None:
    # Braces and a leading path or ./ are taken off later, and could lay one bare.
    if negations := [glob for glob in start.protect if "!" in glob.replace("[!", "")]:
        raise Refusal("forbidden", f"`protect` can only add paths, and {negations[0]!r} may exempt some.")
    _ = "any" in PathPatterns(start.protect)  # they compile on first use
    entries = [RuleEntry("deny", text, "disallowed_tools", workspace) for text in start.disallowed_tools]
    Rules(entries, root=workspace, home=home, warn=lambda _: None)
