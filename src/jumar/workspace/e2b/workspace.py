"""A workspace whose local files are the source of truth, and whose commands run in an E2B VM."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumar.core.protocols.workspace import OutputSink, SandboxProcess, Workspace
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import ToolError, UsageError
from jumar.util.patterns import PathPatterns
from jumar.workspace.e2b.process import RemoteProcess, sync_timeout
from jumar.workspace.e2b.synced_directory import SyncedDirectory
from jumar.workspace.e2b.vm import VMLost, sdk_options
from jumar.workspace.e2b.vm_manager import VMManager
from jumar.workspace.environment import command_environment, without_provider_keys


async def open_e2b(
    local: Workspace,
    environ: Mapping[str, str],
    emit: Emit,
    *,
    template: str | None = None,
    env: Mapping[str, str] = {},
) -> Workspace:
    """Start a VM with a copy of `local`, which is closed with it, or at once if this fails."""
    try:
        manager = VMManager(sdk_options(environ), template, emit)
    except UsageError:
        await local.aclose()
        raise
    manager.directories.append(SyncedDirectory(local.root, local))
    workspace = E2BWorkspace(local, manager, env, emit)
    try:
        await manager.boot(lambda _: None)
    except BaseException as error:
        await workspace.aclose()
        if isinstance(error, VMLost):
            raise UsageError(f"The E2B VM failed while starting ({error.cause}). Try again.") from None
        if isinstance(error, ToolError):
            raise UsageError(str(error)) from None
        raise
    if (local.root / ".git").is_file():
        emit(
            WarningMessage(
                "This worktree's repository is outside the workspace, so git will not work in the VM."
            )
        )
    return workspace


class E2BWorkspace:
    """The `Workspace` that runs sandboxed commands in the VM, and leaves the rest to `local`."""

    sandbox = "e2b"
    exposed: Sequence[Path] = ()
    refused_hosts: Sequence[str] = ()

    def __init__(
        self,
        local: Workspace,
        manager: VMManager,
        env: Mapping[str, str],
        emit: Emit,
        writable: Path | None = None,
    ) -> None:
        """With `writable`, this is a view of another workspace, which owns the VM."""
        self._local, self._manager, self._env, self._emit = local, manager, env, emit
        self.root, self.scratch = local.root, local.scratch
        # Files, and programs that only read them, are handled locally.
        self.resolve = local.resolve
        self.can_read = local.can_read
        self.check_write = local.check_write
        self.stat = local.stat
        self.open = local.open
        self.write = local.write
        self.which = local.which
        self.spawn = local.spawn
        self._writable = writable
        self._synced_scratch = SyncedDirectory(local.scratch, local)
        manager.directories.append(self._synced_scratch)
        if writable:
            manager.unsynced.append(writable)
        self._processes: set[RemoteProcess] = set()
        self._notices: list[str] = []
        self._closed = False

    @property
    def environment(self) -> Mapping[str, str]:
        return {
            **command_environment(self._manager.vm.environment, self.root),
            **without_provider_keys(self._env),
        }

    @property
    def busy(self) -> bool:
        return self._local.busy or any(process.alive for process in self._processes)

    async def shell(
        self,
        script: str,
        sink: OutputSink,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        unconfined: bool = False,
    ) -> SandboxProcess:
        if unconfined:
            return await self._local.shell(script, sink, cwd=cwd, env=env, unconfined=True)
        if "\0" in script:
            raise ToolError("A command cannot hold a NUL character.")
        try:
            vm = await self._manager.prepare(self._notices.append)
        except VMLost:
            self._manager.loss_reported = True
            raise
        cwd = cwd or self.root
        request = {
            "script": script.encode(errors="replace").decode(),
            # A directory that exists only here, as after a change of VM, must not block every command.
            "folders": [str(cwd), str(self.root)] if os.path.isdir(cwd) else [str(cwd)],
            "env": {**self.environment, **(env or {})},
        }
        process = RemoteProcess(self._manager, vm, request, cwd, sink, self._notices.append)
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

    def take_notices(self, output: str, *, failed: bool) -> list[str]:
        # The output is the VM's, so it says nothing of what the local sandbox blocked.
        notices = [*dict.fromkeys(self._notices), *self._local.take_notices("", failed=False)]
        self._notices.clear()
        return notices

    async def isolated_view(self, writable: Path, protected: PathPatterns | None = None) -> "E2BWorkspace":
        """Return a view. The VM has one copy of the root, so the session's patterns apply to its changes."""
        local = await self._local.isolated_view(writable, protected)
        return E2BWorkspace(local, self._manager, self._env, self._emit, writable)

    async def stop(self) -> None:
        for process in self._processes:
            process.ask_to_stop()
        await self._local.stop()
        if self._processes:
            await asyncio.wait([process.task for process in self._processes], timeout=sync_timeout())

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            await self.stop()
        finally:
            if self._processes and not self._writable:
                self._emit(
                    WarningMessage("The VM was closed before the last changes of its commands came back.")
                )
            for notice in dict.fromkeys(self._notices):
                self._emit(WarningMessage(notice))
            try:
                if self._writable:
                    self._manager.forget(self._synced_scratch, self._writable)
                else:
                    await self._manager.aclose()
            finally:
                await self._local.aclose()
