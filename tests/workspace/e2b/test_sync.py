import asyncio
import os
import shutil
import subprocess

import pytest

from jumar.workspace.e2b.guest import tree as guest_tree
from support.runs import marked_sleep, running, tree, write


def notices(workspace):
    return "\n".join(workspace.take_notices("", failed=False))


async def held_after(workspace, script):
    """A command that has made its changes and has not ended."""
    sleep = marked_sleep()
    process = await workspace.shell(f"{script}; {sleep}", print)
    async with asyncio.timeout(20):
        while not running(sleep):
            await asyncio.sleep(0.02)
    return process


async def test_every_kind_of_change_goes_both_ways(workspace, run, project):
    odd = os.fsdecode(b"odd \xff\n'name")
    write(project, {"edit": "1", "gone": "", "tool": "", "was-file": "", "was-directory/in/x": "", odd: "o"})
    (project / "link").symlink_to("edit")
    (project / "empty").mkdir()
    script = """set -e; cat link odd*; rmdir empty; printf 2 >edit; rm gone; chmod 4755 tool; mv odd* $'\\376'
        rm -r was-*; mkdir -p was-file/in; echo >was-directory
        ln -sfn /nowhere link; ln edit hard; mkfifo pipe"""
    assert await run(script) == "1o"
    assert tree(project) == {
        "edit": b"2",
        "hard": b"2",
        "tool": b"",
        "was-directory": b"\n",
        os.fsdecode(b"\xfe"): b"o",
        "was-file": False,
        "was-file/in": False,
        "link": False,
    }
    assert (project / "tool").stat().st_mode & 0o7777 == 0o755 and os.readlink(project / "link") == "/nowhere"
    (project / "edit").write_text("3")
    (project / "tool").chmod(0o644)
    shutil.rmtree(project / "was-file")
    assert await run("cat edit hard; test ! -x tool -a ! -e was-file") == "32"
    assert notices(workspace) == ""


async def test_many_files_take_few_requests_and_unchanged_ones_none(run, project, stand_in):
    write(project, {f"in/{number}": str(number) for number in range(300)})
    stand_in.requests.clear()
    await run("cp -r in out")
    assert (project / "out/299").read_text() == "299" and len(stand_in.requests) == 5
    stand_in.requests.clear()
    await run("touch in/*")
    assert stand_in.requests == ["POST /process.Process/Start"] * 2


async def test_hidden_files_and_dependencies_stay_on_their_side(workspace, run, project):
    private = {".env": "secret", "vault/key": "secret", "a/node_modules/x": "", "env/pyvenv.cfg": ""}
    write(project, private | {"a/code": ""})
    (project / "peek").symlink_to(".env")
    assert await run("find . -mindepth 1 | sort") == "./a\n./a/code"
    await run("rm -r a; echo x >.env; mkdir node_modules env; touch node_modules/m env/e")
    assert {name: (project / name).read_text() for name in private} == private
    assert not any((project / name).exists() for name in ["a/code", "node_modules", "env/e"])
    remarks = notices(workspace)
    assert "undone in the VM: .env" in remarks and "may not delete: a" in remarks and "env/e" in remarks
    await run("test -e node_modules/m -a ! -e .env")


async def test_a_synced_directory_that_gains_a_marker_loses_nothing(run, project):
    write(project, {"docs/page": "text"})
    await run("touch docs/CACHEDIR.TAG")
    assert await run("cat docs/page") == (project / "docs/page").read_text() == "text"


async def test_git_works_without_the_credentials(workspace, run, project, environ):
    def git(*words):
        return subprocess.run(["git", *words], cwd=project, env=environ, capture_output=True).stdout

    if not shutil.which("git", path="/usr/bin"):
        pytest.skip("needs git")
    git("init")
    git("remote", "add", "a", "https://me:hush@example.com/a")
    git("remote", "add", "b", "https://hush@example.com/b")
    git("remote", "add", "c", "ssh://git@example.com/c")
    git("config", "http.extraheader", "Authorization: hush")
    config = (project / ".git/config").read_bytes()
    seen = await run(
        "cat .git/config; touch f; git add f; git -c user.name=a -c user.email=b commit -qm Made"
    )
    assert "hush" not in seen and "https://example.com/a" in seen and "ssh://git@example.com/c" in seen
    assert git("log", "--format=%s") == b"Made\n" and git("status", "-s") == b"" and notices(workspace) == ""
    await run("git config core.fsmonitor evil; echo evil >.git/hooks/pre-commit")
    assert (project / ".git/config").read_bytes() == config and not (
        project / ".git/hooks/pre-commit"
    ).exists()
    assert "hush" not in await run("cat .git/config; ! grep evil .git/config")


async def test_what_may_not_be_written_is_put_back(workspace, run, project):
    write(project, {"locked/a": "a", "locked/b": "b"})
    before = tree(project)
    await run("echo x >locked/a; rm locked/b; mkdir locked/new; touch locked/new/c; chmod 555 locked")
    assert tree(project) == before and "undone in the VM: locked/a" in notices(workspace)
    assert await run("cat locked/*") == "ab" and notices(workspace) == ""
    await run("mv locked elsewhere; ln -s elsewhere locked; ln -s elsewhere .claude")
    assert not (project / "locked").is_symlink() and not os.path.lexists(project / ".claude")
    assert await run("test ! -L locked && cat locked/*") == "ab"


async def test_a_local_edit_meanwhile_stands_and_the_vms_version_is_kept(workspace, run, project, warnings):
    write(project, {"both": "old", "deleted": "old", "same": "old"})
    process = await held_after(workspace, "printf vm >both; printf vm >new; rm deleted; printf x >same")
    write(project, {"both": "user", "new": "user", "deleted": "user", "same": "x"})
    await process.stop()
    copies = {path.name.partition(".")[0]: path for path in project.glob("*.from-vm-*")}
    assert {name: path.read_text() for name, path in copies.items()} == {"both": "vm", "new": "vm"}
    assert copies["both"].name in notices(workspace) and copies["both"].name in warnings[0]
    assert await run("cat both new deleted") == "user" * 3


async def test_a_jobs_edit_is_not_lost_to_the_next_push(workspace, run, project):
    await held_after(workspace, "printf job >file")
    write(project, {"file": "user"})
    assert await run("cat file file.from-vm-*") == "userjob"


async def test_nothing_is_written_through_a_link(workspace, run, project, tmp_path):
    write(tmp_path, {"outside/file": "safe", "project/swapped/file": "old"})
    (project / "link").symlink_to(tmp_path / "outside")
    os.link(tmp_path / "outside/file", project / "hard")
    process = await held_after(
        workspace, "rm link; mkdir link; echo vm | tee link/file hard swapped/{file,new}"
    )
    shutil.rmtree(project / "swapped")
    (project / "swapped").symlink_to(tmp_path / "outside")
    await process.stop()
    assert tree(tmp_path / "outside") == {"file": b"safe"}
    assert (project / "link/file").read_text() == (project / "hard").read_text() == "vm\n"
    assert len(list(project.glob("swapped_*.from-vm-*"))) == 2


async def test_large_files_stay_where_they_are_and_that_is_reported(
    workspace, run, project, warnings, monkeypatch
):
    with (project / "huge").open("wb") as file:
        file.truncate(101 << 20)
    write(project, {"grows": "small"})
    await run("test ! -e huge && truncate -s 101M grows")
    assert (project / "grows").read_text() == "small" and (project / "huge").exists()
    assert "VM only (too large, or in a directory that is not synced): grows" in notices(workspace)
    monkeypatch.setattr(guest_tree, "MAX_SYNC_BYTES", 10)
    write(project, {"a": "123456", "b": "123456"})
    await run("test -e a -a ! -e b")
    assert [text.rpartition(": ")[2] for text in warnings] == ["huge.", "b."]


async def test_an_unreadable_directory_is_not_a_deleted_one(run, project):
    write(project, {"dark/file": "text"})
    await run("chmod 0 dark")
    assert (project / "dark/file").read_text() == "text"
