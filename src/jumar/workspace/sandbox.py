"""A session's sandbox through time: started on demand, and kept true to the policy."""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.types.progress import WarningMessage
from jumar.util.text import join_truncated
from jumar.workspace.backends.base import Backend
from jumar.workspace.git_layout import CONFIG_ADVICE, is_git_config
from jumar.workspace.limits import limits
from jumar.workspace.network.gateway import SandboxNetwork
from jumar.workspace.policy import PathAccess, Policy
from jumar.workspace.processes import Supervisor
from jumar.workspace.readonly_restore import HeldPaths
from jumar.workspace.setup import WorkspaceSetup

# Looking for new matches of deny rules may take this share of the time, however large the tree.
_SEARCH_SHARE = 0.05


class _Survey(Struct, frozen=True):
    """The read-only and hidden paths that the running sandbox does not shield."""

    identities: dict[Path, tuple[int, int] | None]
    shieldable: set[Path]
    """A new start would shield these."""
    unhidden: list[Path]
    to_hold: list[str]


class Sandbox:
    def __init__(
        self,
        policy: Policy,
        backend: type[Backend],
        scratch: Path,
        setup: WorkspaceSetup,
        environ: Mapping[str, str],
    ) -> None:
        self._policy = policy
        self._scratch = scratch
        self._setup = setup
        self._environ = environ
        self._confined = backend is not Backend
        self._matches: dict[Path, PathAccess] = {}
        self._next_search = 0.0
        self._search()
        self.backend = backend(self._concrete(), scratch)
        self._supervisor: Supervisor | None = None
        self._doors: SandboxNetwork | None = None
        self._starting = asyncio.Lock()
        self._shielded: dict[Path, tuple[int, int] | None] = {}
        self._surveyed: _Survey | None = None
        self._held = HeldPaths(setup.displaced)
        self._remarks: list[str] = []
        self.refused_hosts: list[str] = []

    @property
    def busy(self) -> bool:
        return self._supervisor is not None and self._supervisor.busy

    @property
    def environment(self) -> Mapping[str, str]:
        return self._doors.environment if self._doors else {}

    @property
    def exposed(self) -> list[Path]:
        # An idle sandbox that is out of date is started anew before its next command.
        survey = self._survey()
        return [path for path in survey.unhidden if self.busy or path not in survey.shieldable]

    def take_remarks(self) -> list[str]:
        remarks, self._remarks = self._remarks, []
        return remarks + (self._doors.take_refusals() if self._doors else [])

    async def ready(self) -> Supervisor:
        """Call before each command."""
        async with self._starting:
            if self.busy:
                self._enforce()
            survey = self._survey()
            if (
                self._supervisor is None
                or not self._supervisor.alive
                or (survey.shieldable and not self.busy)
            ):
                await self._start()
                survey = self._survey()
            assert self._supervisor
            self._held.adopt(survey.to_hold)
            return self._supervisor

    async def stop(self) -> None:
        supervisor, doors, self._supervisor, self._doors = self._supervisor, self._doors, None, None
        try:
            if supervisor:
                await supervisor.aclose()
        finally:
            if doors:
                await doors.aclose()

    async def _start(self) -> None:
        await self.stop()
        policy = self._concrete()
        try:
            if self._confined and (self._setup.gate or self._setup.published_ports or policy.host_ports):
                self._doors = SandboxNetwork(self._setup, self._environ, self.refused_hosts)
            if self._doors and not self.backend.own_network:
                policy = replace(policy, host_ports=policy.host_ports + self._doors.open_on_host())
            self.backend = type(self.backend)(policy, self._scratch)
            self._shielded = {
                path: _identity(path) for path in self._restrictions() if self.backend.shields(path)
            }
            self._surveyed = None
            self._supervisor = Supervisor(self.backend.wrapper(), limits(self._setup), self._after_command)
            await self._supervisor.ready()
            if self._doors and self.backend.own_network:
                self._doors.open_inside(self._supervisor, policy.host_ports)
        except BaseException:
            await self.stop()
            raise

    def _survey(self) -> _Survey:
        """Looks each time, since a mount is lost when an editor, or git, replaces the file under it."""
        restrictions = self._restrictions()
        identities = {path: _identity(path) for path in restrictions}
        if self._surveyed is None or self._surveyed.identities != identities:
            loose = [path for path, now in identities.items() if self._shielded.get(path, ()) != now]
            unhidden = [
                path for path in loose if restrictions[path] is PathAccess.HIDDEN and identities[path]
            ]
            hidden_folders = set(filter(os.path.isdir, unhidden))
            to_hold = [
                str(path)
                for path in loose
                if self._policy.writable_around(path) and path not in hidden_folders
            ]
            self._surveyed = _Survey(identities, set(filter(self.backend.shields, loose)), unhidden, to_hold)
        return self._surveyed

    def _after_command(self, remark: str | None) -> None:
        if remark:
            self._remarks.append(remark)
        self._enforce()

    def _enforce(self) -> None:
        if undone := self._held.enforce():
            self._remarks.append(
                f"Read-only paths were changed, and have been put back: {join_truncated(undone)}."
            )
            if self._setup.show:
                self._setup.show(
                    WarningMessage(f"{self._remarks[-1]} What was undone is in {self._setup.displaced}.")
                )
            if any(is_git_config(Path(path)) for path in undone):
                self._remarks.append(CONFIG_ADVICE)

    def _restrictions(self) -> dict[Path, PathAccess]:
        if not self._confined:
            return {}
        self._search()
        rules = {**self._policy.rules, **self._matches}
        return {path: access for path, access in rules.items() if access is not PathAccess.WRITE}

    def _concrete(self) -> Policy:
        return replace(self._policy, rules={**self._policy.rules, **self._matches})

    def _search(self) -> None:
        if self._confined and (started := time.monotonic()) >= self._next_search:
            self._matches = self._policy.denied_now()
            self._next_search = started + (time.monotonic() - started) / _SEARCH_SHARE


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
