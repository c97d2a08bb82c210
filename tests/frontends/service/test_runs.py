from itertools import repeat

import pytest

import jumar
from jumar.checkpoints.stores import JournalRepository
from jumar.core.types.progress import TextDelta
from jumar.testing import ScriptedModel, call
from support.runs import eventually, write
from support.service import HeldModel, user_text

WRITE = call("Write", file_path="a.txt", content="one\n")
ASKING = {"permission_mode": "default"}


def interrupt(client, run):
    return client.ok("POST", f"/runs/{run['id']}/interrupt")


@pytest.mark.parametrize("decision", ["approve", "deny", "revise"])
def test_a_tool_call_waits_for_one_answer(serving, project, inbox, tmp_path, decision):
    model = ScriptedModel([WRITE, "Done."])
    with serving(model, ASKING) as client:
        run = client.wait(client.start(prompt="Write it."))
        assert (run["status"], run["waits_for"]) == ("paused", "tool")
        assert not JournalRepository(tmp_path / "state").is_locked(run["id"])
        hook = inbox.next()
        assert (hook["type"], hook["data"]["question"]["id"]) == ("approval.tool", run["question"]["id"])
        assert hook["data"]["question"]["call"] == run["question"]["call"]
        assert run["question"]["call"]["arguments"]["content"] == "one\n"
        assert (
            run["question"]["diff"] == hook["data"]["question"]["diff"] and "+one" in run["question"]["diff"]
        )
        assert client.post(f"/runs/{run['id']}/messages", json={"text": "Hello?"}).status_code == 409

        path = f"/runs/{run['id']}/questions/{run['question']['id']}/answer"
        assert client.post(path, json={"decision": "revise", "feedback": " "}).status_code == 422
        client.answer(run, decision, "Not there.")
        assert client.post(path, json={"decision": "approve"}).status_code == 409
        assert client.wait(run)["status"] == "ended"
    assert (project / "a.txt").exists() == (decision == "approve")
    assert ("Not there." in user_text(model.requests[-1])) == (decision != "approve")


def test_an_approved_plan_stays_approved_over_later_pauses(serving, project, inbox):
    again = call("Write", file_path="b.txt", content="two\n")
    with serving([call("ExitPlanMode", plan="Write a file."), WRITE, "Done.", again, "Done."]) as client:
        run = client.wait(client.start(prompt="Plan it.", permission_mode="plan", review=True))
        assert (inbox.next()["type"], run["question"]["subject"]) == ("approval.plan", "Write a file.")
        run = client.wait(client.answer(run, "approve"))
        run = client.wait(client.answer(run, "revise", "One more."))
        assert client.wait(client.answer(run, "approve"))["reason"] == "done"
    assert (project / "b.txt").exists()


def test_a_denied_review_is_undone_whatever_the_feedback(serving, project):
    with serving([WRITE, "Done."]) as client:
        run = client.wait(client.start(prompt="Write it.", review=True))
        assert client.wait(client.answer(run, "deny", "Not needed."))["reason"] == "rejected"
        assert client.ok("GET", f"/runs/{run['id']}/diff") == {"files": []}
    assert not (project / "a.txt").exists()


def test_a_question_that_expires_is_denied(serving, project, inbox):
    model = ScriptedModel([WRITE, "I may not."])
    with serving(model, ASKING, answer_seconds=0.05) as client:
        run = client.start(prompt="Write it.")
        messages = {message["type"]: message["data"] for message in (inbox.next(), inbox.next())}
        path = f"/runs/{run['id']}/questions/{messages['approval.tool']['question']['id']}/answer"
        assert client.post(path, json={"decision": "approve"}).status_code == 409
    assert messages["run.ended"]["reason"] == "denied"
    assert "Nobody answered in time" in user_text(model.requests[-1]) and not (project / "a.txt").exists()


def test_a_review_that_expires_is_undone_and_says_why(serving, project, inbox):
    with serving([WRITE, "Done."], answer_seconds=0.01) as client:
        client.start(prompt="Write it.", review=True)
        end = {message["type"]: message["data"] for message in (inbox.next(), inbox.next())}["run.ended"]
        (run,) = client.ok("GET", "/runs")["runs"]
        (answered,) = client.events(run, "approval_answered")
        assert run["expired"] and client.view(run)["report"]["expired"] and answered["answer"]["expired"]
    assert end["expired"] and "Rejected" not in end["text"]
    assert end["text"].startswith("Nobody answered in time.") and not (project / "a.txt").exists()


def test_a_message_steers_the_turn_or_begins_the_next(serving):
    model = HeldModel(["One.", "Two.", "Three."])
    with serving(model) as client:
        run = client.start(prompt="First.")
        eventually(lambda: model.waiting)
        for _ in range(2):
            keyed = {"json": {"text": "Also this."}, "headers": {"Idempotency-Key": "m"}}
            client.ok("POST", f"/runs/{run['id']}/messages", **keyed)
        frames = client.frames(run)
        next(frames)
        model.open.set()
        assert list(frames)[-1][2]["report"]["text"] == "Two."
        assert client.wait(client.say(run, "Next."))["report"]["text"] == "Three."
        assert [event["text"] for event in client.events(run, "steered")] == ["Also this."]
        assert [event["prompt"] for event in client.events(run, "turn_started")] == ["First.", "Next."]


def test_the_models_text_streams_before_it_is_stored(serving):
    class Speaking(HeldModel):
        async def reply(self, request, emit):
            await super().reply(request, lambda _: None)
            self.open.clear()
            emit(TextDelta("Hel"))
            return await super().reply(request, emit)

    model = Speaking(repeat("Hello."))
    with serving(model) as client:
        run = client.start(prompt="Greet.")
        eventually(lambda: model.waiting)
        frames = client.frames(run)
        next(frames)
        model.open.set()
        assert next(frame for frame in frames if frame[1] == "progress")[2] == {"kind": "text", "text": "Hel"}
        model.open.set()


def test_a_commands_output_streams_while_it_runs(serving, project):
    talking = call("Bash", command="until [ -e go ]; do echo on; sleep 0.02; done")
    with serving([talking, "Done."]) as client:
        frames = client.frames(client.start(prompt="Run it."))
        assert next(data for _, _, data in frames if data.get("kind") == "output")["tail"].startswith("on\n")
        (project / "go").touch()
        assert list(frames)[-1][2]["reason"] == "done"


def test_a_turn_from_another_front_end_is_not_reported_as_the_services(serving, harness, inbox):
    with serving(["One.", "Three."]) as client:
        run = client.wait(client.start(prompt="First."))
        jumar.run("Second.", harness.options(ScriptedModel(["Two."]), resume=run["id"]))
        client.wait(client.say(run, "Third."))
        assert {inbox.next()["data"]["text"] for _ in range(2)} == {"One.", "Three."}
        assert [event["text"] for event in client.events(run, "turn_ended")] == ["One.", "Two.", "Three."]


def test_runs_queue_for_a_place_and_for_their_directory(serving, project):
    write(project, {"a/inner/file": "", "b/file": "", "c/file": ""})
    (project / "link").symlink_to("a")
    model = HeldModel(repeat("Done."))
    with serving(model, max_running=2, max_queued=4) as client:
        names = ["a", "a/inner", "link", "b", "c", "."]
        runs = [client.start(prompt=name, workspace=name) for name in names]
        eventually(lambda: model.waiting == 2)
        views = [client.view(run) for run in runs]
        assert [name for name, v in zip(names, views, strict=True) if v["status"] == "running"] == ["a", "b"]
        assert [view["blocked_by"] for view in views[1:5]] == [runs[0]["id"], runs[0]["id"], None, None]
        full = client.post("/runs", json={"prompt": "One too many."})
        assert (full.status_code, full.headers["retry-after"]) == (429, "5")

        model.open.set()
        times = [[event["at"] for event in client.events(run)] for run in runs]
        for first, second in ((0, 1), (1, 2), (2, 5), (3, 5), (4, 5)):
            assert times[first][-1] <= times[second][0]

        page = client.ok("GET", "/runs", params={"limit": 4})
        rest = client.ok("GET", "/runs", params={"before": page["next"], "status": "ended"})
        assert [run["title"] for run in page["runs"] + rest["runs"]] == names[::-1] and not rest["next"]


def test_a_paused_run_keeps_its_workspace_until_it_is_interrupted(serving):
    with serving([WRITE, "Done.", "Mine."]) as client:
        paused = client.wait(client.start(prompt="Write it.", review=True))
        dropped, waiting = client.start(prompt="Never."), client.start(prompt="Me next.")
        assert waiting["blocked_by"] == paused["id"]
        dropped = interrupt(client, dropped)
        assert (dropped["reason"], dropped["undelivered"]) == ("interrupted", ["Never."])
        assert interrupt(client, paused)["question"] is None
        assert client.wait(waiting)["report"]["text"] == "Mine."


def test_an_interrupted_run_resumes_only_on_a_message(serving, inbox):
    model = HeldModel(["Back."])
    with serving(model) as client:
        run = client.start(prompt="Think.")
        eventually(lambda: model.waiting)
        client.say(run, "Too late.")
        interrupt(client, run)
        view = client.wait(run)
        assert (view["reason"], view["undelivered"]) == ("interrupted", ["Too late."])
        assert inbox.next()["data"]["reason"] == "interrupted"
    model.open.set()
    with serving(model) as client:
        assert client.view(run) == view
        assert client.wait(client.say(run, "Go on."))["report"]["text"] == "Back."
    assert "Too late." not in user_text(model.requests[-1])


def test_fork_and_rewind(serving, project):
    model = ScriptedModel(
        [WRITE, "Written.", call("Bash", command="echo two > a.txt"), "Changed.", "Forked."]
    )
    with serving(model) as client:
        run = client.wait(client.start(prompt="Write it."))
        path, first_end = f"/runs/{run['id']}", client.events(run)[-1]["id"]
        client.wait(client.say(run, "Change it."))
        (change,) = client.ok("GET", f"{path}/diff")["files"]
        assert change["kind"] == "added" and "+two" in change["diff"] and "one" not in change["diff"]

        keyed = {"json": {"checkpoint": first_end}, "headers": {"Idempotency-Key": "f"}}
        fork = client.ok("POST", f"{path}/fork", **keyed)
        assert client.ok("POST", f"{path}/fork", **keyed)["id"] == fork["id"] != run["id"]
        assert client.wait(client.say(fork, "Another way."))["report"]["text"] == "Forked."
        assert "Write it." in user_text(model.requests[-1]) and "Change it." not in user_text(
            model.requests[-1]
        )

        assert client.post(f"{path}/rewind", json={"checkpoint": 9999}).status_code == 409
        for dry_run, content in ((True, "two\n"), (False, "one\n")):
            done = client.ok("POST", f"{path}/rewind", json={"checkpoint": first_end, "dry_run": dry_run})
            assert (done["restored"], (project / "a.txt").read_text()) == (["a.txt"], content)


def test_a_run_that_cannot_start_says_why(serving, inbox):
    with serving(models=("nobody/nothing",)) as client:
        view = client.wait(client.start(prompt="Try.", model="nobody/nothing"))
        assert (view["reason"], view["undelivered"]) == ("harness_error", ["Try."])
        assert "nobody" in view["report"]["text"] == inbox.next()["data"]["text"]
