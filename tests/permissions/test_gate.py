import asyncio

import pytest

from jumar.core.protocols.approval import Answer
from jumar.core.types.messages import ToolCall
from jumar.permissions.decision import HookDecision
from jumar.permissions.modes import MODES
from jumar.util.errors import UsageError

OUTCOMES = [  # read inside, read outside, edit, a command, a read-only command, mkdir, an MCP tool
    ("sandboxed", "allow allow allow allow allow allow ask"),
    ("default", "allow ask ask ask allow ask ask"),
    ("acceptEdits", "allow ask allow ask allow allow ask"),
    ("plan", "allow allow deny allow allow allow deny"),
    ("dontAsk", "allow deny deny deny allow deny deny"),
    ("bypassPermissions", "allow allow allow allow allow allow allow"),
]


async def test_each_mode(make_gate):
    for mode, outcomes in OUTCOMES:
        at = make_gate(mode)
        assert [
            await at.call("Grep", pattern="x", path=None),
            await at.call("Read", file_path="/usr/share/a"),
            await at.call("Write", file_path="a.py"),
            await at.bash("pytest -q"),
            await at.bash("git status"),
            await at.bash("mkdir -p a && touch a/b"),
            await at.call("mcp__a__b"),
        ] == outcomes.split()
        for tool in ("TaskOutput", "TaskStop", "GiveUp", "WebFetch"):
            assert await at.call(tool) == "allow"


async def test_deny_comes_before_ask_and_ask_before_allow(make_gate):
    at = make_gate(
        "bypassPermissions", allow=["Edit", "mcp__a"], ask=["Edit(a*)", "mcp__a__b"], deny=["Edit(ab)"]
    )
    assert [await at.call("Edit", file_path=name) for name in ("b", "a", "ab")] == ["allow", "ask", "deny"]
    assert "deny rule Edit(ab) in settings.json" in at.denial
    assert [await at.call(name) for name in ("mcp__a__b", "mcp__a__c")] == ["ask", "allow"]
    assert [question.rules for question in at.questions] == [(), ()]


async def test_plan_outweighs_allow_rules(make_gate):
    at = make_gate("plan", allow=["Edit", "mcp__a"])
    assert [await at.call("Edit", file_path="a"), await at.call("mcp__a__b")] == ["deny", "deny"]


async def test_what_the_workspace_would_refuse_is_not_asked(make_gate, tmp_path):
    at = make_gate("default")
    assert await at.call("Write", file_path="/usr/share/a") == "deny"
    assert await at.call("Read", file_path=str(tmp_path / "state/key")) == "deny"


async def test_links_and_patterns_do_not_lead_around_rules(make_gate, project):
    (project / "src").mkdir()
    (project / "src/alias").symlink_to("../.env")
    (project / "src/out").symlink_to("../other")
    at = make_gate("default", deny=["Read(.env)"], allow=["Edit(src/**)"])
    assert await at.call("Read", file_path="src/alias") == "deny"
    assert await at.call("Write", file_path=".env") == "deny"
    assert await at.call("Read", file_path=".env.example") == "allow"
    assert await at.call("Edit", file_path="src/a") == "allow"
    assert await at.call("Edit", file_path="src/out") == "ask"
    assert await at.call("Glob", pattern="**/*.py") == "allow"
    assert await at.call("Glob", pattern="/usr/**/*.py") == "ask"


async def test_an_agents_configuration_is_never_edited_unasked(make_gate):
    at = make_gate(allow=["Edit"])
    for name in (".claude/settings.json", "a/.git/config", ".mcp.json", ".jumar/notes"):
        assert await at.call("Write", file_path=name) != "allow"
    assert await at.call("Write", file_path=".gitignore") == "allow"


async def test_a_refusal_carries_the_reason_and_the_message(make_gate, project):
    at = make_gate("default")
    at.answer = Answer(False, "Use b.py.", always=True)
    await at.call("Edit", file_path="a.py")
    assert at.questions[0].subject == str(project / "a.py")
    assert at.questions[0].reason in at.denial
    assert at.denial.endswith("Use b.py.")
    assert not at.remembered


async def test_always_holds_for_that_file_alone(make_gate):
    at = make_gate("default")
    at.answer = Answer(True, always=True)
    names = ["app/[id]/(a).ts", "app/[id]/(a).ts", "app/i/(a).ts"]
    assert [await at.call("Edit", file_path=name) for name in names] == ["ask", "allow", "ask"]
    assert at.remembered == [rule for question in at.questions for rule in question.rules]


async def test_a_rule_that_cannot_be_saved_holds_for_the_session(make_gate, project):
    at = make_gate(save_rules=lambda rules: (project / "missing/settings.json").write_text(""))
    at.answer = Answer(True, always=True)
    assert [await at.call("mcp__a__b"), await at.call("mcp__a__b")] == ["ask", "allow"]
    assert "could not be saved" in at.notices[0]


async def test_parallel_reads_ask_in_turn_and_share_an_always(make_gate):
    at = make_gate("default")
    at.answer = Answer(True, always=True)
    reads = [at.call("Read", file_path=f"/usr/share/{name}") for name in "aab"]
    assert await asyncio.gather(*reads) == ["ask", "allow", "ask"]


async def test_leaving_the_sandbox_always_asks(make_gate):
    for mode in MODES:
        at = make_gate(mode, allow=["Bash", "Bash(ls)"])
        at.answer = Answer(True, always=True)
        outcome = await at.bash("ls", dangerouslyDisableSandbox="true")
        assert (outcome, at.unconfined) == (("deny", None) if mode in ("plan", "dontAsk") else ("ask", True))
        assert not at.remembered
        for no in ("false", None, False):
            assert (await at.bash("ls", dangerouslyDisableSandbox=no), at.unconfined) == ("allow", False)
        assert (
            await make_gate(mode, allow_unconfined=False).bash("ls", dangerouslyDisableSandbox=True) == "deny"
        )


async def test_excluded_commands(make_gate):
    at = make_gate(excluded_commands=["docker", "ls:*"], allow=["Bash(docker ps *)"])
    at.answer = Answer(True)
    for command in ("docker ps -a", "timeout 5 docker ps 2>&1"):
        assert (await at.bash(command), at.unconfined) == ("allow", True)
    for command in ("docker build .", "ls", "docker ps > /usr/share/a"):
        assert (await at.bash(command), at.unconfined) == ("ask", True)
    for command in (
        "docker ps | tee a",
        "docker ps $(make)",
        "PATH=. docker ps",
        "./docker ps",
        "dockerd",
        "",
    ):
        assert (await at.bash(command), at.unconfined) == ("allow", False)
    assert await make_gate("plan", excluded_commands=["docker"]).bash("docker ps") == "deny"


@pytest.mark.parametrize("sandbox", ["none"])
async def test_with_no_sandbox(make_gate):
    for mode in ("sandboxed", "default", "acceptEdits"):
        at = make_gate(mode, allow=["Bash(make *)"], auto_allow_sandboxed=True)
        await at.expect("allow", ["make test", "ls | wc -l", "grep -r a ."])
        await at.expect("ask", ["pytest", "touch a", "echo a > b", "cat ~/a"])
        assert "no sandbox" in at.questions[0].reason
    at = make_gate("plan", allow=["Bash"])
    await at.expect("allow", ["git log | head"])
    await at.expect("deny", ["make", "ls > a"])
    at = make_gate(deny=["Read(.env)"])
    await at.expect("ask", ["grep -r a .", "rg a"])
    assert len(at.notices) == 1
    assert "not scripts" in at.notices[0]


async def test_exposed_paths_make_commands_ask(make_gate, leaky):
    at = make_gate(workspace=leaky, allow=["Bash(make *)"])
    await at.expect("ask", ["pytest", "ls", "make; grep -r a ."])
    assert all(".env" in question.reason for question in at.questions)
    await at.expect("allow", ["make | tail"])
    assert await make_gate("bypassPermissions", workspace=leaky).bash("pytest") == "allow"
    with pytest.raises(UsageError, match="--yes"):
        await at.gate.permit_check("pytest")


async def test_claude_codes_modes_can_trust_the_sandbox(make_gate):
    assert await make_gate("default", auto_allow_sandboxed=True).bash("pytest") == "allow"


@pytest.mark.parametrize(("sandbox", "asked"), [("none", ["check"]), ("auto", [])])
async def test_the_check_asks_only_with_no_sandbox(make_gate, asked):
    await make_gate("bypassPermissions").gate.permit_check("pytest")
    at = make_gate()
    at.answer = Answer(True)
    await at.gate.permit_check("pytest")
    assert [question.kind for question in at.questions] == asked


async def test_a_hooks_allow_does_what_an_allow_rule_would(make_gate):
    async def outcome(at, tool="Write", **arguments):
        call = ToolCall("1", tool, arguments or {"file_path": "a"})
        return (await at.gate.judge(call, None, HookDecision("allow", "A hook allows it."))).outcome

    assert await outcome(make_gate("default")) == await outcome(make_gate("dontAsk")) == "allow"
    assert await outcome(make_gate("default"), "Bash", command="echo $(id) >a") == "allow"
    assert await outcome(make_gate("plan")) == await outcome(make_gate(deny=["Edit(a)"])) == "deny"
    assert await outcome(make_gate(ask=["Edit(a)"])) == "ask"
    assert await outcome(make_gate(ask=["Bash(touch *)"]), "Bash", command="touch a") == "ask"
    assert await outcome(make_gate(), "Bash", command="touch a", dangerouslyDisableSandbox=True) == "ask"
