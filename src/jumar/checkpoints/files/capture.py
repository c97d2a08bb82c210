"""Reads files into the content store during one scan, in batches and within time and size limits."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial

import msgspec

from jumar.checkpoints.files import file_state as reading
from jumar.checkpoints.files.content_store import ContentStore
from jumar.checkpoints.files.index import IndexEntry
from jumar.core.protocols.snapshots import FileState
from jumar.util.threads import start_thread

MAX_SECONDS = 20.0
TOO_LARGE = (
    "The workspace is too large to snapshot whole, so undo does not cover some of its deeper directories "
    "or larger files. Start jumar in a smaller directory to cover everything."
)
# Small batches use less memory, but each rewrites much of the store's index, so they grow with the tree.
_MIN_BATCH_BYTES = 512 << 10
_BATCH_BYTES_PER_FILE = 160
_OVERHEAD_PER_FILE = 200

Stamps = dict[int, str]
"""One directory's digests by stamp. They are saved, so that a later process can skip unchanged files."""


class ContentCapture:
    """Captures file content for one scan. Call `finish` to write the last batch."""

    def __init__(
        self, store: ContentStore, warn: Callable[[str], None], is_hidden: Callable[[str, bytes], bool] | None
    ) -> None:
        self._store = store
        self._is_hidden = is_hidden
        self._warn = warn
        self._deadline = time.monotonic() + MAX_SECONDS
        # The other half of the quota is for later changes.
        self._bytes_left = store.quota // 2
        self._contents: dict[str, bytes] = {}
        self._bytes = 0
        self._batch_bytes = _MIN_BATCH_BYTES
        self._unsaved: list[IndexEntry] = []
        self._reused: dict[str, IndexEntry] = {}
        self._metadata: dict[str, bytes] = {}
        self._fetched: dict[str, bytes] = {}
        self._metadata_used: list[str] = []
        self._writing: Future[None] | None = None

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def capture_file(
        self, path: str, fd: int, name: str, status: os.stat_result, old: IndexEntry | None, stamps: Stamps
    ) -> IndexEntry:
        """Return the file's new index entry. It is read only if `load_stamps` does not know its digest."""
        stamp = reading.stamp_of(status)
        settled_stamp = stamp if reading.is_settled(status) else None
        if (old and old.state == reading.uncaptured_state(status)) or not self._reserve(status.st_size):
            return self.skip_file(status)
        if stamp in stamps:
            entry = self._reused[path] = IndexEntry(FileState(status.st_mode, stamps[stamp]), settled_stamp)
            return entry
        state, data = reading.read(fd, name, status)
        entry = IndexEntry(state, settled_stamp)
        if data is not None and not (old and old.state == entry.state):
            if not old and self._is_hidden and self._is_hidden(path, data):
                return self.skip_file(status)
            self._contents[entry.state.digest] = data
            self._bytes += len(data) + _OVERHEAD_PER_FILE
            self._batch_bytes += _BATCH_BYTES_PER_FILE
            # Unchanged content must not look like a change just because it now fits on the disk.
            if old and (old.state.mode, old.state.digest) == (entry.state.mode, entry.state.digest):
                entry.state = old.state
            self._unsaved.append(entry)
            if self._bytes > self._batch_bytes:
                # SQLite writes one batch while the next is read.
                self._writing = start_thread(self._take_batch())
        return entry

    def skip_file(self, status: os.stat_result) -> IndexEntry:
        """Return the index entry of a file that is known only by its metadata."""
        stamp = reading.stamp_of(status) if reading.is_settled(status) else None
        return IndexEntry(reading.uncaptured_state(status), stamp)

    def fetch_stamps(self, abs_paths: Iterable[str]) -> None:
        """Fetch these directories' stamps for `load_stamps`, before the store is busy writing."""
        self._fetched |= self._store.read_metadata(map(stamps_key, abs_paths))

    def load_stamps(self, abs_path: str) -> Stamps:
        data = self._fetched.pop(stamps_key(abs_path), None)
        try:
            return msgspec.msgpack.decode(data or b"", type=Stamps)
        except msgspec.DecodeError:
            return {}

    def save_stamps(self, abs_path: str, entries: Mapping[str, IndexEntry], old: Stamps) -> None:
        new = {each.stamp: each.state.digest for each in entries.values() if each.stamp and each.state.stored}
        if new != old:
            self._metadata[stamps_key(abs_path)] = msgspec.msgpack.encode(new)
        elif new:
            self._metadata_used.append(stamps_key(abs_path))

    def finish(self) -> list[str]:
        """Flush, and return the paths to read after all, because their content was garbage-collected."""
        reused, self._reused = self._reused, {}
        stored = self._store.pin([*(entry.state.digest for entry in reused.values()), *self._metadata_used])
        self._take_batch()()
        missing = [path for path, entry in reused.items() if entry.state.digest not in stored]
        for path in missing:
            reused[path].state = FileState(reused[path].state.mode, stored=False)
        return missing

    def _reserve(self, size: int) -> bool:
        if size > reading.MAX_FILE_BYTES:
            return False
        # Small files are the last to be skipped.
        too_late = time.monotonic() > self._deadline + MAX_SECONDS
        if too_late or (size > reading.SMALL_BYTES and (size > self._bytes_left or self.is_late)):
            self._warn(TOO_LARGE)
            return False
        self._bytes_left -= size
        return True

    def _take_batch(self) -> Callable[[], None]:
        """Wait until the last batch is written, and start a new one. Returns what writes the current one."""
        if self._writing:
            self._writing.result()
        write = partial(self._write, self._contents, self._unsaved, self._metadata)
        self._contents = {}
        self._bytes = 0
        self._unsaved = []
        self._metadata = {}
        return write

    def _write(
        self, contents: dict[str, bytes], entries: list[IndexEntry], metadata: dict[str, bytes]
    ) -> None:
        stored = self._store.save(contents)
        for entry in entries:
            if entry.state.digest not in stored:
                entry.state = FileState(entry.state.mode, entry.state.digest, stored=False)
        if metadata:
            self._store.write_metadata(metadata)


def stamps_key(abs_path: str) -> str:
    """Return the key of a directory's stamps. The digest is reversed so that no file content has it."""
    return reading.digest_of(os.fsencode(abs_path))[::-1]
