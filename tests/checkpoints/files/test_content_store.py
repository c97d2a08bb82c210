import asyncio
import contextlib
import os
import resource
import sqlite3
import threading
from random import Random

import pytest

from jumar.checkpoints.files import database
from jumar.checkpoints.files.content_store import ContentStore
from jumar.checkpoints.files.garbage import Garbage, unused_before
from jumar.checkpoints.files.tracker import FileTracker
from jumar.util.errors import UsageError
from support.trees import picture, picture_of, write

pytestmark = pytest.mark.anyio


def noise(seed, kib=300):
    return Random(seed).randbytes(kib << 10)


def keep(tracker, project, seed):
    write(project, {"file": noise(seed)})
    return tracker.capture_path("file")


async def test_the_store_is_private(track, project, store):
    write(project, {".env": "secret"})
    await track().take()
    assert {path.stat().st_mode & 0o077 for path in [store.parent, *store.parent.iterdir()]} == {0}


async def test_sessions_share_their_listings(track, project, store):
    write(project, {f"{n % 20}/{n}": str(n) for n in range(400)} | {"node_modules/x": ""})
    manifests, sizes = [], []
    for session in range(12):
        write(project, {"0/0": str(session // 2)})
        tracker = track()
        taken = await tracker.take()
        tracker.close()
        manifests.append(tracker.manifest)
        with contextlib.closing(sqlite3.connect(store)) as db:
            sizes.append(db.execute("SELECT sum(size) FROM items").fetchone()[0])
    assert manifests[::2] == manifests[1::2] and len(set(manifests)) == 6
    assert sizes[-1] < 4 * sizes[0]  # not twelvefold; the stat cache joins once, when the files have settled
    recalled = track().load_snapshot(manifests[-1])
    assert (recalled.entries(), recalled.left_out) == (taken.entries(), {"node_modules"})
    assert track().load_snapshot("0" * 64) is None and track().load_snapshot("nonsense") is None


def test_the_longest_unneeded_content_makes_room(track, project, store, shown):
    old = track(quota_mib=1)
    states = [keep(old, project, seed) for seed in range(3)]
    old.pin(states[:1])
    old.close()
    new = track(quota_mib=1)
    states.append(keep(new, project, 3))
    assert new.has(states[0]) and not new.has(states[1]) and new.has(states[3]) and shown == []
    new.close()
    assert store.stat().st_size <= 1 << 20


async def test_what_a_live_process_needs_stays_and_the_quota_holds(track, project, shown):
    live, other = track(quota_mib=1), track(quota_mib=1)
    states = [keep(live, project, seed) for seed in range(3)]
    refused = [keep(other, project, seed) for seed in (3, 4)]
    assert all(map(live.has, states)) and not any(state.stored for state in refused)
    assert len(shown) == 1 and "quota of 1 MiB" in shown[0]


async def test_collected_content_is_read_again_and_a_collected_listing_is_none(
    track, project, store, settled
):
    write(project, {"a": noise(0)})
    first = track()
    await first.take()
    first.close()
    with contextlib.closing(database.connect(store)) as db:
        db.execute("UPDATE items SET needed = 0 WHERE size > 1000")
        Garbage(db, store, lambda _: (), unused_before(store)).delete(100_000)
        second = track()
        assert not second.has(second.load_snapshot(first.manifest).get("a"))
        assert picture_of(second, await second.take()) == picture(project)
        second.close()
        Garbage(db, store, lambda _: (), unused_before(store)).delete()
    assert track().load_snapshot(first.manifest) is None


async def test_large_files_give_way_to_small_ones(track, project, shown):
    write(project, {f"large{n}": noise(n) for n in range(5)} | {"src/small": "x"})
    snapshot = await track(quota_mib=1).take()
    assert sum(snapshot.get(f"large{n}").stored for n in range(5)) == 1
    assert snapshot.get("src/small").stored and len(shown) == 1


async def test_all_projects_share_a_total_quota(track, project, store, monkeypatch):
    kept = []
    for n in range(6):
        tracker = track(store=store.with_name(f"{n}.db"))
        kept.append([keep(tracker, project, seed) for seed in range(3)])
        if n:
            tracker.close()
        os.utime(store.with_name(f"{n}.db"), (n, n))
    with contextlib.closing(sqlite3.connect(store.with_name("0.db"))) as db:
        db.execute("PRAGMA wal_checkpoint")
    os.utime(store.with_name("0.db"), (0, 0))
    tidied, tidy = threading.Event(), ContentStore.enforce_total_quota
    monkeypatch.setattr(ContentStore, "enforce_total_quota", lambda self: (tidy(self), tidied.set()))
    await track(quota_mib=1).take()
    await asyncio.to_thread(tidied.wait)
    assert sum(path.stat().st_size for path in store.parent.glob("*.db")) <= 4 << 20
    held = [sum(map(track(store=store.with_name(f"{n}.db")).has, kept[n])) for n in range(6)]
    assert held[:2] == [3, 0] and held[-1] == 3


async def test_a_full_disk_is_a_warning_on_the_loop(project, store):
    shown = []
    tracker = FileTracker(project, [], store, skip=[], emit=lambda _: shown.append(threading.get_ident()))
    write(project, {"early": "1"})
    await tracker.take()
    write(project, {"late": noise(0, 3000)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        full = await tracker.take()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not full.get("late").stored and tracker.content(full.get("early")) == b"1"
    assert shown == [threading.get_ident()]
    assert await tracker.take(thorough=True) is full
    write(project, {"next": "2"})
    assert tracker.content((await tracker.take()).get("next")) == b"2"
    tracker.close()


async def test_a_process_that_is_stuck_writing_is_a_warning(track, project, store, shown, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.05)
    tracker = track()
    await tracker.take()
    with contextlib.closing(database.connect(store)) as db, database.write_transaction(db):
        assert not keep(tracker, project, 0).stored and "locked" in shown[0]
    assert keep(tracker, project, 0).stored


async def test_a_newer_store_is_refused(track, project, store):
    store.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(UsageError, match=r"format 2.*Upgrade"):
        await track().take()


async def test_a_store_that_is_not_one_is_a_warning(track, project, store, shown):
    write(store.parent, {store.name: noise(0)})
    write(project, {"a": "1"})
    assert not (await track().take()).get("a").stored
    assert len(shown) == 1 and "Delete that file" in shown[0]


async def test_damaged_content_is_never_restored(track, project, store, shown):
    tracker = track()
    state = keep(tracker, project, 0)
    with contextlib.closing(database.connect(store)) as db:
        db.execute("UPDATE contents SET data = x'00'")
    write(project, {"file": "new"})
    assert "file" in tracker.restore({"file": state}) and (project / "file").read_text() == "new"
    assert "damaged" in shown[0]
    assert tracker.content(keep(tracker, project, 0)) == noise(0)
