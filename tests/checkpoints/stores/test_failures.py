"""Kills, rivals, full disks and damage."""

import contextlib
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jumar.checkpoints.stores import SessionBusy
from jumar.core.events import Notice, TurnEnded, TurnStarted
from jumar.core.log import EventLog
from jumar.core.types.checks import Judgement
from jumar.util.errors import JournalError

WRITER = """
import os, pathlib, sys, time
from jumar.checkpoints.stores import JournalRepository
from jumar.core.events import Notice
from jumar.core.log import EventLog
state, store, id = sys.argv[1:]
log = EventLog(JournalRepository(pathlib.Path(state)).create(store, id, "/project"))
if not os.fork():
    sys.stdin.read()
    os._exit(0)
for _ in range(300):
    print(log.record(Notice(id * 9000)).id, flush=True)
    time.sleep(0.002)
sys.stdin.read()
"""


def edit(stores, id, old, new):
    if stores.find(id).store == "json":
        stores.path(id).write_text(stores.path(id).read_text().replace(old, new))
    else:
        sql(stores.path(id), f"UPDATE events SET body = replace(body, '{old}', '{new}')")


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_killed_writers_lose_nothing_and_their_children_hold_no_lock(stores, store, state):
    with contextlib.ExitStack() as stack:
        writers = {}
        for id in "abc":
            command = [sys.executable, "-c", WRITER, state, store, id]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            writers[id] = stack.enter_context(process)
            stack.callback(process.kill)
        acknowledged = {}
        for id, process in writers.items():
            for _ in range(20):
                acknowledged[id] = int(process.stdout.readline())
                assert stores.read(id, acknowledged[id] - 1)[0].id == acknowledged[id]
            assert stores.is_locked(id)
            with pytest.raises(SessionBusy, match="--fork-session"):
                stores.open(id)
            process.kill()
            process.wait()
        for id, process in writers.items():
            journal, events = stores.open(id)  # while the forked child still lives
            journal.close()
            process.stdin.close()
            last = int([acknowledged[id], *process.stdout.read().split()][-1])
            assert len(events) in (last, last + 1)
            assert {event.text for event in events} == {id * 9000}


def test_one_process_cannot_open_a_session_twice(stores, store):
    with closing(stores.create(store, "one", "/project")):
        for use in (stores.open, stores.delete, stores.open):
            assert stores.is_locked("one")
            with pytest.raises(SessionBusy):
                use("one")
    assert not stores.is_locked("one")
    assert not stores.is_locked("never-made")


def test_asking_whether_it_is_busy_never_makes_it_so(stores, keep):
    keep("json", "one")
    done = threading.Event()

    def watch():
        while not done.is_set():
            stores.is_locked("one")

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        try:
            for _ in range(100):
                stores.open("one")[0].close()
        finally:
            done.set()
    assert watching.exception() is None


def test_a_hundred_sessions_are_open_at_once(stores, store):
    def begin(number):
        journal = stores.create(store, f"s{number}", "/project")
        log = EventLog(journal)
        log.record(TurnStarted(f"s{number}"))
        return journal, log

    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(begin, range(100)))
    for journal, log in opened:
        log.record(Notice("from another thread"))
        journal.close()
    assert {(one.id, one.title, one.events) for one in stores.sessions()} == {
        (f"s{number}", f"s{number}", 2) for number in range(100)
    }


@pytest.mark.parametrize(
    "event",
    [
        Notice("x" * 30_000),
        TurnStarted("x" * 30_000),
        TurnEnded("done", "x" * 30_000, Judgement("verified", "")),
    ],
    ids=lambda event: type(event).__name__,
)
def test_a_full_disk_loses_nothing_and_passes(stores, store, event):
    with closing(stores.create(store, "one", "/project")) as journal:
        log = EventLog(journal)
        with files_limited_to(200_000), pytest.raises(JournalError, match="Free some space"):
            for _ in range(10):
                log.record(event)
        assert stores.read("one") == log.events != []
        log.record(Notice("room again"))
        log.record(event)
    assert stores.read("one") == log.events


@pytest.mark.parametrize("room", [10, 100_000])
def test_a_session_that_does_not_fit_is_not_made(stores, store, state, room):
    events = [Notice("x" * 500_000, id=1)]
    with files_limited_to(room), pytest.raises(JournalError, match="Free some space"):
        stores.create(store, "one", "/project", events)
    assert stores.sessions(warn=pytest.fail) == []
    stores.create(store, "one", "/project", events).close()
    assert stores.read("one") == events
    assert not list(state.rglob("*new*"))


def test_a_journal_cut_at_any_byte_continues(stores, keep, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    kept = keep("json", "one", TurnStarted("é\u2028"), Notice("}"))
    whole = (path := stores.path("one")).read_bytes()
    for size in range(whole.index(b"\n"), len(whole) + 1):
        path.write_bytes(whole[:size])
        expected = kept[: whole[: size + 1].count(b"\n") - 1]  # a line that lacks only its newline counts
        assert stores.read("one") == expected
        assert stores.read("one", 1) == expected[1:]
        assert stores.find("one").events == len(expected)
        assert path.read_bytes() == whole[:size]
        journal, events = stores.open("one")
        added = EventLog(journal, events).record(Notice("next"))
        journal.close()
        assert stores.read("one") == [*expected, added]


def test_a_journal_that_an_editor_saved_or_the_user_copied_continues(stores, keep, state):
    kept = keep("json", "one", TurnStarted("Go"), Notice("two"))
    path = stores.path("one")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    shutil.copytree(path.parent, state / "sessions/copy")
    journal, events = stores.open("copy")
    added = EventLog(journal, events).record(Notice("three"))
    journal.close()
    assert stores.read("copy") == [*kept, added]
    assert b'"session_id":"copy"' in next(stores.export("copy"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"notice"', '"dreamt"', "newer jumar .*event 2 has the unknown type 'dreamt'.*Upgrade"),
        ('"id":2', '"id":3', "damaged at event 2"),
        ('"two"', '"tw', "damaged at event 2"),
    ],
)
def test_an_event_that_cannot_be_read_is_refused_and_kept(stores, store, keep, old, new, message):
    keep(store, "one", TurnStarted("Go"), Notice("two"), TurnStarted("On"))
    edit(stores, "one", old, new)
    for use in (stores.open, stores.read, lambda id: stores.read(id, 1)):
        with pytest.raises(JournalError, match=message):
            use("one")
    assert new.encode() in list(stores.export("one"))[2]
    stores.delete("one")


@pytest.mark.parametrize(
    ("store", "spoil", "message"),
    [
        ("json", lambda path: path.write_text('{"jumar_journal":2}\n'), "newer jumar"),
        ("json", lambda path: path.write_bytes(b"\xff\0"), "not a jumar journal"),
        ("json", lambda path: path.write_bytes(b""), "not a jumar journal"),
        ("sqlite", lambda path: sql(path, "PRAGMA user_version = 2"), "newer jumar"),
        ("sqlite", lambda path: sql(path, "UPDATE sessions SET format = 2"), "newer jumar"),
        ("sqlite", lambda path: path.write_bytes(b"junk" * 999), "cannot be read: file is not a database"),
        ("sqlite", lambda path: path.write_bytes(b""), "not jumar's database"),
    ],
)
def test_one_bad_session_hides_no_other(stores, keep, state, store, spoil, message):
    keep(store, "bad", Notice("one"))
    spoil(path := stores.path("bad"))
    before = path.read_bytes()
    (state / "sessions/.DS_Store").touch()
    keep("json", "good", Notice("one"))
    warnings = []
    assert stores.sessions(warn=warnings.append) == [stores.find("go")]
    assert len(warnings) == 1
    assert message in warnings[0]
    for use in (stores.find, stores.open, stores.read):
        with pytest.raises(JournalError, match=message):
            use("bad")
    assert path.read_bytes() == before


def test_a_removed_databases_log_does_not_spoil_the_next(stores, keep, state):
    with closing(stores.create("sqlite", "old", "/project")) as journal:
        EventLog(journal).record(Notice("x" * 50_000))
        log = (state / "sessions.db-wal").read_bytes()
    (state / "sessions.db").unlink()
    (state / "sessions.db-wal").write_bytes(log)
    keep("sqlite", "new")
    assert [stored.id for stored in stores.sessions()] == ["new"]
