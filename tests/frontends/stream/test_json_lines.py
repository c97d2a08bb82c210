"""stream-json as scripts use it, with no SDK."""

import json
import signal
import subprocess
import sys

import pytest

from jumar.frontends.stream.prompts import read_prompt
from support.model_server import ModelServer, Stall, call
from support.runs import eventually, marked_sleep, running, write

OUT = ("--output-format", "stream-json", "--verbose")
BOTH = (*OUT, "--input-format", "stream-json")
ASKED = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    params = asked.get("params", {})
    answer = {"behavior": "allow" if "yes" in str(params.get("arguments")) else "deny", "message": "Says no."}
    results = {
        "initialize": {"protocolVersion": params.get("protocolVersion"), "capabilities": {"tools": {}},
                       "serverInfo": {"name": "judge", "version": "1"}},
        "tools/list": {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(answer)}]},
    }
    found = results.get(asked["method"])
    body = {"result": found} if found else {"error": {"code": -32601, "message": "No such method."}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}), flush=True)
"""


def user(content):
    return json.dumps({"type": "user", "message": {"role": "user", "content": content}})


def request(name, **fields):
    return json.dumps({"type": "control_request", "request_id": name, "request": fields})


def run(harness, steps, *flags, stdin=None):
    with ModelServer(steps) as server:
        done = harness.command(
            *flags, "--model", server.model("openai"), env=server.env("openai"), stdin=stdin
        )
    return done, [json.loads(line) for line in done.stdout.splitlines()], server


def test_a_bare_run_on_another_provider(harness, project):
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    files = {
        "CLAUDE.md": "MARK",
        ".claude/settings.json": json.dumps({"hooks": hook, "permissions": {"deny": ["Read(secret)"]}}),
        ".claude/skills/one/SKILL.md": "---\ndescription: MARK\n---\nBy name.",
        ".claude/agents/two.md": "---\ndescription: MARK\n---\nText.",
        ".mcp.json": '{"mcpServers": {"three": {"command": "touch", "args": ["served"]}}}',
        "secret": "MARK",
    }
    write(project, files)
    steps = [call("Read", file_path="secret"), call("Write", file_path="big", content="é" * 170_000), "Done."]
    done, frames, server = run(harness, steps, "-p", "/one", "--bare", "--trust", *OUT)
    told = [frame for frame in frames if frame.get("subtype") != "informational"]
    assert [frame["type"] for frame in told] == ["system", *["assistant", "user"] * 2, "assistant", "result"]
    assert (done.returncode, frames[0]["subtype"], frames[-1]["changed_files"]) == (0, "init", ["big"])
    assert told[4]["left_out"] == ["tool_use_result"]
    assert "MARK" not in json.dumps(server.requests) and "By name." in json.dumps(server.requests)
    assert not (project / "hooked").exists() and not (project / "served").exists()
    assert not server.aside_requests


def test_bad_lines_get_an_answer_and_guards_outlast_the_input(harness, project):
    hooks = {"PreToolUse": [{"matcher": None, "hookCallbackIds": ["guard"]}]}
    sent = [
        request("a", subtype="initialize", hooks=hooks, promptSuggestions=True),
        *("", "{broken", "[]", '{"type": "keep_alive"}', '{"type": "control_response", "response": 5}'),
        request("b", subtype="invent"),
        request("c", subtype="set_permission_mode", mode=5),
        user(" "),
        f"  {user('Go, café.')} ",
    ]
    steps = [call("Bash", command="touch made"), "Refused."]
    done, frames, server = run(harness, steps, *BOTH, stdin="\r\n".join(sent).encode("utf-16"))
    responses = [frame["response"] for frame in frames if frame["type"] == "control_response"]
    assert [(one["request_id"], one["subtype"]) for one in responses] == [
        ("a", "success"),
        ("b", "error"),
        ("c", "error"),
    ]
    results = [frame for frame in frames if frame["type"] == "result"]
    assert [result["reason"] for result in results] == [*["bad_usage"] * 3, "denied"]
    assert "Line 3" in results[0]["result"] and "promptSuggestions" in done.stderr
    assert "café" in json.dumps(server.requests[0], ensure_ascii=False)
    assert "can no longer answer" in server.results()[0] and not (project / "made").exists()


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (5, "malformed"),
        ([], "empty"),
        ([{"type": "tool_result"}], "cannot hold"),
        ([{"type": "document", "source": {"type": "base64", "data": "AA=="}}], "cannot hold"),
        ([{"type": "image", "source": {"type": "url"}}], "with its data"),
        ([{"type": "image", "source": {"type": "base64", "data": "A"}}], "not base64"),
        ([{"type": "image", "source": {"type": "base64", "data": "AAAA"}}], "PNG, JPEG"),
        ([{"type": "image", "source": {"type": "base64", "data": "iVBORw0KGgo="}}], "corrupt"),
    ],
)
def test_a_prompt_that_cannot_be_sent(content, error):
    assert error in read_prompt(json.loads(user(content))).error


def test_an_mcp_tool_as_the_permission_prompt(harness, project):
    servers = json.dumps({"mcpServers": {"judge": {"command": sys.executable, "args": ["-c", ASKED]}}})
    steps = [[call("Bash", command="touch no"), call("Bash", command="touch yes")], "One of two."]
    flags = (
        "--mcp-config",
        servers,
        "--permission-prompt-tool",
        "mcp__judge__ask",
        "--output-format",
        "json",
    )
    _, (result,), server = run(harness, steps, "-p", "Go.", *flags)
    assert [path.name for path in project.iterdir()] == ["yes"] and "Says no." in server.results()[0]
    assert len(result["permission_denials"]) == 1 and "mcp__judge" not in json.dumps(
        server.requests[0]["tools"]
    )


def test_a_signal_ends_the_turn_with_a_result(harness):
    with ModelServer([Stall("Half of a longer reply")]) as server:
        flags = (*BOTH, "--include-partial-messages", "--model", server.model("anthropic"))
        with harness.start(*flags, env=server.env("anthropic"), stdin=subprocess.PIPE) as process:
            process.stdin.write(f"{user('One.')}\n{user('Two.')}\n".encode())
            process.stdin.flush()
            next(line for line in process.stdout if b"text_delta" in line)
            process.send_signal(signal.SIGTERM)
            *_, closing, result = map(json.loads, process.stdout)
            assert process.wait(30) == 130
    assert (closing["event"], result["reason"]) == ({"type": "message_stop"}, "interrupted")


def test_a_dry_run_of_a_rewind_leaves_jobs_and_files_alone(harness, project):
    sleep = marked_sleep()
    steps = [call("Bash", command="touch made"), call("Bash", command=sleep, run_in_background=True), "Done."]
    with ModelServer(steps) as server:
        flags = (*BOTH, "--dangerously-skip-permissions")
        with harness.start(*flags, env=server.env("openai"), stdin=subprocess.PIPE, bufsize=0) as process:

            def exchange(line, kind):
                process.stdin.write(f"{line}\n".encode())
                return next(frame for frame in map(json.loads, process.stdout) if frame["type"] == kind)

            name = exchange(user("Go."), "result")["user_message_uuid"]
            asked = request("a", subtype="rewind_files", user_message_id=name, dry_run=True)
            assert exchange(asked, "control_response")["response"]["response"]["filesChanged"] == ["made"]
            assert eventually(lambda: running(sleep)) and (project / "made").exists()
