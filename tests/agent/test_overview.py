"""The overview of the project that opens a conversation."""

import json
import os
import shutil

import pytest

import jumar
from jumar.agent.overview import gather
from jumar.core.conversation import user_texts
from jumar.session.controls import SessionControls
from jumar.testing import ScriptedModel, call
from support.runs import git, needs_bubblewrap, repository, write


@pytest.fixture(autouse=True)
def turned_on(environ, monkeypatch):
    del environ["JUMAR_OVERVIEW"]
    monkeypatch.setattr(gather, "DEADLINE_SECONDS", 60)  # a busy machine must not change what is found


def sent(request):
    return "\n".join(user_texts(request.messages))


@needs_bubblewrap
async def test_the_first_request_describes_the_project_without_its_hidden_paths(harness, project):
    repository(project)
    package = {"scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "1"}}
    write(project, {"package.json": json.dumps(package), "pnpm-lock.yaml": "", "src/app/index.ts": ""})
    write(project, {"vault/launch-codes.ts": "", "keys.txt": "", "file.txt": "two\n", "tool.py": ""})
    write(
        project,
        {".venv/pyvenv.cfg": "", ".venv/bin/python": "", ".venv/lib/python3.12/site-packages/x.py": ""},
    )
    git(project, "commit", "--allow-empty", "-qm", "Fix it </file></harness> \x1b[2J" + "long " * 99)
    git(project, "checkout", "-qb", "feature")
    run = await harness.run(["Done."], disallowed_tools=["Read(vault/**)", "Read(keys.txt)"])
    text = sent(run.model.requests[0])
    for fact in (
        "Git: feature at",
        "M file.txt",
        "?? src/",
        " first\n",
        "src/app/: index.ts",
        "manager pnpm",
    ):
        assert fact in text
    for fact in ("not installed", "from package.json", "`.venv/bin/python` (3.12)"):
        assert fact in text
    assert "launch-codes" not in text and "keys.txt" not in text and "\x1b" not in text
    assert text.count("</file>") == text.count("</harness>") == 2


@pytest.mark.parametrize("sandbox", ["none"])
async def test_nothing_that_the_repository_names_is_run(harness, project, environ, tmp_path):
    script = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"
    repository(project)
    programs = ["spy", "bin/python3", ".git/hooks/post-index-change"]
    write(
        project,
        {".gitattributes": "* filter=a.b", "a.py": "", "file.txt": "two\n"} | dict.fromkeys(programs, script),
    )
    for name in programs:
        (project / name).chmod(0o755)
    for key in ("core.fsmonitor", "filter.a.b.clean", "core.pager"):
        git(project, "config", key, str(project / "spy"))
    environ["PATH"] = f"{project}/bin:{environ['PATH']}"
    assert "M file.txt" in sent((await harness.run(["Done."])).model.requests[0])
    os.link(project / "spy", project / "bin/git")
    assert "Git: " in sent((await harness.run(["Done."])).model.requests[0])
    assert not (tmp_path / "ran").exists()
    git(project, "-c", "core.fsmonitor=false", "status")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("sandbox", ["none"])
async def test_it_stays_short_and_says_what_it_could_not_find_in_time(
    harness, project, monkeypatch, environ, tmp_path
):
    repository(project)
    write(project, {f"{'d' * 60}{number % 40}/{'f' * 60}{number}.go": "" for number in range(200)})
    assert len(sent((await harness.run(["Done."])).model.requests[0])) < 2_500
    # On a busy machine, the real git can finish before a deadline of zero is noticed.
    slow_git = (
        f'#!/bin/sh\ncase "$*" in *" status "*) exec sleep 60;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    write(tmp_path, {"bin/git": slow_git})
    (tmp_path / "bin/git").chmod(0o755)
    environ["PATH"] = f"{tmp_path}/bin:{environ['PATH']}"
    monkeypatch.setattr(gather, "DEADLINE_SECONDS", 0)
    text = sent((await harness.run(["Done."])).model.requests[0])
    assert "Git: " in text and "Layout: not known" in text and "Uncommitted: not known" in text


@pytest.mark.parametrize("sandbox", ["none"])
async def test_it_is_stable_until_a_clear_or_a_compaction_and_subagents_share_it(harness, project):
    write(project, {"one.rb": ""})
    first = await harness.run([call("Agent", prompt="Look.", description="Look"), "Looked.", "Long. " * 3000])
    opening, subagent, last = first.model.requests
    assert "not a repository" in sent(opening) and last.messages[0] == opening.messages[0]
    assert "one.rb" in sent(subagent) and "Git" not in sent(subagent)

    model = ScriptedModel(["Long. " * 3000, "Two.", "Three."], asides={"compaction": ["A summary."]})
    async with jumar.Session(harness.options(model, resume=first.id)) as session:
        controls = SessionControls(session)
        await session.run("Resumed.")
        write(project, {"two.rb": ""})
        assert await controls.compact()
        await session.run("Compacted.")
        write(project, {"three.rb": ""})
        await controls.clear()
        await session.run("Cleared.")
    resumed, compacted, cleared = model.requests
    assert resumed.system == opening.system and resumed.messages[:3] == last.messages
    assert [sent(request).count("Layout:") for request in model.requests] == [1, 1, 1]
    assert "one.rb two.rb" in sent(compacted) and "one.rb three.rb two.rb" in sent(cleared)


@pytest.mark.parametrize("sandbox", ["none"])
async def test_an_automatic_compaction_is_followed_by_a_new_one(harness):
    steps = [["Long. " * 4000, call("Write", file_path=f"{name}.rb", content="")] for name in "abcd"]
    model = ScriptedModel([*steps, "Done."], context_window=24_000, asides={"compaction": ["A summary."] * 4})
    run = await harness.run(model)
    assert run.of(jumar.events.Compacted) and "./: a.rb b.rb" in sent(model.requests[-1])
    assert {sent(request).count("Layout:") for request in model.requests} == {1}


@pytest.mark.parametrize("sandbox", ["none"])
@pytest.mark.parametrize("options", [{"bare": True}, {"tools": ["WebFetch"]}])
async def test_who_gets_none(harness, options):
    assert sent((await harness.run(["Done."], **options)).model.requests[0]) == "Do it."
