"""A whole snapshot in the store, as a tree of listings. Snapshots share every folder that is the same."""

import os
from collections import defaultdict
from collections.abc import Mapping

import msgspec

from jumar.checkpoints.files.reading import digest_of
from jumar.checkpoints.files.scope import parted
from jumar.checkpoints.files.store import Store
from jumar.core.protocols.snapshots import FileState, Snapshot


class _Listing(msgspec.Struct, array_like=True):
    entries: list[tuple[bytes, int, str, bool]] = []
    folders: list[tuple[bytes, str]] = []
    left_out: bool = False


def save(store: Store, entries: Mapping[str, FileState], left_out: frozenset[str]) -> str:
    listings: defaultdict[str, _Listing] = defaultdict(_Listing, {"": _Listing()})
    for path, state in entries.items():
        folder, name = parted(path)
        listings[folder].entries.append((os.fsencode(name), state.mode, state.digest, state.stored))
    for folder in left_out:
        listings[folder].left_out = True
    for folder in list(listings):
        while folder:
            folder = _split(folder)[0]
            listings.setdefault(folder, _Listing())
    encoded = {}
    for folder in sorted(listings, key=len, reverse=True):
        listing = listings.pop(folder)
        listing.entries.sort()
        listing.folders.sort()
        data = msgspec.msgpack.encode(listing)
        encoded[digest := digest_of(data)] = data
        if folder:
            parent, name = _split(folder)
            listings[parent].folders.append((os.fsencode(name), digest))
    store.keep(encoded, past_quota=True)
    return digest


def load(store: Store, manifest: str) -> Snapshot | None:
    entries: dict[str, FileState] = {}
    left_out = set()
    needed = []
    waiting = [("", manifest)]
    while waiting:
        folder, digest = waiting.pop()
        needed.append(digest)
        try:
            listing = msgspec.msgpack.decode(store.read(digest) or b"", type=_Listing)
        except msgspec.DecodeError:
            return None
        if listing.left_out:
            left_out.add(folder)
        prefix = os.path.join(folder, "")
        for name, mode, content, stored in listing.entries:
            entries[prefix + os.fsdecode(name)] = FileState(mode, content, stored)
            needed.append(content)
        waiting += [(prefix + os.fsdecode(name), inner) for name, inner in listing.folders]
    store.pin(needed)
    return Snapshot(entries, frozenset(left_out))


def _split(folder: str) -> tuple[str, str]:
    """Added folders hang below the root's listing, under the name "/"."""
    return ("", "/") if folder == "/" else parted(folder)
