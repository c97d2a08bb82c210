"""One pass's reading of files into the store, in batches and within limits."""

import os
import time
from collections.abc import Callable, Mapping

import msgspec

from jumar.checkpoints.files import reading
from jumar.checkpoints.files.index import Known
from jumar.checkpoints.files.store import Store
from jumar.core.protocols.snapshots import FileState

MAX_SECONDS = 20.0
SMALL_BYTES = 64 << 10
TOO_LARGE = (
    "The workspace is too large to snapshot whole, so undo does not cover some of its deeper folders "
    "or larger files. Start jumar in a smaller folder for full cover."
)
# A batch waits in memory, but each rewrites much of the store's index, so they grow with the tree.
_LEAST_BATCH_BYTES, _BATCH_BYTES_PER_FILE = 384 << 10, 80
_BYTES_TO_HOLD_A_FILE = 200


Stamps = dict[int, str]
"""Digests by stamp, for one folder. They are stored, so that a later process need not read it again."""


class Capture:
    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        self._store = store
        self._warn = warn
        self._deadline = time.monotonic() + MAX_SECONDS
        # Half is left for the changes that follow.
        self._room = store.quota // 2
        self._contents: dict[str, bytes] = {}
        self._bytes, self._batch_bytes = 0, _LEAST_BATCH_BYTES
        self._unsaved: list[Known] = []
        self._reused: dict[str, Known] = {}
        self._notes: dict[str, bytes] = {}
        self._notes_used: list[str] = []

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def file(
        self, path: str, folder: int, name: str, status: os.stat_result, old: Known | None, stamps: Stamps
    ) -> Known:
        stamp = reading.stamp_of(status)
        trusted = stamp if reading.is_settled(status) else None
        if (old and old.state == reading.unread(status)) or not self._admits(status.st_size):
            return Known(reading.unread(status), trusted)
        if stamp in stamps:
            known = self._reused[path] = Known(FileState(status.st_mode, stamps[stamp]), trusted)
            return known
        state, data = reading.read(folder, name, status)
        known = Known(state, trusted)
        if data is not None and not (old and old.state == known.state):
            self._contents[known.state.digest] = data
            self._bytes += len(data) + _BYTES_TO_HOLD_A_FILE
            self._batch_bytes += _BATCH_BYTES_PER_FILE
            # The same content must not look like a change because the disk has room again.
            if old and (old.state.mode, old.state.digest) == (known.state.mode, known.state.digest):
                known.state = old.state
            self._unsaved.append(known)
            if self._bytes > self._batch_bytes:
                self._flush()
        return known

    def stamps(self, place: str) -> Stamps:
        try:
            return msgspec.msgpack.decode(self._store.note(_note_key(place)) or b"", type=Stamps)
        except msgspec.DecodeError:
            return {}

    def remember(self, place: str, entries: Mapping[str, Known], old: Stamps) -> None:
        new = {each.stamp: each.state.digest for each in entries.values() if each.stamp and each.state.stored}
        if new != old:
            self._notes[_note_key(place)] = msgspec.msgpack.encode(new)
        elif new:
            self._notes_used.append(_note_key(place))

    def finish(self) -> list[str]:
        """Returns the paths that must be read after all, since their content has been collected."""
        reused, self._reused = self._reused, {}
        held = self._store.pin([*(known.state.digest for known in reused.values()), *self._notes_used])
        self._flush()
        missing = [path for path, known in reused.items() if known.state.digest not in held]
        for path in missing:
            reused[path].state = FileState(reused[path].state.mode, stored=False)
        return missing

    def _admits(self, size: int) -> bool:
        if size > reading.MAX_FILE_BYTES:
            return False
        # Small files are most likely somebody's work, so they are the last to be given up.
        too_late = time.monotonic() > self._deadline + MAX_SECONDS
        if too_late or (size > SMALL_BYTES and (size > self._room or self.is_late)):
            self._warn(TOO_LARGE)
            return False
        self._room -= size
        return True

    def _flush(self) -> None:
        held = self._store.keep(self._contents)
        for known in self._unsaved:
            if known.state.digest not in held:
                known.state = FileState(known.state.mode, known.state.digest, stored=False)
        if self._notes:
            self._store.write_notes(self._notes)
        self._contents, self._bytes, self._unsaved, self._notes = {}, 0, [], {}


def _note_key(place: str) -> str:
    """Reversed, so that no file's content has it for a digest."""
    return reading.digest_of(os.fsencode(place))[::-1]
