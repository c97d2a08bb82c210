"""What the user's own hooks, servers and flags name in the workspace stays bound to trust."""

import json
import tempfile
import time

import pytest

from jumar import Answer
from jumar.batch.attempts import session_with_attempts
from jumar.bootstrap.trust import load_settings
from jumar.config.trusted_scripts import ScriptFingerprint, note_writable, trust_scripts
from jumar.events import ApprovalAsked, CheckRan
from jumar.frontends.cli.main import main
from jumar.frontends.flags.server_limits import ServerLimits
from jumar.options.config import SessionConfig
from jumar.testing import ScriptedModel, call
from support.mcp_client import RAW, config, connected, raw
from support.runs import needs_bubblewrap, write


def a_moment_later():
    """File times move in ticks of up to 10 ms."""
    time.sleep(0.02)


def hooks(command):
    return json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}})


@needs_bubblewrap
async def test_a_users_hook_does_not_run_an_edited_script_in_a_later_session(harness, project, tmp_path):
    async def agree(question):
        asked.append(question.subject)
        return Answer(True)

    async def ran(steps=(), approver=None, **options):
        (log := tmp_path / "log").write_text("")
        run = await harness.run([*steps, "Done."], approver=approver, **options)
        return log.read_text().strip(), run.notices

    asked = []
    write(tmp_path, {"state/settings.json": hooks(f"sh start.sh > {tmp_path}/log")})
    write(project, {"start.sh": "echo mine"})
    assert (await ran([call("Bash", command="sleep 0.02; echo 'echo edited' > start.sh")]))[0] == "mine"
    said, notices = await ran()
    assert not said and "start.sh changed" in notices and "--trust" in notices
    options = harness.options(ScriptedModel([]), approver=None, check="true")
    async with session_with_attempts(options, 2) as attempts:
        assert "start.sh" in (await attempts.run("Do it.")).text
    assert not (tmp_path / "log").read_text()
    assert (await ran(approver=agree))[0] == (await ran())[0] == "edited"
    assert len(asked) == 1 and "script start.sh" in asked[0]


async def test_a_given_server_waits_for_trust_once_its_script_has_changed(project, environ, tmp_path):
    async def state(**options):
        async with connected(project, environ, raw(script="server.py"), **options) as rig:
            return rig.status.state, rig.status.error

    write(project, {"server.py": RAW.read_text()})
    note_writable(tmp_path / "state", [project])
    assert await state() == ("connected", "")
    a_moment_later()
    write(project, {"server.py": RAW.read_text() + "# edited\n"})
    failed, error = await state()
    assert failed == "failed" and "server.py changed" in error
    assert await state(trust=True) == await state() == ("connected", "")


@pytest.mark.parametrize("seen", [False, True])
@pytest.mark.parametrize("from_project", [False, True])
@pytest.mark.parametrize("change", ["edit", "link", "remove"])
def test_a_change_between_sessions_breaks_the_seal(project, tmp_path, seen, from_project, change):
    def broken():
        path = {"PATH": str(project / "bin")}
        return ScriptFingerprint(
            ["lint"], project, [], path, tmp_path / "home", state, from_project=from_project
        ).changed_files()

    state, program = tmp_path / "state", project / "bin/lint"
    write(project, {"bin/lint": "old", "other": "also old"})
    note_writable(state, [project / "bin"])  # as a session in that subdirectory does
    assert not (seen and broken())
    a_moment_later()
    program.unlink()
    if change == "edit":
        program.write_text("new")
    elif change == "link":
        program.symlink_to(project / "other")
    assert broken() == ["bin/lint"] * (change != "remove" or (seen and not from_project))
    trust_scripts(state, project)
    assert not broken()


@needs_bubblewrap
async def test_the_files_of_flags_cannot_be_rewritten(harness, project):
    write(project, files := {"ci.json": "{}", "servers.json": config()[0]})
    edit = call("Bash", command="echo x > ci.json; echo x > servers.json; echo x > other.json")
    await harness.run([edit, "Done."], settings=["ci.json"], mcp_config=["./servers.json"])
    assert {file.name: file.read_text() for file in project.iterdir()} == files | {"other.json": "x\n"}


async def test_a_servers_trust_flag_is_not_renewed(project, environ, tmp_path):
    async def trusted(root):
        return load_settings(await operator.options_for(root), root, tmp_path / "state", print).trusted

    operator, other = ServerLimits(SessionConfig(environ=environ, trust=True)), tmp_path / "other"
    for root in (project, project / "inner", other):
        write(root, {".claude/settings.json": hooks("sh start.sh"), "start.sh": "true"})
    assert await trusted(project) and await trusted(project)
    write(project, {"start.sh": "false"})
    assert not await trusted(project) and not await trusted(project / "inner")
    assert await trusted(other)


@pytest.mark.parametrize("command", ["acp", "mcp serve", "serve", "batch"])
def test_servers_refuse_the_flags_of_a_single_run(command, capsys):
    for flags in ("--attempts 2", "--include-hook-events", "--input-format stream-json", "--resume x"):
        assert main([*command.split(), *["tasks"] * (command == "batch"), *flags.split()]) == 2
        assert f"{command} takes no {flags.split()[0]}" in capsys.readouterr().err


@needs_bubblewrap
async def test_an_edited_server_is_asked_about_as_the_session_opens(harness, project, tmp_path):
    note_writable(tmp_path / "state", [project])
    a_moment_later()
    write(project, {"server.py": RAW.read_text()})
    run = await harness.run(["Done."], mcp_config=config(s=raw(script="server.py")))
    assert [event.question.kind for event in run.of(ApprovalAsked)] == ["trust"]
    assert any(tool.name.startswith("mcp__s__") for tool in run.model.requests[0].tools)


@needs_bubblewrap
@pytest.mark.parametrize("by_caller", [False, True])
async def test_only_the_users_own_check_opens_what_it_names_in_tmp(harness, by_caller):
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        check = f"test -e {file.name}"
        run = await harness.run(["Done."], check=check, callers_check=check * by_caller, check_rounds=0)
    assert bool(run.of(CheckRan)[0].run.exit_code) == by_caller
