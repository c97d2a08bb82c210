"""Nothing is lost: the real command meets kill -9, a full disk and a rival."""

import itertools
import json
import os
import resource
import sys

import pytest

from jumar.checkpoints.stores import JournalRepository
from jumar.core.conversation import NOT_RUN, OUTCOME_UNKNOWN
from support.kills import FAULTS, campaign
from support.model_server import ModelServer, Stall, call
from support.runs import bubblewrap_works

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prctl and prlimit")
both_stores = pytest.mark.parametrize("store", ["json", "sqlite"])
ID = "5b1f0c52-7a43-4d0e-9c55-0e6f2a8d1b37"
NO_FAULTS = {kind: [] for kind in FAULTS}


@both_stores
def test_a_few_kills(tmp_path, environ, store):
    tally = campaign(tmp_path, environ, kills=3, seed=store, steps=7, stores=[store])
    assert tally.faults == NO_FAULTS, tally
    assert tally.kills.total() == 3


@pytest.mark.slow
def test_many_kills(tmp_path, environ):
    kills, seed = int(os.environ.get("KILLS", 1000)), os.environ.get("SEED", "1")
    sandboxes = ["bubblewrap", "landlock"] if bubblewrap_works() else ["auto"]
    tally = campaign(tmp_path, environ, kills=kills, seed=seed, steps=28, sandboxes=sandboxes)
    print(tally)
    assert tally.faults == NO_FAULTS
    assert tally.kills.total() == kills


def begin(harness, server, store):
    flags = ["--session-id", ID, "--store", store, "--model", server.model("anthropic")]
    return harness.start("-p", "Go.", *flags, "--output-format", "json", env=server.env("anthropic"))


@both_stores
def test_a_full_disk_stops_the_run_and_resuming_finishes_it(harness, tmp_path, project, store):
    stores = JournalRepository(tmp_path / "state")

    def answer(body):
        step = len(body["messages"]) // 2
        if step == 1 and process.poll() is None:
            path = stores.path(ID) if store == "json" else f"{stores.path(ID)}-wal"
            room = os.path.getsize(path) + (3_000 if store == "json" else 100_000)
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
        return call("Bash", command=f"echo {step} >> log.txt") if step < 12 else "Done."

    with ModelServer(itertools.repeat(answer)) as server:
        with begin(harness, server, store) as process:
            out, err = process.communicate(timeout=120)
        assert process.returncode == 1, err
        assert b"Traceback" not in err
        assert "Free some space" in json.loads(out)["result"]
        saved, told = stores.read(ID), server.results()
        assert told

        status, result = harness.json("-p", "--resume", ID, server=server)
    assert (status, result["result"]) == (0, "Done.")
    assert stores.read(ID)[: len(saved)] == saved
    assert server.results()[: len(told)] == told
    assert len(server.results()) == 12
    ran = (project / "log.txt").read_text().split()
    for step, text in enumerate(server.results()):
        assert ran.count(str(step)) in {NOT_RUN: [0], OUTCOME_UNKNOWN: [0, 1]}.get(text, [1])


def test_a_second_process_is_refused_until_the_first_has_gone(harness, tmp_path, project):
    stores = JournalRepository(tmp_path / "state")
    with ModelServer([call("Bash", command="echo once >> log.txt"), Stall(), "Done."]) as server:
        with begin(harness, server, "sqlite") as first:
            try:
                assert server.stalled.wait(120)
                saved = stores.read(ID)
                status, result = harness.json("-p", "Me too.", "--resume", ID, server=server)
                assert status == 2
                assert "in use" in result["result"]
                undo = harness.command("undo", "--yes")
                assert (undo.returncode, "in use" in undo.stderr) == (2, True), undo.stderr
                assert stores.read(ID) == saved
            finally:
                first.kill()
        status, result = harness.json("-p", "--resume", ID, server=server)
    assert (status, result["result"]) == (0, "Done.")
    assert (project / "log.txt").read_text() == "once\n"
