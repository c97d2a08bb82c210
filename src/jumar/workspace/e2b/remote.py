"""The session's VM, kept in step with the local folders, and replaced when it is lost."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.util.errors import ToolError, UsageError
from jumar.util.text import join_truncated, printable
from jumar.util.threads import in_thread
from jumar.workspace.e2b.folder import Outcome, SyncedFolder
from jumar.workspace.e2b.guest import batches
from jumar.workspace.e2b.guest.batches import Change
from jumar.workspace.e2b.guest.tree import TooManyFiles
from jumar.workspace.e2b.vm import LIFETIME_SECONDS, VM, VMLost, create_vm

T = TypeVar("T")
Remark = Callable[[str], None]


class Remote:
    """Syncs take turns, and each runs to its end even if its caller is cancelled."""

    vm: VM

    def __init__(self, options: Mapping[str, Any], template: str | None, show: Emit) -> None:
        self._options, self._template, self._show = options, template, show
        self.folders: list[SyncedFolder] = []
        self.unsynced: list[Path] = []
        """Folders that only have to exist in the VM."""
        self.commands = 0
        """How many may have changes that are not back yet."""
        self.loss_told = False
        self._made: set[Path] = set()
        self._first = True
        self._closed = False
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def boot(self, remark: Remark) -> None:
        self._show(Working("Starting an E2B VM"))
        self.vm = await create_vm(self._options, self._template)
        self._made, self._first, self.loss_told = set(), True, False
        for folder in self.folders:
            folder.start_over()
        try:
            await self.vm.set_up()
        except VMLost as loss:
            raise UsageError(
                f"The E2B VM could not be set up ({loss.cause}). Its template needs bash and Python 3.10 "
                "or newer as python3."
            ) from None
        await self._push(remark)

    def detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run work that only closing may cancel."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def prepare(self, remark: Remark) -> VM:
        """Bring the VM up to date for a command."""
        if self._closed:
            raise ToolError("The workspace is closed.")
        return await asyncio.shield(self.detach(self._prepare(remark)))

    async def collect(self, vm: VM, remark: Remark) -> None:
        async with self._turn:
            if vm.loss:
                raise VMLost(vm.loss.cause)
            if await self._pull(remark):
                await self._push(remark)

    def forget(self, scratch: SyncedFolder, unsynced: Path) -> None:
        self.folders.remove(scratch)
        self.unsynced.remove(unsynced)
        self._made -= {scratch.root, unsynced}

    async def aclose(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        try:
            if hasattr(self, "vm") and not await self.vm.destroy():
                minutes = LIFETIME_SECONDS // 60
                self._show(
                    WarningMessage(f"E2B did not confirm the VM's end. It expires within {minutes} minutes.")
                )
        finally:
            if self._tasks:  # one of them may be destroying a VM that it was starting
                await asyncio.wait(self._tasks, timeout=7)

    async def _prepare(self, remark: Remark) -> VM:
        async with self._turn:
            if self.vm.loss and not self.loss_told:
                raise VMLost(self.vm.loss.cause)
            if self.vm.loss:
                await self._replace(remark)
                return self.vm
            if self.commands:  # or a local edit would silently replace what a job wrote
                await self._pull(remark)
            await self._push(remark)
            return self.vm

    async def _replace(self, remark: Remark) -> None:
        await self.vm.destroy()
        try:
            await self.boot(remark)
        except UsageError as error:
            self.loss_told = True
            raise ToolError(str(error)) from None
        news = "A new E2B VM was started from the local files. Jobs and installed packages are gone."
        self._show(WarningMessage(news))
        remark(news)

    async def _push(self, remark: Remark) -> None:
        folders, large = list(self.folders), list[str]()
        await self._make_folders([folder.root for folder in folders])

        def outgoing() -> Iterator[Change]:
            for folder in folders:
                for change in folder.outgoing():
                    if change.kind == batches.LARGE:
                        large.append(change.name)
                    yield change

        packed, count = batches.pack(outgoing()), 0
        try:
            while batch := await in_thread(lambda: next(packed, None)):
                await self.vm.upload(f"in-{count}", batch)
                count += 1
        except TooManyFiles as error:
            self.vm.lose(str(error))
            self.loss_told = True
            raise ToolError(f"{error}, too many to sync with a VM. Start in a smaller folder.") from None
        if count and (failed := await self._call(folders, count)):
            remark(f"These could not be updated in the VM: {printable(join_truncated(failed))}.")
        if large:
            news = (
                f"Not sent to the VM, being over {batches.MAX_FILE_BYTES >> 20} MiB each or "
                f"{batches.MAX_SYNC_BYTES >> 20} MiB together: {printable(join_truncated(large))}."
            )
            self._show(WarningMessage(news))
            remark(news)

    async def _make_folders(self, roots: list[Path]) -> None:
        if missing := [path for path in (*roots, *self.unsynced) if path not in self._made]:
            # What an earlier user left in an unsynced folder, such as stale bytecode, must not count.
            apart = [
                path
                for path in missing
                if not any(path.is_relative_to(root) or root.is_relative_to(path) for root in roots)
            ]
            await self.vm.make_folders(missing, empty=apart)
            self._made.update(missing)

    async def _pull(self, remark: Remark) -> bool:
        """Whether the VM has something to take back."""
        folders = {str(folder.root): folder for folder in self.folders if folder.root in self._made}
        outcomes: dict[Outcome, list[str]] = {}
        room, entries = batches.MAX_SYNC_BYTES * len(folders), 2 * batches.MAX_ENTRIES * len(folders)

        def land(packed: bytes) -> None:
            nonlocal room, entries
            changes = batches.unpack(packed)
            room -= sum(len(change.data) for change in changes)
            entries -= len(changes)
            if room < 0 or entries < 0 or not changes:
                raise ValueError("more than a sync may hold")
            if any(change.root not in folders for change in changes):
                raise ValueError("a change outside the workspace")
            for change in changes:
                if self._closed:
                    return
                if folders[change.root] in self.folders and (why := folders[change.root].land(change)):
                    outcomes.setdefault(why[0], []).append(why[1])

        try:
            for number, _ in enumerate(await self._call(list(folders.values()), 0)):
                packed = await self.vm.download(f"out-{number}", batches.MAX_BATCH_BYTES)
                with self._distrust():
                    await in_thread(partial(land, packed))
        finally:
            for outcome, names in outcomes.items():
                remark(news := f"{outcome.value}: {printable(join_truncated(names))}.")
                if outcome in (Outcome.CONFLICT, Outcome.FAILED):
                    self._show(WarningMessage(news))
        return bool(outcomes)

    @contextlib.contextmanager
    def _distrust(self) -> Iterator[None]:
        with self.vm.guarded():
            try:
                yield
            except ValueError as error:
                raise ValueError(f"it was destroyed for sending {error}") from None

    async def _call(self, folders: list[SyncedFolder], count: int) -> list[str]:
        """Have the VM take in so many uploaded batches or, with none, pack its own changes."""
        first, self._first = self._first, False
        request = {"first": first, "batches": count, "roots": [str(folder.root) for folder in folders]}
        return await self.vm.call("mirror", request)
