import json
import sys
from pathlib import Path

import pytest

from jumar.frontends.cli.main import main
from jumar.frontends.service.config import load_or_create_token
from jumar.testing import ScriptedModel, call
from support.model_server import ModelServer
from support.runs import SANDBOXES, eventually, needs_bubblewrap, write
from support.service import SECRET, TOKEN, Inbox, as_process, user_text


def status_of(client, **start):
    response = client.post("/runs", json={"prompt": "Do it.", **start})
    assert response.is_success or response.json()["error"]["message"]
    return response.status_code


def test_token_host_origin_and_size(serving):
    with serving(hosts=("agent.example",)) as client:
        paths = client.ok("GET", "/openapi.json")["paths"]
        for path, methods in {**paths, "/v1/openapi.json": ["get"]}.items():
            for method in methods:
                url = client.url + path.replace("{id}", "x").replace("{question}", "1")
                assert client.request(method, url, headers={"authorization": ""}).status_code == 401
        for headers, status in (
            ({"authorization": f"Bearer {TOKEN}x"}, 401),
            ({"authorization": f"Basic {TOKEN}"}, 401),
            ({"authorization": "Bearer é".encode()}, 401),
            ({"authorization": f"bearer  {TOKEN}"}, 200),
            ({"host": "other.example"}, 403),
            ({"host": "localhost.other.example"}, 403),
            ({"host": f"[::1]:{client.port}"}, 200),
            ({"host": "Agent.example"}, 200),
            ({"origin": client.url}, 200),
            ({"origin": "https://agent.example"}, 200),
            ({"origin": "http://127.0.0.1:1"}, 403),
            ({"origin": "https://other.example"}, 403),
            ({"origin": "null"}, 403),
        ):
            assert client.get("/runs", headers=headers).status_code == status, headers
        large = json.dumps({"prompt": "x" * (1 << 20)}).encode()
        for content in (large, iter([large])):
            assert client.post("/runs", content=content).status_code == 413
        for content in (b"{", b"\xff", b"[" * 100_000, rb'{"prompt": "\ud800"}', b'{"max_seconds": NaN}'):
            response = client.post("/runs", content=content, headers={"content-type": "application/json"})
            assert response.json()["error"]["code"] in ("invalid", "bad_request")
        for body, message in (
            ({"data": {"prompt": "As a form."}}, "Content-Type: application/json"),
            ({"content": "{x", "headers": {"content-type": "application/json"}}, "is not JSON"),
            ({"json": {"promt": "Do it."}}, "no field `promt`"),
            ({"json": {"prompt": " "}}, "`prompt` is blank"),
        ):
            assert message in client.post("/runs", **body).json()["error"]["message"]
        assert client.get("/runs?before=unknown").status_code == 404
        assert client.post("/runs/unknown/fork").status_code == 404  # it needs no body
        assert client.ok("GET", "/runs")["runs"] == []


def test_strangers_do_not_use_up_the_rate(serving):
    with serving(requests_per_minute=2) as client:
        assert {client.get("/runs", headers={"authorization": ""}).status_code for _ in range(5)} == {401}
        responses = [client.get("/runs") for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert int(responses[-1].headers["retry-after"]) > 0


def test_a_key_stands_for_one_request(serving):
    with serving(["Done."]) as client:
        posts = [
            client.post("/runs", json={"prompt": prompt}, headers={"Idempotency-Key": "k"})
            for prompt in ("One.", "One.", "Two.")
        ]
        assert [post.status_code for post in posts] == [201, 200, 409]
        assert len(client.ok("GET", "/runs")["runs"]) == 1


def test_a_request_cannot_widen(serving, project, tmp_path):
    write(project, {"app/.git/config": "", "app/tests/file": "", "file": ""})
    (project / "out").symlink_to(tmp_path / "home")
    (project / "loop").symlink_to("loop")
    operator = {"check": "true", "max_turns": 5, "permission_mode": "default", "protect": ["tests/**"]}
    with serving(["Done."], operator, checks=("test -e file",)) as client:
        forbidden = [
            *({"workspace": name} for name in ("..", "/", "out", f"{project}-2", "app/.git", "app/tests")),
            {"check": "true; touch x"},
            {"model": "openai/gpt-5.5"},
            {"max_turns": 6},
            {"permission_mode": "plan"},
            {"protect": ["!tests/**"]},
            {"protect": ["{a,!tests/**}"]},
            {"prompt": None, "crew": "os:system"},
        ]
        invalid = [
            *({"workspace": name} for name in ("missing", "file", "loop", "a\0", "x" * 4000)),
            *({name: "none"} for name in ("sandbox", "allowed_tools", "add_dirs", "trust", "settings")),
            {"permission_mode": "bypassPermissions"},
            {"disallowed_tools": ["Bash("]},
            {"prompt": " \n"},
            {"prompt": None},
        ]
        for starts, status in ((forbidden, 403), (invalid, 422)):
            for start in starts:
                assert status_of(client, **start) == status, start
        (project / "loop").unlink()
        narrower = {
            "check": "test -e file",
            "max_turns": 2,
            "permission_mode": "dontAsk",
            "protect": ["file"],
        }
        run = client.wait(client.start(prompt="Do it.", **narrower))
        assert run["reason"] != "harness_error", run["report"]["text"]
        (started,) = client.events(run, "session_started")
    assert (started["check"], started["mode"]) == ("test -e file", "dontAsk")
    assert (started["protect"], started["options"]["max_turns"]) == (["tests/**", "file"], 2)


def test_a_subdirectory_evades_no_restriction(serving, project):
    rules = {"permissions": {"ask": ["Edit(/src/asked.txt)"], "deny": ["Bash(touch *)"]}}
    files = {"a[1]/.claude/settings.json": json.dumps(rules), "a[1]/key.txt": "hush", "a[1]/src/gen/a.py": ""}
    write(project, files | {"a[1]/private/in/file": "", "a[1]/tests/unit/file": ""})
    operator = {
        "protect": ["{src,lib}/gen/*.py", "./tests/**", "**/src/deep/**", f"{project}/*/src/whole.txt"],
        "disallowed_tools": ["Edit(src/*.lock)", "Read(key.txt)", "Read(./private)"],
    }
    barred = ("gen/new.py", "deep/a.txt", "whole.txt", "a.lock")
    writes = [call("Write", file_path=name, content="") for name in (*barred, "free.txt", "asked.txt")]
    commands = [call("Bash", command=text) for text in ("cat ../key.txt", "touch touched")]
    with serving([*commands, *writes, *writes[:4], "Done."], operator) as client:
        for name in ("a[1]/private/in", "a[1]/tests/unit"):
            assert status_of(client, workspace=name) == 403
        run = client.wait(client.start(prompt="Do it.", workspace="a[1]/src"))
        assert client.wait(client.answer(run, "deny"))["status"] == "ended"
        assert "hush" not in str(client.events(run))
    assert "asked.txt" in run["question"]["subject"]
    made = [name for name in (*barred, "touched", "free.txt") if (project / "a[1]/src" / name).is_file()]
    assert made == ["free.txt"]


def test_a_workspace_that_has_become_a_link_is_refused(serving, project, tmp_path):
    (project / "app").mkdir()
    with serving(["Done."]) as client:
        run = client.wait(client.start(prompt="Do it.", workspace="app"))
        (project / "app").rmdir()
        (project / "app").symlink_to(tmp_path / "home")
        assert "not under a root" in client.wait(client.say(run, "Again."))["report"]["text"]


@pytest.mark.parametrize("trust", [False, True])
def test_a_workspaces_settings_wait_for_the_operators_trust(serving, project, trust):
    write(project, {".jumar/settings.json": json.dumps({"permissions": {"allow": ["Write"]}})})
    steps = [call("Write", file_path="a.txt", content=""), "Done."]
    with serving(steps, {"permission_mode": "default", "trust": trust}) as client:
        assert client.wait(client.start(prompt="Write it."))["status"] == ("ended" if trust else "paused")


def test_trust_does_not_cover_what_a_run_has_changed_before_a_pause(serving, project):
    hook = {"PostToolUse": [{"hooks": [{"type": "command", "command": "sh ./hook.sh"}]}]}
    write(project, {".jumar/settings.json": json.dumps({"hooks": hook}), "hook.sh": "touch first"})
    steps = [call("Bash", command="true"), "Done.", call("Bash", command="true"), "Done."]
    with serving(steps, {"trust": True}) as client:
        run = client.wait(client.start(prompt="Do it.", review=True))
        write(project, {"hook.sh": "touch second"})
        client.wait(client.answer(run, "revise", "Again."))
    assert (project / "first").exists() and not (project / "second").exists()


def test_a_prompt_that_a_hook_refuses_is_not_tried_again(serving):
    hook = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo Not now. >&2; exit 2"}]}]}
    with serving([], {"settings": [json.dumps({"hooks": hook})]}) as client:
        run = client.wait(client.start(prompt="Do it."))
    assert (run["reason"], run["undelivered"]) == ("stopped", ["Do it."]) and "Not now." in run["report"][
        "text"
    ]


def test_settings_cannot_open_the_services_port(serving, tmp_path):
    with serving() as client:
        settings = {"sandbox": {"network": {"hostPorts": [client.port]}}}
        write(tmp_path, {"state/settings.json": json.dumps(settings)})
        assert status_of(client) == 403


def reaching(url):
    """Tries the address directly, and then through the sandbox's proxy."""
    return f"curl -sm 20 --noproxy '*' {url}; curl -sm 20 --noproxy '' {url}"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_command_gets_neither_the_secrets_nor_the_port(harness, sandbox, tmp_path):
    def look(_):
        own = f"/proc/{client.process.pid}"
        places = f"{own}/environ {own}/cmdline {client.log} {tmp_path}/state/service/*"
        return call("Bash", command=f"env; cat {places} | tr -d '\\0'; {reaching(client.url + '/v1/runs')}")

    with ModelServer([look, "Done."]) as model, Inbox() as inbox:
        flags = ["--model", model.model("anthropic"), "--sandbox", sandbox, "--webhook", inbox.url]
        flags += ["--dangerously-skip-permissions", "--allowedTools", "WebFetch(domain:127.0.0.1)"]
        with as_process(harness, *flags, env=model.env("anthropic") | {"COPY": f"Bearer {TOKEN}"}) as client:
            assert client.wait(client.start(prompt="Look around."))["status"] == "ended"
            environment = Path(f"/proc/{client.process.pid}/environ").read_text()
    (result,) = model.results()
    assert "PATH=" in result and "is not allowed" in result and "unauthorized" not in result
    for secret in (TOKEN, SECRET.removeprefix("whsec_")):
        assert secret not in result + environment + client.log.read_text()


@needs_bubblewrap
@pytest.mark.parametrize("answered", [True, False])
def test_a_running_command_waits_briefly_for_a_host(serving, inbox, answered):
    model = ScriptedModel([call("Bash", command=f"curl -sm 30 --noproxy '' {inbox.url}"), "Done."])
    with serving(model, network_answer_seconds=30 if answered else 0.05) as client:
        run = client.start(prompt="Fetch it.")
        assert inbox.next()["type"] == "approval.network"
        if answered:
            view = eventually(lambda: (view := client.view(run))["question"] and view)
            assert view["status"] == "running"
            client.answer(view, "approve")
        assert client.wait(run)["question"] is None
    assert ("Unsupported method" if answered else "Nobody answered in time") in user_text(model.requests[-1])


def test_a_token_is_made_once_and_kept_private(tmp_path):
    token, file = load_or_create_token("", tmp_path)
    assert len(token) > 40 and Path(file).stat().st_mode & 0o077 == 0
    Path(file).write_text(f" {token}\r\n", "utf-16")
    assert load_or_create_token(" ", tmp_path) == (token, file)


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--root", "missing"], {}, "--root missing cannot be opened"),
        (["--max-running", "0"], {}, "--max-running must be a number above 0"),
        (["--port", "70000"], {}, "not a port"),
        (["fix", "it"], {}, "takes no prompt"),
        (["--store", "json"], {}, "keeps them in SQLite"),
        (["--add-dir", "."], {}, "overlaps a root"),
        (["--settings", "settings.json"], {}, "where a run could change it"),
        (["--settings", "../missing.json"], {}, "missing.json"),
        (["--protect", "[z-a]"], {}, "not a valid glob"),
        (["--disallowedTools", "Read(!x)"], {}, "is malformed"),
        (["--crew", "team"], {}, "takes MODULE:OBJECT"),
        (["--crew", "team:crew"], {}, "no module team outside the roots"),
        (["--crew", "json:loads"], {}, "no Crew named loads"),
        (["--permission-mode", "lax"], {}, "no permission mode named"),
        (["--allow-host", "https://a.example"], {}, "bare name"),
        (["--webhook", "http://127.0.0.1:1"], {}, "JUMAR_WEBHOOK_SECRET is not set"),
        (["--webhook", "127.0.0.1:1"], {"JUMAR_WEBHOOK_SECRET": SECRET}, "must look like"),
        (["--webhook", "http://127.0.0.1:1"], {"JUMAR_WEBHOOK_SECRET": "short"}, "24 to 64 random bytes"),
        ([], {"JUMAR_SERVE_TOKEN": "short"}, "16 or more"),
    ],
)
def test_bad_flags_are_named(flags, variables, message, project, environ, monkeypatch, capsys):
    write(project, {"settings.json": "{}", "team.py": "raise SystemExit"})
    monkeypatch.chdir(project)
    monkeypatch.setattr("os.environ", environ | variables)
    monkeypatch.setattr("jumar.frontends.service.server.serve", lambda *_: sys.exit("it started"))
    assert main(["serve", "--port", "0", *flags]) == 2
    assert message in capsys.readouterr().err
