"""Accents in settings, paths and commands, under `LC_ALL=C` with UTF-8 mode off."""

import json
import subprocess
import sys

import pytest

from jumar.testing import call
from support.mcp_client import config, raw
from support.model_server import ModelServer
from support.runs import JUMAR, write

LIBRARY = """
import sys, jumar
assert jumar.run("Go.", jumar.Options(model=sys.argv[1], trust=True)).text == "Done."
"""
STARTS = {
    "command": [*JUMAR, "-p", "Go.", "--trust", "--output-format", "json", "--model"],
    "library": [sys.executable, "-c", LIBRARY],
}


@pytest.mark.parametrize("start", STARTS)
def test_accents_reach_commands_hooks_servers_and_rules(project, environ, start):
    hook = {"type": "command", "command": 'echo "$CITY thé" >hook.log; exit 3'}
    settings = {
        "env": {"CITY": "Zürich"},
        "permissions": {"deny": ["Read(./clé/**)"], "allow": ["mcp__s"]},
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]},
    }
    files = {
        ".claude/settings.json": json.dumps(settings),
        ".mcp.json": config(s=raw(env={"DISH": "crème"}))[0],
        "CLAUDE.md": "@règles.md",
        "règles.md": "Be brief.",
        "clé/a": "SECRET",
    }
    write(project, files)
    calls = [call("Bash", command="echo $CITY été; grep -r SEC ."), call("mcp__s__env")]
    if start == "command":  # which restarts in UTF-8 mode, as a library cannot
        calls.append(call("Write", file_path="é.txt", content="a"))
    with ModelServer([calls, "Done."]) as server:
        env = environ | server.env("anthropic") | {"LC_ALL": "C", "PYTHONUTF8": "0"}
        command = [*STARTS[start], server.model("anthropic")]
        done = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert b"Unicode" not in done.stderr, done.stderr.decode()
    assert start == "library" or b"exited with 3" in done.stderr
    sent = json.dumps(server.requests[-1], ensure_ascii=False)
    for words in ("Zürich été", "DISH", "Be brief."):
        assert words in sent
    assert "SECRET" not in sent and "Unicode" not in sent
    assert (project / "hook.log").read_text() == "Zürich thé\n"
    assert (project / "é.txt").exists() == (start == "command")
