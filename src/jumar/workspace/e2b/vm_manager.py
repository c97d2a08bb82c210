"""Keeps the session's VM in sync with the local directories, and replaces it when it is lost."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.util.errors import ToolError, UsageError
from jumar.util.text import join_truncated, printable
from jumar.util.threads import in_thread
from jumar.workspace.e2b.guest import batches
from jumar.workspace.e2b.guest.batches import SyncChange
from jumar.workspace.e2b.guest.tree import MAX_SYNC_BYTES, TooManyFiles
from jumar.workspace.e2b.synced_directory import SyncedDirectory, SyncProblem
from jumar.workspace.e2b.vm import LIFETIME_SECONDS, VM, VMLost, create_vm

T = TypeVar("T")
Notify = Callable[[str], None]


class VMManager:
    """Owns the VM. Syncs run one at a time, and each completes even if its caller is cancelled."""

    vm: VM

    def __init__(self, options: Mapping[str, Any], template: str | None, emit: Emit) -> None:
        self._options, self._template, self._emit = options, template, emit
        self.directories: list[SyncedDirectory] = []
        self.unsynced: list[Path] = []
        """Directories that only have to exist in the VM."""
        self.commands = 0
        """How many commands may have changes that are not synced back yet."""
        self.loss_reported = False
        self._created: set[Path] = set()
        self._first = True
        self._closed = False
        self._sync_lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def boot(self, notify: Notify) -> None:
        self._emit(Working("Starting an E2B VM"))
        self.vm = await create_vm(self._options, self._template)
        self._created = set()
        self._first = True
        self.loss_reported = False
        for directory in self.directories:
            directory.reset()
        try:
            await self.vm.set_up()
        except VMLost as loss:
            raise UsageError(
                f"The E2B VM could not be set up ({loss.cause}). Its template needs bash and Python 3.10 "
                "or newer as python3."
            ) from None
        await self._push(notify)

    def detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Start a task that only `aclose` cancels."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def prepare(self, notify: Notify) -> VM:
        """Bring the VM up to date for a command."""
        if self._closed:
            raise ToolError("The workspace is closed.")
        return await asyncio.shield(self.detach(self._prepare(notify)))

    async def collect(self, vm: VM, notify: Notify) -> None:
        """Fetch the VM's changes, and undo in the VM those that were not accepted."""
        async with self._sync_lock:
            if vm.loss:
                raise VMLost(vm.loss.cause)
            if await self._pull(notify):
                await self._push(notify)

    def forget(self, scratch: SyncedDirectory, unsynced: Path) -> None:
        self.directories.remove(scratch)
        self.unsynced.remove(unsynced)
        self._created -= {scratch.root, unsynced}

    async def aclose(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        try:
            if hasattr(self, "vm") and not await self.vm.destroy():
                minutes = LIFETIME_SECONDS // 60
                text = f"E2B did not confirm the VM's end. It expires within {minutes} minutes."
                self._emit(WarningMessage(text))
        finally:
            if self._tasks:  # one of them may be destroying a VM that it was starting
                await asyncio.wait(self._tasks, timeout=7)

    async def _prepare(self, notify: Notify) -> VM:
        async with self._sync_lock:
            if self.vm.loss and not self.loss_reported:
                raise VMLost(self.vm.loss.cause)
            if self.vm.loss:
                await self._replace(notify)
                return self.vm
            if self.commands:  # or a local edit would silently replace what a job wrote
                await self._pull(notify)
            await self._push(notify)
            return self.vm

    async def _replace(self, notify: Notify) -> None:
        await self.vm.destroy()
        try:
            await self.boot(notify)
        except UsageError as error:
            self.loss_reported = True
            raise ToolError(str(error)) from None
        text = "A new E2B VM was started from the local files. Jobs and installed packages are gone."
        self._emit(WarningMessage(text))
        notify(text)

    async def _push(self, notify: Notify) -> None:
        directories = list(self.directories)
        large: list[str] = []
        roots = [directory.root for directory in directories]
        await self._make_dirs(roots)

        def outgoing() -> Iterator[SyncChange]:
            for directory in directories:
                for change in directory.outgoing():
                    if change.kind == batches.LARGE:
                        large.append(change.name)
                    yield change

        packed = batches.pack(outgoing())
        count = 0
        try:
            while batch := await in_thread(lambda: next(packed, None)):
                await self.vm.upload(f"in-{count}", batch)
                count += 1
        except TooManyFiles as error:
            self.vm.mark_lost(str(error))
            self.loss_reported = True
            raise ToolError(f"{error}, too many to sync with a VM. Start in a smaller directory.") from None
        failed = await self._call(roots, count) if count else []
        if failed:
            notify(f"These could not be updated in the VM: {printable(join_truncated(failed))}.")
        if large:
            text = (
                f"Not sent to the VM, being over {batches.MAX_FILE_BYTES >> 20} MiB each or "
                f"{MAX_SYNC_BYTES >> 20} MiB together: {printable(join_truncated(large))}."
            )
            self._emit(WarningMessage(text))
            notify(text)

    async def _make_dirs(self, roots: list[Path]) -> None:
        if missing := [path for path in (*roots, *self.unsynced) if path not in self._created]:
            # What an earlier user left in an unsynced directory, such as stale bytecode, must not count.
            to_empty = [path for path in missing if not any(_overlaps(path, root) for root in roots)]
            await self.vm.make_dirs(missing, empty=to_empty)
            self._created.update(missing)

    async def _pull(self, notify: Notify) -> bool:
        """Apply the VM's changes locally. Returns whether any was not accepted."""
        directories = {str(each.root): each for each in self.directories if each.root in self._created}
        problems: dict[SyncProblem, list[str]] = {}
        bytes_left = MAX_SYNC_BYTES * len(directories)
        entries_left = 2 * batches.MAX_ENTRIES * len(directories)

        def apply_batch(packed: bytes) -> None:
            nonlocal bytes_left, entries_left
            changes = batches.unpack(packed)
            bytes_left -= sum(len(change.data) for change in changes)
            entries_left -= len(changes)
            if bytes_left < 0 or entries_left < 0 or not changes:
                raise ValueError("more than a sync may hold")
            if any(change.root not in directories for change in changes):
                raise ValueError("a change outside the workspace")
            for change in changes:
                if self._closed:
                    return
                directory = directories[change.root]
                if directory not in self.directories:
                    continue
                if rejection := directory.apply(change):
                    problem, name = rejection
                    problems.setdefault(problem, []).append(name)

        try:
            for number, _ in enumerate(await self._call(directories, 0)):
                packed = await self.vm.download(f"out-{number}", batches.MAX_BATCH_BYTES)
                with self.vm.guarded():
                    try:
                        await in_thread(partial(apply_batch, packed))
                    except ValueError as error:
                        raise ValueError(f"it was destroyed for sending {error}") from None
        finally:
            for problem, names in problems.items():
                text = f"{problem.value}: {printable(join_truncated(names))}."
                notify(text)
                if problem in (SyncProblem.CONFLICT, SyncProblem.FAILED):
                    self._emit(WarningMessage(text))
        return bool(problems)

    async def _call(self, roots: Iterable[str | Path], count: int) -> list[str]:
        """Have the VM apply `count` uploaded batches or, if that is 0, pack its own changes."""
        first, self._first = self._first, False
        return await self.vm.call("sync", {"first": first, "batches": count, "roots": list(map(str, roots))})


def _overlaps(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
