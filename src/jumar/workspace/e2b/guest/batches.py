"""The format in which changes are sent. Unlike tar, it cannot express a hard link, a device or an owner."""

import json
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAX_FILE_BYTES = 100 << 20
MAX_ENTRIES = 200_000
_FULL_BYTES = 16 << 20
MAX_BATCH_BYTES = MAX_FILE_BYTES + 2 * _FULL_BYTES

FILE, LINK, DIRECTORY, GONE = "file", "link", "folder", "gone"
LARGE = "large"
"""A file that changed, but is over a limit and stays where it is."""


class SyncChange(NamedTuple):
    """The new state of one path in a synced directory."""

    root: str
    name: str
    kind: str
    mode: int = 0
    mtime: int = 0
    data: bytes = b""


def pack(changes: Iterable[SyncChange]) -> Iterator[bytes]:
    """Encode changes as compressed batches."""
    batch = bytearray()
    for change in changes:
        batch += json.dumps([*change[:-1], len(change.data)]).encode() + b"\n"
        batch += change.data
        if len(batch) >= _FULL_BYTES:
            yield zlib.compress(batch, 1)
            batch.clear()
    if batch:
        yield zlib.compress(batch, 1)


def unpack(packed: bytes) -> list[SyncChange]:
    """Decode a batch. Raises `ValueError` for anything that `pack` would not make from a real directory."""
    inflater = zlib.decompressobj()
    try:
        batch = inflater.decompress(packed, MAX_BATCH_BYTES)
    except zlib.error:
        raise ValueError("a damaged batch") from None
    if not inflater.eof:
        raise ValueError("an oversized or cut batch")
    changes: list[SyncChange] = []
    position = 0
    while position < len(batch):
        start = batch.index(b"\n", position, position + 65536) + 1
        match json.loads(batch[position:start]):
            case [str(root), str(name), str(kind), int(mode), int(mtime), int(size)] if (
                kind in (FILE, LINK, DIRECTORY, GONE, LARGE)
                and 0 <= size <= min(MAX_FILE_BYTES, len(batch) - start)
                and len(changes) < 2 * MAX_ENTRIES
            ):
                if "\0" in name or not {"", ".", ".."}.isdisjoint(name.split("/")):
                    raise ValueError(f"the name {name[:200]!r}, which is not inside the workspace")
                position = start + size
                changes.append(SyncChange(root, name, kind, mode & 0o777, mtime, batch[start:position]))
            case _:
                raise ValueError("a malformed batch")
    return changes
