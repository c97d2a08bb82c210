"""What snapshots know only by its metadata: hidden files and bulk data."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import sqlite3

import pytest

from jumar import Session
from jumar import events as ev
from jumar.checkpoints.files import file_state, ignored_data
from jumar.core.events import TreeSeen
from jumar.core.protocols.snapshots import changed_paths
from jumar.session.controls import SessionControls
from jumar.storage.history import SessionHistory
from jumar.storage.session_storage import SessionStorage
from jumar.testing import ScriptedModel
from support.history import bash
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


async def test_started_in_the_home_directory_nothing_hidden_is_stored(harness, project, tmp_path):
    harness.environ["HOME"] = str(project)
    secrets = []

    def save(*paths):
        for path in paths:
            secrets.append(f"SECRET-{len(secrets)}-of-the-user".encode())
            write(project, {"draft": secrets[-1]})
            (project / path).parent.mkdir(exist_ok=True)
            (project / "draft").rename(project / path)

    def user_saves(_):
        (project / ".env").rename(project / "old-env")
        save(".env", ".netrc", ".azure/token")
        return bash("echo agent >>notes")

    save(".ssh/id_ed25519", ".aws/credentials", ".env", "app/.env")
    write(project, {"notes": "plain notes\n", "token": "not hidden at first"})
    options = {"disallowed_tools": ("Read(.env)",)}
    model = ScriptedModel([bash("touch new"), user_saves, "Done.", bash("touch other"), "Done."])
    async with Session(harness.options(model, **options)) as session:
        await session.run("First")
        SessionControls(session).permissions.replace_rules("a client", [("deny", "Read(token)")])
        save("token")
        report = await session.run("Second")

    # As after a kill, undo scans the tree with no sandbox to ask.
    save(".env", ".aws/credentials")
    (session.journal.parent / "working").touch()
    with contextlib.closing(SessionStorage(harness.options(None, resume=report.session_id))) as storage:
        history = SessionHistory(storage)
        for _ in range(2):
            history.apply(await history.plan_undo())
        assert sum(isinstance(event, TreeSeen) for event in storage.open().events) == 2
    assert (project / "notes").read_text() == "plain notes\n" and not (project / "new").exists()
    assert (project / ".env").read_bytes() == secrets[-2]

    stored, journal = stored_bytes(tmp_path / "state/snapshots"), session.journal.read_text()
    assert b"plain notes" in stored and b"SECRET" not in stored
    for content in [*secrets, b"not hidden at first"]:
        assert hashlib.sha256(content).hexdigest() not in journal


async def test_a_store_that_holds_a_file_from_before_its_deny_rule_still_resumes(harness, project, tmp_path):
    write(project, {".env": "stored at first", "key": "stored too"})
    first = await harness.run([bash("touch new"), "Done."])
    (first.journal.parent / "working").touch()  # as after a kill

    def user_saves(_):
        write(project, {".env": "SECRET"})
        return bash("touch other")

    options = {"resume": first.id, "disallowed_tools": ("Read(.env)", "Read(key)")}
    second = await harness.run([bash("rm new"), user_saves, "Done."], **options)
    changes = {d.path: (event.author, d.hidden) for event in second.of(ev.FilesChanged) for d in event.deltas}
    assert changes == {"new": ("agent", False), ".env": ("user", True), "other": ("agent", False)}
    assert b"SECRET" not in stored_bytes(tmp_path / "state/snapshots")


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


async def test_a_draft_of_sed_is_not_stored_before_it_gets_its_name(tracker, project, monkeypatch):
    write(project, {"notes": "an ordinary file"})
    await tracker.take()
    write(project, {"sedAb12Cd": "SECRET"})
    monkeypatch.setattr(file_state, "_DRAFT_NS", 60 * 10**9)
    asyncio.get_running_loop().call_later(0.05, (project / "sedAb12Cd").unlink)
    assert copied(await tracker.take()) == {"notes"}
