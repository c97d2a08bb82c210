import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jumar.core.protocols.approval import Answer
from jumar.tools.mcp.servers import find_prompt
from jumar.util.errors import ToolError, UsageError
from support.mcp_client import RAW, connected, is_running, raw, until
from support.mcp_raw_server import DEFAULT_TOOLS, Server

DSN = "postgres-swordfish-42"


async def test_a_noisy_server_with_a_paged_list_and_a_huge_line(project, environ):
    async with connected(project, environ, raw("noisy")) as rig:
        assert rig.status.tools == tuple(sorted(f"mcp__s__{name}" for name in DEFAULT_TOOLS))
        assert rig.status.tokens > 0
        assert len((await rig.call("large", text="5000000")).text) == 5_000_000
        assert (await rig.call("fail")).is_error
        with pytest.raises(ToolError, match="not valid JSON-RPC"):
            await rig.call("garble")
        assert (await rig.call("echo", text="é")).text == 'echo {"text": "\\u00e9"}'
        assert not rig.warnings
        with pytest.raises(ToolError, match="over 32 MiB"):
            await rig.call("large", text="34000000")


async def test_images_are_shown_and_other_data_is_saved(project, environ):
    async with connected(project, environ, raw()) as rig:
        output = await rig.call("blocks")
        assert [image.media_type for image in output.images] == ["image/png"]  # not as it was labelled
        assert Path(output.text.split("saved as ")[1].removesuffix(".]")).read_bytes() == b"RIFF"
        blind = await rig.call("blocks", vision=False)
        assert not blind.images and "cannot view images" in blind.text


async def test_odd_tools_are_adapted_or_dropped_alone(project, environ):
    async with connected(project, environ, raw("odd")) as rig:
        names = {tool.remote_name: tool.spec.name for tool in rig.connection.catalogue.tools}
        assert names.keys() - set(DEFAULT_TOOLS) == {"a.b", "a_b", "long" * 30, "union"}
        assert names["a_b"] == "mcp__s__a_b" != names["a.b"] and len(names["long" * 30]) == 64
        assert (await rig.call(names["a.b"].removeprefix("mcp__s__"), _top=3)).text == 'a.b {"$top": 3}'
        for words in ("scalar is left out", "remote is left out", "no name", "a second tool named a_b"):
            assert words in rig.warnings[0]


async def test_a_server_gets_only_the_keys_that_it_names_and_they_are_not_shown(project, environ):
    environ |= {"ANTHROPIC_API_KEY": "dummy-anthropic", "OPENAI_API_KEY": "dummy-openai", "PLAIN": "kept"}
    async with connected(project, environ, raw(env={"MINE": "${OPENAI_API_KEY}", "N": 5})) as rig:
        said = (await rig.call("env")).text
    env = json.loads(said)
    assert (env["MINE"], env["N"], env["PLAIN"]) == ("${OPENAI_API_KEY}", "5", "kept")
    assert "dummy" not in said and "ANTHROPIC_API_KEY" not in env and "OPENAI_API_KEY" not in env


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        (
            raw("crash", env={"DSN": "${DB}"}),
            "It exited with code 1. Its last lines:\ncannot log in with ${DB}",
        ),
        ({"command": "no-${DB}"}, "It could not be started: [Errno 2] No such file or directory: 'no-${DB}'"),
        (raw("gate=never"), "no answer for 0.3 s"),
        ({"type": "sdk", "name": "s"}, "the program that started this session"),
    ],
)
async def test_a_server_that_cannot_start_says_why(project, environ, entry, error):
    environ |= {"DB": DSN} | ({"MCP_TIMEOUT": "300"} if "0.3" in error else {})
    async with connected(project, environ, entry) as rig:
        assert rig.status.state == "failed" and error in rig.status.error
        assert rig.warnings == [f"The MCP server s: {rig.status.error}"]


async def test_a_call_that_kills_its_server_is_not_replayed(project, environ, tmp_path):
    entry = raw(f"journal={tmp_path}/calls", env={"DSN": "${DB}"})
    async with connected(project, environ | {"DB": DSN}, entry) as rig:
        pids = (await rig.call("pids")).text.split()  # the child holds the pipes open
        with pytest.raises(ToolError, match=r"code 3.*\nout of cheese at \$\{DB\}\n.*not repeated"):
            await rig.call("die")
        assert rig.status.state == "failed" and not any(map(is_running, pids))
        assert (await rig.call("echo")).text == "echo {}"
    calls = (tmp_path / "calls").read_text().split()
    assert (calls.count("die"), calls.count("initialize")) == (1, 2)


async def test_silence_ends_a_call_and_progress_keeps_it_going(project, environ, tmp_path):
    async with connected(project, environ, raw(f"journal={tmp_path}/calls", timeout=600)) as rig:
        assert (await rig.call("slow")).text == "slow {}"
        for name, state in (("ignore", "connected"), ("stall", "failed")):
            with pytest.raises(ToolError, match=r"no answer for 0\.6 s"):
                await rig.call(name)
            assert rig.status.state == state
        assert (await rig.call("echo")).text == "echo {}"
    assert "notifications/cancelled" in (tmp_path / "calls").read_text()


async def test_toggling_ends_the_processes_and_is_remembered(project, environ):
    (Path(environ["HOME"]) / ".claude.json").write_text(json.dumps({"mcpServers": {"s": raw("stubborn")}}))
    async with connected(project, environ) as rig:
        pids = (await rig.call("pids")).text.split()
        assert (await rig.servers.toggle("s", False)).tools == ()
        assert not any(map(is_running, pids))
    async with connected(project, environ) as rig:
        with pytest.raises(UsageError, match="turned off"):
            await rig.servers.reconnect("s")
        with pytest.raises(UsageError, match="Choose one of: s"):
            await rig.servers.toggle("t", True)
        assert (await rig.servers.toggle("s", True)).state == "connected"


async def test_no_process_outlives_a_killed_harness(project, environ):
    program = """
import asyncio, json, pathlib, sys
from jumar.core.types.mcp import McpServerConfig
from jumar.tools.mcp.process import ServerProcess

async def main():
    argv = (sys.executable, "-I", sys.argv[1], "stubborn")
    process = ServerProcess(McpServerConfig(name="s", source="", argv=argv))
    await process.start(pathlib.Path.cwd(), {})
    await process.send({"id": 1, "method": "tools/call", "params": {"name": "pids"}})
    print((await process.receive())["result"]["content"][0]["text"], flush=True)
    await asyncio.sleep(120)

asyncio.run(main())
"""
    command = [sys.executable, "-c", program, RAW]
    with subprocess.Popen(command, cwd=project, env=environ, stdout=subprocess.PIPE, text=True) as harness:
        pids = harness.stdout.readline().split()
        running = list(map(is_running, pids))
        harness.kill()
    assert running == [True, True]
    await until(lambda: not any(map(is_running, pids)))


async def test_an_edited_script_is_restarted_only_after_a_new_decision(project, environ):
    answers, asked = [False, True], []

    async def ask(question):
        asked.append(question)
        return Answer(answers.pop(0))

    script = Path(shutil.copy(RAW, project / "server.py"))
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": raw(script="server.py")}}))
    async with connected(project, environ, trust=True, ask=ask) as rig:
        await rig.servers.reconnect("s")
        script.write_text("open('ran', 'w')\n" + script.read_text())
        with pytest.raises(ToolError, match="code 3"):
            await rig.call("die")
        with pytest.raises(ToolError, match=r"server\.py changed"):
            await rig.call("echo")
        assert not (project / "ran").exists()
        assert (await rig.call("echo")).text == "echo {}"
    assert [question.kind for question in asked] == ["trust", "trust"] and (project / "ran").exists()
    async with connected(project, environ) as rig:
        assert rig.servers.status() == []


async def test_prompts_take_arguments_by_position_or_name(project, environ):
    async with connected(project, environ, raw()) as rig:
        for line, arguments in {
            "a.py what's slow here": {"file": "a.py", "focus": "what's slow here"},
            'focus=speed "my file.py"': {"file": "my file.py", "focus": "speed"},
            "a.py": {"file": "a.py"},
        }.items():
            call = await find_prompt(rig.servers, f"/mcp__s__review {line}")
            assert await call.fetch() == (f"Review {json.dumps(arguments)}", 0)
        for line, error in (("review", r"file \[focus\]"), ("other", "They offer: /mcp__s__review")):
            with pytest.raises(UsageError, match=error):
                await find_prompt(rig.servers, f"/mcp__s__{line}")


async def test_an_in_process_server_is_reached_through_the_tunnel(project, environ):
    server, methods = Server(), []

    async def tunnel(name, message):
        methods.append((name, message["method"]))
        if message.get("params", {}).get("name") == "die":
            raise ConnectionError("The host went away")
        if message.get("params", {}).get("name") == "stall":
            await asyncio.Event().wait()
        return server.answer(message) or {"jsonrpc": "2.0", "result": {}}

    async with connected(project, environ, {"type": "sdk", "name": "s"}, tunnel=tunnel) as rig:
        stalled = asyncio.create_task(rig.call("stall"))
        assert (await rig.call("echo", text="a")).text == 'echo {"text": "a"}'
        with pytest.raises(ToolError, match="The host went away"):
            await rig.call("die")
        stalled.cancel()
        await until(lambda: ("s", "notifications/cancelled") in methods)
    assert [method for _, method in methods[:3]] == ["initialize", "notifications/initialized", "tools/list"]
