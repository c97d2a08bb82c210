"""A journal that is torn, mutated or reordered loads its whole records or is refused, on either store."""

import contextlib
import itertools
import json
import os
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jumar
from jumar.checkpoints.stores import JournalRepository
from jumar.frontends.cli.main import main
from jumar.testing import ScriptedModel
from jumar.util.errors import JumarError
from support.history import SAMPLE_ID as ID
from support.history import SAMPLES
from support.runs import Harness

WHOLE = (SAMPLES / "home-1/sessions" / ID / "journal.jsonl").read_bytes()
LINES = WHOLE.splitlines(keepends=True)
STORES = st.sampled_from(["json", "sqlite"])
ODD = {
    int: [0, -1, 1, 3, 40, 10**6, 10**30],
    float: [0, -1.0, 1e18, -1e18, 1e308],
    str: ["", " ", "\0", "\0zz", "../..", "/", "call_1", "user", "assistant", "general-purpose#1", "x" * 300],
}
_numbers = itertools.count()


def stored(directory, store):
    stores = JournalRepository(directory / str(next(_numbers)))
    stores.import_(LINES, store)
    return stores


@given(st.integers(len(LINES[0]), len(WHOLE)), st.sampled_from([b"", b"\0" * 9, b"\xff"]))
def test_a_torn_journal_gives_its_whole_records(tmp_path, size, tail):
    stores = stored(tmp_path, "json")
    events = stores.read(ID)
    stores.path(ID).write_bytes(WHOLE[:size] + tail)
    whole = events[: WHOLE.count(b"\n", 0, size + (not tail)) - 1]
    assert stores.read(ID) == whole and stores.read(ID, 5) == whole[5:]
    assert stores.find(ID).events == len(whole)
    stores.open(ID)[0].close()
    assert stores.path(ID).read_bytes() == b"".join(LINES[: len(whole) + 1])


def try_to_use(stores):
    def export(id):
        return b"".join(stores.export(id))

    for use in (stores.read, stores.find, export, lambda id: stores.open(id)[0].close()):
        with contextlib.suppress(JumarError):
            use(ID)
    for one in stores.sessions():
        assert all(isinstance(text, str) for text in (one.id, one.workspace, one.title))
        assert all(0 <= time < 1e11 for time in (one.created, one.updated))


@given(STORES, st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), max_size=20))
def test_damaged_bytes_are_an_error_of_ours(tmp_path, store, changes):
    stores = stored(tmp_path, store)
    data = bytearray((path := stores.path(ID)).read_bytes())
    for share, new in changes:
        data[(at := int(share * len(data))) : at + len(new)] = new
    path.write_bytes(data)
    try_to_use(stores)


@given(
    st.sampled_from(
        [
            *(f"sessions SET {column}" for column in ("id", "format", "workspace", "created", "title")),
            *(f"events SET {column}" for column in ("id", "at", "body")),
        ]
    ),
    st.sampled_from(["x", b"\xff", -1, 1e300, ""]),
)
def test_a_column_of_the_wrong_type_is_an_error_of_ours(tmp_path, column, value):
    stores = stored(tmp_path, "sqlite")
    with contextlib.closing(sqlite3.connect(stores.path(ID))) as db, db:
        db.execute(f"UPDATE {column} = ? WHERE rowid = (SELECT max(rowid) FROM {column.split()[0]})", [value])
    try_to_use(stores)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        if key not in ("tools", "input_schema"):
            yield from places(value[key])


def edited(random, workspace):
    """As someone might leave it who mends a journal and takes care to number its events."""
    header, *records = (json.loads(line.replace(b"/home/ada/shop", os.fsencode(workspace))) for line in LINES)
    for _ in range(random.randint(1, 3)):
        at, how = random.randrange(len(records)), random.randrange(8)
        if how < 2:
            records.insert(random.randrange(len(records)), records.pop(at) if how else dict(records[at]))
        elif how == 2:
            del records[max(at, 1) : at + random.choice([1, 1, 3, 99])]
        else:
            holder, key = random.choice(list(places(records[at])))
            holder[key] = random.choice(ODD.get(type(holder[key]), [None, [], {}, 1, "x"]))
    rewind = random.randrange(4 * len(records))
    for place, record in enumerate(records, 1):
        record |= {"id": place, "parent": random.randrange(place) if place == rewind else place - 1}
    return [json.dumps(record).encode() + b"\n" for record in (header, *records)]


@pytest.fixture
def imported(tmp_path, project, environ, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", environ["HOME"])
    monkeypatch.setenv("JUMAR_DEBUG", "1")

    def imported(store, random):
        environ["JUMAR_HOME"] = str(state := tmp_path / str(next(_numbers)))
        monkeypatch.setenv("JUMAR_HOME", str(state))
        JournalRepository(state).import_(edited(random, project), store)

    return imported


COMMANDS = [["show"], ["show", "--html"], ["sessions"], ["undo", "-y"], ["rewind", "-y", ID, "9"]]


@given(STORES, st.randoms(use_true_random=True), st.sampled_from(COMMANDS))
def test_events_that_make_no_sense_are_shown_or_refused(imported, capfd, store, random, command):
    with contextlib.suppress(JumarError):
        imported(store, random)
        assert main(command) in (0, 1)
    capfd.readouterr()


@pytest.mark.skipif("FUZZ_EXAMPLES" not in os.environ, reason="each case opens a session")
@given(STORES, st.randoms(use_true_random=True), st.sampled_from(["", "Go on."]))
def test_events_that_make_no_sense_are_resumed_or_refused(imported, project, environ, store, random, prompt):
    model = ScriptedModel(itertools.repeat("Done."), context_window=8_192)
    with contextlib.suppress(JumarError):
        imported(store, random)
        jumar.run(prompt, Harness(project, environ, "none").options(model, resume=ID, check="true"))
