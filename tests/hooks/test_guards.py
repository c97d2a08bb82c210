"""Guards as people write them, through whole sessions: each holds, or the user is told."""

import json

from jumar import events
from jumar.integrations.doctor import diagnose
from jumar.testing import call
from support.runs import write

BASH_GUARD = 'read -r input; if [[ "$input" == *touch* ]]; then echo Stopped. >&2; exit 2; fi'
ALLOW = """echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'"""


def group(matcher, command, **more):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


def settings(*groups, **more):
    return [json.dumps({"hooks": {"PreToolUse": groups}, **more})]


async def test_guards_hold(harness, project, tmp_path):
    write(tmp_path, {"guard": BASH_GUARD, "private/key": "SECRET"})
    (tmp_path / "guard").chmod(0o755)
    groups = [
        group("Bash(touch a)", """echo Checking; echo '{"decision": "block", "reason": "Stopped."}'"""),
        group("bash", BASH_GUARD, **{"if": "Bash(touch b)|Bash(touch c)"}),
        group("Bash(touch d:*)", f"{tmp_path}/guard"),
        group("Bash(touch e.*)", f"{tmp_path}/guard", args=[]),
        group("Write(*.lock) | Edit(*.lock)", "echo Stopped. >&2; exit 2"),
    ]
    steps = [call("Bash", command=f"true && touch {name}") for name in "abcde"]
    steps += [
        call("Write", file_path="a.lock", content="x"),
        call("Read", file_path=f"{tmp_path}/private/key"),
    ]
    steps += [call("Bash", command="touch free")]
    deny = {"deny": [f"Read({tmp_path}/private/**)"]}
    run = await harness.run([steps, "Done."], settings=settings(*groups, permissions=deny))
    assert run.results[:6] == ["A hook blocked this call: Stopped."] * 6 and "deny rule" in run.results[6]
    assert [path.name for path in project.iterdir()] == ["free"] and "hook" not in run.notices


async def test_a_guard_that_cannot_hold_is_named_in_the_session_and_by_doctor(harness, project, tmp_path):
    write(tmp_path, {"plain.sh": "exit 2"})
    seen_at_start = {
        'matcher "Shell", which matches no tool': group("Shell", "exit 2"),
        'matcher "Bash.*rm", which': group("Bash.*rm", "exit 2"),
        """matcher "tool == "Bash"", which""": group('tool == "Bash"', "exit 2"),
        "Did you mean Write?": group("Edit|Wirte", "exit 2"),
        "$CLAUDE_TOOL_INPUT, which is never set": group("Bash", 'test -z "$CLAUDE_TOOL_INPUT"'),
    }
    seen_in_use = {
        "absent-jq: command not found": group("Bash", "name=$(absent-jq .a); true"),
        "exited with 126": group("Bash", f"{tmp_path}/plain.sh"),
        '"async" hook cannot': group("Bash", "exit 2", **{"async": True}),
        '"allow" is ignored': group("Bash(echo *)", ALLOW),
    }
    correct = ["Edit|MultiEdit|NotebookEdit", "WebSearch", "Task(Create|Update)", ".*delete.*", "mcp__a__.*"]
    groups = [*seen_at_start.values(), *seen_in_use.values()]
    groups += [group(matcher, 'TOOL_NAME=a; echo "$TOOL_NAME"') for matcher in correct]
    options = {"settings": settings(*groups, permissions={"deny": ["Read(/etc/**)"]})}
    run = await harness.run(
        [call("Bash", command="echo a && touch b"), "Done."], permission_mode="default", **options
    )
    assert run.of(events.ApprovalAsked)
    journal = run.journal.read_text()
    for words in (*seen_at_start, *seen_in_use, "Write //etc/**"):
        assert json.dumps(words)[1:-1] in journal, words
    report = await diagnose(harness.options("local/none", sandbox="none", **options))
    problems = [line.text for line in report if line.topic == "Hooks" and line.level != "ok"]
    expected = ["is not executable", *seen_at_start]
    assert all(words in text for words, text in zip(expected, problems, strict=True))
    assert any("Write //etc/**" in line.text for line in report)
