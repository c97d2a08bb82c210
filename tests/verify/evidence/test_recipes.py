"""The GitHub Action and the hooks, exactly as docs/evidence.md gives them."""

import json
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from jumar import events
from support.changes import BEFORE, CART, PROVEN
from support.runs import git, needs, write

ROOT = Path(__file__).parents[3]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
UNTESTED = {"cart.py": f"{CART}\n\ndef tax(price):\n    return price // 5\n"}


def recipe(holding):
    blocks = re.findall(r"(?s)```\w+\n(.*?)```", (ROOT / "docs/evidence.md").read_text())
    (block,) = [block for block in blocks if holding in block]
    return block


@pytest.fixture
def repo(repo):
    repo.harness.environ["PATH"] = f"{Path(sys.executable).parent}:{repo.harness.environ['PATH']}"
    repo.commit(BEFORE | {"pytest.ini": ""})
    return repo


def install(path, script):
    write(path.parent, {path.name: script})
    path.chmod(0o755)


@needs("actionlint")
def test_actionlint_accepts_the_workflow_and_the_actions_steps(project):
    git(project, "init", "-q")
    shutil.copy(ROOT / "action.yml", project)
    # It reads a local action's inputs but not its steps, so those are given as a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    workflows = {
        "example.yml": recipe("runs-on").replace("OWNER/jumar@main", "./"),
        "steps.yml": yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}),
    }
    write(project / ".github/workflows", workflows)
    done = subprocess.run(["actionlint"], cwd=project, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


class Comments(BaseHTTPRequestHandler):
    """The part of GitHub's API that the action uses."""

    def do_GET(self):
        assert self.path.startswith("/repos/a/b/issues/7/comments?")
        self.reply(self.server.comments)

    def do_POST(self):
        assert self.path == "/repos/a/b/issues/7/comments"
        self.server.comments.append({"id": 5, "user": {"type": "Bot"}, **self.body()})
        self.reply({})

    def do_PATCH(self):
        assert self.path == "/repos/a/b/issues/comments/5"
        self.server.comments[0] |= self.body()
        self.reply({})

    def body(self):
        assert self.headers["Authorization"] == "Bearer dummy"
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, data):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())


def test_the_action_keeps_one_comment_up_to_date(repo, tmp_path):
    install(tmp_path / "jumar/bin/jumar", f'#!/bin/sh\nexec {sys.executable} -P -m jumar "$@"\n')
    _, verify, post, _ = ACTION["runs"]["steps"]
    with HTTPServer(("127.0.0.1", 0), Comments) as server:
        server.comments = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = repo.harness.environ | {
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
            "GITHUB_OUTPUT": str(tmp_path / "output"),
            "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}",
            "GITHUB_REPOSITORY": "a/b",
        }
        env |= {"BASE": "HEAD", "CHECK": "auto", "REQUIRE": "proven", "FLAGS": "--evidence-seconds 9"}
        env |= {"TOKEN": "dummy", "PULL_REQUEST": "7"}
        for change, headline in ((UNTESTED, "with no evidence"), (PROVEN, "verified and proven")):
            write(repo.root, change)
            for step in (verify, post):
                subprocess.run(
                    ["bash", "-eo", "pipefail", "-c", step["run"]], cwd=repo.root, env=env, check=True
                )
            (comment,) = server.comments
            assert headline in comment["body"] and headline in (tmp_path / "summary").read_text()
        server.shutdown()
    assert (tmp_path / "output").read_text() == "code=1\ncode=0\n"


def test_the_pre_push_hook_stops_only_a_change_that_is_not_verified(repo, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(repo.root, "remote", "add", "origin", str(tmp_path / "remote"))
    git(repo.root, "push", "-qu", "origin", "main")
    install(repo.root / ".git/hooks/pre-push", recipe("@{upstream}"))
    for change, code in (({"cart.py": CART.replace("- d", "+ d")}, 1), (PROVEN, 0)):
        repo.commit(change)
        done = subprocess.run(["git", "push"], cwd=repo.root, env=repo.harness.environ, capture_output=True)
        assert done.returncode == code and b"Verdict" in done.stdout


async def test_the_stop_hook_sends_the_report_back_once(repo):
    """jumar runs Claude Code's hooks, so it stands in for Claude Code here."""
    install(repo.root / ".claude/hooks/verify.sh", recipe("stop_hook_active"))
    repo.commit({".claude/settings.json": recipe('"Stop"')})
    write(repo.root, UNTESTED)
    run = await repo.harness.run(["Done.", "Still done."], trust=True)
    assert "cart.py:6" in run.last_said
    assert run.report.text == "Still done." and len(run.of(events.HookRan)) == 2
