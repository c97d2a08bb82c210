"""Watches the agent's changes to files, and holds protected ones as they were.

The sandbox refuses most such writes. This undoes the rest: with no sandbox, for a new file that matches
a glob, or when a folder above a protected file is moved.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence, Set
from pathlib import Path, PurePosixPath

from jumar.core.events import Event
from jumar.core.log import EventLog
from jumar.core.output import Outputs
from jumar.core.patterns import PathPatterns
from jumar.core.progress import Caveat
from jumar.core.recollection import files_before
from jumar.core.snapshots import Author, FileChange, Snapshot, Snapshots, changed_paths
from jumar.core.text import some
from jumar.core.workspace import Workspace

_HEAD_START_SECONDS = 0.4


class Guard:
    def __init__(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        protected: PathPatterns,
        outputs: Outputs,
        log: EventLog,
    ) -> None:
        self.workspace = workspace
        self.snapshots = snapshots
        self.protected = protected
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
            await self._enforce(now.except_for({path: start.get(path) for path in tampered}))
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
        self.calls += 1
        await self.begin_work()

    async def after_call(self) -> str | None:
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
        await self.first()
        if self._author != "user":
            return (await self.enforce())[0]
        self._held = await self.snapshots.take("user")
        return self._held

    async def enforce(
        self, *, everything: bool = False, thorough: bool = False
    ) -> tuple[Snapshot, str | None]:
        """Undo changes to protected paths. Returns the files as they then are, and what was undone."""
        await self.first()
        assert self._held
        return await self._enforce(self._held, everything=everything, thorough=thorough)

    async def _enforce(
        self, held: Snapshot, *, everything: bool = False, thorough: bool = False
    ) -> tuple[Snapshot, str | None]:
        still_running = self.workspace.busy
        now = await self.snapshots.take(self._author, thorough=thorough)
        objection = None
        changed = changed_paths(held, now) if everything or self.protected else []
        if paths := [path for path in changed if everything or path in self.protected]:
            news = "This agent may not change files." if everything else "Protected paths were changed."
            objection = self._undo(held, now, paths, news)
        if folders := {d.path: d.before for d in held.deltas(now) if d.is_of_a_folder} if everything else {}:
            self.snapshots.restore(folders)
        if paths or folders:
            now = await self.snapshots.take("agent")
        self._held = now
        self._attribute("unsure" if still_running else "user")
        return now, objection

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
            news += f" Put back: {some(restored)}."
        if failed:
            news += f" Could NOT be put back: {some(failed)}."
        self._log.show(Caveat(news + saved))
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
