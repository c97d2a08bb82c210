import pytest

from jumar.config.trusted_scripts import ScriptFingerprint
from jumar.util.errors import UsageError


def hook(command="true", event="PreToolUse", matcher=None, **more):
    entry = {"type": "command", "command": command, **more}
    return {"hooks": {event: [{"matcher": matcher, "hooks": [entry]}]}}


def labels(settings):
    return [handler.label for handler in settings.hooks]


def test_a_projects_hooks_wait_for_trust_and_so_does_its_switch(machine):
    machine.write("user", hook("mine"))
    machine.write("project", hook("theirs"))
    assert labels(machine.read().settings()) == ["mine"]
    assert labels(machine.trusted()) == ["theirs", "mine"]
    machine.write("local", {"disableAllHooks": True})
    assert labels(machine.read().settings()) == ["mine"] and labels(machine.trusted()) == []


@pytest.mark.parametrize(
    ("managed", "user", "left"),
    [
        ({}, {"disableAllHooks": True}, ["policy"]),
        ({"allowManagedHooksOnly": True}, {}, ["policy"]),
        ({}, {"allowManagedHooksOnly": True}, ["policy", "mine"]),
        ({"disableAllHooks": True}, {"disableAllHooks": False}, []),
    ],
)
def test_only_managed_settings_stop_managed_hooks(machine, managed, user, left):
    machine.write("managed", hook("policy") | managed)
    machine.write("user", hook("mine") | user)
    assert labels(machine.read().settings()) == left


@pytest.mark.parametrize(
    ("matcher", "matched"),
    [
        ("*", "Edit Write TodoWrite mcp__a-b__c"),
        ("", "Edit Write TodoWrite mcp__a-b__c"),
        (" Edit | Write", "Edit Write"),
        ("Write,mcp__a-b", "Write mcp__a-b__c"),
        ("mcp__a|Read", ""),
        ("mcp__*__c", "mcp__a-b__c"),
        ("Edit(.*)|Todo(Write|Read)", "Edit TodoWrite"),
        ("Write(*.js)|Edit", "Edit"),
        ("mcp__.*", "mcp__a-b__c"),
        ("Wr.te", "Write TodoWrite"),
        ("edit", "Edit"),
    ],
)
def test_matchers(machine, matcher, matched):
    machine.write("user", hook(matcher=matcher))
    (handler,) = machine.read().settings().hooks
    assert [
        *filter(handler.matcher.matches, ["Edit", "Write", "TodoWrite", "mcp__a-b__c"])
    ] == matched.split()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"hooks": {"Stop": [{"command": "true"}]}}, "must look like"),
        ({"hooks": []}, "must be an object"),
        (hook(matcher="Edit("), "not a regular expression"),
        (hook(matcher=["Edit"]), "must be a string"),
        (hook(""), 'needs a "command"'),
        (hook(timeout=0), "timeout"),
        (hook(onFailure="stop"), "onFailure"),
        (hook(type="http", url="file:///a"), 'needs a "url"'),
    ],
)
def test_a_malformed_hook_is_refused(machine, content, cause):
    file = machine.write("user", content)
    with pytest.raises(UsageError, match=cause) as error:
        machine.read().settings()
    assert str(file) in str(error.value)


def test_what_cannot_run_is_named_in_one_warning(machine):
    web = {"type": "http", "url": "http://a.test/x"}
    events = {
        "Stop": [{"hooks": [{"type": "prompt"}, {"type": "agent", "onFailure": "block"}, web]}],
        "FileChanged": [{"hooks": [{"command": "true"}]}],
    }
    machine.write("user", {"hooks": events, "allowedHttpHookUrls": ["http://b.test/*"]})
    assert [handler.action.type for handler in machine.read().settings().hooks] == ["agent"]
    (warning,) = [text for text in machine.warnings if text.startswith("These hooks")]
    assert all(word in warning for word in ("FileChanged", "prompt", "it blocks", "allowedHttpHookUrls"))


@pytest.mark.parametrize(
    ("command", "changed", "content", "broken"),
    [
        ("sh s/a.sh", "s/a.sh", "new", True),
        ("sh s/a.sh", "s/a.sh", "", True),
        ("./absent.sh", "absent.sh", "new", True),
        ("lint .", "bin/lint", "new", True),
        ('python "$CLAUDE_PROJECT_DIR"/.claude/hooks/a.py', ".claude/hooks/lib/b.py", "new", True),
        ("python .claude/hooks/a.py", ".claude/hooks/state.json", "{}", False),
        ("cat NOTES.md", "NOTES.md", "new", False),
        ("test -f marker || touch marker", "marker", "", False),
    ],
)
def test_a_seal_is_broken_by_code_and_not_by_notes(machine, command, changed, content, broken):
    for name in ("s/a.sh", "bin/lint", ".claude/hooks/a.py", "NOTES.md"):
        machine.write(name, "old")
    environ, state = {"PATH": f"{machine.project}/bin:/bin"}, machine.home / "state"
    seal = ScriptFingerprint([command], machine.project, [], environ, machine.home, state)
    assert not seal.changed_files()
    machine.write(changed, content)
    assert seal.changed_files() == [changed] * broken
