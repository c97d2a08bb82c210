"""A kill leaves the files as they were at some moment. So a copy of them at each write stands for one."""

import shutil
import sqlite3

import pytest

from jumar.checkpoints.stores import OpenJournal
from jumar.frontends.service.run_table import RunTable
from jumar.frontends.service.scheduler import RunScheduler
from jumar.testing import ScriptedModel, call
from jumar.util.errors import JournalError, UsageError
from support.runs import eventually
from support.service import HeldModel, user_text


def by_the_conversation(request):
    if len(request.messages) == 1:
        return call("Write", file_path="a.txt", content="one\n")
    return "Done."


def copy_state(state, target):
    shutil.copytree(state, target, ignore=shutil.ignore_patterns("*-shm", "temporary", "caches"))


def test_a_kill_between_any_two_records_loses_and_repeats_nothing(
    serving, inbox, project, tmp_path, monkeypatch
):
    state, moments = tmp_path / "state", []
    options = {"permission_mode": "default", "sandbox": "none", "memory": False}

    def keep():
        moments.append(moment := tmp_path / f"moment-{len(moments)}")
        copy_state(state, moment / "state")
        shutil.copytree(project, moment / "project")

    def finish(client, run):
        while (view := client.wait(run))["status"] == "paused":
            client.answer(view, "approve")
        return view

    with monkeypatch.context() as patch:
        append, dispatch = OpenJournal.append, RunScheduler.dispatch
        patch.setattr(OpenJournal, "append", lambda *given: (append(*given), keep()))
        patch.setattr(
            RunScheduler, "dispatch", lambda scheduler: (scheduler.queue and keep(), dispatch(scheduler))
        )
        with serving(ScriptedModel([by_the_conversation] * 2), options) as client:
            finish(client, run := client.start(prompt="Write it."))
            eventually(lambda: len(inbox.messages) == 2)
    assert len(moments) > 12

    for moment in moments:
        for directory in (state, project):
            shutil.rmtree(directory)
            shutil.copytree(moment / directory.name, directory)
        inbox.messages.clear()
        with serving(ScriptedModel([by_the_conversation] * 2), options) as client:
            assert finish(client, run)["reason"] == "done", moment
            kinds = [event["type"] for event in client.events(run)]
            eventually(lambda: any(message["type"] == "run.ended" for message in inbox.messages))
        once = ("turn_started", "approval_answered", "tool_started", "tool_finished")
        assert [kinds.count(kind) for kind in once] == [1] * 4, moment
        assert kinds.count("model_replied") == 2, moment
        assert [message["type"] for message in inbox.messages].count("run.ended") == 1, moment


def test_a_kill_in_a_subagent_keeps_the_queue_and_the_messages(serving, project, tmp_path):
    state, killed = tmp_path / "state", tmp_path / "killed"
    subagent = call("Agent", subagent_type="general-purpose", description="Help", prompt="Help.")
    with serving([subagent, call("Bash", command="echo once >> begun; sleep 300")]) as client:
        first, second = client.start(prompt="First."), client.start(prompt="Second.")
        eventually((project / "begun").exists)
        client.say(first, "And mind this.")
        copy_state(state, killed)
    shutil.rmtree(state)
    killed.rename(state)
    model = ScriptedModel(["Helped.", "First done.", "Second done."])
    with serving(model) as client:
        ends = [client.wait(run)["report"]["text"] for run in (first, second)]
    assert ends == ["First done.", "Second done."] and (project / "begun").read_text() == "once\n"
    assert "Outcome unknown" in user_text(model.requests[0])
    assert [user_text(model.requests[1]).count(text) for text in ("First.", "And mind this.")] == [1, 1]


def test_a_stop_is_no_interrupt(serving, inbox):
    model = HeldModel(["Done."])
    with serving(model) as client:
        run = client.start(prompt="Think.")
        eventually(lambda: model.waiting)
    model.open.set()
    with serving(model) as client:
        assert client.wait(run)["reason"] == inbox.next()["data"]["reason"] == "done"
    assert user_text(model.requests[-1]).count("Think.") == 1


def test_what_the_operator_withdraws_is_gone_from_old_runs_too(serving):
    steps = ["Hello.", call("Write", file_path="a.txt", content="")]
    model = ScriptedModel(steps)
    with serving(model, {"permission_mode": "default", "allowed_tools": ["Write"]}) as client:
        run = client.wait(client.start(prompt="Greet."))
    with serving(model, {"permission_mode": "default"}) as client:
        assert client.wait(client.say(run, "Write it."))["waits_for"] == "tool"


def test_one_service_to_a_home(serving):
    with serving(), pytest.raises(UsageError, match="Another jumar serve"), serving():
        pass


def test_a_newer_or_damaged_table_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "newer.db").execute("PRAGMA user_version = 99").connection.close()
    (tmp_path / "damaged.db").write_text("not a database" * 100)
    for name, message in (("newer.db", "newer jumar"), ("damaged.db", "restore or remove")):
        with pytest.raises(JournalError, match=message):
            RunTable(tmp_path / name)
