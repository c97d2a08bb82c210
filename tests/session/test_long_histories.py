"""Compaction, helpers, skills, kills, rewinds and forks, each on top of the others."""

from itertools import repeat

import pytest

from jumar import events as ev
from jumar.testing import call
from support.compacting import scripted, text_in
from support.history import bash, cut_after, put
from support.runs import read_journal, write

WINDOW = 12_000
TASK = "Find where the ledger rounds."


@pytest.fixture
def sandbox():
    return "none"


@pytest.fixture(autouse=True)
def files(project):
    write(project, {"web/AGENTS.md": "Web rule.", "web/page": "x"})


def talk(count):
    """Steps that only a summary can shrink."""
    return [[f"Thought {n}. " * 300, call("Glob", pattern=f"*.{n}")] for n in range(count)]


def summaries(run):
    return [event for event in run.of(ev.Compacted) if event.step == "summary"]


@pytest.mark.parametrize("answered", [False, True])
async def test_a_helper_that_is_killed_during_its_summary_goes_on(harness, project, answered):
    steps = [call("Agent", prompt=TASK), bash("echo once >> log"), *talk(9), "Found.", "Done."]
    first = await harness.run(scripted(steps, WINDOW), "Delegate.")
    summary = summaries(first)[0]
    cut_after(first, read_journal(first.journal)[summary.id - 3 + answered])

    model = scripted(["Found.", "Done."], WINDOW, repeat("New notes."))
    again = await harness.run(model, "", resume=first.id)
    helpers, mains = (text_in(request.messages) for request in again.model.requests)
    assert again.report.done and [event.agent for event in summaries(again)] == [summary.agent] != [""]
    assert TASK in helpers and "New notes." in helpers and "Delegate." not in helpers
    assert "Found." in mains and "changed log" in mains and "notes" not in mains
    assert (project / "log").read_text() == "once\n"


async def test_a_fork_from_before_a_summary_has_the_whole_conversation_and_compacts_anew(harness):
    first = await harness.run(scripted([*talk(9), "Done."], WINDOW), TASK)
    before = first.of(ev.ToolFinished)[2].id
    model = scripted([*talk(9)[3:], "Done."], WINDOW, repeat("Other notes."))
    fork = await harness.run(model, "Try again.", resume=first.id, fork=True, resume_at=before)
    begun, ended = (text_in(model.requests[at].messages) for at in (0, -1))
    assert "Thought 0." in begun and "Thought 3." not in begun and "The notes." not in begun
    assert all(text in ended for text in (TASK, "Try again.", "Other notes.")) and "The notes." not in ended
    places = {summaries(run)[0].head[0][1] for run in (first, fork)}
    original = await harness.run(scripted(["Done."], WINDOW), "More.", resume=first.id)
    assert len(places) == 2 and "Try again." not in text_in(original.model.requests[0].messages)


async def test_skills_and_a_directorys_instructions_outlast_a_summary_and_a_new_process(harness, project):
    write(project, {".claude/skills/ship/SKILL.md": "Tag first."})
    loading = [call("Skill", skill="ship"), call("Read", file_path="web/page")]
    first = await harness.run(scripted([loading, *talk(9), "Done."], WINDOW))
    again = await harness.run(scripted([put("web/new", "x"), "Done."], WINDOW), "More.", resume=first.id)
    seen = text_in(again.model.requests[-1].messages)
    assert summaries(first) and (seen.count("Tag first."), seen.count("Web rule.")) == (1, 1)
    assert (project / "web/new").exists()


@pytest.mark.parametrize("helper", [False, True])
async def test_a_skill_still_binds_a_turn_that_was_killed(harness, project, helper):
    write(project, {".claude/skills/look/SKILL.md": "---\ndisallowed-tools: Write\n---\nOnly look."})
    ends = ["Done."] * (1 + helper)
    first = await harness.run([call("Agent", prompt=TASK)] * helper + [call("Skill", skill="look"), *ends])
    cut_after(first, first.of(ev.ToolFinished)[0])
    again = await harness.run([put("a", "x"), *ends], "", resume=first.id)
    assert "may not use: Write" in again.results[0] and not (project / "a").exists()
    await harness.run([put("a", "x"), "Done."], "A new turn.", resume=first.id)
    assert (project / "a").exists()


async def test_a_kill_lets_no_edit_past_instructions_that_the_model_has_not_read(harness, project):
    first = await harness.run([[put("web/a", "x"), put("web/b", "x")], "Held."])
    cut_after(first, first.of(ev.ToolFinished)[0])
    again = await harness.run([put("web/c", "x"), "Done."], "", resume=first.id)
    assert [path.name for path in project.glob("web/?")] == ["c"] and again.report.done
