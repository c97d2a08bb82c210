import sys

from jumar import Agent, Crew, Options, Task
from jumar.frontends.service.crews import load_crews
from jumar.testing import ScriptedModel, call
from support.runs import eventually, write
from support.service import HeldModel, user_text


def two_tasks(**more):
    writer = Agent(role="Writer", goal="Write files.", tools=["Write"])
    tasks = [
        Task(description="Write {name}.", expected_output="A word.", check="test -e a.txt", human_input=True),
        Task(description="Sum up.", expected_output="A word."),
    ]
    return {"pair": Crew(agents=[writer], tasks=tasks, workspace="/nowhere", checkpoint=False, **more)}


def test_a_crew_pauses_over_a_restart_and_keeps_the_operators_limits(serving, project, inbox):
    writes = [call("Write", file_path=name, content="") for name in ("kept.txt", "a.txt")]
    model = ScriptedModel([writes, "Written.", "All done."])
    crews, operator = two_tasks(options=Options(max_tokens=10**6)), {"protect": ["kept.txt"]}
    with serving(model, operator, crews=crews) as client:
        assert client.ok("GET", "/service")["crews"] == ["pair"]
        assert client.post("/runs", json={"crew": "pair", "max_tokens": 10**7}).status_code == 403
        assert client.post("/runs", json={"crew": "pair", "plan": True}).status_code == 422
        run = client.wait(client.start(crew="pair", inputs={"name": "a.txt"}))
        assert inbox.next()["type"] == "approval.review"
    with serving(model, operator, crews=crews) as client:
        run = client.wait(client.answer(run, "approve"))
        assert client.post(f"/runs/{run['id']}/messages", json={"text": "More."}).status_code == 409
        assert len(client.events(run, "turn_started")) == 2
        end = inbox.next()["data"]
    assert (end["text"], end["verdict"], end["changed_files"]) == ("All done.", "verified", ["a.txt"])
    assert run["report"]["model_calls"] == 3 and "Write a.txt." in user_text(model.requests[0])
    assert not (project / "kept.txt").exists()


def test_a_crew_can_lack_an_input_or_be_interrupted(serving):
    model = HeldModel([])
    with serving(model, crews=two_tasks()) as client:
        assert "{name} has no value" in client.wait(client.start(crew="pair"))["report"]["text"]
        run = client.start(crew="pair", inputs={"name": "a.txt"})
        eventually(lambda: model.waiting)
        client.ok("POST", f"/runs/{run['id']}/interrupt")
        assert client.wait(run)["reason"] == "interrupted"


def test_crews_are_imported_from_the_current_directory(tmp_path, project, monkeypatch):
    source = "from jumar import *\ncrew = Crew([Agent('A', 'Go.')], [Task('Do it.', 'A word.')])\n"
    write(tmp_path, {"served_team.py": source})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert list(load_crews(["served_team:crew", "other=served_team:crew"], [project])) == ["crew", "other"]
