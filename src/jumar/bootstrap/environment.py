"""A folder that agents work in: its sandbox, a read-only twin of that, and the gate before each."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from jumar.bootstrap.sandbox_config import SandboxConfig
from jumar.core.gateway import ChangeGuard
from jumar.core.log import EventLog
from jumar.core.protocols.workspace import Workspace
from jumar.permissions.approvals import Approvals
from jumar.permissions.decision import GateOptions
from jumar.permissions.gate import PermissionGate
from jumar.permissions.rules import Rules
from jumar.util.network import HostGate

Opener = Callable[[SandboxConfig, HostGate], Awaitable[Workspace]]


class ExecutionEnvironment:
    """Open it with `enter` before anything else."""

    gate_options: GateOptions

    def __init__(
        self, confinement: SandboxConfig, opener: Opener, approvals: Approvals, log: EventLog
    ) -> None:
        self.confinement = confinement
        self.watcher: ChangeGuard | None = None
        self._opener, self._approvals, self._log = opener, approvals, log
        self._workspaces: dict[bool, Workspace] = {}
        self._gates: dict[bool, PermissionGate] = {}
        self._opening = asyncio.Lock()

    @property
    def root(self) -> Path:
        return self.confinement.policy.root

    @property
    def workspace(self) -> Workspace:
        return self._workspaces[False]

    async def enter(self, *, read_only: bool = False) -> Workspace:
        async with self._opening:
            if read_only not in self._workspaces:
                self._workspaces[read_only] = await self._opener(
                    self.confinement.read_only() if read_only else self.confinement,
                    lambda host, port: self._gates[read_only].host_for_command(host, port),
                )
        return self._workspaces[read_only]

    def gate(self, mode: str, *, read_only: bool = False) -> PermissionGate:
        if read_only not in self._gates or self._gates[read_only].mode != mode:
            self._gates[read_only] = self.gate_for(self.confinement.rules, mode, self._workspaces[read_only])
        return self._gates[read_only]

    def gate_for(
        self, rules: Rules, mode: str, workspace: Workspace, *, unasked: bool = True
    ) -> PermissionGate:
        """Without `unasked`, the settings do not let a sandboxed command through."""
        allowed = unasked and self.gate_options.auto_allow_sandboxed
        options = replace(self.gate_options, mode=mode, auto_allow_sandboxed=allowed)
        return PermissionGate(rules, self._approvals, self._log, workspace, options)

    async def aclose(self) -> None:
        while self._workspaces:
            await self._workspaces.popitem()[1].aclose()
