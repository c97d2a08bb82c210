"""Snapshots of a workspace, at the cost of what changed, and the way back to any of them."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.checkpoints.files import reading
from jumar.checkpoints.files.scope import Scope
from jumar.core.protocols.snapshots import FileState, Snapshot
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.threads import in_thread

if TYPE_CHECKING:
    from jumar.checkpoints.files.store import Store
    from jumar.checkpoints.files.tree import Found, Tree


class FileTracker:
    """`take` belongs to the event loop. The other methods block, and any thread may call them.

    SQLite and the scanner are loaded on first use, which a session's first request does not wait for.
    """

    def __init__(
        self,
        root: Path,
        folders: Sequence[Path],
        store: Path,
        *,
        skip: Sequence[Path],
        show: Emit,
        quota_mib: int = 2048,
        watch: bool = True,
    ) -> None:
        self.manifest = ""
        """Names the first snapshot for `recall`, once that is taken."""
        self._show = show
        self._warned: set[str] = set()
        self._unshown: deque[str] = deque()
        self._scope = Scope(root, folders, [*skip, store.parent])
        self._store_file, self._quota, self._watch = store, quota_mib << 20, watch
        self._opened_store: Store | None = None
        self._opening = threading.Lock()
        self._closed = False
        self._favoured: set[str] = set()
        self._tree: Tree | None = None
        self._tree_lock = threading.Lock()
        # A thread only queues what it found: snapshots are read on the loop, so they change there too.
        self._found: deque[Snapshot | Found] = deque()
        self._newest = Snapshot({}, frozenset(self._scope.tops))

    async def take(self, *, thorough: bool = False) -> Snapshot:
        """`thorough` checks every file's times, for the few changes that the kernel does not report."""
        if thorough or not self._is_unchanged():
            await in_thread(lambda: self._refresh(thorough))
        while self._found:
            found = self._found.popleft()
            self._newest = found if isinstance(found, Snapshot) else self._newest.advanced(*found)
        if self._unshown:
            self._show_caveats()
        return self._newest

    @property
    def fault(self) -> str:
        """What has gone wrong with the store. If anything has, it may hold more than `has` says."""
        return self._store.fault

    def recall(self, manifest: str) -> Snapshot | None:
        from jumar.checkpoints.files import listing

        with self._telling():
            return listing.load(self._store, manifest)

    def reaches(self, path: str) -> bool:
        try:
            self._scope.split(path)
        except ValueError:
            return False
        return True

    def look(self, path: str) -> FileState | None:
        """Also in a folder that is left out. None too for a path that `restore` would refuse."""
        if not self.reaches(path):
            return None
        state, data = reading.read_place(self._scope.place(path))
        with self._telling():
            if state and data is not None and not self._store.keep({state.digest: data}):
                return FileState(state.mode, state.digest, stored=False)
        return state

    def content(self, state: FileState | None) -> bytes | None:
        """A file's bytes, or a link's target."""
        with self._telling():
            return self._store.read(state.digest) if state and state.digest else None

    def has(self, state: FileState | None) -> bool:
        """Whether `restore` has all that it needs for this state."""
        with self._telling():
            return state is None or state.is_folder or self._store.has(state.digest)

    def pin(self, states: Iterable[FileState]) -> None:
        with self._telling():
            self._store.pin(state.digest for state in states)

    def favour(self, states: Iterable[FileState]) -> None:
        """Of what this tracker has seen: it is collected after the rest, which is still in the workspace."""
        self._favoured.update(state.digest for state in states)

    def restore(self, states: Mapping[str, FileState | None]) -> dict[str, str]:
        """Put each path into this state. Returns those that could not be, with the reason."""
        from jumar.checkpoints.files.restore import Restoration

        with self._telling():
            return Restoration(self._scope, self._store, states).run()

    def close(self) -> None:
        """Does not wait for a scan, which stops by itself."""
        with self._opening:
            self._closed = True
        if self._tree:
            self._tree.stopped = True
        if store := self._opened_store:
            store.pin(self._favoured)
            store.close()
        self._release_if_closed()

    @property
    def _store(self) -> "Store":
        if self._opened_store is None:
            from jumar.checkpoints.files.store import Store

            with self._opening:
                self._opened_store = self._opened_store or Store(self._store_file, self._quota, self._warn)
                if self._closed:
                    self._opened_store.close()
        return self._opened_store

    def _is_unchanged(self) -> bool:
        if not self._tree or not self._tree_lock.acquire(blocking=False):
            return False
        try:
            return self._tree.is_unchanged()
        finally:
            self._tree_lock.release()

    def _refresh(self, thorough: bool) -> None:
        from jumar.checkpoints.files import listing
        from jumar.checkpoints.files.tree import Stopped, Tree

        with self._tree_lock, contextlib.suppress(Stopped):
            self._tree = self._tree or Tree(self._scope, self._store, self._warn, watch=self._watch)
            if self._closed:
                raise Stopped
            found = self._tree.refresh(thorough=thorough)
            if self.manifest:
                self._found.append(found)
            else:
                entries = {path: state for path, state in found.states.items() if state}
                self.manifest = listing.save(self._store, entries, found.left_out)
                self._found.append(Snapshot(entries, found.left_out))
                threading.Thread(target=self._store.tidy, daemon=True).start()
        self._release_if_closed()

    def _release_if_closed(self) -> None:
        if self._closed and self._tree and self._tree_lock.acquire(blocking=False):
            self._tree.close()
            self._tree_lock.release()

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._unshown.append(text)

    @contextlib.contextmanager
    def _telling(self) -> Iterator[None]:
        """Off the loop, a caveat waits for the next `take`."""
        yield
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return
        self._show_caveats()

    def _show_caveats(self) -> None:
        while self._unshown:
            self._show(WarningMessage(self._unshown.popleft()))
