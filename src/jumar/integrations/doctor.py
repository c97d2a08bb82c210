"""What a session here would find: its settings, sandbox and model, each fault with its fix."""

import importlib.util
import shutil
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jumar.bootstrap.mcp import describe, find_servers, try_servers
from jumar.bootstrap.models import model_choice, model_settings
from jumar.bootstrap.sandbox_config import SandboxConfig, existing_folder, resolve_sandbox_config
from jumar.bootstrap.trust import find_settings
from jumar.config.home import make_private, state_folder
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress, WarningMessage
from jumar.integrations.inventory import inventory
from jumar.models.select import open_model
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.workspace.environment import PACKAGE
from jumar.workspace.policy import PathAccess
from jumar.workspace.select import LOCAL_SANDBOXES, open_workspace


class Finding(Struct, frozen=True):
    topic: str
    level: Literal["ok", "note", "fault"]
    text: str


async def examine(options: SessionConfig) -> list[Finding]:
    """Calls no model, and downloads nothing."""
    findings: list[Finding] = []

    def show(progress: Progress) -> None:
        if isinstance(progress, WarningMessage):
            findings.append(Finding("Settings", "note", progress.text))

    state = state_folder(options.variables)
    try:
        findings.append(Finding("State", "ok", str(make_private(state))))
        root = existing_folder(options.workspace, "The workspace")
        found = find_settings(options, root, state, show)
        confinement = resolve_sandbox_config(options, found.settings(), root, PathPatterns(), show)
    except UsageError as error:
        return [*findings, Finding("Settings", "fault", str(error))]
    summary = f"Mode {confinement.mode}. Read: {', '.join(map(str, found.files)) or 'no settings files'}."
    findings.append(Finding("Settings", "ok", summary))
    if not found.trusted:
        findings += [
            Finding("Settings", "note", f"Ignored until you pass --trust: {line}") for line in found.pending
        ]
    if found.unused:
        findings.append(
            Finding("Settings", "note", f"Not used by jumar: {', '.join(map(str, found.unused))}.")
        )
    findings += [finding async for finding in _sandbox(confinement)]
    findings.append(await _model(confinement, state))
    findings += [
        Finding(topic, "ok" if used else "note", text) for topic, used, text in inventory(confinement, state)
    ]
    findings += await _servers(confinement)
    if not shutil.which("rg", path=options.variables.get("PATH")):
        findings.append(Finding("Search", "note", "ripgrep is not on PATH, so Grep uses a slower engine."))
    return findings


async def _sandbox(confinement: SandboxConfig) -> AsyncIterator[Finding]:
    environ = confinement.options.variables
    wanted = confinement.options.sandbox or confinement.settings.sandbox.backend or "auto"
    if wanted == "e2b":
        if not importlib.util.find_spec("e2b"):
            yield Finding("Sandbox", "fault", 'E2B needs its SDK: pip install ".[e2b]" in a clone of jumar.')
        elif not environ.get("E2B_API_KEY"):
            yield Finding("Sandbox", "fault", "E2B needs a key. Set E2B_API_KEY.")
        else:
            yield Finding("Sandbox", "ok", "e2b: the SDK and a key are there. No VM was started.")
        return
    for name in LOCAL_SANDBOXES if wanted == "auto" else (wanted,):
        try:
            workspace = await open_workspace(confinement.policy, name, environ, lambda _: None)
        except UsageError as error:
            yield Finding("Sandbox", "note", str(error))
            continue
        gaps, exposed = workspace.gaps(), workspace.exposed
        await workspace.aclose()
        yield Finding(
            "Sandbox",
            "ok",
            "none, as chosen." if name == "none" else f"{name}: a trial write outside was refused.",
        )
        for gap in gaps:
            yield Finding("Sandbox", "note", f"Not enforced: {gap}")
        for path in exposed:
            yield Finding("Sandbox", "note", f"It cannot hide {path}, so commands ask.")
        if any(
            confinement.policy.access(path) is PathAccess.WRITE
            for path in (PACKAGE, Path(sys.prefix).resolve())
        ):
            yield Finding(
                "Sandbox", "note", "Commands can change jumar's own install. Install it outside the project."
            )
        return
    yield Finding(
        "Sandbox",
        "fault",
        "No sandbox works, so every command asks first."
        if wanted == "auto"
        else f"{wanted} does not work here. Try --sandbox auto.",
    )


async def _servers(confinement: SandboxConfig) -> list[Finding]:
    def show(progress: Progress) -> None:
        if isinstance(progress, WarningMessage):
            caveats.append(progress.text)

    options, root, caveats = confinement.options, confinement.policy.root, list[str]()
    try:
        given, strict = options.mcp_config, options.strict_mcp_config
        statuses = await try_servers(
            find_servers(
                options,
                confinement.settings,
                root,
                show,
                given=given,
                strict=strict,
                folders=confinement.folders,
            )
        )
    except UsageError as error:
        return [Finding("MCP", "fault", str(error))]
    errors = tuple(status.error for status in statuses if status.error)
    return [
        *(
            Finding("MCP", "ok" if each.state in ("connected", "disabled") else "fault", describe(each))
            for each in statuses
        ),
        *(Finding("MCP", "note", text) for text in caveats if not text.endswith(errors)),
    ]


async def _model(confinement: SandboxConfig, state: Path) -> Finding:
    async def refuse(_: Question) -> Answer:
        return Answer(False)

    try:
        name, why = model_choice(confinement.options, confinement.settings)
        environ = {**confinement.options.variables, **confinement.settings.env}
        if not name.startswith("local/"):
            await (
                await open_model(
                    name,
                    environ=environ,
                    cache=state,
                    show=lambda _: None,
                    confirm=refuse,
                    settings=model_settings(confinement.options, confinement.settings),
                )
            ).aclose()
        elif not importlib.util.find_spec("xllamacpp"):
            fix = (
                'Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or run pip install ".[local]" in a clone of jumar.'
            )
            return Finding("Model", "fault", f"{name} ({why}) needs the embedded engine. {fix}")
    except UsageError as error:
        return Finding("Model", "fault", str(error))
    return Finding("Model", "ok", f"{name} ({why}). It was not called.")
