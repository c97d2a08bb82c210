"""A sandbox for running one of the user's own commands, with no agent."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.bootstrap.sandbox_config import SandboxConfig, resolve_sandbox_config
from jumar.bootstrap.trust import load_settings
from jumar.config.state_directory import state_dir
from jumar.core.log import EventLog
from jumar.core.protocols.workspace import Workspace
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import Approvals
from jumar.permissions.decision import GateOptions
from jumar.util.files import existing_dir
from jumar.util.large_output import OutputStore
from jumar.util.network import HostGate
from jumar.util.patterns import PathPatterns
from jumar.workspace.scratch import ScratchDirectory


@contextlib.asynccontextmanager
async def sandbox_for_command(
    command: str, options: SessionConfig, log: EventLog
) -> AsyncIterator[tuple[Workspace, OutputStore]]:
    """Open the sandbox that a session with these options would have, and permit `command` as its check."""
    root, state = existing_dir(options.workspace, "The workspace"), state_dir(options.variables)
    loaded = load_settings(options, root, state, log.emit)
    config = resolve_sandbox_config(options, loaded.settings(), root, PathPatterns(), log.emit)
    scratch = ScratchDirectory()

    async def open_workspace(sandbox: SandboxConfig, hosts: HostGate) -> Workspace:
        return await sandbox.open(state, loaded.project_key, [scratch.path], hosts, log.emit)

    # The gate judges only hosts here, since the command is the user's own.
    gate_options = GateOptions(
        mode=config.mode,
        save_rules=loaded.save_allow_rules,
        preserve=_preserve_nothing,
        is_agent_work=_is_never_agents_own,
        shell_cwd=lambda: root,
    )
    environment = ExecutionEnvironment(
        config, gate_options, open_workspace, Approvals(options.approver, log), log
    )
    try:
        workspace = await environment.open()
        await environment.gate(config.mode).permit_check(command)
        yield workspace, OutputStore(scratch.path)
    finally:
        await environment.aclose()
        scratch.remove()


async def _preserve_nothing(paths: Sequence[Path]) -> str:
    return ""


async def _is_never_agents_own(path: Path) -> bool:
    return False
