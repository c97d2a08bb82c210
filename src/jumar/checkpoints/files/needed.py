"""Finds the snapshot content that saved sessions need, which garbage collection must keep."""

import contextlib
import functools
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from jumar.checkpoints.files.capture import stamps_key
from jumar.checkpoints.files.manifest import DirectoryListing
from jumar.checkpoints.heartbeat import WorkHeartbeat
from jumar.checkpoints.stores.base import read_error
from jumar.checkpoints.stores.sqlite_store import SqliteStore

# Records are searched and not decoded, so that a damaged or newer journal keeps its content too.
_DIGEST = re.compile(rb'"([0-9a-f]{64})"')
_MANIFEST = re.compile(rb'"manifest":\s*"([0-9a-f]{64})"')
_SESSION_ID = re.compile(rb'"session_id":\s*"([\w.-]+)"')


class SessionNeeds(msgspec.Struct):
    """What one saved session needs from the snapshot stores and from other sessions."""

    digests: set[str] = set()
    """Both versions of each file that changed. Undo, redo and diffs use no others."""
    trees: set[str] = set()
    """Manifests that are needed with all their files, because the changes since are not journalled yet."""
    manifest: str = ""
    """Its latest whole snapshot."""
    ancestors: set[str] = set()
    """The sessions that it was forked from."""


def read_needs(state: Path) -> dict[str, SessionNeeds]:
    """Return the needs of every saved session, by id. Raises `JournalError` if any cannot be read."""
    needs: dict[str, SessionNeeds] = {}
    try:
        # Listing again finds a session that was forked from one that is deleted meanwhile.
        while new := _session_ids(state) - needs.keys():
            for id in new:
                needs[id] = _read_session(state, id)
    except OSError as error:
        raise read_error(error.filename or state, error.strerror) from None
    return needs


def needs_finder(state: Path) -> Callable[[sqlite3.Connection], set[str]]:
    """Return a function that gives the needed digests of any store. Its first call reads the journals."""
    read_once = functools.cache(read_needs)
    return lambda db: needed_digests(db, read_once(state).values())


def needed_digests(db: sqlite3.Connection, sessions: Iterable[SessionNeeds]) -> set[str]:
    """Return the digests that these sessions need in one store."""
    digests: set[str] = set()
    trees: set[str] = set()
    for session in sessions:
        digests |= session.digests
        trees |= session.trees
    for manifest in trees:
        for _, content in _walk_tree(db, manifest):
            digests.update(content)
    return digests


def cached_digests(db: sqlite3.Connection, root: Path, manifest: str) -> Iterator[str]:
    """Yield the keys of all that lets a new session reuse this snapshot, and not read the files again."""
    for directory, content in _walk_tree(db, manifest):
        yield stamps_key(str(root / directory))
        yield from content


def _walk_tree(db: sqlite3.Connection, manifest: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each stored directory of a snapshot, with the digests of its listing and its files."""
    query = "SELECT CAST(data AS BLOB) FROM items JOIN contents USING (id) WHERE key = ?"
    pending = [("", manifest)]
    while pending:
        directory, digest = pending.pop()
        with contextlib.suppress(ValueError):  # a damaged listing names nothing
            for (data,) in db.execute(query, [bytes.fromhex(digest)]).fetchall():
                listing = msgspec.msgpack.decode(data or b"", type=DirectoryListing)
                yield directory, [digest, *(content for _, _, content, _ in listing.entries)]
                for name, inner in listing.directories:
                    pending.append((os.path.join(directory, os.fsdecode(name)), inner))


def _session_ids(state: Path) -> set[str]:
    ids: set[str] = set()
    with contextlib.suppress(FileNotFoundError):
        ids.update(os.listdir(state / "sessions"))
    if (state / "sessions.db").exists():
        ids.update(SqliteStore(state / "sessions.db").ids())
    return ids


def _read_session(state: Path, id: str) -> SessionNeeds:
    directory = state / "sessions" / id
    needs = SessionNeeds()
    journal = _read_journal(state, id)
    for text in (journal, _read(state / "restores" / f"{id}.json")):
        needs.digests.update(map(bytes.decode, _DIGEST.findall(text)))
    needs.ancestors = set(map(bytes.decode, _SESSION_ID.findall(journal))) - {id}
    if manifests := [name.decode() for name in _MANIFEST.findall(journal)]:
        needs.digests.difference_update(manifests)
        needs.manifest = manifests[-1]
        if WorkHeartbeat(directory / "working").worked_until() is not None:
            needs.trees.add(needs.manifest)
    for file in directory.glob("copies/*/.manifest"):  # where each unmerged subagent began
        needs.trees.add(_read(file).decode(errors="replace"))
    return needs


def _read_journal(state: Path, id: str) -> bytes:
    journal = _read(state / "sessions" / id / "journal.jsonl")
    database = state / "sessions.db"
    if not journal and database.exists() and SqliteStore(database).has(id):
        return b"\n".join(SqliteStore(database).load(id)[1])
    return journal


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""
