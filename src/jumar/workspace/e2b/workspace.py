"""A workspace whose files stay here, as the source of truth, and whose commands run in an E2B VM."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from jumar.core.protocols.workspace import Process, Sink, Workspace
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import ToolError, UsageError
from jumar.util.patterns import PathPatterns
from jumar.workspace.e2b.folder import SyncedFolder
from jumar.workspace.e2b.process import RemoteProcess, patience
from jumar.workspace.e2b.remote import Remote
from jumar.workspace.e2b.vm import VMLost, connection
from jumar.workspace.environment import command_environment, without_provider_keys


async def open_e2b(
    local: Workspace,
    environ: Mapping[str, str],
    show: Emit,
    *,
    template: str | None = None,
    env: Mapping[str, str] = {},
) -> Workspace:
    """Start a VM with a copy of `local`, which is closed with it, or at once if this fails."""
    try:
        remote = Remote(connection(environ), template, show)
    except UsageError:
        await local.aclose()
        raise
    remote.folders.append(SyncedFolder(local.root, local))
    workspace = E2BWorkspace(local, remote, env, show)
    try:
        await remote.boot(lambda _: None)
    except BaseException as error:
        await workspace.aclose()
        if isinstance(error, VMLost):
            raise UsageError(f"The E2B VM failed while starting ({error.cause}). Try again.") from None
        if isinstance(error, ToolError):
            raise UsageError(str(error)) from None
        raise
    if (local.root / ".git").is_file():
        show(
            WarningMessage(
                "This worktree's repository is outside the workspace, so git will not work in the VM."
            )
        )
    return workspace


class E2BWorkspace:
    sandbox = "e2b"
    exposed: Sequence[Path] = ()
    refused_hosts: Sequence[str] = ()

    def __init__(
        self,
        local: Workspace,
        remote: Remote,
        env: Mapping[str, str],
        show: Emit,
        writable: Path | None = None,
    ) -> None:
        """With `writable`, this is a view made by `fresh`, and the VM is not its own."""
        self._local, self._remote, self._env, self._show = local, remote, env, show
        self.root, self.scratch = local.root, local.scratch
        self._writable = writable
        self._synced_scratch = SyncedFolder(local.scratch, local)
        remote.folders.append(self._synced_scratch)
        if writable:
            remote.unsynced.append(writable)
        self._processes: set[RemoteProcess] = set()
        self._remarks: list[str] = []
        self._closed = False

    @property
    def environment(self) -> Mapping[str, str]:
        return {
            **command_environment(self._remote.vm.environment, self.root),
            **without_provider_keys(self._env),
        }

    @property
    def busy(self) -> bool:
        return self._local.busy or any(process.alive for process in self._processes)

    def resolve(self, path: str) -> Path:
        return self._local.resolve(path)

    def can_read(self, path: Path) -> bool:
        return self._local.can_read(path)

    def check_write(self, path: Path) -> None:
        self._local.check_write(path)

    def stat(self, path: Path) -> os.stat_result:
        return self._local.stat(path)

    def open(self, path: Path) -> BinaryIO:
        return self._local.open(path)

    def write(self, path: Path, data: bytes) -> None:
        self._local.write(path, data)

    def which(self, program: str) -> str | None:
        return self._local.which(program)

    async def spawn(self, argv: Sequence[str], sink: Sink, *, errors: Sink | None = None) -> Process:
        return await self._local.spawn(argv, sink, errors=errors)

    async def shell(
        self,
        script: str,
        sink: Sink,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        unconfined: bool = False,
    ) -> Process:
        if unconfined:
            return await self._local.shell(script, sink, cwd=cwd, env=env, unconfined=True)
        if "\0" in script:
            raise ToolError("A command cannot hold a NUL character.")
        try:
            vm = await self._remote.prepare(self._remarks.append)
        except VMLost:
            self._remote.loss_told = True
            raise
        cwd = cwd or self.root
        request = {
            "script": script.encode(errors="replace").decode(),
            # A folder that exists only here, as after a change of VM, must not block every command.
            "folders": [str(cwd), str(self.root)] if os.path.isdir(cwd) else [str(cwd)],
            "env": {**self.environment, **(env or {})},
        }
        process = RemoteProcess(self._remote, vm, request, cwd, sink, self._remarks.append)
        self._processes.add(process)
        process.task.add_done_callback(lambda _: self._processes.discard(process))
        try:
            await process.started.wait()
        except asyncio.CancelledError:
            process.ask_to_stop()
            raise
        if vm.loss:
            await process.wait()
        return process

    def remarks(self, output: str, *, failed: bool) -> list[str]:
        # The output is the VM's, so it says nothing of what the local sandbox blocked.
        told = [*dict.fromkeys(self._remarks), *self._local.remarks("", failed=False)]
        self._remarks.clear()
        return told

    async def fresh(self, writable: Path, protected: PathPatterns | None = None) -> "E2BWorkspace":
        """The root has one copy in the VM, so what comes back from it obeys the session's own patterns."""
        local = await self._local.fresh(writable, protected)
        return E2BWorkspace(local, self._remote, self._env, self._show, writable)

    async def stop(self) -> None:
        for process in self._processes:
            process.ask_to_stop()
        await self._local.stop()
        if self._processes:
            await asyncio.wait([process.task for process in self._processes], timeout=patience())

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            await self.stop()
        finally:
            if self._processes and not self._writable:
                self._show(
                    WarningMessage("The VM was closed before the last changes of its commands came back.")
                )
            for remark in dict.fromkeys(self._remarks):
                self._show(WarningMessage(remark))
            try:
                if self._writable:
                    self._remote.forget(self._synced_scratch, self._writable)
                else:
                    await self._remote.aclose()
            finally:
                await self._local.aclose()
