"""Saves a whole snapshot as a tree of directory listings. Snapshots share the listings that are equal."""

import os
from collections import defaultdict
from collections.abc import Mapping

import msgspec

from jumar.checkpoints.files.content_store import ContentStore
from jumar.checkpoints.files.file_state import digest_of
from jumar.checkpoints.files.scope import split_path
from jumar.core.protocols.snapshots import FileState, Snapshot


class DirectoryListing(msgspec.Struct, array_like=True):
    """One directory's files, and the digests of its subdirectories' listings."""

    entries: list[tuple[bytes, int, str, bool]] = []
    directories: list[tuple[bytes, str]] = []
    left_out: bool = False


def save_manifest(store: ContentStore, entries: Mapping[str, FileState], left_out: frozenset[str]) -> str:
    """Store the snapshot, and return its manifest: the digest of the root listing."""
    listings: defaultdict[str, DirectoryListing] = defaultdict(DirectoryListing, {"": DirectoryListing()})
    for path, state in entries.items():
        directory, name = split_path(path)
        listings[directory].entries.append((os.fsencode(name), state.mode, state.digest, state.stored))
    for directory in left_out:
        listings[directory].left_out = True
    for directory in list(listings):
        while directory:
            directory = _split(directory)[0]
            listings.setdefault(directory, DirectoryListing())
    encoded = {}
    for directory in sorted(listings, key=len, reverse=True):
        listing = listings.pop(directory)
        listing.entries.sort()
        listing.directories.sort()
        data = msgspec.msgpack.encode(listing)
        digest = digest_of(data)
        encoded[digest] = data
        if directory:
            parent, name = _split(directory)
            listings[parent].directories.append((os.fsencode(name), digest))
    store.save(encoded, past_quota=True)
    return digest


def load_manifest(store: ContentStore, manifest: str) -> Snapshot | None:
    """Load a snapshot and pin its content. Returns None if a listing is missing or damaged."""
    entries: dict[str, FileState] = {}
    left_out = set()
    needed = []
    pending = [("", manifest)]
    while pending:
        directory, digest = pending.pop()
        needed.append(digest)
        try:
            listing = msgspec.msgpack.decode(store.read(digest) or b"", type=DirectoryListing)
        except msgspec.DecodeError:
            return None
        if listing.left_out:
            left_out.add(directory)
        prefix = os.path.join(directory, "")
        for name, mode, content, stored in listing.entries:
            entries[prefix + os.fsdecode(name)] = FileState(mode, content, stored)
            needed.append(content)
        pending += [(prefix + os.fsdecode(name), inner) for name, inner in listing.directories]
    store.pin(needed)
    return Snapshot(entries, frozenset(left_out))


def _split(directory: str) -> tuple[str, str]:
    """Split a path into parent and name. Absolute paths go below the root listing, under the name "/"."""
    return ("", "/") if directory == "/" else split_path(directory)
