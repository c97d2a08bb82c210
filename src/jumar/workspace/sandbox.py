"""Manages a sandbox's lifetime: starts it on demand, and restarts it when it no longer matches the policy."""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.types.progress import WarningMessage
from jumar.util.text import join_truncated
from jumar.workspace.backends.base import SandboxBackend
from jumar.workspace.git_layout import CONFIG_ADVICE, is_git_config
from jumar.workspace.network.gateway import SandboxNetwork
from jumar.workspace.policy import PathAccess, SandboxPolicy
from jumar.workspace.processes import SupervisorClient
from jumar.workspace.readonly_restore import ReadOnlyGuard
from jumar.workspace.setup import WorkspaceSetup, command_limits

# The search for new matches of deny rules may take this fraction of the time, however large the tree.
_SEARCH_FRACTION = 0.05


class _Unenforced(Struct, frozen=True):
    """The read-only and hidden paths that the running sandbox does not enforce."""

    identities: dict[Path, tuple[int, int] | None]
    enforceable: set[Path]
    """A restart would enforce these."""
    readable: list[Path]
    to_guard: list[str]


class ManagedSandbox:
    """Owns one backend's supervisor process, network and read-only guard."""

    def __init__(
        self,
        policy: SandboxPolicy,
        backend: type[SandboxBackend],
        scratch: Path,
        setup: WorkspaceSetup,
        environ: Mapping[str, str],
    ) -> None:
        self._policy = policy
        self._scratch = scratch
        self._setup = setup
        self._environ = environ
        self._confined = backend is not SandboxBackend
        self._deny_matches: dict[Path, PathAccess] = {}
        self._next_search = 0.0
        self._match_deny_rules()
        self.backend = backend(self._expanded_policy(), scratch)
        self._supervisor: SupervisorClient | None = None
        self._network: SandboxNetwork | None = None
        self._starting = asyncio.Lock()
        self._enforced: dict[Path, tuple[int, int] | None] = {}
        self._unenforced: _Unenforced | None = None
        self._guard = ReadOnlyGuard(setup.backup_dir)
        self._notices: list[str] = []
        self.refused_hosts: list[str] = []

    @property
    def busy(self) -> bool:
        return self._supervisor is not None and self._supervisor.busy

    @property
    def environment(self) -> Mapping[str, str]:
        return self._network.environment if self._network else {}

    @property
    def exposed(self) -> list[Path]:
        # An idle sandbox that is out of date is restarted before its next command.
        unenforced = self._find_unenforced()
        return [path for path in unenforced.readable if self.busy or path not in unenforced.enforceable]

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices + (self._network.take_refusals() if self._network else [])

    async def ready(self) -> SupervisorClient:
        """Start or restart the sandbox if needed, and return its supervisor. Call before each command."""
        async with self._starting:
            if self.busy:
                self._revert_changes()
            unenforced = self._find_unenforced()
            is_outdated = unenforced.enforceable and not self.busy
            if self._supervisor is None or not self._supervisor.alive or is_outdated:
                await self._start()
                unenforced = self._find_unenforced()
            assert self._supervisor
            self._guard.record(unenforced.to_guard)
            return self._supervisor

    async def stop(self) -> None:
        supervisor, self._supervisor = self._supervisor, None
        network, self._network = self._network, None
        try:
            if supervisor:
                await supervisor.aclose()
        finally:
            if network:
                await network.aclose()

    async def _start(self) -> None:
        await self.stop()
        policy = self._expanded_policy()
        try:
            if self._confined and (self._setup.gate or self._setup.published_ports or policy.host_ports):
                self._network = SandboxNetwork(self._setup, self._environ, self.refused_hosts)
            if self._network and not self.backend.own_network:
                policy = replace(policy, host_ports=policy.host_ports + self._network.open_on_host())
            self.backend = type(self.backend)(policy, self._scratch)
            enforced = filter(self.backend.enforces, self._restrictions())
            self._enforced = {path: _identity(path) for path in enforced}
            self._unenforced = None
            argv_prefix = self.backend.argv_prefix()
            self._supervisor = SupervisorClient(argv_prefix, command_limits(self._setup), self._after_command)
            await self._supervisor.ready()
            if self._network and self.backend.own_network:
                self._network.open_inside(self._supervisor, policy.host_ports)
        except BaseException:
            await self.stop()
            raise

    def _find_unenforced(self) -> _Unenforced:
        """Check on every call, since a mount is lost when an editor or git replaces the file under it."""
        restrictions = self._restrictions()
        identities = {path: _identity(path) for path in restrictions}
        if self._unenforced is None or self._unenforced.identities != identities:
            changed = [path for path, now in identities.items() if self._enforced.get(path, ()) != now]
            hidden = (path for path in changed if restrictions[path] is PathAccess.HIDDEN)
            readable = [path for path in hidden if identities[path]]
            hidden_dirs = set(filter(os.path.isdir, readable))
            writable = filter(self._policy.writable_around, changed)
            to_guard = [str(path) for path in writable if path not in hidden_dirs]
            enforceable = set(filter(self.backend.enforces, changed))
            self._unenforced = _Unenforced(identities, enforceable, readable, to_guard)
        return self._unenforced

    def _after_command(self, notice: str | None) -> None:
        if notice:
            self._notices.append(notice)
        self._revert_changes()

    def _revert_changes(self) -> None:
        if reverted := self._guard.revert_changes():
            notice = f"Read-only paths were changed, and have been put back: {join_truncated(reverted)}."
            self._notices.append(notice)
            if self._setup.emit:
                self._setup.emit(WarningMessage(f"{notice} What was undone is in {self._setup.backup_dir}."))
            if any(is_git_config(Path(path)) for path in reverted):
                self._notices.append(CONFIG_ADVICE)

    def _restrictions(self) -> dict[Path, PathAccess]:
        if not self._confined:
            return {}
        self._match_deny_rules()
        rules = self._expanded_policy().rules
        return {path: access for path, access in rules.items() if access is not PathAccess.WRITE}

    def _expanded_policy(self) -> SandboxPolicy:
        return replace(self._policy, rules={**self._policy.rules, **self._deny_matches})

    def _match_deny_rules(self) -> None:
        started = time.monotonic()
        if self._confined and started >= self._next_search:
            self._deny_matches = self._policy.deny_rule_matches()
            self._next_search = started + (time.monotonic() - started) / _SEARCH_FRACTION


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
