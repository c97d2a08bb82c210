import asyncio
import ctypes
import errno
import mmap
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

from jumar.checkpoints.files import capture, inotify, scanner
from jumar.checkpoints.files import file_state as reading
from jumar.checkpoints.files import tracker as tracker_module
from jumar.core.protocols.snapshots import changed_paths
from support.trees import picture, picture_of, way_back, write

pytestmark = pytest.mark.anyio
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@linux
async def test_a_snapshot_costs_what_changed(track, project, store, reads, monkeypatch):
    write(project, {f"{n % 5}/{n}": "x" for n in range(50)})
    tracker = track()
    assert not store.parent.exists()
    first = await tracker.take()
    with monkeypatch.context() as patch:
        patch.setattr(tracker_module, "in_thread", None)
        picture(project)
        assert await tracker.take() is first
    reads.clear()
    write(project, {"1/6": "y"})
    assert changed_paths(first, await tracker.take()) == ["1/6"] and reads == ["6"]


async def test_a_later_process_reads_only_what_changed(track, project, settled, reads):
    write(project, {"a/same": "1", "a/other": "2"})
    await track().take()
    reads.clear()
    write(project, {"a/other": "22"})
    later = track()
    assert picture_of(later, await later.take()) == picture(project) and reads == ["other"]


async def test_a_change_within_one_tick_of_the_clock_is_seen(tracker, project, monkeypatch):
    monkeypatch.setattr(reading, "stamp_of", lambda status: 1)
    write(project, {"a": "1"})
    before = await tracker.take()
    write(project, {"a": "2"})
    assert changed_paths(before, await tracker.take()) == ["a"]


async def test_what_is_left_out(tracker, project, shown):
    covered = [".env", "src/build/x", "target/x", "nested/a", "module/a", "fake/pyvenv.cfg", "fake/a.py"]
    left_out = ["node_modules/x", "src/__pycache__/x", "env/pyvenv.cfg", "build/x", "src/dist/x"]
    left_out += [".git/HEAD", "nested/.git/HEAD", "out/x"]
    ignores = {".gitignore": "\ufeff.env\r\n/build/\r\ndist\r\ntarget\r\n!/target\r\n"}
    write(project, dict.fromkeys([*covered, *left_out, "module/.git"], "x") | ignores)
    write(project, {".git/info/exclude": "out"})
    os.mkfifo(project / "pipe")
    snapshot = await tracker.take()
    assert sorted(snapshot.files()) == sorted([*covered, ".gitignore"])
    assert snapshot.left_out == {os.path.dirname(path) for path in left_out} and shown == []
    write(project, {".gitignore": "", "env/conftest.py": ""})
    shutil.rmtree(project / "node_modules")
    later = await tracker.take()
    assert snapshot.left_out - later.left_out == {"build", "src/dist", "env", "node_modules"}
    assert changed_paths(snapshot, later) == [".gitignore"]


async def test_a_tracked_directory_stays_tracked(tracker, project):
    write(project, {"tests/a.txt": "1", "build/a": "1"})
    before = await tracker.take()
    shutil.rmtree(project / "tests")
    await tracker.take()
    changes = {"tests/CACHEDIR.TAG": "", "tests/a.txt": "2", "build/a": "2", ".gitignore": "build"}
    write(project, changes)
    assert changed_paths(before, await tracker.take()) == sorted(changes)


async def test_a_subdirectory_obeys_its_repository_and_leaves_its_siblings(track, project):
    write(project, {".git/HEAD": "", ".gitignore": "dist/", "app/dist/x": "", "app/a": "", "other/a": ""})
    tracker = track(project / "app")
    assert (await tracker.take()).files() == ["a"]
    assert len(tracker.restore({"../other/a": None, str(project / "other/a"): None})) == 2
    assert (project / "other/a").exists()


async def test_the_state_directory_inside_the_workspace_is_never_touched(track, project):
    write(project, {"state/journal": "x", "a": "1"})
    tracker = track(store=project / "state/snapshots/p.db", skip=[project / "state"])
    first = await tracker.take()
    assert first.files() == ["a"] and await tracker.take() is first
    assert "state directory" in tracker.restore({"state/journal": None})["state/journal"]


async def test_added_directories_have_absolute_paths_and_are_covered_once(track, tmp_path):
    write(tmp_path, {"all/root/in/a": "1", "all/b": "2", "extra/deep/c": "3"})
    names = ["all", "all/root/in", "extra/deep", "extra"]
    tracker = track(tmp_path / "all/root", [tmp_path / name for name in names])
    before = await tracker.take()
    assert set(before.files()) == {"in/a", f"{tmp_path}/all/b", f"{tmp_path}/extra/deep/c"}
    assert tracker.load_snapshot(tracker.manifest).entries() == before.entries()
    shutil.rmtree(tmp_path / "extra")
    assert tracker.restore(way_back(before, await tracker.take())) == {}
    assert (tmp_path / "extra/deep/c").read_text() == "3"
    assert (await tracker.take()).entries() == before.entries()


async def test_a_root_that_is_swapped_from_above_is_followed(track, tmp_path):
    write(tmp_path, {"above/root/old": ""})
    tracker = track(tmp_path / "above/root")
    await tracker.take()
    (tmp_path / "above").rename(tmp_path / "aside")
    write(tmp_path, {"above/root/new": ""})
    assert (await tracker.take()).files() == ["new"]


async def test_a_large_file_is_followed_but_not_stored(tracker, project):
    with (project / "huge").open("wb") as file:
        file.truncate(5 << 30)
    before = await tracker.take()
    state = before.get("huge")
    assert not state.stored and not tracker.has(state) and tracker.content(state) is None
    assert tracker.capture_path("huge") == state and tracker.restore({"huge": state}) == {}
    os.truncate(project / "huge", 3)
    assert "not captured" in tracker.restore(way_back(before, await tracker.take()))["huge"]
    assert (project / "huge").exists()


async def test_a_write_through_another_name_is_seen(tracker, project, tmp_path):
    write(project, {"a": "1", "b": "1", "c": "1"})
    os.link(project / "a", tmp_path / "outside")
    before = await tracker.take()
    os.link(project / "b", project / "twin")
    write(tmp_path, {"outside": "2", "project/twin": "2"})
    assert changed_paths(before, await tracker.take()) == ["a", "b", "twin"]
    os.link(project / "c", tmp_path / "unheard")
    write(tmp_path, {"unheard": "2"})
    assert "c" in changed_paths(before, await tracker.take(thorough=True))


@linux
async def test_a_file_that_is_held_open_or_mapped_is_followed(track, project, settled):
    tracker = track()
    await tracker.take()
    with (project / "db").open("w+b", buffering=0) as file:
        file.write(b"0")
        memory = mmap.mmap(file.fileno(), 0)
    for value in (b"0", b"1", b"2"):
        memory[:] = value
        assert tracker.content((await tracker.take()).get("db")) == value
    memory[:] = b"3"
    memory.close()
    assert tracker.content((await tracker.take()).get("db")) == b"3"


@linux
async def test_nothing_is_missed_when_the_kernels_queue_overflows(track, project):
    write(project, {"a": "", "b": ""})
    tracker = track()
    before = await tracker.take()
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    for name in [f"{project}/a", f"{project}/b"] * (min(limit, 70_000) // 2 + 1):
        os.utime(name)
    write(project, {"new/c": ""})
    after = await tracker.take()
    write(project, {"new/d": ""})
    assert changed_paths(before, after) == ["new/c"]
    assert changed_paths(after, await tracker.take()) == ["new/d"]


@linux
@pytest.mark.parametrize("cause", ["max_user_instances", "max_user_watches", "file system"])
async def test_where_watching_fails_it_scans_and_says_so(cause, track, project, shown, monkeypatch):
    libc = ctypes.CDLL(None, use_errno=True)
    add = libc.inotify_add_watch

    def refuse(code):
        ctypes.set_errno(code)
        return -1

    if cause == "max_user_instances":
        libc.inotify_init1 = lambda flags: refuse(errno.EMFILE)
    elif cause == "max_user_watches":
        libc.inotify_add_watch = lambda *given: refuse(errno.ENOSPC) if b"/deep" in given[1] else add(*given)
    else:
        monkeypatch.setattr(inotify, "_LOCAL_FILE_SYSTEMS", {})
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: libc)
    tracker = track()
    for text in "123":
        await tracker.take()
        write(project, {"a": text, "deep/er/b": text})
        assert picture_of(tracker, await tracker.take()) == picture(project)
    assert len(shown) == 1 and cause in shown[0]


async def test_too_many_files_cost_the_deepest_and_that_is_reported_once(
    tracker, project, shown, monkeypatch
):
    monkeypatch.setattr(scanner, "MAX_FILES", 10)
    write(project, {"a": "", "src/b": "", **{f"src/data/{n}": "" for n in range(30)}})
    before = await tracker.take()
    assert sorted(before.files()) == ["a", "src/b"] and before.left_out == {"src/data"}
    write(project, {"new/c": "", "src/data/more": ""})
    assert changed_paths(before, await tracker.take()) == ["new/c"]
    assert len(shown) == 1 and "too large" in shown[0]


async def test_a_scan_stops_at_its_time_limit(tracker, project, shown, monkeypatch):
    monkeypatch.setattr(capture, "MAX_SECONDS", -1)
    write(project, {"a": "1", "deep/b": "2"})
    snapshot = await tracker.take()
    assert not snapshot.get("a").stored and not snapshot.covers("deep/b") and len(shown) == 1
    monkeypatch.undo()
    assert await tracker.take(thorough=True) is snapshot


async def test_a_cancelled_first_snapshot_loses_nothing(track, project, monkeypatch):
    write(project, {"a": "1", "b": "2"})
    reached, proceed, read = threading.Event(), threading.Event(), reading.read
    monkeypatch.setattr(reading, "read", lambda *given: (reached.set(), proceed.wait(), read(*given))[2])
    tracker, closed = track(), track()
    for each in (tracker, closed):
        reached.clear()
        taking = asyncio.create_task(each.take())
        await asyncio.to_thread(reached.wait)
        taking.cancel()
    closed.close()
    write(project, {"c": "3"})
    proceed.set()
    assert picture_of(tracker, await tracker.take()) == picture(project)
    assert not (await closed.take()).covers("a")


async def test_leftovers_are_ignored_and_swept_once_stale(track, project, monkeypatch):
    write(project, {".jumar-0123456789ab.tmp": "", ".jumar-notes.tmp": ""})
    assert (await track().take()).files() == [".jumar-notes.tmp"] and len(os.listdir(project)) == 2
    monkeypatch.setattr(scanner, "STALE_SECONDS", -1)
    await track().take()
    assert os.listdir(project) == [".jumar-notes.tmp"]


async def test_what_cannot_be_read_is_not_taken_for_deleted(tracker, project, shown, ordinary_user):
    write(project, {"locked/a": "1", "secret": "2"})
    expected, before = picture(project), await tracker.take()
    (project / "locked").chmod(0)
    (project / "secret").chmod(0)
    after = await tracker.take()
    assert set(way_back(before, after)) == {"locked", "secret"} and "cannot be read" in shown[0]
    assert tracker.capture_path("locked/a") is not None
    assert tracker.restore(way_back(before, after)) == {} and picture(project) == expected
    assert (await tracker.take()).entries() == before.entries()
