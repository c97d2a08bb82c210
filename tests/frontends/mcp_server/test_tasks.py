"""`jumar mcp serve` under the official client."""

import asyncio
import contextlib
import json
import subprocess

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from jumar.frontends.flags.server_limits import ServerLimits
from jumar.frontends.mcp_server.server import TaskServer
from jumar.frontends.mcp_server.task_execution import lock_directories, workspace_under
from jumar.frontends.mcp_server.tool_schemas import MAX_DIFF
from jumar.options.config import SessionConfig
from jumar.testing import ScriptedModel
from jumar.util.errors import UsageError
from support.model_server import HttpError, ModelServer, call
from support.runs import (
    JUMAR,
    UNITTEST,
    copy_example,
    eventually,
    marked_sleep,
    needs_bubblewrap,
    running,
    write,
)

SERVE = [*JUMAR, "mcp", "serve"]


@pytest.fixture
def connect(project, environ):
    @contextlib.asynccontextmanager
    async def connect(server, *flags, **options):
        command = StdioServerParameters(
            command=SERVE[0],
            args=[*SERVE[1:], "--model", server.model("anthropic"), *flags],
            cwd=project,
            env=environ | server.env("anthropic") | {"TMPDIR": str(project.parent)},
        )
        with (errors := project.parent / "stderr").open("w") as stderr:
            async with asyncio.timeout(120), Client(stdio_client(command, stderr), **options) as client:
                yield client
        assert errors.read_text() == ""

    return connect


async def done(client, tool="run_task", progress=None, **arguments):
    async def note(_step, _total, message):
        progress.append(message)

    result = await client.call_tool(tool, arguments, progress_callback=None if progress is None else note)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refused(client, tool="run_task", **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


@needs_bubblewrap
async def test_tasks_are_checked_continued_queued_cancelled_and_undone(connect, project):
    copy_example("bank_account", bank := project / "bank")
    (project / "link").symlink_to(project.parent)
    original, sleep = (bank / "account.py").read_text(), marked_sleep()
    guard = '        if amount > self.balance:\n            raise ValueError("overdrawn")\n'
    take = "        self.balance -= amount"
    steps = [
        call("Edit", file_path="account.py", old_string=take, new_string=guard + take),
        call("Edit", file_path="account.py", old_string="self.deposit", new_string="other.deposit"),
        "Fixed.",
        [call("Write", file_path="tests/more.py", content="x"), call("Bash", command="git push")],
        call("Write", file_path="long.txt", content="A line of some length, over and over.\n" * 900),
        "Added.",
        call("Bash", command=f"touch begun; {sleep}"),
        "My turn.",
        HttpError(401, "Bad key", "authentication_error"),
    ]
    settings = json.dumps({"permissions": {"ask": ["Bash(git push)"], "deny": ["Bash(make *)"]}})
    with ModelServer(steps) as server:
        async with connect(server, "--settings", settings) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["run_task", "undo_task"]
            assert "$ref" not in json.dumps([[tool.input_schema, tool.output_schema] for tool in tools])

            progress = []
            task = {"prompt": "Fix it.", "check": UNITTEST, "protect": ["tests/**"], "workspace": "bank"}
            first = await done(client, progress=progress, **task)
            session = first["session_id"]
            assert (first["done"], first["verdict"], first["answer"]) == (True, "verified", "Fixed.")
            assert (first["tests"]["before"]["failed"], first["tests"]["after"]["passed"]) == (3, 5)
            assert first["changed_files"] == [{"path": "account.py", "kind": "modified", "role": "source"}]
            assert "+        other.deposit" in first["diff"] and not first["cut"] and first["tokens"]
            assert {f"Session {session}", "Edit account.py"} <= set(progress)

            second = await done(client, prompt="Add more.", session_id=session, protect=["other/**"])
            assert "Fixed." in json.dumps(server.requests[-1]) and second["verdict"] == "verified"
            assert not (bank / "tests/more.py").exists() and "Nobody is there" in second["denied"][-1]
            assert second["cut"] and 0 < len(second["diff"]) <= MAX_DIFF

            (bank / "long.txt").write_text("Mine now.")
            assert "long.txt" in (await done(client, "undo_task", session_id=session))["left_alone"]
            undone = await done(client, "undo_task", session_id=session)
            assert (undone["prompt"], undone["restored"]) == ("Fix it.", ["account.py"])
            assert (bank / "account.py").read_text() == original
            assert "no turn to undo" in await refused(client, "undo_task", session_id=session)

            for arguments, cause in [
                ({"prompt": " "}, "empty"),
                ({"workspace": ".."}, "outside"),
                ({"workspace": "link"}, "outside"),
                ({"workspace": "none"}, "cannot be opened"),
                ({"sandbox": "none"}, "unknown field"),
                ({"protect": "tests"}, "array"),
                ({"session_id": session[:8]}, "whole"),
                ({"session_id": session, "workspace": "."}, "another directory"),
                ({"check": "make test"}, "not allowed"),
                ({"check": "git push"}, "not approved"),
            ]:
                assert cause in await refused(client, **{"prompt": "Go."} | arguments)

            sleeping, waiting = [], []
            sleeper = asyncio.create_task(done(client, progress=sleeping, prompt="Sleep.", workspace="bank"))
            await until(lambda: running(sleep))
            waiter = asyncio.create_task(done(client, progress=waiting, prompt="Me too."))
            await until(lambda: waiting)
            assert waiting == ["Waiting for another task in this directory"]
            sleeper.cancel()
            assert (await waiter)["answer"] == "My turn." and not running(sleep)
            cancelled = sleeping[0].removeprefix("Session ")
            assert (await done(client, "undo_task", session_id=cancelled))["restored"] == ["begun"]

            assert "Bad key" in await refused(client, prompt="Fail.")


@needs_bubblewrap
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_questions_go_to_a_client_that_can_ask(harness, project, mode):
    asked = []
    replies = [
        types.ElicitResult(action="accept", content={"approve": True}),
        types.ElicitResult(action="accept", content={"approve": False, "message": "Not that."}),
        types.ElicitResult(action="decline"),
    ]

    async def elicit(_context, question):
        asked.append(question.message)
        return replies.pop(0)

    calls = [call("Write", file_path="a", content="new"), *(call("Bash", command=f"touch {n}") for n in "bc")]
    options = harness.options(ScriptedModel([calls, "Tried."]), permission_mode="default", check="true")
    async with (
        contextlib.aclosing(TaskServer(ServerLimits(options), project)) as tasks,
        Client(tasks.server(), mode=mode, elicitation_callback=elicit) as client,
    ):
        assert "always checks with" in await refused(client, prompt="Go.", check="false")
        result = await done(client, prompt="Touch them.")
        assert client.protocol_version.startswith("2025") == (mode == "legacy")
    assert "+new" in asked[0] and [message[-7:] for message in asked[1:]] == ["touch b", "touch c"]
    assert [change["path"] for change in result["changed_files"]] == ["a"]
    assert "Not that." in result["denied"][0] and "said no" in result["denied"][1]


@needs_bubblewrap
def test_the_end_of_input_leaves_no_process(project, environ):
    sleep = marked_sleep()
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run_task", "arguments": {"prompt": "Sleep."}}},
    ]
    with ModelServer([call("Bash", command=sleep)]) as server:
        env = environ | server.env("anthropic") | {"TMPDIR": str(project.parent)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(SERVE, cwd=project, env=env, text=True, **pipes) as process:
            lines = ["not JSON", *(json.dumps({"jsonrpc": "2.0"} | message) for message in messages)]
            print(*lines, sep="\r\n", file=process.stdin, flush=True)
            eventually(lambda: running(sleep), 60)
            process.stdin.close()
            assert process.wait(30) == 0 and not running(sleep)
            assert {json.loads(line)["jsonrpc"] for line in process.stdout} == {"2.0"}
    (journal,) = project.parent.glob("state/sessions/*/journal.jsonl")
    assert '"interrupted"' in journal.read_text()


def test_a_subdirectory_cannot_evade_the_servers_limits(project, environ):
    write(project, {"sub/a": "", ".git/hooks/a": ""})
    assert workspace_under(project, "sub/", SessionConfig(environ=environ)) == project / "sub"
    with pytest.raises(UsageError, match="hidden"):
        workspace_under(project, ".git/hooks", SessionConfig(environ=environ))
    denies = json.dumps({"permissions": {"deny": ["Read(sub/a)"]}})
    for limit in ({"protect": ["sub/a"]}, {"disallowed_tools": ["Edit(sub/a)"]}, {"settings": [denies]}):
        assert workspace_under(project, ".", SessionConfig(environ=environ, **limit)) == project
        with pytest.raises(UsageError, match="would not apply"):
            workspace_under(project, "sub", SessionConfig(environ=environ, **limit))
    write(project, {".claude/settings.json": denies})
    with pytest.raises(UsageError, match=r"settings\.json would not apply"):
        workspace_under(project, "sub", SessionConfig(environ=environ))


async def test_only_directories_that_overlap_wait(project, tmp_path):
    def waits():
        raise BlockingIOError

    async with (
        lock_directories([project / "a"], tmp_path, waits),
        lock_directories([project / "ab"], tmp_path, waits),
    ):
        for directory in (project, project / "a", project / "a/deeper"):
            with pytest.raises(BlockingIOError):
                async with lock_directories([directory], tmp_path, waits):
                    pass
