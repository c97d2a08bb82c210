"""Where agents' tool calls run."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from jumar.bootstrap.sandbox_config import SandboxConfig
from jumar.core.log import EventLog
from jumar.core.protocols.workspace import Workspace
from jumar.permissions.approvals import Approvals
from jumar.permissions.decision import GateOptions
from jumar.permissions.gate import PermissionGate
from jumar.permissions.rules import PermissionRules
from jumar.util.network import HostGate

OpenWorkspace = Callable[[SandboxConfig, HostGate], Awaitable[Workspace]]


class ExecutionEnvironment:
    """A directory that agents work in: its sandbox, a read-only one, and a permission gate for each.

    Each sandbox starts at the first `open` that asks for it.
    """

    def __init__(
        self,
        config: SandboxConfig,
        gate_options: GateOptions,
        open_workspace: OpenWorkspace,
        approvals: Approvals,
        log: EventLog,
    ) -> None:
        self.config = config
        self.gate_options = gate_options
        self._open_workspace = open_workspace
        self._approvals = approvals
        self._log = log
        # Both are keyed by `read_only`.
        self._workspaces: dict[bool, Workspace] = {}
        self._gates: dict[bool, PermissionGate] = {}
        self._opening = asyncio.Lock()

    @property
    def root(self) -> Path:
        return self.config.policy.root

    @property
    def workspace(self) -> Workspace:
        """The writable workspace, once it is open."""
        return self._workspaces[False]

    def for_copy(self, root: Path) -> "ExecutionEnvironment":
        """An environment with the same rules, in which only the copy at `root` is writable."""
        options = replace(self.gate_options, directories=(), shell_cwd=lambda: root)
        config = self.config.for_copy(root)
        return ExecutionEnvironment(config, options, self._open_workspace, self._approvals, self._log)

    async def open(self, *, read_only: bool = False) -> Workspace:
        async with self._opening:
            if read_only not in self._workspaces:
                self._workspaces[read_only] = await self._open_workspace(
                    self.config.read_only() if read_only else self.config,
                    lambda host, port: self._gates[read_only].host_for_command(host, port),
                )
        return self._workspaces[read_only]

    def gate(self, mode: str, *, read_only: bool = False) -> PermissionGate:
        """The gate of an open workspace. It also decides which hosts that workspace's commands may reach."""
        if read_only not in self._gates or self._gates[read_only].mode != mode:
            self._gates[read_only] = self.make_gate(self.config.rules, mode, self._workspaces[read_only])
        return self._gates[read_only]

    def make_gate(
        self, rules: PermissionRules, mode: str, workspace: Workspace, *, auto_allow: bool = True
    ) -> PermissionGate:
        """A gate with its own rules. Without `auto_allow`, being sandboxed does not let a command through."""
        auto_allow = auto_allow and self.gate_options.auto_allow_sandboxed
        options = replace(self.gate_options, mode=mode, auto_allow_sandboxed=auto_allow)
        return PermissionGate(rules, self._approvals, self._log, workspace, options)

    async def aclose(self) -> None:
        while self._workspaces:
            await self._workspaces.popitem()[1].aclose()
