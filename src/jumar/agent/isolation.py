"""A helper's own copy of the workspace, and merging what it changed there."""

import asyncio
import contextlib
import shutil
import stat
from collections.abc import AsyncIterator
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.merge import merge_text
from jumar.config.home import make_private
from jumar.core.budget import LimitReached
from jumar.core.protocols.approval import Pause
from jumar.core.protocols.snapshots import Delta, FileState, Snapshot
from jumar.core.protocols.tool import Interrupted
from jumar.core.types.progress import WarningMessage
from jumar.storage.history import snapshot_store
from jumar.util.errors import ToolError
from jumar.util.files import write_whole
from jumar.util.text import join_truncated
from jumar.util.threads import in_thread

_NOT_LINKED = (".git", ".hg", ".svn", "__pycache__", "target", "build", "dist")


class Copy:
    def __init__(
        self,
        caller: AgentRunner,
        site: ExecutionEnvironment,
        tracker: FileTracker,
        base: Snapshot,
        lock: asyncio.Lock,
    ) -> None:
        self.site = site
        self._parts, self._tracker, self._base, self._lock = caller.parts, tracker, base, lock
        self._held = base

    async def hold(self) -> None:
        self._held = await self._tracker.take()

    async def put_back(self) -> str | None:
        deltas = self._held.deltas(await self._tracker.take())
        failed = self._tracker.restore({delta.path: delta.before for delta in deltas})
        if not (paths := [delta.path for delta in deltas if not delta.is_of_a_folder]):
            return None
        but = f" But for: {join_truncated(sorted(failed))}." if failed else ""
        return f"This agent may not change files. Put back: {join_truncated(paths)}.{but}"

    async def mark(self, helper: str) -> Snapshot:
        """The files as a helper in this copy first found them, be that in an earlier process."""
        now, note = await self._tracker.take(), self.site.root.with_name(f".{helper.rpartition('#')[2]}")
        if note.exists():
            earlier = json.decode(note.read_bytes(), type=list[Delta])
            return self._base.except_for({delta.path: delta.after for delta in earlier})
        write_whole(note, json.encode(self._base.deltas(now)))
        return now

    async def accept_since(self, mark: Snapshot) -> tuple[str, ...]:
        """Returns the files that have changed."""
        await self.hold()
        return tuple(delta.path for delta in mark.deltas(self._held) if not delta.is_of_a_folder)

    async def merge(self) -> tuple[tuple[str, ...], str]:
        """The paths that were merged, and a sentence on those that were not."""
        await self.site.workspace.stop()
        deltas = self._base.deltas(await self._tracker.take())
        guard = self._parts.guard
        async with self._lock:
            await guard.before_call()
            now = await guard.begin_work()
            refused = {delta.path: why for delta in deltas if (why := self._refusal(delta))}
            plain: dict[str, FileState | None] = {}
            for delta in deltas:
                if delta.path in refused or (present := now.get(delta.path)) == delta.after:
                    continue
                if present == delta.before:
                    plain[delta.path] = delta.after
                elif not delta.is_of_a_folder and not self._join(delta, present):
                    refused[delta.path] = "it conflicts with a change made meanwhile"
            refused |= guard.snapshots.restore(plain)
            await guard.after_call()
        files = [delta for delta in deltas if not delta.is_of_a_folder]
        left = [delta for delta in files if delta.path in refused]
        return tuple(d.path for d in files if d.path not in refused), self._set_aside(left, refused)

    def _refusal(self, delta: Delta) -> str:
        """The project's rules name its own paths, so they have their say here."""
        site = self._parts.site
        path = site.root / delta.path
        try:
            site.workspace.check_write(site.workspace.resolve(str(path.parent)) / path.name)
        except ToolError:
            return "it may not be written"
        if self._parts.mode == "plan" or site.confinement.rules.for_path("ask", "Edit", [path]):
            return "changing it needs approval"
        return ""

    def _join(self, delta: Delta, present: FileState | None) -> bool:
        states = (delta.before, present, delta.after)
        base, ours, theirs = (
            self._tracker.content(s) if s and stat.S_ISREG(s.mode) else None for s in states
        )
        if base is None or ours is None or theirs is None or (text := merge_text(base, ours, theirs)) is None:
            return False
        workspace = self._parts.site.workspace
        try:
            workspace.write(workspace.resolve(delta.path), text)
        except (OSError, ToolError):
            return False
        return True

    def _set_aside(self, deltas: list[Delta], reasons: dict[str, str]) -> str:
        if not deltas:
            return ""
        folder = self._parts.outputs.new_path("unmerged")
        for delta in deltas:
            if (content := self._tracker.content(delta.after)) is not None:
                (folder / delta.path).parent.mkdir(parents=True, exist_ok=True)
                (folder / delta.path).write_bytes(content)
            elif delta.after and stat.S_ISREG(delta.after.mode):
                (folder / delta.path).parent.mkdir(parents=True, exist_ok=True)
                (self.site.root / delta.path).rename(folder / delta.path)
        listed = join_truncated([f"{delta.path} ({reasons[delta.path]})" for delta in deltas], 8)
        return f"NOT merged: {listed}. The helper's versions are in {folder}."


@contextlib.asynccontextmanager
async def isolated_copy(caller: AgentRunner, name: str, merging: asyncio.Lock) -> AsyncIterator[Copy]:
    """It outlasts a kill or a pause, so that the helper can go on in it."""
    parts = caller.parts
    folder = make_private(parts.record.folder, "copies", name.rpartition("#")[2])
    root, manifest = folder / (parts.site.root.name or "root"), folder / ".manifest"
    if not manifest.exists():
        async with merging:
            now = await parts.guard.settle()
            entries = now.entries()
            await in_thread(lambda: _copy(parts.site, entries, now.left_out, root))
    store = snapshot_store(parts.record.state, parts.site.root)
    tracker = FileTracker(
        root, (), store, skip=(), show=parts.log.show, quota_mib=parts.settings.snapshot_quota_mib
    )
    site = ExecutionEnvironment(
        parts.site.confinement.for_copy(root), parts.opener, parts.approvals, parts.log
    )
    keep = False
    try:
        base: Snapshot | None = await tracker.take()
        if manifest.exists():
            base = tracker.recall(manifest.read_text())
        else:
            write_whole(manifest, tracker.manifest.encode())
        if base is None:
            keep = True
            raise ToolError(f"The snapshot that this helper began from is gone. Its work is in {root}.")
        await site.enter()
        site.gate_options = replace(parts.site.gate_options, folders=(), shell_cwd=lambda: root)
        site.gate(parts.mode)
        yield Copy(caller, site, tracker, base, merging)
    except (Pause, LimitReached):
        keep = True
        raise
    except asyncio.CancelledError as error:
        keep = True
        error.args += (Interrupted(f"None of its work was merged. The user can find it in {root}."),)
        parts.log.show(WarningMessage(f"The unmerged work of {name} is in {root}."))
        raise
    finally:
        await site.aclose()
        tracker.close()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _copy(
    site: ExecutionEnvironment, entries: dict[str, FileState], left_out: frozenset[str], root: Path
) -> None:
    """Installed dependencies are linked, and stay read-only. What may not be read is left out."""
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    for path, state in sorted(entries.items()):
        source = site.root / path
        if path.startswith("/") or not site.workspace.can_read(source):
            continue
        with contextlib.suppress(OSError):
            if state.is_folder:
                (root / path).mkdir()
                (root / path).chmod(stat.S_IMODE(state.mode) | stat.S_IRWXU)
            else:
                shutil.copy2(source, root / path, follow_symlinks=False)
    for path in left_out:
        name = path.rpartition("/")[2]
        if path and not path.startswith("/") and name not in _NOT_LINKED and not name.endswith("cache"):
            with contextlib.suppress(OSError):
                (root / path).symlink_to(site.root / path)
