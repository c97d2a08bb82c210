"""Builds the services that all of a session's agents share, from its options."""

import asyncio
import json
import time
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from jumar.bootstrap.check_setup import choose_command, find_protection, make_check, with_check_settings
from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.bootstrap.mcp import find_servers
from jumar.bootstrap.models import SessionModels, preload_model_code
from jumar.bootstrap.prompt_resources import PromptResources
from jumar.bootstrap.sandbox_config import SandboxConfig, resolve_sandbox_config
from jumar.bootstrap.state import SessionState
from jumar.bootstrap.trust import context_directories, load_settings, resolve_trust
from jumar.checkpoints.recorder import SnapshotRecorder
from jumar.config.settings import Settings
from jumar.config.state_directory import make_private
from jumar.context.skills import skill_dirs
from jumar.core.events import ToolFinished, TurnEnded
from jumar.core.log import EventLog
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.rules import RuleEntry
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import Approvals
from jumar.permissions.decision import GateOptions
from jumar.storage.history import open_tracker
from jumar.storage.session_storage import SessionStorage
from jumar.tools.jobs import BackgroundJobs
from jumar.tools.mcp.servers import McpServers
from jumar.util.errors import Flag, UsageError
from jumar.util.files import existing_dir
from jumar.util.large_output import OutputStore
from jumar.util.network import HostGate
from jumar.verify.protection.guard import ProtectionGuard

if TYPE_CHECKING:
    from jumar.verify.check import Check


class SessionServices(Struct, frozen=True, kw_only=True):
    """What all of a session's agents share. The values that change while it runs are in `state`."""

    options: SessionConfig
    settings: Settings
    state: SessionState
    storage: SessionStorage
    log: EventLog
    approvals: Approvals
    models: SessionModels
    environment: ExecutionEnvironment
    guard: ProtectionGuard
    outputs: OutputStore
    jobs: BackgroundJobs
    check: "Check | None"
    resources: PromptResources
    mcp: McpServers
    started_at: float


async def build_services(
    given: SessionConfig, storage: SessionStorage, inbox: list[str], stack: AsyncExitStack
) -> SessionServices:
    """Open the services, and put their closing on `stack`.

    The model comes last: it may have to be downloaded, so every cheaper mistake is found before it.
    """
    root = existing_dir(given.workspace, "The workspace")
    state_dir, log = storage.state_dir, storage.open()
    approvals = Approvals(given.approver, log)
    loaded = load_settings(given, root, state_dir, log.emit)
    directories = context_directories(given, root, state_dir)
    trusted = await resolve_trust(given, loaded, directories, approvals, log.emit)
    settings = loaded.settings()
    storage.store = storage.store or ("sqlite" if settings.store == "sqlite" else "json")
    if given.json_schema is not None:
        _validate_schema(given.json_schema)
    options = with_check_settings(given, settings, state_dir, root)
    protection = find_protection(options, root, log)
    config = resolve_sandbox_config(options, settings, root, protection.read_only, log.emit)

    outputs = OutputStore(make_private(storage.directory, "output"))
    outside_skills = [path for path in skill_dirs(directories) if not path.is_relative_to(root)]
    readable = [*storage.output_dirs(), *outside_skills]
    for directory in readable:
        entry = RuleEntry("allow", "Read(/**)", "jumar, for saved output and skills", directory)
        config.rules.add(entry, internal=True)
    for tool in options.custom_tools:
        config.rules.allow_custom_tool(tool.spec.name)

    async def open_workspace(sandbox: SandboxConfig, hosts: HostGate) -> Workspace:
        # Only the first sandbox shows its warnings. The others would repeat them.
        emit = log.emit if sandbox is config else lambda _: None
        return await sandbox.open(state_dir, loaded.project_key, readable, hosts, emit)

    gate_options = GateOptions(
        mode=config.mode,
        directories=config.directories,
        excluded_commands=settings.sandbox.excluded_commands,
        allow_unconfined=settings.sandbox.allow_unconfined,
        auto_allow_sandboxed=settings.sandbox.auto_allow,
        read_only_tools=[tool.spec.name for tool in options.custom_tools if tool.traits.read_only],
        save_rules=loaded.save_allow_rules,
        # The guard is made below, since it needs the open workspace.
        preserve=lambda paths: guard.preserve(paths),
        is_agent_work=lambda path: guard.is_created_by_agent(path),
        shell_cwd=lambda: root,
    )
    environment = ExecutionEnvironment(config, gate_options, open_workspace, approvals, log)
    stack.push_async_callback(environment.aclose)
    workspace, _ = await asyncio.gather(environment.open(), preload_model_code())
    tracker = open_tracker(state_dir, root, config.directories, log.emit, settings.snapshot_quota_mib)
    snapshots = SnapshotRecorder(tracker, root, storage.directory, log, workspace.can_read)
    stack.callback(snapshots.close)
    guard: ProtectionGuard = ProtectionGuard(workspace, snapshots, protection, outputs, log)
    ended = [event for event in log.branch() if isinstance(event, TurnEnded)]
    guard.added_files = {change.path for turn in ended for change in turn.changes if change.kind == "added"}
    jobs = BackgroundJobs(
        sum(isinstance(event, ToolFinished) and "job" in event.details for event in log.events)
    )
    stack.callback(jobs.close)

    gate = environment.gate(config.mode)
    check = None
    if chosen := choose_command(given, options, workspace, log):
        command, source = chosen
        await gate.permit_check(command)
        bytecode = make_private(storage.directory, "temporary", "bytecode")
        check = make_check(command, source, options, settings, guard, bytecode, outputs, log)

    mcp = find_servers(
        options,
        settings,
        root,
        log.emit,
        approvals.ask,
        given=options.mcp_config,
        strict=options.strict_mcp_config,
        directories=config.directories,
        wait=options.mcp_wait,
        tunnel=options.mcp_tunnel,
    )
    stack.push_async_callback(mcp.aclose)
    await mcp.confirm_trust()

    models = await SessionModels.open(options, settings, state_dir / "models", approvals, log, stack)
    window = models.main.info.context_window
    outputs.set_context_window(window)

    directories = replace(
        directories,
        can_read=workspace.can_read,
        trusted=trusted,
        excludes=tuple(settings.instruction_excludes),
        context_window=window,
    )
    remembers = settings.memory if options.memory is None else options.memory
    return SessionServices(
        options=options,
        settings=settings,
        state=SessionState(log, config.mode, options.default_mode, inbox, piped=options.piped),
        storage=storage,
        log=log,
        approvals=approvals,
        models=models,
        environment=environment,
        guard=guard,
        outputs=outputs,
        jobs=jobs,
        check=check,
        resources=PromptResources(options, directories, log.emit, remembers=remembers),
        mcp=mcp,
        started_at=log.events[0].at if log.events else time.time(),
    )


def _validate_schema(schema: dict[str, Any]) -> None:
    """Refuse a bad schema now, and not after the work is done."""
    from jumar.models.structured import load_schema

    try:
        text = json.dumps(schema)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(Flag("--json-schema"), f" is not plain JSON data ({error}).") from None
    load_schema(text)
