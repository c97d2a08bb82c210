"""Going on in a new process. A kill is a journal that stops at some event; test_kills.py has real ones."""

import json
import os
import resource
from pathlib import Path

import pytest

import jumar
from jumar import events as ev
from jumar.checkpoints.stores import JournalRepository
from jumar.core.conversation import NOT_RUN, OUTCOME_UNKNOWN
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support.history import bash, cut_after, put
from support.model_server import ModelServer
from support.runs import UNITTEST, write

TEST = "import unittest, m\nclass T(unittest.TestCase):\n    def test_m(self): assert m.X == 2\n"


@pytest.mark.parametrize("store", ["json", "sqlite"])
async def test_the_next_request_extends_the_last_one(harness, project, store):
    write(project, {"sub/a": "one\n"})
    first = await harness.run([bash("cd sub"), call("Read", file_path="sub/a"), "Seen."], store=store)
    steps = [[bash("pwd"), put("sub/a", "two\n")], "Done."]
    second = await harness.run(steps, "Again.", resume=first.id[:8])
    old, new = first.model.requests[-1], second.model.requests[0]
    assert (new.system, new.tools, new.messages[: len(old.messages)]) == (old.system, old.tools, old.messages)
    assert second.id == first.id and second.results[0] == str(project / "sub")
    assert (project / "sub/a").read_text() == "two\n"  # it still knows the file


async def test_a_call_in_flight_is_unknown_and_none_runs_twice(harness, project):
    calls = [bash("echo 1 >>log"), bash("echo 2 >>log"), bash("echo 3 >>log")]
    first = await harness.run([calls, "Done."])
    cut_after(first, first.of(ev.ToolStarted)[1])
    second = await harness.run(["Looked."], "", resume=first.id)
    assert [part.text for part in second.model.requests[0].messages[-1].parts] == [
        "(no output)",
        OUTCOME_UNKNOWN,
        NOT_RUN,
    ]
    assert (project / "log").read_text() == "1\n2\n3\n" and second.report.done


async def test_calls_that_never_began_run_unless_the_user_speaks_first(harness, project):
    for prompt, made in (("", True), ("Never mind.", False)):
        first = await harness.run([bash("touch made"), "Done."])
        cut_after(first, first.of(ev.ModelReplied)[0])
        (project / "made").unlink()
        await harness.run(["Done."], prompt, resume=first.id)
        assert (project / "made").exists() == made


async def test_a_resumed_turn_keeps_its_baseline_options_and_spending(harness, project):
    write(project, {"m.py": "X = 1\n", "test_m.py": TEST, "test_hard.py": TEST.replace("2", "3")})
    steps = [bash("rm test_hard.py; echo 'X = 2' >m.py"), "Done."]
    first = await harness.run(steps, check=UNITTEST, max_turns=2)
    cut_after(first, first.of(ev.ToolFinished)[0])
    second = await harness.run([bash("true")], "", resume=first.id)
    assert (second.report.reason, second.report.model_calls) == ("max_turns", 2)
    third = await harness.run(["Done."], "", resume=first.id, max_turns=9)
    assert third.report.verdict == "unverified" and "test_hard" in third.report.judgement.reason
    assert [change.path for change in third.report.changes] == ["m.py", "test_hard.py"]


async def test_a_final_answer_is_not_asked_for_again_and_a_finished_turn_is_only_reported(harness):
    first = await harness.run([put("a", "x"), "The answer."])
    cut_after(first, first.of(ev.ModelReplied)[-1])
    for _ in range(2):
        again = await harness.run([], "", resume=first.id)
        assert (again.report.text, again.report.changes[0].path) == ("The answer.", "a")
    assert again.events == []


async def test_a_kill_before_a_protected_file_was_put_back(harness, project):
    write(project, {"keep": "mine"})
    first = await harness.run([bash("echo theirs >keep"), "Done."], protect=["keep"], sandbox="none")
    cut_after(first, first.of(ev.FilesChanged)[0])
    (project / "keep").write_text("theirs\n")
    await harness.run(["Done."], "", resume=first.id, sandbox=None)
    assert (project / "keep").read_text() == "mine"


async def test_changes_around_a_kill_are_told_from_the_users_later_ones(harness, project):
    write(project, {"a": "old", "b": "old"})
    first = await harness.run([bash("echo new >a"), "Done."])
    cut_after(first, first.of(ev.ToolStarted)[0])
    (project / "b").write_text("the user's")
    moment = ((project / "a").stat().st_ctime + (project / "b").stat().st_ctime) / 2
    os.utime(first.journal.with_name("working"), (0, moment - 0.5))
    second = await harness.run(["Done."], "", resume=first.id)
    assert [(e.author, [d.path for d in e.deltas]) for e in second.of(ev.FilesChanged)] == [("unsure", ["a"])]


@pytest.mark.parametrize("option", ["add_dirs", "workspace"])
async def test_a_directory_that_is_new_after_a_kill_is_not_the_agents_work(harness, tmp_path, option):
    write(tmp_path, {"old/theirs": "1", "new/precious": "2"})
    given = {"add_dirs": [tmp_path / "old"]} if option == "add_dirs" else {}
    first = await harness.run([bash("true"), "Done."], **given)
    cut_after(first, first.of(ev.ToolStarted)[0])
    first.journal.with_name("working").touch()
    given = {option: [tmp_path / "new"] if option == "add_dirs" else tmp_path / "new"}
    second = await harness.run(["Done."], "", resume=first.id, **given)
    assert not second.of(ev.FilesChanged) and not second.report.changes


async def test_it_goes_on_in_its_own_directory_from_anywhere(harness, project, tmp_path, monkeypatch):
    first = await harness.run(["Done."])
    monkeypatch.chdir(tmp_path)
    await harness.run([put("here", ""), "Done."], resume=first.id, workspace=Path())  # as the command does
    assert (project / "here").exists()


@pytest.mark.parametrize("store", ["json", "sqlite"])
async def test_a_session_that_has_moved_is_found_in_its_new_directory(harness, project, tmp_path, store):
    first = await harness.run(["One."], store=store)
    moved = project.rename(tmp_path / "moved")
    await harness.run(["Two."], resume=first.id, workspace=moved)
    third = await harness.run(["Three."], continue_latest=True, workspace=moved)
    assert [message.text for message in third.model.requests[0].messages[1::2]] == ["One.", "Two."]
    assert not JournalRepository(Path(harness.environ["JUMAR_HOME"])).sessions(str(project))


async def test_commands_follow_a_session_to_another_directory(harness, tmp_path):
    first = await harness.run([bash("true"), "Done."])
    (copy := tmp_path / "copy").mkdir()
    second = await harness.run([bash("pwd"), "Done."], resume=first.id, workspace=copy)
    assert second.results[0].strip() == str(copy)


async def test_a_fork_from_no_checkpoint_leaves_nothing(harness):
    first = await harness.run(["Done."])
    with pytest.raises(UsageError, match="no checkpoint 999"):
        await harness.run([], resume=first.id, fork=True, resume_at=999)
    assert os.listdir(first.journal.parents[1]) == [first.id]


async def test_a_pending_question_outlives_the_process_and_is_asked_once(harness, project):
    async def later(_):
        raise jumar.Pause

    options = {"permission_mode": "default", "approver": later}
    first = await harness.run([[bash("touch a"), bash("touch b")]], **options)
    assert (first.report.reason, first.report.question.subject) == ("paused", "touch a")
    async with jumar.Session(harness.options(ScriptedModel([]), resume=first.id, approver=later)) as session:
        await session.answer(jumar.Answer(True))
        assert (await session.run()).question.subject == "touch b"
        await session.answer(jumar.Answer(False, "Not that."))
    last = await harness.run(["Fine."], "", resume=first.id, approver=later)
    assert os.listdir(project) == ["a"] and "Not that." in last.results[0]


async def test_jobs_are_said_to_have_ended_and_keep_their_ids(harness):
    job = call("Bash", command="sleep 100", run_in_background=True)
    first = await harness.run([job, "Started."])
    second = await harness.run([job, "Started."], continue_latest=True)
    assert "ended its background jobs" in second.model.requests[0].messages[-1].text
    assert "job2" in second.results[0] and second.id == first.id


async def test_a_fork_leaves_its_original_whole_and_can_read_its_output(harness, tmp_path):
    first = await harness.run([bash("seq 100000"), "One."])
    stored, saved = first.journal.read_bytes(), next(first.journal.parent.glob("output/*"))
    at = first.of(ev.ToolFinished)[0].id
    fork = await harness.run(
        [bash(f"tail -n1 {saved}"), "Two."], "", resume=first.id, fork=True, resume_at=at
    )
    assert fork.id != first.id and first.journal.read_bytes() == stored
    assert fork.results == ["100000"] and "One." not in str(fork.model.requests[-1])


async def test_a_session_is_held_by_one_and_stored_only_when_it_has_a_prompt(harness, tmp_path):
    async with jumar.Session(harness.options(ScriptedModel(["One."]))) as session:
        await session.set_mode("default")
        assert JournalRepository(tmp_path / "state").sessions() == []
        await session.run("Go.")
        with pytest.raises(jumar.JumarError, match="another"):
            await harness.run([], resume=session.id)
    assert (await harness.run(["Two."], resume=session.id)).of(ev.SessionStarted)[0].mode == "default"
    await harness.run([put("a", "x"), "Gone."], persist=False)
    assert os.listdir(tmp_path / "state/sessions") == [session.id]


async def test_settings_go_on_but_stay_out_of_the_journal(harness):
    settings = json.dumps({"env": {"WORD": "hunter2"}, "permissions": {"deny": ["Bash(rm *)"]}})
    first = await harness.run(["One."], settings=[settings], disallowed_tools=["Grep"])
    second = await harness.run([bash("rm x"), "No."], resume=first.id, disallowed_tools=["Glob"])
    assert second.report.denied and b"hunter2" not in first.journal.read_bytes()
    assert {"Grep", "Glob"}.isdisjoint(tool.name for tool in second.model.requests[0].tools)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"resume": "nothing"}, "no session"),
        ({"resume": "../x"}, "not a session"),
        ({"continue_latest": True}, "No session has worked"),
        ({"fork": True}, "--resume"),
        ({"session_id": "x"}, "UUID"),
    ],
)
def test_bad_ways_to_name_a_session(harness, options, said):
    with pytest.raises(jumar.JumarError, match=said):
        jumar.Session(harness.options(None, **options))


def test_the_command_goes_on_with_another_provider_and_moves_between_stores(harness, tmp_path):
    with ModelServer([bash("echo hi >a"), "One.", "Two."]) as server:
        _, first = harness.json("-p", "Go.", "--dangerously-skip-permissions", server=server)
        exported = harness.command("export").stdout
        elsewhere = {"JUMAR_HOME": str(tmp_path / "elsewhere")}
        harness.command("import", "--store", "sqlite", env=elsewhere, stdin=exported.encode())
        assert harness.command("export", first["session_id"], env=elsewhere).stdout == exported
        flags = ["-p", "More.", "-c", "--model", server.model("openai")]
        second = harness.command(*flags, env=server.env("openai") | elsewhere)
    assert second.stdout == "Two.\n" and "mode sandboxed" in second.stderr
    assert "does not restore its permission_mode" in second.stderr
    assert f"{first['session_id']}  " in harness.command("sessions", env=elsewhere).stdout


async def test_a_turn_of_python_agents_goes_on_only_in_its_program(harness):
    first = await harness.run([bash("true"), "Done."], role=AgentDefinition(name="mine"))
    cut_after(first, first.of(ev.ToolFinished)[0])
    with pytest.raises(jumar.JumarError, match="Run its program again"):
        await harness.run([], "", resume=first.id)


async def test_a_run_that_is_not_stored_does_not_claim_to_be_paused(harness):
    run = await harness.run(["Done."], review=True, approver=None, persist=False)
    assert run.report.reason == "harness_error" and "cannot wait" in run.report.text


async def test_a_fork_that_does_not_fit_says_so_and_leaves_nothing(harness, tmp_path):
    first = await harness.run(["Done."], settings=['{"env": {"A": "b"}}'])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (1, 1_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(jumar.JumarError, match="Free some space"):
                await harness.run(["Done."], resume=first.id, fork=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert os.listdir(tmp_path / "state/sessions") == [first.id]
