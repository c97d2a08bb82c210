"""One set of rules and hooks, which must act alike for every agent and in every later process."""

import json

import pytest

import jumar
from jumar import events
from jumar.testing import call
from support.runs import git, needs_bubblewrap, repository, write

pytestmark = pytest.mark.anyio

GUARD = {"type": "command", "command": "echo Not that one. >&2; exit 2", "if": "Edit(./tox.ini)"}
SETTINGS = {
    "permissions": {
        "deny": ["Bash(git push *)", "Edit(/docs/**)"],
        "ask": ["Read(./notes.md)", "Edit(./setup.py)"],
        "allow": ["Edit(src/**)"],
    },
    "hooks": {"PreToolUse": [{"hooks": [GUARD]}]},
}
PROBES = {
    "deny rule Bash(git push *)": call("Bash", command="cd . && git push"),
    "deny rule Edit(/docs/**)": call("Write", file_path="docs/a", content="a"),
    "notes.md matches the ask rule": call("Bash", command="cat notes.md"),
    "ask rule Read(./notes.md)": call("Read", file_path="notes.md"),
    "ask rule Edit(./setup.py)": call("Write", file_path="setup.py", content="a"),
    "Not that one.": call("Write", file_path="tox.ini", content="a"),
    "Created src/a": call("Write", file_path="src/a", content="a"),
}


async def refuse(_):
    return jumar.Answer(False)


def assert_alike(run):
    results = [event.result.text for event in run.of(events.ToolFinished)]
    assert [said for said, text in zip(PROBES, results, strict=False) if said in text] == list(PROBES)


async def test_a_helper_in_its_own_copy_and_a_fork_meet_the_same_rules(harness, project):
    write(project, {"notes.md": "Private.\n"})
    steps = [list(PROBES.values()), "Done."]
    helper = call("Agent", description="d", prompt="Go.", isolation="worktree")
    given = {"settings": [json.dumps(SETTINGS)], "permission_mode": "default"}
    first = await harness.run([helper, *steps, "Done."], approver=refuse, **given)
    assert_alike(first)
    (project / "src/a").unlink()
    assert_alike(await harness.run(steps, approver=refuse, resume=first.id, fork=True))


@needs_bubblewrap
async def test_git_neither_prints_nor_deletes_a_committed_file_that_is_hidden(harness, project):
    write(project, {"secrets/key": "hunter2\n"})
    repository(project)
    write(project, {"file.txt": "two\n"})
    refused = ["git diff", "git diff HEAD .", "git add -A", "git add .", "git commit -qam a"]
    fine = ["git diff --stat", "git diff file.txt", "git diff HEAD HEAD", "git add -A -- ':/!secrets/key'"]
    steps = [[call("Bash", command=text) for text in (*refused, *fine)], "Done."]
    run = await harness.run(steps, disallowed_tools=["Read(./secrets/**)"])
    assert ["-- ':/!secrets/key'" in text for text in run.results] == [True] * 5 + [False] * 4
    assert "hunter2" not in "".join(run.results) and git(project, "status", "--short") == "M  file.txt\n"
