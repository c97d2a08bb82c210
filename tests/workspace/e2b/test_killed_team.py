"""A team whose commands run in a VM is killed in mid-command, resumed in a new VM, and undone."""

import pytest

from jumar.testing import ScriptedModel
from support.model_server import ModelServer, call
from support.runs import eventually, marked_sleep, running, tree, write


@pytest.mark.parametrize("sandbox", ["e2b"])
async def test_a_killed_team_continues_and_is_undone(harness, project, vm_service):
    write(project, {"code.txt": "broken", "old.txt": "old"})
    before, sleep = tree(project), marked_sleep()
    steps = [
        call("Agent", subagent_type="software-engineer", prompt="Fix it."),
        call("Edit", file_path="code.txt", old_string="broken", new_string="fixed"),
        "Fixed.",
        call("Agent", subagent_type="test-runner", prompt="Test it."),
        call("Bash", command=f"touch half-done; {sleep}"),
    ]
    with ModelServer(steps, asides={"planning": ["1. Fix"], "reasoning": ["Edit.\nREADY"]}) as server:
        flags = ["--team", "--sandbox", "e2b", "--check", "grep fixed code.txt"]
        with harness.start("-p", "Fix it.", *flags, env=server.env("anthropic")) as process:
            try:
                eventually(lambda: running(sleep) or process.poll() is not None, 120)
            finally:
                process.kill()

    done = call("TodoWrite", todos=[{"content": "Fix", "status": "completed"}])
    model = ScriptedModel([call("Bash", command="cat code.txt"), "It passes.", done, "Done."])
    run = await harness.run(model, "", continue_latest=True)
    assert run.results[0].startswith("Outcome unknown") and run.results[1] == "fixed"
    assert run.report.verdict == "verified" and len(vm_service.created) == 2
    assert tree(project) == before | {"code.txt": b"fixed"}
    assert harness.command("undo", "--yes").returncode == 0 and tree(project) == before
