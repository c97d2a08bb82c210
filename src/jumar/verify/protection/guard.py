"""Watches the agent's changes to files, and holds protected ones as they were.

The sandbox refuses most such writes. This undoes the rest: with no sandbox, for a new file that matches
a glob, or when a folder above a protected file is moved.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence, Set
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec import Struct, field

from jumar.core.events import Event
from jumar.core.journal_queries import files_before
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Author, FileChange, Snapshot, Snapshots, changed_paths
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.progress import WarningMessage
from jumar.util.large_output import OutputStore
from jumar.util.patterns import PathPatterns
from jumar.util.text import join_truncated

if TYPE_CHECKING:
    from jumar.verify.protection.kept_tests import KeptTests

_HEAD_START_SECONDS = 0.4
_MOUNTS_READ_ONLY = ("bubblewrap", "seatbelt")


class Protection(Struct, frozen=True):
    """The paths that the agent may not change."""

    users: PathPatterns = field(default_factory=PathPatterns)
    """Those of --protect."""
    read_only: PathPatterns = field(default_factory=PathPatterns)
    """Those, and under `fix` the runner's set-up and the tests' data. The sandbox refuses writes to them."""
    tests: frozenset[str] = frozenset()
    """Test sources, which may gain tests and follow renames. Other changes are put back."""


class ProtectionGuard:
    """Attributes each change of a file to the agent or the user, and undoes those to protected paths."""

    def __init__(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        protection: Protection,
        outputs: OutputStore,
        log: EventLog,
    ) -> None:
        self.workspace = workspace
        self.snapshots = snapshots
        self.protection = protection
        self.protected = PathPatterns(
            protection.read_only.globs, protection.read_only.exact | protection.tests
        )
        self._extendable = protection.tests
        self.baseline: asyncio.Task[None] | None = None
        """A run of the check in the background. Nothing else changes or attributes files until it ends."""
        self.before_change: Callable[[], Awaitable[None]] | None = None
        self.last_call_at = 0.0
        self.calls = 0
        """How many calls may have changed something, in files or elsewhere."""
        self._outputs = outputs
        self._log = log
        self.made: set[str] = set()
        """Files that earlier turns added."""
        self._first: asyncio.Future[Snapshot] | None = None
        self._wanted = asyncio.Event()
        self._held: Snapshot | None = None
        self._author: Author = "user"
        """Who is taken to have made the changes since the last snapshot."""

    def begin_turn(self, earlier: Sequence[Event] = ()) -> None:
        """`earlier` is what a resumed turn has already done."""
        self._wanted = asyncio.Event()
        self._first = asyncio.ensure_future(self._take_first(earlier))
        if earlier or self.workspace.busy:
            self._wanted.set()

    def protect_tests(self, paths: Iterable[str]) -> None:
        """Guard more test sources, which only the check's command shows to be tests."""
        new = {path for path in paths if path not in self.protected}
        self._extendable |= new
        self.protected = PathPatterns(self.protected.globs, self.protected.exact | new)

    def permits(self, path: str, kept: "KeptTests") -> bool:
        """Whether a change to a test file leaves its tests as they were, and the file may change at all."""
        return (path in self._extendable or path not in self.protected) and kept.keeps(path)

    async def accept_baseline(self) -> None:
        """Keep what changed during the baseline, which ran none of the agent's work.

        Data that it wrote is guarded no longer, since every run will write it.
        """
        held = self._held
        assert held
        if not self.protected:
            return
        now = await self.snapshots.take(self._author)
        changed = [path for path in changed_paths(held, now) if path in self.protected]
        users = {path for path in changed if path in self.protection.users}
        outputs = set(changed) - users - self._extendable
        self.protected = PathPatterns(self.protected.globs, self.protected.exact - outputs)
        if self.workspace.sandbox in _MOUNTS_READ_ONLY:  # so it was the user who changed an existing one
            users = {path for path in users if held.get(path) is None}
        self._held = now.except_for({path: held.get(path) for path in users})

    @property
    def is_taking_baseline(self) -> bool:
        return self.baseline is not None and not self.baseline.done()

    async def _wait_for_baseline(self) -> None:
        if self.baseline and self.baseline is not asyncio.current_task():
            await asyncio.wait([self.baseline])

    def end_turn(self, changes: Iterable[FileChange]) -> None:
        self.made.update(change.path for change in changes if change.kind == "added")
        if self._first and not self._first.cancel() and not self._first.cancelled():
            self._first.exception()  # whoever needed it has heard of it
        if self._author == "unsure":
            self._attribute("user")  # between turns, the folder is the user's

    @property
    def may_have_changed(self) -> bool:
        """Whether anything but reading has gone on in this turn."""
        return self._wanted.is_set()

    async def first(self) -> Snapshot:
        """The files as the turn found them."""
        assert self._first
        self._wanted.set()
        return await asyncio.shield(self._first)

    async def _take_first(self, earlier: Sequence[Event]) -> Snapshot:
        # It is taken while the model thinks, and must not hold up the first request.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wanted.wait(), _HEAD_START_SECONDS)
        recorded = len(self._log.events)
        self._held = now = await self.snapshots.take(self._author)
        self._attribute("unsure" if self.workspace.busy else "user")
        if not earlier:
            return now
        start = files_before([*earlier, *self._log.events[recorded:]], now)
        # The tests that exist are protected, and in a new process the turn's own are among them.
        if own := {d.path for d in start.deltas(now) if d.before is None} & self.protected.exact:
            self.protected = PathPatterns(self.protected.globs, self.protected.exact - own)
        # A kill may have come between a change to a protected path and its undoing.
        if tampered := [path for path in changed_paths(start, now) if path in self.protected]:
            await self._enforce(now.except_for({path: start.get(path) for path in tampered}), start)
        return start

    def _attribute(self, author: Author) -> None:
        self._author = author
        self.snapshots.working(author != "user")

    async def is_agents_own(self, path: Path) -> bool:
        """Whether the file is new since the session's work began."""
        if not path.is_relative_to(self.workspace.root):
            return False
        name, first = path.relative_to(self.workspace.root).as_posix(), await self.first()
        return name in self.made or (first.covers(name) and first.get(name) is None)

    async def preserve(self, paths: Sequence[Path]) -> str:
        """Save copies of files that a command is about to destroy."""
        now, root = await self.settle(), self.workspace.root
        wanted = {path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)}
        folders = {name for name in wanted if name == "." or ((state := now.get(name)) and state.is_folder)}
        starts = tuple("" if name == "." else f"{name}/" for name in folders)
        inner = [name for name in now.files() if name.startswith(starts) and name[0] != "/"] if starts else []
        return self._save_displaced(now, sorted({*inner, *wanted} - folders)).strip()

    async def before_call(self) -> None:
        if self.before_change:
            await self.before_change()
        self.calls += 1
        self.last_call_at = time.time()
        await self.begin_work()

    async def after_call(self) -> str | None:
        self.last_call_at = time.time()
        return (await self.enforce())[1]

    async def begin_work(self) -> Snapshot:
        """What changes from now until `enforce` is the agent's work."""
        now = await self.settle()
        self.claim()
        return now

    def claim(self) -> None:
        """As `begin_work`, where there is no time for a snapshot."""
        self._attribute("agent")

    async def settle(self) -> Snapshot:
        """The files as they are now. A change made while nothing of ours ran is the user's, and stays."""
        await self._wait_for_baseline()
        await self.first()
        if self._author != "user":
            return (await self.enforce())[0]
        self._held = await self.snapshots.take("user")
        return self._held

    async def enforce(
        self, *, everything: bool = False, thorough: bool = False
    ) -> tuple[Snapshot, str | None]:
        """Undo changes to protected paths. Returns the files as they then are, and what was undone."""
        await self._wait_for_baseline()
        start = await self.first()
        assert self._held
        return await self._enforce(self._held, start, everything=everything, thorough=thorough)

    async def _enforce(
        self, held: Snapshot, start: Snapshot, *, everything: bool = False, thorough: bool = False
    ) -> tuple[Snapshot, str | None]:
        still_running = self.workspace.busy
        now = await self.snapshots.take(self._author, thorough=thorough)
        objection = None
        changed = changed_paths(held, now) if everything or self.protected else []
        paths = [path for path in changed if everything or path in self.protected]
        news = "This agent may not change files." if everything else "Protected paths were changed."
        if not everything and self._extendable.intersection(paths):
            paths, why = self._without_kept_tests(paths, held, start, now)
            news = f"{news} {why}".strip()
        if paths:
            objection = self._undo(held, now, paths, news)
        if folders := {d.path: d.before for d in held.deltas(now) if d.is_of_a_folder} if everything else {}:
            self.snapshots.restore(folders)
        if paths or folders:
            now = await self.snapshots.take("agent")
        self._held = now
        self._attribute("unsure" if still_running else "user")
        return now, objection

    def _without_kept_tests(
        self, paths: list[str], held: Snapshot, start: Snapshot, now: Snapshot
    ) -> tuple[list[str], str]:
        """The paths whose changes are not allowed, and why for the first test among them."""
        from jumar.verify.protection.kept_tests import KeptTests

        # Against the turn's start, the agent may revise its own test. Against `held`, the user's edits count.
        since_start, since_held = KeptTests(self.snapshots, start, now), KeptTests(self.snapshots, held, now)
        refused = [
            path
            for path in paths
            if not self.permits(path, since_start) and not self.permits(path, since_held)
        ]
        reasons = [since_start.why_not(path) for path in refused if path in self._extendable]
        return refused, next(filter(None, reasons), "")

    async def undo_trial(self, before: Snapshot, after: Snapshot, usual: Set[str]) -> None:
        """Take back what a trial run of the tests wrote. `usual` is what every run writes."""
        if paths := set(changed_paths(before, after)):
            await self.begin_work()
            self._put_back(before, paths & usual)
            if others := sorted(paths - usual):
                self._undo(before, after, others, "Files changed during a trial run of the tests.")
            await self.enforce()

    def _put_back(self, held: Snapshot, paths: Iterable[str]) -> list[str]:
        """With the folders above them. Returns those that could not be."""
        wanted = set(paths)
        above = {
            str(folder) for path in wanted if path[0] != "/" for folder in PurePosixPath(path).parents[:-1]
        }
        return sorted(
            wanted & self.snapshots.restore({path: held.get(path) for path in wanted | above}).keys()
        )

    def _undo(self, held: Snapshot, now: Snapshot, paths: list[str], news: str) -> str:
        saved = self._save_displaced(now, paths)
        failed = self._put_back(held, paths)
        if restored := [path for path in paths if path not in failed]:
            news += f" Put back: {join_truncated(restored)}."
        if failed:
            news += f" Could NOT be put back: {join_truncated(failed)}."
        self._log.show(WarningMessage(news + saved))
        return news

    def _save_displaced(self, snapshot: Snapshot, paths: list[str]) -> str:
        """The change may have been the user's own, made while a command ran."""
        folder = self._outputs.new_path("displaced")
        try:
            for path in paths:
                readable = self.workspace.can_read(self.workspace.root / path)  # the agent can read copies
                if readable and (content := self.snapshots.content(snapshot.get(path))) is not None:
                    (copy := folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
        except OSError as error:
            return f" Copies could not be saved: {error.strerror}."
        return f" Copies are in {folder}." if folder.exists() else ""
