"""Watches the agent's changes to files, and reverts those to protected paths.

The sandbox refuses most such writes. The guard reverts the rest: with no sandbox, for a new file that
matches a glob, or when a directory above a protected file is moved.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence, Set
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec import Struct, field

from jumar.core.events import Event
from jumar.core.journal_queries import snapshot_before
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Author, FileChange, Snapshot, SnapshotService, changed_paths
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.progress import WarningMessage
from jumar.util.large_output import OutputStore
from jumar.util.patterns import PathPatterns
from jumar.util.text import join_truncated

if TYPE_CHECKING:
    from jumar.verify.protection.kept_tests import KeptTests

_HEAD_START_SECONDS = 0.4
_READ_ONLY_SANDBOXES = ("bubblewrap", "seatbelt")


class ProtectedPaths(Struct, frozen=True):
    """The paths that the agent may not change."""

    user_paths: PathPatterns = field(default_factory=PathPatterns)
    """The paths that the user named with --protect."""
    read_only: PathPatterns = field(default_factory=PathPatterns)
    """Those, and under `fix` runner configuration and test data. The sandbox refuses writes to them."""
    tests: frozenset[str] = frozenset()
    """Test sources, which may gain tests and follow renames. Other changes are reverted."""


class ProtectionGuard:
    """Attributes each change of a file to the agent or the user, and undoes those to protected paths."""

    def __init__(
        self,
        workspace: Workspace,
        snapshots: SnapshotService,
        protection: ProtectedPaths,
        outputs: OutputStore,
        log: EventLog,
    ) -> None:
        self.workspace = workspace
        self.snapshots = snapshots
        self.protection = protection
        read_only = protection.read_only
        self.protected = PathPatterns(read_only.globs, read_only.exact | protection.tests)
        self._test_sources = protection.tests
        self.baseline: asyncio.Task[None] | None = None
        """A run of the check in the background. Nothing else changes or attributes files until it ends."""
        self.before_change: Callable[[], Awaitable[None]] | None = None
        """Awaited before each tool call that may change files."""
        self.last_call_at = 0.0
        self.calls = 0
        """How many tool calls may have changed something, in files or elsewhere."""
        self._outputs = outputs
        self._log = log
        self.added_files: set[str] = set()
        """Files that earlier turns added."""
        self._first: asyncio.Future[Snapshot] | None = None
        self._snapshot_needed = asyncio.Event()
        self._last_snapshot: Snapshot | None = None
        self._author: Author = "user"
        """Who is assumed to have made the changes since the last snapshot."""

    def begin_turn(self, earlier: Sequence[Event] = ()) -> None:
        """Start taking the turn's first snapshot. `earlier` is what a resumed turn has already done."""
        self._snapshot_needed = asyncio.Event()
        self._first = asyncio.ensure_future(self._take_first(earlier))
        if earlier or self.workspace.busy:
            self._snapshot_needed.set()

    def protect_tests(self, paths: Iterable[str]) -> None:
        """Protect more test sources: those that only the check's command shows to be tests."""
        new = {path for path in paths if path not in self.protected}
        self._test_sources |= new
        self.protected = PathPatterns(self.protected.globs, self.protected.exact | new)

    def permits(self, path: str, kept: "KeptTests") -> bool:
        """Whether a change to a test file leaves its tests as they were, and the file may change at all."""
        return (path in self._test_sources or path not in self.protected) and kept.edit(path).keeps_tests

    async def accept_baseline(self) -> None:
        """Accept what changed during the baseline, which ran none of the agent's work.

        Data files that it wrote are no longer protected, since every run will write them.
        """
        previous = self._last_snapshot
        assert previous
        if not self.protected:
            return
        now = await self.snapshots.take(self._author)
        changed = [path for path in changed_paths(previous, now) if path in self.protected]
        user_paths = {path for path in changed if path in self.protection.user_paths}
        outputs = set(changed) - user_paths - self._test_sources
        self.protected = PathPatterns(self.protected.globs, self.protected.exact - outputs)
        if self.workspace.sandbox in _READ_ONLY_SANDBOXES:  # so it was the user who changed an existing one
            user_paths = {path for path in user_paths if previous.get(path) is None}
        self._last_snapshot = now.with_states({path: previous.get(path) for path in user_paths})

    @property
    def is_taking_baseline(self) -> bool:
        return self.baseline is not None and not self.baseline.done()

    async def _wait_for_baseline(self) -> None:
        if self.baseline and self.baseline is not asyncio.current_task():
            await asyncio.wait([self.baseline])

    def end_turn(self, changes: Iterable[FileChange]) -> None:
        self.added_files.update(change.path for change in changes if change.kind == "added")
        if self._first and not self._first.cancel() and not self._first.cancelled():
            self._first.exception()  # mark it as retrieved: whoever awaited the snapshot has seen it
        if self._author == "unsure":
            self._set_author("user")  # between turns, the directory is the user's

    @property
    def may_have_changed(self) -> bool:
        """Whether anything but reading has happened in this turn."""
        return self._snapshot_needed.is_set()

    async def turn_start_snapshot(self) -> Snapshot:
        """Return the snapshot of the files at the start of the turn."""
        assert self._first
        self._snapshot_needed.set()
        return await asyncio.shield(self._first)

    async def _take_first(self, earlier: Sequence[Event]) -> Snapshot:
        # It is taken while the model thinks, and must not hold up the first request.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._snapshot_needed.wait(), _HEAD_START_SECONDS)
        recorded = len(self._log.events)
        self._last_snapshot = now = await self.snapshots.take(self._author)
        self._set_author("unsure" if self.workspace.busy else "user")
        if not earlier:
            return now
        start = snapshot_before([*earlier, *self._log.events[recorded:]], now)
        # A new process protects every existing test, including those that this turn added. Exempt those.
        added = {delta.path for delta in start.deltas(now) if delta.before is None}
        self.protected = PathPatterns(self.protected.globs, self.protected.exact - added)
        # The process may have been killed after a protected path changed, but before it was reverted.
        if tampered := [path for path in changed_paths(start, now) if path in self.protected]:
            await self._enforce(now.with_states({path: start.get(path) for path in tampered}), start)
        return start

    def _set_author(self, author: Author) -> None:
        self._author = author
        self.snapshots.set_working(author != "user")

    async def is_created_by_agent(self, path: Path) -> bool:
        """Whether the file is new since the session's work began."""
        if not path.is_relative_to(self.workspace.root):
            return False
        name = path.relative_to(self.workspace.root).as_posix()
        first = await self.turn_start_snapshot()
        return name in self.added_files or (first.covers(name) and first.get(name) is None)

    async def preserve(self, paths: Sequence[Path]) -> str:
        """Save copies of files that a command is about to destroy. Return a sentence that says where."""
        now = await self.current_snapshot()
        root = self.workspace.root
        wanted = {path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)}
        directories = set()
        for name in wanted:
            state = now.get(name)
            if name == "." or (state and state.is_directory):
                directories.add(name)
        if directories:
            prefixes = tuple("" if name == "." else f"{name}/" for name in directories)
            wanted.update(name for name in now.files() if name.startswith(prefixes) and name[0] != "/")
        return self._save_copies(now, sorted(wanted - directories)).strip()

    async def before_call(self) -> None:
        if self.before_change:
            await self.before_change()
        self.calls += 1
        self.last_call_at = time.time()
        await self.begin_agent_changes()

    async def after_call(self) -> str | None:
        """Revert a tool call's changes to protected paths, and return a message if there were any."""
        self.last_call_at = time.time()
        return (await self.enforce())[1]

    async def begin_agent_changes(self) -> Snapshot:
        """Take a snapshot, and attribute changes from now until `enforce` to the agent."""
        now = await self.current_snapshot()
        self.claim()
        return now

    def claim(self) -> None:
        """Attribute changes from now until `enforce` to the agent, without taking a snapshot."""
        self._set_author("agent")

    async def current_snapshot(self) -> Snapshot:
        """Return the files as they are now. Changes made while jumar ran nothing are the user's, and stay."""
        await self._wait_for_baseline()
        await self.turn_start_snapshot()
        if self._author != "user":
            return (await self.enforce())[0]
        self._last_snapshot = await self.snapshots.take("user")
        return self._last_snapshot

    async def enforce(
        self, *, everything: bool = False, thorough: bool = False
    ) -> tuple[Snapshot, str | None]:
        """Revert changes to protected paths, or to `everything`. Return the files, and what was reverted."""
        await self._wait_for_baseline()
        start = await self.turn_start_snapshot()
        assert self._last_snapshot
        return await self._enforce(self._last_snapshot, start, everything=everything, thorough=thorough)

    async def _enforce(
        self, previous: Snapshot, start: Snapshot, *, everything: bool = False, thorough: bool = False
    ) -> tuple[Snapshot, str | None]:
        still_running = self.workspace.busy
        now = await self.snapshots.take(self._author, thorough=thorough)
        changed = changed_paths(previous, now) if everything or self.protected else []
        paths = [path for path in changed if everything or path in self.protected]
        message = "This agent may not change files." if everything else "Protected paths were changed."
        if not everything and self._test_sources.intersection(paths):
            paths, reason = self._without_kept_tests(paths, previous, start, now)
            message = f"{message} {reason}".strip()
        message_for_agent = self._undo(previous, now, paths, message) if paths else None
        deltas = previous.deltas(now) if everything else ()
        directories = {delta.path: delta.before for delta in deltas if delta.is_directory}
        if directories:
            self.snapshots.restore(directories)
        if paths or directories:
            now = await self.snapshots.take("agent")
        self._last_snapshot = now
        self._set_author("unsure" if still_running else "user")
        return now, message_for_agent

    def _without_kept_tests(
        self, paths: list[str], previous: Snapshot, start: Snapshot, now: Snapshot
    ) -> tuple[list[str], str]:
        """Return the paths whose changes are not allowed, and the reason for the first test among them."""
        from jumar.verify.protection.kept_tests import KeptTests  # only `fix` needs the parsers

        # Comparing with `start` lets the agent revise its own test, and with `previous` keeps user edits.
        since_start = KeptTests(self.snapshots, start, now)
        since_last = KeptTests(self.snapshots, previous, now)
        refused = [path for path in paths if not self.permits(path, since_start)]
        refused = [path for path in refused if not self.permits(path, since_last)]
        reasons = [since_start.edit(path).why for path in refused if path in self._test_sources]
        return refused, next(filter(None, reasons), "")

    async def undo_trial(self, before: Snapshot, after: Snapshot, artifacts: Set[str]) -> None:
        """Revert what a trial run of the tests wrote. `artifacts`, which every run writes, go silently."""
        if paths := set(changed_paths(before, after)):
            await self.begin_agent_changes()
            self._restore(before, paths & artifacts)
            if others := sorted(paths - artifacts):
                self._undo(before, after, others, "Files changed during a trial run of the tests.")
            await self.enforce()

    def _restore(self, previous: Snapshot, paths: Iterable[str]) -> list[str]:
        """Restore files and their parent directories. Return the files that could not be restored."""
        files = set(paths)
        inside = [PurePosixPath(path) for path in files if path[0] != "/"]
        directories = {str(parent) for path in inside for parent in path.parents[:-1]}
        failed = self.snapshots.restore({path: previous.get(path) for path in files | directories})
        return sorted(files & failed.keys())

    def _undo(self, previous: Snapshot, now: Snapshot, paths: list[str], message: str) -> str:
        saved = self._save_copies(now, paths)
        failed = self._restore(previous, paths)
        if restored := [path for path in paths if path not in failed]:
            message += f" Put back: {join_truncated(restored)}."
        if failed:
            message += f" Could NOT be put back: {join_truncated(failed)}."
        self._log.emit(WarningMessage(message + saved))
        return message

    def _save_copies(self, snapshot: Snapshot, paths: list[str]) -> str:
        """Copy files before they are reverted: the user may have changed them while a command ran."""
        directory = self._outputs.new_path("displaced")
        try:
            for path in paths:
                readable = self.workspace.can_read(self.workspace.root / path)  # the agent can read copies
                content = self.snapshots.content(snapshot.get(path)) if readable else None
                if content is not None:
                    copy = directory / path.lstrip("/")
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
        except OSError as error:
            return f" Copies could not be saved: {error.strerror}."
        return f" Copies are in {directory}." if directory.exists() else ""
