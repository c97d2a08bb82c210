"""What snapshots know only by its metadata: hidden files and bulk data."""

import contextlib
import os
import shutil
import sqlite3

import pytest

from jumar.checkpoints.files import ignored_data
from jumar.core.protocols.snapshots import changed_paths
from support.trees import picture, way_back, write

pytestmark = pytest.mark.anyio


def stored_bytes(directory):
    found = b""
    for store in directory.rglob("*.db"):
        with contextlib.closing(sqlite3.connect(store)) as db:
            found += b"".join(data for (data,) in db.execute("SELECT data FROM contents"))
    return found


def copied(snapshot):
    return {path for path in snapshot.files() if snapshot.get(path).stored}


async def test_a_hidden_file_is_not_stored_under_another_name(tracker, project, store, tmp_path):
    write(tmp_path, {"keys/id": "SECRET outside"})
    write(project, {"z/.env": "SECRET linked", "a/real": "SECRET target", "b/.env": "SECRET moved"})
    write(project, {"vault/key": "SECRET in a directory", "z/.env.swp": "SECRET draft", "source": "code"})
    os.link(project / "z/.env", project / "a/twin")
    os.link(tmp_path / "keys/id", project / "id")
    (project / "y").mkdir()
    (project / "y/.env").symlink_to("../a/real")
    tracker.hide(((str(project), ".env"), (str(project / "vault"), ""), (str(tmp_path / "keys"), "")))
    before = await tracker.take()
    assert copied(before) == {"source"} and before.left_out == {"vault"}

    (project / "b/.env").rename(project / "moved")
    (project / "vault").rename(project / "safe")
    shutil.copy(project / "z/.env", project / "copy")
    await tracker.take()
    write(project, {"moved": "SECRET edited", "copy": "SECRET edited too", "a/twin": "SECRET rewritten"})
    after = await tracker.take()
    assert copied(after) == {"source"}
    assert tracker.capture_path("moved") == after.get("moved") and not tracker.capture_path("vault/key")
    assert b"SECRET" not in stored_bytes(store.parent)

    # A new file may get the name or the inode of one that is gone.
    (project / "moved").unlink()
    await tracker.take()
    write(project, {"moved": "more code"})
    assert copied(await tracker.take()) == {"source", "moved"}


async def test_source_comes_first_and_bulk_data_is_not_read(track, project, reads, shown, monkeypatch):
    monkeypatch.setattr(ignored_data, "MAX_GROUP_ENTRIES", 60)
    source = {".gitignore": "/data/\nimages/*\n*.bin\n.env\nlocal/\nclones/\n", "src/a/b/c/main.py": "code"}
    small = {".env": "A=1", "local/dev.db": "x" * 200_000, "data/notes.txt": "notes"}
    clone = {f"clones/lib/{n}.py": "code" for n in range(70)}
    write(project, source | small | clone | {f"images/{n}.jpg": "" for n in range(70)})
    write(project, {"clones/lib/.git/HEAD": ""})
    bulk = [*(f"data/{n % 3}/{n}.csv" for n in range(40)), *(f"src/{n}.bin" for n in range(10))]
    write(project, dict.fromkeys(bulk, ""))
    for path in bulk:
        os.truncate(project / path, 4 << 20)
    tracker = track()
    before = await tracker.take()
    assert copied(before) == {*source, *small, *clone} and set(before.files()) - copied(before) == set(bulk)
    assert before.left_out == {"images", "clones/lib/.git"} and shown == []
    assert reads.index("main.py") < reads.index("dev.db") and not {"0.csv", "0.bin"} & set(reads)

    # Its deletion is seen, and a rename does not make it source.
    (project / "data/0/0.csv").unlink()
    (project / "data/1").rename(project / "moved")
    (project / "images").rename(project / "pictures")
    write(project, {"data/notes.txt": "more notes" * 10_000})
    after = await tracker.take()
    assert "data/0/0.csv" in changed_paths(before, after) and copied(after) == copied(before)
    later = track()
    later.recall(before.deltas(after))
    assert later.capture_path("moved/1.csv") == after.get("moved/1.csv")
    assert set(later.restore(way_back(before, after))) == {"data/0/0.csv", "pictures"}
    assert (project / "data/1/1.csv").exists() and (project / "data/notes.txt").read_text() == "notes"


async def test_a_workspace_that_an_outer_repository_ignores_is_source(track, project, monkeypatch):
    monkeypatch.setattr(ignored_data, "MAX_GROUP_ENTRIES", 1)
    write(project, {".git/HEAD": "", ".gitignore": "*", "app/src/a": "1", "app/src/b": "2"})
    assert set((await track(project / "app").take()).entries()) == set(picture(project / "app"))
