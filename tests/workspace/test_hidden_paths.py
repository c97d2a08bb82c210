"""Hidden files stay hidden while the user saves them, with commands running."""

import asyncio
import os
import shutil
import subprocess
from contextlib import aclosing

import pytest

from jumar.bootstrap.scratch_copy import open_scratch_copy
from jumar.core.protocols.workspace import wait_and_stop
from jumar.util.path_rules import PathRules
from jumar.util.patterns import PathPatterns
from jumar.workspace.backend_selection import open_workspace
from jumar.workspace.backends.seatbelt import Seatbelt
from jumar.workspace.default_policy import default_rules, later_credentials
from jumar.workspace.hidden_paths import HiddenCheck, HiddenPaths
from jumar.workspace.policy import PathAccess, SandboxPolicy
from jumar.workspace.setup import WorkspaceSetup
from support.runs import SANDBOXES, needs_bubblewrap, needs_landlock, write

SECRET = "hunter2-secret"
DENIED = (".env", "*.pem", "/conf/key", "/vault", "/later")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my project").mkdir()  # the mount table escapes a blank
    return tmp_path / "my project"


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def start(project, tmp_path, environ, warnings):
    async def start(sandbox="bubblewrap", protected=()):
        home = tmp_path / "home"
        policy = SandboxPolicy(
            project,
            default_rules(project, (), home, {}),
            PathPatterns(protected),
            unreadable=PathRules([*((project, glob) for glob in DENIED), (home, "/keys/*.key")]),
            home=home,
            credentials=later_credentials(home),
        )
        setup = WorkspaceSetup(alert=lambda warning: warnings.append(warning.text))
        return aclosing(await open_workspace(policy, sandbox, environ, print, setup))

    return start


def save(path):
    write(path.parent, {"temporary": SECRET})
    (path.parent / "temporary").replace(path)


def replace_directory(path):
    shutil.rmtree(path)
    write(path, {"key": SECRET})


def move_directory(path):
    path.rename(path.with_name("old"))
    write(path, {"key": SECRET})
    shutil.rmtree(path.with_name("old"))


def recreate(path):
    path.unlink()
    path.write_text(SECRET)


def restore_from_hard_link(path):
    os.link(path, path.with_name("spare"))
    path.unlink()
    path.with_name("spare").rename(path)


async def output_of(workspace, script):
    output = bytearray()
    await wait_and_stop(await workspace.shell(script, output.extend), 60)
    return output.decode()


async def read_across(workspace, name, change):
    """Change a file under a running command, which reads it and ends before jumar can notice anything."""
    output, marks = bytearray(), workspace.scratch
    for mark in ("go", "read"):
        (marks / mark).unlink(missing_ok=True)
    script = f"echo early; until [ -e {marks}/go ]; do sleep 0.01; done; cat {name}; touch {marks}/read"
    process = await workspace.shell(script, output.extend)
    change()
    (marks / "go").touch()
    subprocess.run(["sh", "-c", f"until [ -e {marks}/read ]; do sleep 0.01; done"], timeout=60, check=True)
    ended = await wait_and_stop(process, 60)
    assert SECRET not in output.decode(), name
    return ended.withheld


@needs_bubblewrap
async def test_however_a_file_is_saved_its_readers_are_stopped_and_it_is_hidden_again(
    start, project, warnings
):
    write(project, dict.fromkeys([".env", "conf/key", "vault/key", "shared/real"], SECRET))
    (project / "linked").mkdir()
    (project / "linked/.env").symlink_to("../shared/real")
    changes = [
        (".env", lambda: save(project / ".env")),
        (".env", lambda: recreate(project / ".env")),
        (".env", lambda: restore_from_hard_link(project / ".env")),
        (".env.swp", lambda: write(project, {".env.swp": SECRET})),
        ("conf/key~", lambda: write(project, {"conf/key~": SECRET})),
        ("later", lambda: save(project / "later")),
        ("new/deep/a.pem", lambda: write(project, {"new/deep/a.pem": SECRET})),
        ("conf/key", lambda: move_directory(project / "conf")),
        ("vault/key", lambda: replace_directory(project / "vault")),
        ("linked/.env", lambda: save(project / "shared/real")),
        ("linked/.env", lambda: save(project / "linked/.env")),
    ]
    async with await start(protected=[".env"]) as workspace:
        for name, change in changes:
            assert await read_across(workspace, name, change), name
            assert "were stopped" in workspace.take_notices("", failed=False)[0]
            assert not workspace.can_read(project / name) and (project / name).read_text() == SECRET
        everything = await output_of(workspace, "grep -rs hunter .; echo ran")
        assert everything == "ran\n" and not workspace.can_read(project / "shared/real")
        # Neither a save in place nor any other file's save uncovers anything.
        assert not await read_across(workspace, ".env", lambda: (project / ".env").write_text(SECRET))
        assert not await read_across(workspace, ".env", lambda: write(project, {"new/plain": ""}))
    assert len(warnings) == len(changes)


@needs_bubblewrap
async def test_a_copy_of_a_template_stops_nothing_until_it_gets_a_secret(start, project, warnings):
    write(project, {".env.example": "KEY=\n"})
    async with await start() as workspace:
        server = await workspace.shell("sleep 60", lambda _: None)
        assert await output_of(workspace, "cp .env.example .env && echo copied") == "copied\n"
        assert workspace.busy and not warnings
        assert await read_across(workspace, ".env", lambda: (project / ".env").write_text(SECRET))
        await server.stop()


@needs_bubblewrap
async def test_saves_between_commands_cost_no_command_its_output(start, project, warnings):
    write(project, {".env": SECRET, ".mcp.json": "{}"})
    async with await start() as workspace:
        for name in (".env", ".mcp.json"):
            # The second save gets the first inode's number again, on file systems that reuse them.
            save(project / name)
            save(project / name)
            script = "exec 2>/dev/null; cat .env; echo x >.mcp.json || echo refused"
            assert await output_of(workspace, script) == "refused\n"
        write(project, {"sub/.env": SECRET})
        assert await output_of(workspace, "cat sub/.env 2>/dev/null; echo ran") == "ran\n"
    assert not warnings


@needs_bubblewrap
async def test_a_silent_job_is_stopped_and_the_user_learns_what_it_wrote(start, project, warnings):
    write(project, {".env": SECRET})
    async with await start() as workspace:
        job = await workspace.shell("until cp .env copy 2>/dev/null; do sleep 0.01; done; sleep 300", print)
        save(project / ".env")
        subprocess.run(["sh", "-c", "until [ -s copy ]; do sleep 0.01; done"], cwd=project, timeout=60)
        assert (await asyncio.wait_for(job.wait(), 60)).withheld
    [warning] = warnings
    assert str(project / ".env") in warning and warning.endswith("could hold a copy: copy.")


@needs_bubblewrap
async def test_the_checks_sandbox_and_a_scratch_copy_hold_too(start, project, tmp_path):
    write(project, {".env": SECRET})
    async with await start() as workspace:
        async with aclosing(await workspace.isolated_view(tmp_path / "home")) as view:
            assert await read_across(view, ".env", lambda: save(project / ".env"))
        async with open_scratch_copy(workspace, "true") as copy:
            original = f"'{workspace.originals_prefix}{project}/.env'"
            assert not await read_across(copy.workspace, original, lambda: None)
            assert await read_across(copy.workspace, original, lambda: save(project / ".env"))


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_files_in_the_home_directory(start, tmp_path, sandbox):
    home = tmp_path / "home"
    write(home, {".zsh_history": SECRET, "notes": "plain", "keys/readme": "", ".config/other": ""})
    (home / "link").symlink_to("notes")
    async with await start(sandbox) as workspace:
        # A shell does this all day, so it must not stop anything.
        assert not await read_across(workspace, "~/.zsh_history", lambda: save(home / ".zsh_history"))
        assert await read_across(workspace, "~/keys/a.key", lambda: save(home / "keys/a.key"))
        assert await read_across(workspace, "~/.config/gh/a", lambda: save(home / ".config/gh/a"))
        await read_across(workspace, "~/.aws/credentials", lambda: save(home / ".aws/credentials"))
        assert not workspace.can_read(home / ".aws/credentials") and not workspace.exposed
        script = "grep -rs hunter ~; cat ~/link; touch ~/new 2>/dev/null || echo ' refused'"
        assert await output_of(workspace, script) == "plain refused\n"
        if sandbox == "bubblewrap":
            write(home, {"added": "seen"})
            assert await output_of(workspace, "cat ~/added") == "seen"


@needs_landlock
async def test_landlock_stops_a_command_that_was_not_approved_to_read_a_new_file(start, project):
    async with await start("landlock") as workspace:
        assert not workspace.exposed
        assert await read_across(workspace, "later", lambda: save(project / "later"))
        assert workspace.exposed == [project / "later"] and (project / "later").read_text() == SECRET
        assert await output_of(workspace, "echo approved") == "approved\n"


def test_seatbelt_holds_a_replaced_file_by_its_path_but_not_a_new_one(project, tmp_path):
    write(project, {".env": SECRET})
    policy = SandboxPolicy(
        project, {project / ".env": PathAccess.HIDDEN}, unreadable=PathRules([(project, ".env")])
    )
    check = HiddenCheck(Seatbelt(policy, tmp_path), HiddenPaths(policy), print)
    save(project / ".env")
    assert check.passes()
    save(project / "sub/.env")
    assert not check.passes() and check.uncovered == [str(project / "sub/.env")]
