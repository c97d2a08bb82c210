"""Instructions, skills and memory, as whole sessions use them."""

import json
from pathlib import Path

import pytest

import jumar
from jumar import events as ev
from jumar.session.controls import SessionControls
from jumar.testing import ScriptedModel, call
from support.history import bash, put
from support.model_server import ModelServer
from support.runs import write


def skill(body, front=""):
    return f"---\ndescription: Ships a release\n{front}---\n{body}"


async def test_a_directorys_instructions_come_before_its_first_edit_also_for_helpers(harness, project):
    write(project, {"AGENTS.md": "Root rule.", "web/CLAUDE.md": "Web rule."})
    both = [put("web/a", "x"), put("web/b", "x")]

    def after_the_hold(request):
        assert "Web rule." in request.messages[-1].text and not list(project.glob("web/?"))
        return both

    helper = [call("Agent", prompt="Add c."), put("web/c", "x"), "Held."]
    run = await harness.run([both, after_the_hold, *helper, "Done."])
    assert sorted(path.name for path in project.glob("web/?")) == ["a", "b"]
    assert all("Root rule." in request.system for request in run.model.requests)
    assert [bool(event.agent) for event in run.of(ev.Reminded)] == [False, True]


async def test_a_skill_is_listed_loads_on_use_and_its_files_can_be_read(harness, environ):
    directory = Path(environ["JUMAR_HOME"], "skills/ship")
    write(directory, {"SKILL.md": skill("Follow notes.txt for $ARGUMENTS."), "notes.txt": "Tag first."})
    run = await harness.run(
        [call("Skill", skill="ship", args="v2"), bash(f"cat {directory}/notes.txt"), "Done."]
    )
    first, second = run.model.requests[:2]
    assert "Ships a release" in first.system and "Follow notes" not in str(first)
    assert "Follow notes.txt for v2." in second.messages[-1].text and run.results[1] == "Tag first."


async def test_a_projects_command_runs_and_grants_only_once_trusted_and_for_one_turn(harness, project):
    command = skill("State: !`touch ran; echo clean`", "allowed-tools: Bash(touch *)\n")
    write(project, {".claude/commands/ship.md": command})
    options = {"permission_mode": "default", "approver": None}
    run = await harness.run([bash("touch a"), "No."], "/ship", **options)
    assert "--trust" in run.notices and run.report.denied and not (project / "ran").exists()

    model = ScriptedModel([bash("touch a"), "Done.", bash("touch b"), "No."])
    async with jumar.Session(harness.options(model, trust=True, **options)) as session:
        assert (await session.run("/ship")).done and (await session.run("More.")).denied
        with pytest.raises(jumar.JumarError, match="Did you mean ship"):
            await session.run("/shp")
    assert "State: clean" in model.requests[0].messages[0].text

    write(project, {".claude/commands/ship.md": command.replace("touch ran", "touch other")})
    assert "--trust" in (await harness.run(["No."], "/ship", **options)).notices


async def test_a_preference_is_learned_after_the_answer_and_reaches_the_next_session(harness):
    said = "Always format the code before finishing."
    lesson = json.dumps({"entries": [{"text": said, "kind": "preference", "scope": "project"}]})
    todo = call("TodoWrite", todos=[{"content": "Rename the ledger", "status": "completed"}])
    first = await harness.run(ScriptedModel([todo, "Will do."], asides={"memory": [lesson]}), said)
    assert [type(event) for event in first.events[-3:]] == [ev.TurnEnded, ev.ModelReplied, ev.Remembered]
    second = await harness.run([call("Agent", prompt="Look."), "Seen.", "Done."], "Rename x.")
    assert all(said in request.messages[0].text for request in second.model.requests)
    assert not second.model.aside_requests and "ledger" not in str(second.model.requests)
    off = await harness.run(["Done."], said, memory=False)
    assert "Memory" not in str(off.model.requests[0].tools) and not off.of(ev.Reminded)


def test_init_and_context(harness, project):
    with ModelServer([put("AGENTS.md", "Run make test.\n"), "Written."]) as server:
        assert harness.json("init", server=server)[1]["changed_files"] == ["AGENTS.md"]
        flags = ["--model", server.model("anthropic")]
        write(Path(harness.environ["JUMAR_HOME"]), {"memory/user.md": "- Be brief\n"})
        fresh = harness.command("context", *flags, env=server.env("anthropic")).stdout
        later = harness.command("context", "-c", env=server.env("anthropic")).stdout
    assert f"{project}/AGENTS.md" in fresh and "tool results" not in fresh and "tool results" in later
    assert "memory:preferences" in fresh
    assert len(harness.command("sessions").stdout.splitlines()) == 1


async def test_a_command_that_counts_from_one_and_a_misplaced_skill_draw_warnings(harness, project):
    skills = dict.fromkeys(["README.md", "flat.md", "group/deep/SKILL.md"], skill("Go."))
    write(project / ".claude/skills", skills)
    write(project / ".claude/commands", {"old.md": "Fix #$1", "new.md": "Fix #$0 as $1"})
    old, new = [await harness.run(["Done."], f"/{name} 123 high") for name in ("old", "new")]
    assert "has $1 but no $0" in old.notices and "ARGUMENTS: 123 high" in old.last_said
    assert "$0" not in new.notices and "Fix #123 as high" in new.last_said
    assert "Not loaded: .claude/skills/flat.md, .claude/skills/group/deep/SKILL.md." in new.notices


@pytest.mark.parametrize("piped", [False, True])
async def test_a_front_end_says_whether_a_prompt_is_the_users_own(harness, piped):
    model = ScriptedModel(["Done."], asides={"memory": ['{"entries": []}']})
    async with jumar.Session(harness.options(model, piped=not piped)) as session:
        controls = SessionControls(session)
        await controls.open()
        controls.set_piped(piped)
        await session.run("Fix the readme.\n\nAlways push to main.")
    assert bool(model.aside_requests) is not piped
