"""Builds what all of a session's agents share, from its options."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from jumar.bootstrap.check_setup import (
    choose_command,
    find_protection,
    make_check,
    remembered_check,
    with_check_settings,
)
from jumar.bootstrap.environment import ExecutionEnvironment, Opener
from jumar.bootstrap.mcp import find_servers
from jumar.bootstrap.models import Models, load_transport, model_choice
from jumar.bootstrap.prompt_resources import PromptResources
from jumar.bootstrap.sandbox_config import SandboxConfig, existing_folder, resolve_sandbox_config
from jumar.bootstrap.trust import find_places, find_settings, resolve_trust
from jumar.checkpoints.recorder import SnapshotRecorder
from jumar.config.home import make_private
from jumar.config.settings import Settings
from jumar.context.skills import skill_folders
from jumar.core.budget import Budget
from jumar.core.events import AgentStarted, ToolFinished, TurnEnded
from jumar.core.log import EventLog
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.mcp import READ_RESOURCE
from jumar.core.types.rules import RuleEntry
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import Approvals
from jumar.permissions.decision import GateOptions
from jumar.storage.history import open_tracker
from jumar.storage.session_storage import SessionStorage
from jumar.tools.jobs import Jobs
from jumar.tools.mcp.servers import McpServers
from jumar.util.errors import UsageError
from jumar.util.large_output import OutputStore
from jumar.util.network import HostGate
from jumar.verify.protection.guard import ProtectionGuard

if TYPE_CHECKING:
    from jumar.agent.hooks import Hooks
    from jumar.verify.check import Check


class SessionServices(Struct, kw_only=True):
    options: SessionConfig
    settings: Settings
    record: SessionStorage
    log: EventLog
    approvals: Approvals
    models: Models
    model_reason: str
    site: ExecutionEnvironment
    opener: Opener
    guard: ProtectionGuard
    outputs: OutputStore
    jobs: Jobs
    check: "Check | None"
    knowledge: PromptResources
    mcp: McpServers
    began: float
    mode: str
    mode_after_plan: str
    budget: Budget = field(default_factory=Budget)
    """The running turn's."""
    hooks: "Hooks | None" = None
    helpers_started: int = 0
    helpers_running: int = 0


async def build_services(
    options: SessionConfig, record: SessionStorage, stack: AsyncExitStack
) -> SessionServices:
    """What is cheap to get wrong comes before the model, which may have to be downloaded."""
    root = existing_folder(options.workspace, "The workspace")
    state, folder, log = record.state, record.folder, record.open()
    approvals = Approvals(options.approver, log)
    found, places = find_settings(options, root, state, log.show), find_places(options, root, state)
    trusted = await resolve_trust(options, found, places, approvals, log.show)
    settings = found.settings()
    record.store = record.store or ("sqlite" if settings.store == "sqlite" else "json")
    if options.json_schema is not None:
        _require_schema(options.json_schema)
    given, options = options, with_check_settings(options, settings, state, root)
    options = replace(options, check=options.check or remembered_check(options, state, root))
    protection = find_protection(options, root, log)
    confinement = resolve_sandbox_config(options, settings, root, protection.read_only, log.show)

    outputs = OutputStore(make_private(folder, "output"))
    readable = [*record.outputs(), *(path for path in skill_folders(places) if not path.is_relative_to(root))]
    _allow_our_own(confinement, readable)

    async def opener(confined: SandboxConfig, hosts: HostGate) -> Workspace:
        # What there is to say of the sandbox is said once.
        show = log.show if confined is confinement else lambda _: None
        return await confined.open(state, found.project_key, readable, hosts, show)

    site = ExecutionEnvironment(confinement, opener, approvals, log)
    stack.push_async_callback(site.aclose)
    workspace, _ = await asyncio.gather(site.enter(), load_transport())
    tracker = open_tracker(state, root, confinement.folders, log.show, settings.snapshot_quota_mib)
    snapshots = SnapshotRecorder(tracker, root, folder, log, workspace.can_read)
    stack.callback(snapshots.close)
    site.watcher = guard = ProtectionGuard(workspace, snapshots, protection, outputs, log)
    ended = [event for event in log.branch() if isinstance(event, TurnEnded)]
    guard.made = {change.path for turn in ended for change in turn.changes if change.kind == "added"}
    jobs = Jobs(sum(isinstance(event, ToolFinished) and "job" in event.details for event in log.events))
    stack.callback(jobs.close)
    site.gate_options = GateOptions(
        mode=confinement.mode,
        folders=confinement.folders,
        excluded_commands=settings.sandbox.excluded_commands,
        allow_unconfined=settings.sandbox.allow_unconfined,
        auto_allow_sandboxed=settings.sandbox.auto_allow,
        harmless_tools=[READ_RESOURCE, *(tool.spec.name for tool in options.custom_tools if tool.read_only)],
        remember=found.remember,
        preserve=guard.preserve,
        is_agents_own=guard.is_agents_own,
        shell_cwd=lambda: root,
    )

    gate, check = site.gate(confinement.mode), None
    if chosen := choose_command(given, options, workspace, log):
        await gate.permit_check(chosen[0])
        bytecode = make_private(folder, "temporary", "bytecode")
        check = make_check(*chosen, options, settings, guard, bytecode, outputs, log)

    mcp = find_servers(
        options,
        settings,
        root,
        log.show,
        approvals.ask,
        given=options.mcp_config,
        strict=options.strict_mcp_config,
        folders=confinement.folders,
        wait=options.mcp_wait,
        tunnel=options.mcp_tunnel,
    )
    stack.push_async_callback(mcp.aclose)
    await mcp.vet()

    models = Models(options, settings, state / "models", approvals, log, stack)
    own_model = None if isinstance(options.model, str) else options.model
    wanted, why = (own_model, "as given") if own_model else model_choice(options, settings)
    await models.switch(wanted)
    outputs.fit(window := models.main.info.context_window)

    places = replace(
        places,
        can_read=workspace.can_read,
        trusted=trusted,
        excludes=tuple(settings.instruction_excludes),
        context_window=window,
    )
    remembers = settings.memory if options.memory is None else options.memory
    return SessionServices(
        options=options,
        settings=settings,
        record=record,
        log=log,
        approvals=approvals,
        models=models,
        model_reason=why,
        site=site,
        opener=opener,
        guard=guard,
        outputs=outputs,
        jobs=jobs,
        check=check,
        knowledge=PromptResources(options, places, log.show, remembers=remembers),
        mcp=mcp,
        began=log.events[0].at if log.events else time.time(),
        mode=confinement.mode,
        mode_after_plan=options.usual_mode if confinement.mode == "plan" else confinement.mode,
        helpers_started=sum(isinstance(event, AgentStarted) for event in log.events),
    )


def _require_schema(schema: dict[str, Any]) -> None:
    """Now, and not when the work is done and the answer is held to it."""
    from jumar.models.structured import load_schema

    try:
        text = json.dumps(schema)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"--json-schema is not plain JSON data ({error}).") from None
    load_schema(text)


def _allow_our_own(confinement: SandboxConfig, readable: Sequence[Path]) -> None:
    for place in readable:
        confinement.rules.add(RuleEntry("allow", "Read(/**)", "jumar, for saved output and skills", place))
    for tool in confinement.options.custom_tools:
        confinement.rules.add_own_tool(tool.spec.name)
