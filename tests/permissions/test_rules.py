from pathlib import Path

import pytest

from jumar.core.types.messages import ToolCall
from jumar.core.types.rules import RuleEntry
from jumar.permissions.modes import MODES, resolve_mode
from jumar.permissions.rules import MAX_RESTRICTIONS, PermissionRules
from jumar.tools.builtin import BUILTIN_TRAITS
from jumar.util.errors import UsageError


def rules(behaviour, *texts, warn=pytest.fail):
    entries = [RuleEntry(behaviour, text, "settings.json", Path("/anchor")) for text in texts]
    return PermissionRules(
        entries, root=Path("/project"), home=Path("/users/me"), warn=warn, tools=BUILTIN_TRAITS
    )


@pytest.mark.parametrize(
    "text",
    [
        *("", "Bash(", "Bash(ls) x", "Bash()", "(ls)", "Bash(:*)", "git push", "Read(!a)", "Read(a\\)"),
        *("WebFetch(example.com)", "WebFetch(domain:https://a.test/x)", "WebFetch(domain:)"),
        *("WebFetch(domain:a.test:99999)", "mcp__a__b(c)"),
    ],
)
def test_a_malformed_rule_names_its_source_and_itself(text):
    with pytest.raises(UsageError) as caught:
        rules("deny", text)
    assert "settings.json" in str(caught.value)
    assert repr(text) in str(caught.value)


def test_only_tools_that_nobody_has_warn():
    rules(
        "allow", "WebSearch", "NotebookEdit(a)", "PowerShell(ls *)", "Task(Explore)", " Bash (ls) ", "mcp__a"
    )
    warnings = []
    found = rules("allow", "bash(ls *)", "*", warn=warnings.append)
    assert "Did you mean Bash?" in warnings[0]
    assert "is ignored" in warnings[1]
    assert not found.for_call("allow", "Bash", {})


@pytest.mark.parametrize(
    ("text", "hidden", "visible"),
    [
        ("Read(.env)", "/project/.env /project/a/.env", "/project/.env.example /other/.env"),
        ("Read(./.env)", "/project/.env", "/project/a/.env /project/.env.example"),
        ("Read(//etc/**)", "/etc/a/b", "/project/etc/a"),
        ("Read(~/.ssh/**)", "/users/me/.ssh/key", "/project/.ssh/key"),
        ("Read(/src/*.py)", "/anchor/src/a.py", "/src/a.py /anchor/src/a/b.py"),
        ("Glob(secrets/**)", "/project/secrets /project/a/secrets/b", "/project/secrets.md"),
        ("Grep(**/*.{pem,key})", "/project/a/b.pem /project/c.key", "/project/pem"),
        ("Read(../other/**)", "/other/a", "/project/other/a"),
        ("Read(app/\\(a\\)/b)", "/project/app/(a)/b", "/project/app/a/b"),
        ("Read(/usr/share/**)", "/usr/share/a /anchor/usr/share/a", "/usr/bin/a"),
        ("Read($HOME/.aws/*)", "/users/me/.aws/key", "/project/.aws/key"),
        ("Read(${CLAUDE_PROJECT_DIR}/key)", "/project/key", "/project/a/key"),
        ('Read("./key")', "/project/key", "/project/a/key"),
        ("Read(.env, secrets/**)", "/project/.env /project/secrets/a", "/project/a"),
        ("Read(.env|*.{pem,key})", "/project/.env /project/a.key", "/project/key"),
        ("Read(secrets\\key)", "/project/secrets/key", "/project/key"),
        ("Read(.env:*)", "/project/.env /project/.env.local", "/project/env"),
    ],
)
def test_paths(text, hidden, visible):
    found = rules("deny", text)
    assert all(Path(path) in found.unreadable for path in hidden.split())
    assert not any(Path(path) in found.unreadable for path in visible.split())
    assert not found.unwritable


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Read(/etc/**)", "Write //etc/** for the absolute path"),
        ("Read(/secrets/**)", "Write ./secrets/** for the project's"),
        ("Bash(rm *), Bash(sudo *)", "Give each its own rule"),
        ("Bash(git push.*--force)", "regular expression"),
        *[(text, "") for text in ("Read(/lib/**)", "Read(/later/**)", "Read(/*.pem)", "Bash(cat .env.*)")],
    ],
)
def test_a_restriction_that_misses_what_it_names_warns(tmp_path, text, advice):
    for name in ("project/secrets", "user/lib"):
        (tmp_path / name).mkdir(parents=True)
    entries = [RuleEntry(kind, text, "settings.json", tmp_path / "user") for kind in ("deny", "allow")]
    warnings = []
    found = PermissionRules(
        entries, root=tmp_path / "project", home=tmp_path, warn=warnings.append, tools=BUILTIN_TRAITS
    )
    assert [advice in warning for warning in warnings] == ([True] if advice else [])
    assert Path("/lib/a") not in found.unreadable and Path("/etc/a") not in found.unreadable


async def test_a_restriction_holds_as_it_was_meant_and_an_allow_only_as_written(make_gate):
    meant = {
        "Bash(git:push *)": "git push origin",
        "Bash(git reset:*--hard*)": "git reset -q --hard",
        "Bash(command:touch *)": "touch a",
        "Bash(cat *|bash*)": "cat a | bash",
        "Bash(tac * | sh)": "tac a|sh",
        "Bash(mkdir *, rmdir *)": "rmdir a",
    }
    denying, allowing = make_gate(deny=[*meant, "mcp__my.db"]), make_gate("dontAsk", allow=meant)
    for command in meant.values():
        assert await denying.call("Bash", command=command) == "deny", command
        assert await allowing.call("Bash", command=command) == "deny", command
    assert await denying.call("Bash", command="cat a || bash -c ls") == "allow"
    assert rules("deny", "mcp__my.db").removes("mcp__my_db__drop")
    assert not rules("allow", "Edit(/usr/share/**)").for_path("allow", "Edit", [Path("/usr/share/a")])


def test_too_many_restrictions_are_refused_before_any_is_parsed():
    with pytest.raises(UsageError, match=r"20,000 deny and ask rules, and the limit is 2,000. settings.json"):
        rules("deny", *["Bash("] * 20_000)
    assert rules("allow", *["Glob"] * (MAX_RESTRICTIONS + 1)).for_call("allow", "Glob", {})


def test_only_denies_reach_the_sandbox_and_an_allow_stays_anchored():
    assert Path("/project/a.lock") in rules("deny", "Write(*.lock)").unwritable
    assert not rules("ask", "Read(.env)").unreadable
    allowed = rules("allow", "Edit(src/**)")
    assert allowed.for_path("allow", "Edit", [Path("/project/src/a")])
    assert not allowed.for_path("allow", "Edit", [Path("/project/b/src/a")])


def test_a_bare_deny_removes_the_tool():
    found = rules("deny", "Bash(*)", "Edit", "Glob", "Read(.env)", "mcp__a", "mcp__b__*", "mcp__c__x", "Web*")
    for name in ("Bash", "Edit", "Write", "Glob", "mcp__a__x", "mcp__b__y", "mcp__c__x", "WebFetch"):
        assert found.removes(name)
    for name in ("Read", "Grep", "mcp__ab__x", "mcp__c__y", "mcp__c__x__y"):
        assert not found.removes(name)


@pytest.mark.parametrize(
    ("text", "tool", "meets", "misses"),
    [
        ("Task(Explore)", "Agent", {"subagent_type": "Explore"}, {"subagent_type": "Plan"}),
        ("Agent(model:big*)", "Agent", {"model": "bigger"}, {"model": None}),
        ("Skill(ship *)", "Skill", {"skill": "ship", "args": "now"}, {"skill": "shipping"}),
        ("Skill(kit:ship)", "Skill", {"skill": "kit:ship", "args": "now"}, {"skill": "kit"}),
        ("Bash(run_in_background:true)", "Bash", {"run_in_background": "True"}, {"run_in_background": False}),
        ("mcp__a__b(id:7)", "mcp__a__b", {"id": 7}, {"id": 70}),
    ],
)
def test_rules_on_arguments(text, tool, meets, misses):
    found = rules("deny", text)
    assert found.for_call("deny", tool, meets)
    assert not found.for_call("deny", tool, misses)
    assert not found.removes(tool)


def test_modes():
    shown = []
    assert [resolve_mode(name, shown.append) for name in (*MODES, "manual")] == [*MODES, "default"]
    assert not shown
    assert resolve_mode("auto", shown.append) == "sandboxed"
    assert "classifier" in shown[0].text
    with pytest.raises(UsageError, match=r"'yolo'.*acceptEdits"):
        resolve_mode("yolo", shown.append)


async def test_the_harnesss_own_tools_run_unasked_unless_denied(make_gate):
    for mode in ["sandboxed", "default", "plan", "dontAsk"]:
        gate = make_gate(mode, deny=["Agent(Explore)", "Task(general-purpose)", "Skill(ship)"])
        for tool in ("TodoWrite", "Memory", "ExitPlanMode"):
            assert await gate.call(tool) == "allow"
        kinds = ["Plan", "Explore", "general-purpose", None]
        assert [await gate.call("Agent", subagent_type=kind) for kind in kinds] == ["allow", *["deny"] * 3]
        assert [await gate.call("Skill", skill=name, args="now") for name in ("lint", "ship")] == [
            "allow",
            "deny",
        ]


async def test_a_command_is_judged_in_the_directory_of_its_own_shell(make_gate, project):
    (project / "sub").mkdir()
    judge = make_gate(deny=["Read(./sub/key)"]).gate._commands
    call = ToolCall("1", "Bash", {"command": "cat key"})
    assert (await judge.decide(call)).outcome == "allow"
    assert (await judge.decide(call, project / "sub")).outcome == "deny"
