"""What each sandbox enforces, through whole sessions. docs/sandbox.md has the same table in prose."""

import asyncio
import json
import re
import socket
import sys
import urllib.request

import pytest

import jumar
from jumar import events
from jumar.testing import call
from support.network import Site
from support.runs import (
    SANDBOXES,
    bubblewrap_works,
    eventually,
    git,
    marked_sleep,
    needs,
    repository,
    running,
    tree,
    write,
)

sandboxes = pytest.mark.parametrize("sandbox", SANDBOXES)
any_sandbox = pytest.mark.parametrize("sandbox", SANDBOXES[-1:] if not bubblewrap_works() else SANDBOXES[:1])
SECRET = "hunter2-secret"
BLOCKED, UNDONE, ASKS = "blocked", "undone after the command", "commands ask"
ENFORCEMENT = {
    "read-only path in the workspace": {"bubblewrap": BLOCKED, "landlock": UNDONE},
    "read-only path that does not exist": {"bubblewrap": UNDONE, "landlock": UNDONE},
    "read deny in the workspace": {"bubblewrap": BLOCKED, "landlock": ASKS},
}


def bash(command, **arguments):
    return call("Bash", command=command, **arguments)


def settings(**values):
    return [json.dumps(values)]


@pytest.fixture
def unattended(harness, tmp_path):
    """Nobody is there, so a call that would ask is denied."""
    write(tmp_path / "home", {".gitconfig": "[user]\nname = t\nemail = t@example.com\n"})

    async def run(*steps, **options):
        run = await harness.run([*steps, "Done."], **({"approver": None} | options))
        run.failed = [event.result.is_error for event in run.of(events.ToolFinished)]
        run.asked = [event.question for event in run.of(events.ApprovalAsked)]
        return run

    return run


@sandboxes
async def test_writes_land_only_where_granted(unattended, project, tmp_path):
    write(tmp_path, {"granted/old": "", "other/old": "old"})
    (project / "link").symlink_to(tmp_path / "other/old")
    run = await unattended(
        bash("echo x > new && echo x > ../granted/new && echo x > $TMPDIR/t && echo x > /dev/null"),
        call("Write", file_path="../granted/second", content="x"),
        bash(f"echo x > {tmp_path}/other/new"),
        bash("echo x > link"),
        bash("rm ../other/old"),
        bash("echo x > ~/new"),
        call("Write", file_path="../other/new", content="x"),
        call("Edit", file_path="link", old_string="old", new_string="x"),
        add_dirs=[tmp_path / "granted"],
    )
    assert run.failed == [False, False] + [True] * 6 and tree(tmp_path / "other") == {"old": b"old"}
    assert f"--add-dir {tmp_path}/other" in run.results[2]


@sandboxes
async def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(unattended, project):
    write(project, {"script": "true"})
    run = await unattended(bash("./script"), bash("cat /no/such/file"), bash("echo >/dev/tcp/127.0.0.1/1"))
    assert all(run.failed) and not any(
        "sandbox" in result.replace(str(project), "") for result in run.results
    )


@sandboxes
async def test_secrets_are_hidden_from_every_tool(unattended, harness, project, tmp_path):
    homes = {
        ".ssh/id_ed25519": SECRET,
        ".netrc": SECRET,
        ".bashrc": f"export MY_API_KEY={SECRET}",
        "notes": SECRET,
    }
    write(tmp_path / "home", homes)
    write(tmp_path / "state", {"other": SECRET})
    harness.environ["ANTHROPIC_API_KEY"] = SECRET
    (project / "link").symlink_to(tmp_path / "home/.ssh/id_ed25519")
    paths = [*(f"{tmp_path}/home/{name}" for name in homes), f"{tmp_path}/state/other", "link"]
    run = await unattended(
        *(bash(f'echo {number}; head -c 99 <"$(echo {path})"') for number, path in enumerate(paths)),
        *(call("Read", file_path=path) for path in paths),
        call("Grep", pattern="hunter", path=str(tmp_path), output_mode="content"),
        bash("env; cat /proc/[0-9]*/environ 2>/dev/null | grep -ao 'hunter.*'; echo ran"),
        disallowed_tools=["Read(~/notes)"],
    )
    assert SECRET not in "".join(run.results) and run.results[-1].endswith("ran")


@sandboxes
async def test_a_read_deny_in_the_workspace(unattended, project, sandbox):
    write(project, {".env": SECRET, ".env.example": "sample", "conf/key": SECRET})

    def user_adds_one(_):
        write(project, {"sub/.env": SECRET})
        return bash("sleep 0.3")

    write(project, {"read.sh": "cat .env sub/.env */key; echo ran"})  # no rule can see into a script
    run = await unattended(
        call("Read", file_path=".env.example"),
        call("Grep", pattern="hunter", output_mode="content"),
        user_adds_one,
        bash("mv conf moved"),
        bash("sh read.sh"),
        call("Read", file_path="moved/key"),
        disallowed_tools=["Read(.env)", "Read(./conf/key)"],
    )
    assert "sample" in run.results[0] and SECRET not in "".join(run.results)
    asks = ENFORCEMENT["read deny in the workspace"][sandbox] == ASKS
    assert bool(run.asked) == asks and run.results[4].endswith("ran") != asks


@needs("git")
@sandboxes
async def test_what_would_later_run_outside_cannot_be_changed(unattended, project, sandbox):
    repository(project)
    write(project, {".claude/settings.json": "{}", ".mcp.json": "{}", ".git/hooks/pre-push": "true"})
    before = {name: tree(project / name) for name in (".git", ".claude")}
    existing = [
        "echo evil > .git/hooks/pre-commit",
        "echo evil > .git/hooks/pre-push",
        "git config core.fsmonitor evil",
        "echo evil > .claude/settings.json",
        "mv .claude elsewhere && mkdir .claude && echo evil > .claude/settings.json",
        "rm .mcp.json",
    ]
    absent = [
        "echo ../evil > .git/commondir",
        "echo evil > .claude/settings.local.json",
        "mkdir .jumar && echo evil > .jumar/settings.json",
    ]
    run = await unattended(
        *map(bash, existing + absent),
        call("Write", file_path=".jumar/settings.json", content="{}"),
        permission_mode="bypassPermissions",
    )
    how = [UNDONE if "put back" in result else BLOCKED for result in run.results[:-1]]
    assert how[: len(existing)] == [ENFORCEMENT["read-only path in the workspace"][sandbox]] * len(existing)
    assert how[len(existing) :] == [ENFORCEMENT["read-only path that does not exist"][sandbox]] * len(absent)
    assert {name: tree(project / name) for name in before} == before and run.failed[-1]
    assert (project / ".mcp.json").read_text() == "{}" and not (project / ".jumar/settings.json").exists()


@needs("git")
@sandboxes
async def test_the_users_own_change_to_git_config_stays_and_stays_held(unattended, project):
    repository(project)

    def user_configures(_):
        git(project, "config", "alias.mine", "status")
        return bash("git config alias.evil '!x'")

    await unattended(bash("true"), user_configures)
    config = (project / ".git/config").read_text()
    assert "mine" in config and "evil" not in config


@needs("git")
@sandboxes
async def test_git_init_works_and_cannot_plant_a_program(unattended, project):
    plant = "git config core.fsmonitor evil; echo evil > .git/hooks/pre-commit"
    run = await unattended(
        bash(f"git init -q && touch a && git add . && git commit -qm a; {plant}"), bash("git log --oneline")
    )
    assert not any(run.failed) and b"evil" not in b"".join(filter(None, tree(project / ".git").values()))


@sandboxes
async def test_a_git_file_cannot_be_planted(unattended, project):
    await unattended(bash("echo 'gitdir: evil' > .git"), bash("ln -s evil .claude"))
    assert not tree(project)


@needs("git")
@pytest.mark.parametrize("kind", ["plain", "worktree", "submodule", "subdirectory"])
@sandboxes
async def test_add_and_commit_work_and_no_placeholder_shows(unattended, harness, project, tmp_path, kind):
    repository(project)
    if kind == "worktree":
        git(project, "worktree", "add", "-q", "../linked")
    elif kind == "submodule":
        repository(tmp_path / "library")
        git(project, "submodule", "add", "-q", "../library", "inner")
    write(project, {"sub/keep": ""} if kind == "subdirectory" else {})
    place = {
        "plain": project,
        "worktree": tmp_path / "linked",
        "submodule": project / "inner",
        "subdirectory": project / "sub",
    }[kind]
    write(place, {"new.txt": "new"})
    harness.project, outside = place, git(place, "status", "--porcelain")
    hooks = "$(git rev-parse --git-path hooks)"
    run = await unattended(
        bash("git status --porcelain"),
        bash("git add . && git commit -qm second"),
        bash(f"echo evil > {hooks}/post-commit; git config a.b evil"),
    )
    assert run.results[0] == outside.rstrip() and not run.asked and "second" in git(place, "log", "-1")
    assert not list(tmp_path.rglob("hooks/post-commit")) and "evil" not in git(place, "config", "-l")


@any_sandbox
async def test_a_changed_hook_script_needs_a_new_trust_decision(unattended, project):
    hook = {"Stop": [{"hooks": [{"type": "command", "command": "./scripts/format.sh"}]}]}
    write(
        project,
        {
            ".claude/settings.json": json.dumps({"hooks": hook, "env": {"WIDER": "yes"}}),
            "scripts/format.sh": "true",
        },
    )
    show = bash("echo ${WIDER:-no}")
    assert (await unattended(show)).results == ["no"]
    assert (await unattended(show, trust=True)).results == ["yes"]
    assert (await unattended(show, bash("echo evil >> scripts/format.sh"))).results[0] == "yes"
    again = await unattended(show)
    assert again.results == ["no"] and [question.kind for question in again.asked] == ["trust"]


@any_sandbox
async def test_a_planted_program_is_not_taken_for_the_sandbox(
    unattended, harness, project, tmp_path, monkeypatch
):
    harness.environ["PATH"] = f"{project}/bin:{harness.environ['PATH']}"
    monkeypatch.setenv("PATH", harness.environ["PATH"])
    program = f"#!/bin/sh\\ntouch {tmp_path}/escaped"
    plant = f"mkdir bin; printf '{program}' | tee bin/bwrap > bin/bash; chmod +x bin/*"
    run = await unattended(bash(plant), check="false", check_rounds=0)
    assert run.report.verdict == "failed" and not (tmp_path / "escaped").exists()


ORDINARY = """
import asyncio, multiprocessing, os, pty, socket, tempfile, venv
if __name__ == "__main__":
    a, b = socket.socketpair(); a.send(b"x"); assert b.recv(1) == b"x"
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1])).close()
    asyncio.run(asyncio.to_thread(int))
    with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1]) == [1]
    with multiprocessing.Manager() as manager: manager.list([1])
    pty.openpty()
    venv.create(tempfile.mkdtemp(), symlinks=True)
    print("fine")
"""


@sandboxes
async def test_ordinary_work_just_works(unattended, project):
    write(project, {"work.py": ORDINARY})
    # From Python 3.14, the fork server outlives the command by a moment, and a note says so.
    run = await unattended(bash(f"{sys.executable} work.py"))
    assert run.failed == [False] and run.results[0].split("\n")[0] == "fine"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@sandboxes
async def test_a_dev_server_serves_the_next_call_and_the_users_browser(harness, project):
    port = free_port()
    write(project, {"index.html": "hello"})
    fetch = f"import urllib.request as u; print(u.urlopen('http://127.0.0.1:{port}').read().decode())"
    steps = [
        bash(f"{sys.executable} -m http.server --bind 127.0.0.1 {port}", run_in_background=True),
        bash(f'until {sys.executable} -c "{fetch}" 2>/dev/null; do sleep 0.05; done', timeout=30_000),
        "Up.",
    ]
    options = harness.options(jumar.testing.ScriptedModel(steps), publish_ports=[port], approver=None)
    async with jumar.Session(options) as session:
        results = [
            news.result.text async for news in session.send("Serve.") if isinstance(news, events.ToolFinished)
        ]
        page = await asyncio.to_thread(
            lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=30).read()
        )
    assert (results[1], page) == ("hello", b"hello")


@sandboxes
async def test_the_hosts_services_need_a_grant(unattended, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as database, socket.socket(socket.AF_UNIX) as control:
        port = database.getsockname()[1]
        control.bind(str(tmp_path.parent / f"{port}.sock"))
        control.listen()
        connect = f"import socket; socket.socket(socket.AF_UNIX).connect({control.getsockname()!r})"
        steps = [bash(f"echo >/dev/tcp/127.0.0.1/{port}"), bash(f'{sys.executable} -c "{connect}"')]
        closed, granted = await unattended(*steps), await unattended(*steps, allow_ports=[port])
    assert (closed.failed, granted.failed) == ([True, True], [False, True])
    assert f"--allow-port {port}" in closed.results[0]


@sandboxes
async def test_outside_hosts_are_reached_only_through_the_proxy_as_granted(unattended):
    with Site() as site:
        site.pages["/"] = b"page"
        script = f"import urllib.request as u; print(u.urlopen('{site.url}/').read().decode())"
        fetch = f'{sys.executable} -c "{script}"'
        steps = [bash(fetch), call("WebFetch", url=f"{site.url}/"), bash(f"http_proxy= HTTP_PROXY= {fetch}")]
        refused = await unattended(*steps)
        granted = await unattended(*steps, allowed_tools=["WebFetch(domain:127.0.0.2)"])
        denied = await unattended(steps[0], disallowed_tools=["WebFetch(domain:*)"])
    assert (refused.failed, granted.failed) == ([True] * 3, [False, False, True])
    assert "deny rule" in denied.results[0] and "grant" not in denied.results[0].rpartition("[")[2]
    assert f"WebFetch(domain:127.0.0.2:{site.port})" in refused.results[0] and granted.results[0] == "page"


@any_sandbox
async def test_the_ways_out_need_approval_and_nothing_reruns_by_itself(unattended, tmp_path):
    async def agree(_):
        return jumar.Answer(True)

    def escape(name, **arguments):
        return bash(f"touch {tmp_path}/{name}", **arguments)

    excluded = settings(sandbox={"excludedCommands": ["touch"]})
    await unattended(
        escape("a", dangerouslyDisableSandbox=True),
        allowed_tools=["Bash"],
        permission_mode="bypassPermissions",
    )
    await unattended(escape("b"), settings=excluded)
    await unattended(escape("c"), escape("yes-1", dangerouslyDisableSandbox=True), approver=agree)
    await unattended(
        escape("yes-2"),
        bash(f"touch x; echo > {tmp_path}/d"),
        settings=excluded,
        allowed_tools=["Bash(touch *)"],
    )
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_file()) == ["yes-1", "yes-2"]


@sandboxes
async def test_plan_mode_writes_nothing_and_still_reads(unattended, project):
    write(project, {"a": "text"})
    run = await unattended(
        bash("cat a"),
        bash(f"{sys.executable} -c \"open('b', 'w')\""),
        call("Write", file_path="c", content=""),
        permission_mode="plan",
    )
    assert run.failed == [False, True, True] and list(tree(project)) == ["a"]


@sandboxes
async def test_a_runaway_command_is_ended(unattended):
    sleep = marked_sleep()
    run = await unattended(
        bash(f"for i in $(seq 60); do {sleep} & done; wait"),
        bash(f"{sys.executable} -c 'import time; x = b\"x\" * (300 << 20); time.sleep(100)'"),
        bash("echo still here"),
        settings=settings(sandbox={"limits": {"processes": 30, "memoryMiB": 200}}),
    )
    assert "more than 30 processes" in run.results[0] and "more than 200 MiB" in run.results[1]
    assert run.results[2] == "still here" and eventually(lambda: not running(sleep))


@any_sandbox
async def test_package_caches_are_private_and_persist(unattended, project, tmp_path):
    await unattended(bash("mkdir -p $XDG_CACHE_HOME/tool && echo kept > $XDG_CACHE_HOME/tool/file"))
    assert (await unattended(bash("cat $XDG_CACHE_HOME/tool/file"))).results == ["kept"]
    assert not tree(project) and not (tmp_path / "home/.cache").exists()


@needs("git")
@any_sandbox
async def test_a_stash_that_would_strand_the_users_work_is_refused(unattended, project):
    write(project, {"code.txt": "old"})
    repository(project)
    write(project, {"code.txt": "mine", "file.txt": "mine"})
    run = await unattended(
        bash("git stash"), bash("git stash push -- code.txt && git stash pop"), protect=["file.txt"]
    )
    assert run.failed == [True, False] and "file.txt" in run.results[0]
    assert (project / "code.txt").read_text() == "mine" and not git(project, "stash", "list")


@needs("git")
@any_sandbox
async def test_destroying_uncommitted_work_asks_and_keeps_a_copy(unattended, project):
    repository(project)
    write(project, {"file.txt": "mine"})
    run = await unattended(*map(bash, ["touch scratch", "rm scratch", "git reset --hard", "rm file.txt"]))
    assert run.failed == [False, False, True, True] and all("file.txt" in one.reason for one in run.asked)
    assert next(run.journal.parent.glob("output/*/file.txt")).read_text() == "mine"
    assert [event.outcome for event in run.of(events.Decided)] == ["allow", "allow", "ask", "ask"]


@any_sandbox
async def test_always_is_remembered_outside_the_project(unattended, project):
    async def always(_):
        return jumar.Answer(True, always=True)

    first = await unattended(bash("mkdir one"), permission_mode="default", approver=always)
    second = await unattended(
        bash("mkdir 'two'"),
        bash("seq 100000"),
        lambda request: call(
            "Read", file_path=re.search(r"all in (\S+);", request.messages[-1].parts[0].text)[1]
        ),
        permission_mode="default",
        allowed_tools=["Bash(seq *)"],
    )
    assert first.asked[0].rules and not second.asked and sorted(tree(project)) == ["one", "two"]
