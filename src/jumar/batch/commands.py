"""Running a command in a workspace's sandbox, with no agent."""

import asyncio
from collections.abc import Collection

from msgspec.structs import replace

from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.bootstrap.sandbox_config import SandboxConfig, existing_folder, resolve_sandbox_config
from jumar.bootstrap.trust import find_settings
from jumar.config.home import state_folder
from jumar.core.events import Event
from jumar.core.log import EventLog
from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.checks import CheckRun
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import NOBODY, Approvals
from jumar.permissions.decision import GateOptions
from jumar.util.large_output import OutputStore
from jumar.util.network import HostGate
from jumar.util.patterns import PathPatterns
from jumar.verify.running import run_plainly, run_tests
from jumar.workspace.scratch import Scratch


class NullJournal:
    """A journal for what happens outside any session."""

    def append(self, event: Event) -> None:
        pass

    def close(self) -> None:
        pass


async def run_command(
    command: str, options: SessionConfig, seconds: float, *, tests: bool = True
) -> CheckRun:
    """Confined as a session with these options would be. With `tests`, each test's result is read."""
    root, state = existing_folder(options.workspace, "The workspace"), state_folder(options.variables)
    log = EventLog(NullJournal())
    found = find_settings(options, root, state, log.show)
    confinement = resolve_sandbox_config(options, found.settings(), root, PathPatterns(), log.show)
    saved = Scratch()

    async def opener(confined: SandboxConfig, hosts: HostGate) -> Workspace:
        return await confined.open(state, found.project_key, [saved.path], hosts, log.show)

    site = ExecutionEnvironment(confinement, opener, Approvals(options.approver, log), log)
    # The gate judges only hosts here: the command itself is the user's own.
    site.gate_options = GateOptions(
        mode=confinement.mode,
        remember=found.remember,
        preserve=lambda _: asyncio.sleep(0, ""),
        is_agents_own=lambda _: asyncio.sleep(0, False),
        shell_cwd=lambda: root,
    )
    try:
        workspace = await site.enter()
        await site.gate(confinement.mode).permit_check(command)
        return await _run(command, workspace, OutputStore(saved.path), seconds, tests)
    finally:
        await site.aclose()
        saved.remove()


async def _run(
    command: str, workspace: Workspace, outputs: OutputStore, seconds: float, tests: bool
) -> CheckRun:
    if not tests:
        return (await run_plainly(command, workspace, outputs, seconds, {}))[0]

    async def reports() -> list[str]:
        return PathPatterns(["*.xml"]).existing(workspace.root, folders=False)

    ran, _ = await run_tests(
        command, workspace, outputs, seconds, env={}, files_before=await reports(), files_after=reports
    )
    return ran


def unattended(options: SessionConfig, agreed: Collection[str]) -> SessionConfig:
    """With nobody to ask. Only those kinds of question get a yes."""

    async def approve(question: Question) -> Answer:
        return Answer(True) if question.kind in agreed else Answer(False, NOBODY)

    return replace(options, approver=options.approver or approve)
