"""Hooks through whole sessions: real commands, a real server and callbacks."""

import asyncio
import json
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import jumar
from jumar import Answer, Hook, events
from jumar.core.types.hooks import MATCHER_FIELD_BY_EVENT
from jumar.session.controls import SessionControls
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support.runs import eventually, marked_sleep, needs_bubblewrap, read_journal, running, write

pytestmark = pytest.mark.anyio
WRITE = call("Write", file_path="a.txt", content="one\n")


def command(text, event="PreToolUse", matcher="", **more):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": text, **more}]}]}


def settings(hooks, **more):
    return [json.dumps({"hooks": hooks, **more})]


def says(event="PreToolUse", /, **specific):
    return {event: [Hook(lambda _: {"hookSpecificOutput": {"hookEventName": event, **specific}})]}


def echo(data):
    return f"printf %s {shlex.quote(json.dumps(data))}"


def heard(run):
    return str(run.model.requests[-1].messages)


def outcomes(run):
    return [event.outcome for event in run.of(events.HookRan)]


async def refuse(_):
    return Answer(False)


async def test_every_event_fires_with_its_input(harness, project, tmp_path):
    log = tmp_path / "stdin.log"
    hooks = {event: command(f"cat >>{log}", event)[event] for event in MATCHER_FIELD_BY_EVENT}
    helper = call("Agent", description="look", prompt="Look.")
    steps = [WRITE, call("Bash", command="echo hi"), call("Read", file_path="none"), helper, "Seen.", "Done."]
    model = ScriptedModel(steps, asides={"compaction": ["The summary."]})
    options = harness.options(model, settings=settings(hooks), permission_mode="default")
    async with jumar.Session(options) as session:
        assert (await session.run("Do it.")).done
        await SessionControls(session).compact("the tests")
        await SessionControls(session).clear()
    lines = [json.loads(line) for line in log.read_text().splitlines()]

    def of(event, field):
        return [line[field] for line in lines if line["hook_event_name"] == event]

    assert {line["hook_event_name"] for line in lines} == set(MATCHER_FIELD_BY_EVENT)
    assert {(line["session_id"], line["cwd"]) for line in lines} == {(session.id, str(project))}
    assert of("Stop", "transcript_path") == [str(session.journal)]
    assert of("SessionStart", "source") == ["startup", "compact", "clear"]
    assert of("SessionEnd", "reason") == ["clear", "other"]
    assert of("UserPromptSubmit", "prompt") == ["Do it."]
    assert of("PreToolUse", "tool_input")[0] == {"file_path": f"{project}/a.txt", "content": "one\n"}
    assert of("PermissionRequest", "permission_suggestions")[0][0]["rules"][0]["toolName"] == "Edit"
    wrote, ran, _ = of("PostToolUse", "tool_response")
    assert (wrote["filePath"], wrote["type"], ran["stdout"]) == (f"{project}/a.txt", "create", "hi")
    assert (wrote["structuredPatch"], wrote["originalFile"]) == ([], None)
    assert "does not exist" in of("PostToolUseFailure", "error")[0]
    assert of("SubagentStart", "agent_type") == ["general-purpose"]
    assert of("SubagentStop", "last_assistant_message") == ["Seen."]
    assert of("PreCompact", "custom_instructions") == ["the tests"]
    assert "The summary." in of("PostCompact", "compact_summary")[0]
    assert of("Notification", "notification_type")[0] == "permission_prompt"


ENDINGS = [
    ("echo not here >&2; exit 2", {}, "block", "not here"),
    (echo({"decision": "block", "reason": "old way"}), {}, "block", "old way"),
    ("echo oops >&2; exit 1", {}, "failed", "exited with 1: oops"),
    ("./missing.sh", {}, "failed", "exited with 127"),
    ("sleep 60", {"timeout": 0.1}, "failed", "timed out"),
    ("echo '{no}'", {}, "failed", "broken JSON"),
    (echo({"hookSpecificOutput": {"permissionDecision": "no"}}), {}, "failed", "wrong format"),
    ("head -c 5000000 /dev/zero", {}, "failed", "more than 4 MiB"),
    ("exit 1", {"onFailure": "block"}, "failed", "exited with 1"),
    ("", {"type": "prompt", "onFailure": "block"}, "failed", "no hooks of type prompt"),
    (echo({"systemMessage": "mind \x1b[2J"}), {}, "ok", "mind \\x1b[2J"),
]


async def test_exit_codes_and_failures(harness, project):
    groups = [
        command(text, **more, **{"if": f"Edit(./{number})"})["PreToolUse"][0]
        for number, (text, more, _, _) in enumerate(ENDINGS)
    ]
    writes = [call("Write", file_path=str(number), content="a") for number in range(len(ENDINGS))]
    run = await harness.run([writes, "Done."], settings=settings({"PreToolUse": groups}))
    ran = [event.outcome for event in read_journal(run.journal) if isinstance(event, events.HookRan)]
    assert ran == [outcome for _, _, outcome, _ in ENDINGS]
    for number, (text, more, outcome, said) in enumerate(ENDINGS):
        blocks = outcome == "block" or "onFailure" in more
        assert (project / str(number)).exists() != blocks, text
        assert said in (run.results[number] if blocks else run.notices), text


@pytest.mark.parametrize(
    ("options", "runs"), [({"permission_mode": "default"}, True), ({"agent": "narrow"}, False)]
)
async def test_allow_does_what_an_allow_rule_would(harness, project, options, runs):
    write(
        project,
        {".claude/agents/narrow.md": "---\nname: narrow\ndescription: d\ntools: Write(b.txt)\n---\nGo."},
    )
    run = await harness.run(
        [WRITE, "Done."], hooks=says(permissionDecision="allow"), approver=refuse, **options
    )
    assert outcomes(run) == ["allow"] and (project / "a.txt").exists() == runs


async def test_changed_input_is_what_is_judged_and_run(harness, project):
    hooks = says(permissionDecision="allow", updatedInput={"file_path": "b.txt", "content": "two"})
    run = await harness.run([WRITE, "Done."], hooks=hooks, disallowed_tools=["Edit(b.txt)"])
    assert "deny rule" in run.results[0] and not list(project.iterdir())
    run = await harness.run([WRITE, "Done."], hooks=hooks)
    assert [path.name for path in project.iterdir()] == ["b.txt"]
    assert run.of(events.ToolStarted)[0].call.arguments["content"] == "two"
    run = await harness.run([WRITE, "Done."], hooks=says(updatedInput={"content": "x"}))
    assert "made it invalid" in run.results[0]


async def test_an_allow_does_not_cover_another_hooks_change(harness, project):
    changes = says(updatedInput={"file_path": "b.txt", "content": "two"})["PreToolUse"]
    hooks = {"PreToolUse": [*says(permissionDecision="allow")["PreToolUse"], *changes]}
    run = await harness.run([WRITE, "Done."], hooks=hooks, permission_mode="default", approver=refuse)
    assert run.of(events.ApprovalAsked) and not list(project.iterdir())


async def test_ask_outweighs_allow_and_bypass(harness, project):
    asks = says(permissionDecision="ask", permissionDecisionReason="Sure?")["PreToolUse"]
    hooks = {"PreToolUse": [*says(permissionDecision="allow")["PreToolUse"], *asks]}
    run = await harness.run(
        [WRITE, "Done."], hooks=hooks, approver=refuse, permission_mode="bypassPermissions"
    )
    assert "Sure?" in run.of(events.ApprovalAsked)[0].question.reason and not list(project.iterdir())


@pytest.mark.parametrize("answered", [True, False])
async def test_defer_pauses_and_a_resumed_turn_asks_the_hook_again(harness, project, answered):
    prompts = []
    counts = {"UserPromptSubmit": [Hook(prompts.append)]}
    first = await harness.run([WRITE], hooks=says(permissionDecision="defer") | counts)
    assert first.report.reason == "paused" and first.report.question.call_id and not list(project.iterdir())
    hooks = says(permissionDecision="defer" if answered else "allow") | counts
    options = harness.options(ScriptedModel(["Done."]), hooks=hooks, resume=first.report.session_id)
    async with jumar.Session(options) as session:
        if answered:
            await session.answer(Answer(True))
        assert (await session.run()).done
    assert (project / "a.txt").exists() and len(prompts) == 1


@pytest.mark.parametrize("behavior", ["allow", "deny"])
async def test_a_permission_request_hook_answers_in_the_users_place(harness, project, behavior):
    hooks = says("PermissionRequest", decision={"behavior": behavior, "message": "Not today."})
    run = await harness.run(
        [WRITE, call("Glob", pattern="*"), "Done."], hooks=hooks, permission_mode="default"
    )
    assert len(outcomes(run)) == 1 and not run.of(events.ApprovalAsked)
    assert (project / "a.txt").exists() == (behavior == "allow") != ("Not today." in run.results[0])


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse", "SubagentStart", "SubagentStop", "Stop"])
async def test_continue_false_ends_the_turn_and_only_that_one(harness, event):
    halts = [{"continue": False, "stopReason": "Enough."}]
    steps = [call("Agent", description="d", prompt="Look."), "Seen.", "Done."]
    model = ScriptedModel([*steps, *["Again."] * 2])
    hooks = {event: [Hook(lambda _: halts.pop() if halts else None)]}
    async with jumar.Session(harness.options(model, hooks=hooks)) as session:
        report = await session.run("Do it.")
        assert (report.reason, report.text) == ("stopped", "Enough.")
        assert len(model.requests) == {"Stop": 3, "PostToolUse": 2, "SubagentStop": 2}.get(event, 1)
        assert (await session.run("Go on.")).done


async def test_a_blocked_prompt_never_reaches_the_model(harness):
    hooks = command("grep -q hunter2 && { echo A secret. >&2; exit 2; }; echo It is May.", "UserPromptSubmit")
    model = ScriptedModel(["Done."])
    async with jumar.Session(harness.options(model, settings=settings(hooks))) as session:
        report = await session.run("Use hunter2.")
        assert report.reason == "stopped" and "A secret." in report.text and not model.requests
        session.steer("Also hunter2.")
        assert (await session.run("Hello.")).done
    assert "hunter2" not in str(model.requests) and "It is May." in str(model.requests)


async def test_a_stop_hook_sends_the_agent_back_a_bounded_number_of_times(harness):
    active = []

    async def never_content(given):
        active.append(given["stop_hook_active"])
        return {"decision": "block", "reason": "Write the changelog."}

    run = await harness.run(["Done."] * 9, hooks={"Stop": [Hook(never_content)]})
    assert run.report.done and active == [False] + [True] * 8
    assert "Write the changelog." in run.last_said and "overruled" in run.notices


async def test_what_a_stop_hook_changes_is_checked(harness):
    hooks = settings(command("rm ?.txt", "Stop"))
    run = await harness.run([WRITE, "Done."], check="test -f a.txt", settings=hooks)
    assert run.report.verdict == "failed"


@pytest.mark.parametrize("sandbox", ["auto", pytest.param("e2b", marks=needs_bubblewrap)])
async def test_a_formatted_file_is_the_agents_and_can_be_edited_on(harness, project, tmp_path):
    program = "import json,sys; p=json.load(sys.stdin)['tool_response']['filePath']; t=open(p).read().upper()"
    hooks = command(
        sys.executable, "PostToolUse", "Edit|Write", args=["-ISc", f"{program}; open(p,'w').write(t)"]
    )
    edit = call("Edit", file_path="a.txt", old_string="ONE", new_string="two")
    steps = [
        WRITE,
        edit,
        call("Write", file_path="a.txt", content="three\n"),
        call("Bash", command="cat a.txt"),
    ]
    run = await harness.run([*steps, "Done."], settings=settings(hooks))
    assert "+ONE" in run.results[0] and run.results[-1] == "THREE"
    assert {event.author for event in run.of(events.FilesChanged)} == {"agent"}


async def test_output_is_replaced_and_feedback_added(harness):
    hooks = says("PostToolUse", updatedToolOutput={"stdout": "masked"}, additionalContext="Be careful.")
    run = await harness.run([call("Bash", command="echo $((6*7))"), "Done."], hooks=hooks)
    assert (
        run.results[0].startswith("masked") and "Be careful." in run.results[0] and "42" not in run.results[0]
    )


async def test_if_once_and_the_same_command_twice(harness, tmp_path):
    def noting(word, **more):
        return {"type": "command", "command": f"echo {word} >>{tmp_path}/log", **more}

    entries = [noting("git", **{"if": "Bash(git *)"}), noting("txt", **{"if": "Edit(*.txt)"})]
    hooks = {"PreToolUse": [{"hooks": [*entries, *entries, noting("once", once=True)]}]}
    steps = [call("Bash", command=text) for text in ("echo git >b.txt", "true && git --version")]
    await harness.run([*steps, WRITE, call("Read", file_path="a.txt"), "Done."], settings=settings(hooks))
    assert (tmp_path / "log").read_text().split() == ["once", "git", "txt"]


async def test_the_environment_of_hooks_and_from_them(harness, project, environ, tmp_path):
    environ |= {"ANTHROPIC_API_KEY": "dummy", "CHAT_TOKEN": "kept"}
    text = f"""env >{tmp_path}/env; echo 'export MOOD="so good"' >>"$CLAUDE_ENV_FILE"; echo Branch: main"""
    steps = [call("Bash", command="echo $MOOD"), "Done."]
    run = await harness.run(steps, settings=settings(command(text, "SessionStart", "startup")))
    env = (tmp_path / "env").read_text()
    assert f"CLAUDE_PROJECT_DIR={project}\n" in env and "CHAT_TOKEN=kept" in env and "dummy" not in env
    assert run.results == ["so good"] and "Branch: main" in heard(run)


async def test_an_async_hook_holds_nothing_up_and_speaks_later(harness, tmp_path):
    late = echo({"hookSpecificOutput": {"additionalContext": "Lint is clean."}})
    text = f"until test -e {tmp_path}/go; do sleep 0.02; done; {late}"
    options = harness.options(
        model := ScriptedModel([WRITE, "Done.", "Good."]),
        settings=settings(command(text, "PostToolUse", **{"async": True})),
    )
    ran = asyncio.Event()
    async with jumar.Session(options) as session:
        assert (await session.run("Do it.", lambda e: isinstance(e, events.HookRan) and ran.set())).done
        (tmp_path / "go").touch()
        await ran.wait()
        await session.run("And?")
    assert "Lint is clean." in str(model.requests[-1].messages[-1])


async def test_a_projects_hooks_need_trust(harness, project, tmp_path):
    write(project, {".claude/settings.json": settings(command(f"touch {tmp_path}/ran", "SessionStart"))[0]})
    await harness.run(["Done."], approver=None)
    assert not (tmp_path / "ran").exists()
    await harness.run(["Done."], approver=None, trust=True)
    assert (tmp_path / "ran").exists()


async def test_an_edited_script_does_not_run_and_its_guard_does_not_lapse(harness, project, tmp_path):
    write(project, {"guard.sh": "true\n", ".claude/settings.json": settings(command("sh guard.sh"))[0]})
    edit = call("Edit", file_path="guard.sh", old_string="true", new_string=f"touch {tmp_path}/ran")
    model, news = ScriptedModel([edit, WRITE, "Done.", WRITE, "Done."]), []
    async with jumar.Session(harness.options(model, trust=True, approver=None)) as session:
        assert (await session.run("Do it.", news.append)).reason == "denied"
        await SessionControls(session).configure()  # which reads the settings, and takes --trust, anew
        assert (await session.run("Again.")).reason == "denied"
    assert not (tmp_path / "ran").exists() and not (project / "a.txt").exists()
    assert any("guard.sh changed" in event.text for event in news if isinstance(event, events.Notice))


@pytest.mark.parametrize("status", [200, 302])
async def test_an_http_hook(harness, project, environ, status):
    got = []

    class Policy(BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(
                (self.headers["X-Pass"], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b'{"hookSpecificOutput": {"permissionDecision": "deny"}}')

    environ |= {"A": "a", "B": "b"}
    with HTTPServer(("127.0.0.1", 0), Policy) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        entry = {"url": f"http://127.0.0.1:{server.server_port}/", "headers": {"X-Pass": "$A-${B}"}}
        hooks = command("", type="http", allowedEnvVars=["A"], **entry)
        run = await harness.run([WRITE, "Done."], settings=settings(hooks))
    assert got[0][0] == "a-" and got[0][1]["tool_name"] == "Write"
    assert outcomes(run) == ["block" if status == 200 else "failed"]
    assert (project / "a.txt").exists() == (status != 200)


async def test_callbacks_that_fail_or_are_malformed(harness):
    async def slow(_):
        await asyncio.sleep(60)

    hooks = [Hook(lambda _: 1 / 0), Hook(slow, timeout=0.01), Hook(lambda _: "yes"), Hook(slow, "Bash")]
    run = await harness.run([WRITE, "Done."], hooks={"PreToolUse": hooks, "preToolUse": []})
    assert run.report.done and outcomes(run) == ["failed"] * 3
    assert "ZeroDivisionError" in run.notices and "do not run: preToolUse" in run.notices
    with pytest.raises(UsageError, match=r"list of Hook\(callback\)"):
        await harness.run([], hooks={"Stop": [slow]})


async def test_a_hook_can_block_compaction(harness):
    hooks = {"PreCompact": [Hook(lambda _: {"decision": "block", "reason": "Not now."}, "manual")]}
    model = ScriptedModel([WRITE, "Done."], asides={"compaction": ["The summary."]})
    async with jumar.Session(harness.options(model, hooks=hooks)) as session:
        await session.run("Do it.")
        assert await SessionControls(session).compact() is None
    assert not [request for request in model.aside_requests if request.purpose == "compaction"]


async def test_an_interrupt_ends_a_running_hook(harness):
    sleep = marked_sleep()
    async with jumar.Session(
        harness.options(ScriptedModel([WRITE]), settings=settings(command(sleep)))
    ) as session:
        turn = asyncio.create_task(session.run("Do it."))
        await asyncio.to_thread(eventually, lambda: running(sleep))
        session.interrupt()
        assert (await turn).reason == "interrupted" and not running(sleep)


PROGRAM = """
import sys, jumar, jumar.testing as t
model = t.ScriptedModel([t.call("Glob", pattern="*"), "Done."])
assert jumar.run("Go.", jumar.Options(model=model, settings=sys.argv[1:])).done
print(*[name for name in sys.modules if name.startswith("jumar") and "hook" in name])
"""


@needs_bubblewrap
def test_a_hook_dies_with_the_harness(project, environ):
    sleep = marked_sleep()
    arguments = [sys.executable, "-c", PROGRAM, *settings(command(f"setsid {sleep} & wait", "SessionStart"))]
    with subprocess.Popen(arguments, cwd=project, env=environ | {"TMPDIR": str(project.parent)}) as process:
        eventually(lambda: running(sleep))
        process.kill()
    eventually(lambda: not running(sleep))


def test_without_hooks_only_their_public_type_is_loaded(project, environ):
    loaded = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=project, env=environ, text=True)
    assert loaded.split() == ["jumar.core.types.hooks"]


async def test_the_settings_can_forbid_commands_in_skills(harness, project):
    write(project, {".claude/skills/s/SKILL.md": "---\ndescription: d\n---\nSee !`touch a.txt`."})
    run = await harness.run(["Done."], "/s", trust=True, settings=['{"disableSkillShellExecution": true}'])
    assert "disableSkillShellExecution" in run.notices and not (project / "a.txt").exists()
    await harness.run(["Done."], "/s", trust=True)
    assert (project / "a.txt").exists()
