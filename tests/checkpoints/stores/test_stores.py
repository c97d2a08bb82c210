"""What both stores promise."""

import io
import itertools
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from jumar.checkpoints.stores import JournalRepository, JournalSummary, records
from jumar.core.events import Notice, TurnStarted
from jumar.core.log import EventLog
from jumar.util.errors import JournalError, UsageError

OTHER = {"json": "sqlite", "sqlite": "json"}
AWKWARD = "a\u2028b\u2029c\x85d\r\n\0 é😀 '); DROP TABLE events; --"


def test_a_session_continues_where_it_stopped(stores, store, keep):
    kept = keep(store, "one", TurnStarted(AWKWARD), Notice("x" * 100_000))
    journal, events = stores.open("one")
    assert events == kept
    log = EventLog(journal, events)
    log.record(Notice("on a branch"), parent=1)
    assert [stores.read("one", after) for after in range(5)] == [log.events[at:] for at in range(5)]
    journal.close()
    journal.close()
    with pytest.raises(JournalError, match="closed"):
        log.record(Notice("late"))
    assert stores.read("one") == log.events


def test_a_lone_surrogate_writes_nothing_until_it_is_scrubbed(stores, store):
    with closing(stores.create(store, "one", "/caf\udce9")) as journal:
        with pytest.raises(UnicodeEncodeError):
            journal.append(Notice("\ud800", id=1))
        assert stores.read("one") == []
        EventLog(journal).record(TurnStarted("a\ud800"))
    assert [stored.title for stored in stores.sessions("/caf\udce9")] == ["a\ufffd"]


def test_a_fork_appears_whole_or_not_at_all(stores, store, keep):
    events = keep(OTHER[store], "one", TurnStarted("first"), Notice("two"), Notice("three"))
    with pytest.raises(JournalError, match="Event 2 cannot be stored"):
        stores.create(store, "fork", "/project", events[::2])
    assert [stored.id for stored in stores.sessions()] == ["one"]
    with closing(stores.create(store, "fork", "/project", events[:2])) as journal:
        with pytest.raises(JournalError, match="parent"):
            journal.append(Notice("its own parent", id=3, parent=3))
        added = EventLog(journal, events[:2]).record(TurnStarted("another way"))
    assert stores.read("fork") == [*events[:2], added]
    assert stores.read("one") == events
    assert stores.find("fork").title == "first"


def test_an_id_belongs_to_one_store(stores, store, keep):
    events = keep(store, "one", Notice("mine"))
    for name in OTHER:
        with pytest.raises(UsageError, match="exists already"):
            stores.create(name, "one", "/project")
    assert stores.read("one") == events
    assert not stores.is_locked("one")
    with pytest.raises(UsageError, match="json or sqlite"):
        stores.create("postgres", "two", "/project")


def test_sessions_of_both_stores_are_listed_by_latest_activity(stores, store):
    def make(store, id, workspace, *events):
        stores.create(store, id, workspace, events).close()

    assert stores.sessions() == []
    prompts = TurnStarted(" Fix\n\tit " + "a" * 99, id=2, at=10), TurnStarted("x" * 99_999, id=3, at=30)
    make(store, "late", "/a", Notice("turn_started", id=1), *prompts)
    make(OTHER[store], "middle", "/a", Notice("no prompt", id=1, at=20))
    make(store, "early", "/b", TurnStarted("Hello", id=1, at=5))
    make(store, "empty", "/b")
    empty, late, middle, early = stores.sessions()
    assert late == JournalSummary("late", store, "/a", late.created, 30, "Fix it " + "a" * 72 + "…", 3)
    assert middle == JournalSummary("middle", OTHER[store], "/a", middle.created, 20, "", 1)
    assert empty == JournalSummary("empty", store, "/b", empty.created, empty.created, "", 0)
    assert stores.sessions("/b") == [empty, early]
    assert stores.find("late") == late


def test_a_prefix_finds_its_one_session(stores, store, keep):
    keep(store, "ab")
    keep(OTHER[store], "abc1")
    keep(store, "abd2")
    assert [stores.find(text).id for text in ("ab", " ABC\n", "abd")] == ["ab", "abc1", "abd2"]
    with pytest.raises(UsageError, match=r"ab, abc1, abd2\. Give more"):
        stores.find("a")
    with pytest.raises(UsageError, match=r"no session z.*jumar sessions"):
        stores.find("z")
    with pytest.raises(UsageError, match="no session abd"):
        stores.delete("abd")


@pytest.mark.parametrize("id", ["", ".", "..", "../x", "/etc", "a/b", "a\0", "%", "a\x1b[2J", "a" * 999])
def test_an_id_is_never_a_path(stores, state, id):
    uses = [
        stores.find,
        stores.open,
        stores.read,
        stores.is_locked,
        stores.delete,
        stores.directory,
        stores.export,
    ]
    for use in [*uses, stores.path, lambda id: stores.create("json", id, "/project")]:
        with pytest.raises(UsageError, match="is not a session's id") as refused:
            use(id)
        assert str(refused.value).isprintable()
    assert not state.exists()


def test_deleting_takes_the_saved_output_and_leaves_other_sessions(stores, store, keep, state):
    others = keep(store, "two", Notice("stays"))
    keep(store, "one", Notice("goes"))
    (stores.directory("one") / "output.txt").write_text("saved")
    stores.delete("one")
    assert [path.name for path in (state / "sessions").iterdir()] == ["two"]
    assert stores.read("two") == others
    keep(store, "one")
    assert stores.read("one") == []


def test_everything_is_private(stores, store, state):
    with closing(stores.create(store, "one", "/project")) as journal:
        EventLog(journal).record(Notice("secret"))
        assert stores.path("one").name == {"json": "journal.jsonl", "sqlite": "sessions.db"}[store]
        modes = {stat.S_IMODE(path.stat().st_mode) for path in [state, *state.rglob("*")]}
    assert modes == {0o600, 0o700}


def test_the_json_store_does_without_sqlite(state):
    program = """
import pathlib, sys
from jumar.checkpoints.stores import JournalRepository
stores = JournalRepository(pathlib.Path(sys.argv[1]))
stores.create("json", "one", "/project").close()
print(stores.find("o") in stores.sessions(), "sqlite3" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program, state]) == b"True False\n"


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\n" + data.replace(b"\n", b" \n\n\t").rstrip(),
    ],
    ids=["unchanged", "windows", "utf-16", "spaces"],
)
def test_an_export_crosses_stores_byte_for_byte(stores, store, keep, tmp_path, resave):
    keep(store, "one", TurnStarted(AWKWARD), Notice("😀" * 30_000))
    # A field that a later jumar adds must survive the trip.
    data = b"".join(stores.export("one")).replace(b'"type":"notice"', b'"type":"notice", "extra":1.50')
    there, back = JournalRepository(tmp_path / "there"), JournalRepository(tmp_path / "back")
    there.import_(io.BytesIO(resave(data)), OTHER[store])
    assert back.import_(there.export("one"), store) == stores.find("one")
    assert b"".join(there.export("one")) == b"".join(back.export("one")) == data
    assert there.read("one") == stores.read("one")
    assert not there.is_locked("one")
    with pytest.raises(UsageError, match="exists already"):
        there.import_([data], store)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not a jumar journal"),
        (lambda data: data.partition(b"\n")[2], "not a jumar journal"),
        (lambda data: data[:-5], "damaged at event 2"),
        (lambda data: data + data, "damaged at event 3"),
        (lambda data: data + b'{"x":' + b"[" * 100_000, "damaged at event 3"),
        (lambda data: data.replace(b'"id":2', b'"id":7'), "event 2: .* id 7"),
        (lambda data: data.replace(b'"parent":1', b'"parent":2'), "event 2: its parent"),
        (lambda data: data.replace(b'"notice"', b'"dreamt"'), "newer jumar .*'dreamt'"),
        (lambda data: data.replace(b'journal":1', b'journal":2'), "newer jumar .*format 2"),
        (lambda data: data.replace(b'"one"', b'"../one"'), "not a session's id"),
    ],
)
def test_a_bad_export_imports_nothing(stores, store, keep, tmp_path, spoil, message):
    keep("json", "one", TurnStarted("Go"), Notice("two"))
    with pytest.raises(UsageError, match=message):
        JournalRepository(tmp_path / "there").import_([spoil(b"".join(stores.export("one")))], store)
    assert not (tmp_path / "there").exists()


def test_endless_input_is_refused(stores, keep, monkeypatch):
    with pytest.raises(UsageError, match="not a jumar journal"):
        stores.import_(itertools.repeat(bytes(4096)), "json")
    keep("json", "one")
    monkeypatch.setattr(records, "IMPORT_LIMIT", 1 << 20)
    with pytest.raises(UsageError, match="larger than 1 MiB"):
        stores.import_(itertools.chain(stores.export("one"), itertools.repeat(b" " * 4096)), "json")
