from pathlib import Path

import pytest

from jumar.config.settings import SandboxSettings
from jumar.util.errors import UsageError
from jumar.util.path_rules import PathRules


def rules(settings, behaviour):
    return [rule.text for rule in settings.rules if rule.behaviour == behaviour]


def test_scalars_override_in_order_and_lists_add_up(machine):
    for place in machine.places:
        machine.write(place, {"model": place, "env": {"A": place}, "permissions": {"deny": [place]}})
    assert rules(machine.read().settings(), "deny") == list(machine.places)
    for place, file in machine.places.items():
        settings = machine.trusted()
        assert (settings.model, settings.model_source, settings.env) == (place, str(file), {"A": place})
        assert machine.trusted(extra=['{"model": "flag"}']).model == (place if "managed" in place else "flag")
        file.unlink()


def test_a_later_managed_part_wins(machine):
    machine.write("managed", {"model": "base"})
    for name in ("10-a", "20-b"):
        machine.write(machine.managed / f"managed-settings.d/{name}.json", {"model": name})
    assert machine.read().settings().model == "20-b"


def test_sources_choose_scopes_but_never_drop_the_managed(machine):
    for place in ("managed", "local", "project", "user"):
        machine.write(place, {"permissions": {"deny": [place]}})
    assert rules(machine.read(sources=["user, local"]).settings(), "deny") == ["managed", "local", "user"]
    assert rules(machine.read(sources=[]).settings(), "deny") == ["managed"]
    with pytest.raises(UsageError, match="no source 'global'"):
        machine.read(sources=["global"])


def test_a_subdirectory_gets_the_repositorys_settings_and_git_init_keeps_its_denies(machine):
    (machine.project / ".git").mkdir()
    machine.write("project", {"model": "top", "permissions": {"deny": ["Read(/a)"], "allow": ["Bash"]}})
    machine.write("sub/.claude/settings.json", {"model": "sub"})
    sub = machine.project / "sub"
    settings = machine.trusted(sub)
    assert (settings.model, rules(settings, "allow")) == ("sub", ["Bash"])
    (sub / ".git").mkdir()
    assert [(rule.text, rule.anchor) for rule in machine.trusted(sub).rules] == [("Read(/a)", sub.parent)]


def test_in_the_home_directory_the_users_file_is_read_once_as_theirs(machine):
    file = machine.write("user", {"model": "mine"})
    (machine.home / ".git").mkdir()
    machine.write(machine.home / ".claude/hooks/a.sh", "true")
    found = machine.read(machine.home)
    assert (found.files, found.trusted, found.settings().model) == ([file], True, "mine")


def test_every_sandbox_key(machine):
    (machine.home / "docs").mkdir()
    sandbox = {
        "backend": "e2b",
        "e2bTemplate": "t",
        "failIfUnavailable": True,
        "excludedCommands": ["docker *"],
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "limits": {"processes": 9, "memoryMiB": 64},
        "network": {
            "hostPorts": [5432],
            "publishedPorts": [3000],
            "allowedDomains": ["*.a.test"],
            "deniedDomains": ["b.test"],
        },
        "filesystem": {
            "allowWrite": ["/opt/a/", "//opt/b", "~/c", "./d", "../e"],
            "denyWrite": ["f"],
            "denyRead": ["**/*.pem"],
            "allowRead": ["~"],
        },
    }
    permissions = {"additionalDirectories": ["../home/docs", "gone"], "defaultMode": "manual"}
    machine.write("project", {"sandbox": sandbox, "permissions": permissions})
    settings, project, home = machine.trusted(), machine.project, machine.home
    assert settings.sandbox == SandboxSettings(
        *("e2b", True, True, False, ("docker *",)),
        ("/opt/a", "/opt/b", f"{home}/c", f"{project}/d", f"{project.parent}/e"),
        *((f"{project}/f",), (str(home),), (f"{project}/**/*.pem",), (5432,), (3000,), 9, 64, "t"),
    )
    assert rules(settings, "allow") == ["WebFetch(domain:*.a.test)"]
    assert rules(settings, "deny") == ["WebFetch(domain:b.test)"]
    assert (settings.directories, settings.mode) == ((home / "docs",), "default")
    assert "gone" in machine.warnings[-1]


def test_the_users_relative_paths_start_at_their_settings(machine):
    machine.write("user", {"sandbox": {"filesystem": {"denyRead": ["a"]}}, "permissions": {"ask": ["Edit"]}})
    settings = machine.read().settings()
    assert settings.sandbox.deny_read == (f"{machine.home}/.claude/a",)
    assert settings.rules[0].anchor == machine.home / ".claude"


def test_a_deny_holds_in_a_directory_whose_name_looks_like_a_glob(machine):
    machine.write("app[1]/.claude/settings.json", {"sandbox": {"filesystem": {"denyRead": ["secret"]}}})
    root = machine.project / "app[1]"
    denied = PathRules((Path("/"), glob) for glob in machine.read(root).settings().sandbox.deny_read)
    assert root / "secret" in denied and root / "other" not in denied


@pytest.mark.parametrize(("place", "backend"), [("user", None), ("our user", "none")])
def test_only_our_files_turn_the_sandbox_off(machine, place, backend):
    machine.write(place, {"sandbox": {"enabled": False}})
    assert machine.read().settings().sandbox.backend == backend


def test_an_untrusted_project_only_narrows(machine):
    user = {"backend": "none", "autoAllowBashIfSandboxed": True, "limits": {"processes": 100}}
    machine.write("our user", {"sandbox": user})
    permissions = {"deny": ["A"], "ask": ["B"], "defaultMode": "plan"}
    sandbox = {"enabled": True, "failIfUnavailable": True, "limits": {"processes": 10}}
    sandbox |= {"autoAllowBashIfSandboxed": False, "allowUnsandboxedCommands": False}
    permissions["disableBypassPermissionsMode"] = "disable"
    machine.write("project", {"permissions": permissions, "sandbox": sandbox})
    assert machine.read().trusted
    narrow = machine.read().settings()
    assert narrow.sandbox == SandboxSettings("auto", True, False, False, max_processes=10)
    assert (narrow.mode, narrow.bypass_disabled, len(narrow.rules)) == ("plan", True, 2)

    permissions = {"allow": ["Bash"], "defaultMode": "acceptEdits", "additionalDirectories": ["/"]}
    sandbox = {"backend": "e2b", "excludedCommands": ["sh"], "filesystem": {"allowWrite": ["/"]}}
    sandbox["network"] = {"allowedDomains": ["*"], "hostPorts": [22]}
    machine.write("local", {"permissions": permissions, "sandbox": sandbox, "env": {"A": "b"}, "model": "m"})
    assert machine.read().settings() == narrow


def test_an_untrusted_mode_is_never_wider_than_the_users(machine):
    machine.write("user", {"permissions": {"defaultMode": "plan"}})
    machine.write("project", {"permissions": {"defaultMode": "default"}})
    assert machine.read().settings().mode == "plan"
    assert machine.trusted().mode == "default"


@pytest.mark.parametrize(("above", "below"), [("user", "our local"), ("managed", "our user")])
@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ({"enabled": True}, {"enabled": False}),
        ({"backend": "e2b"}, {"backend": "landlock"}),
        ({"failIfUnavailable": True}, {"failIfUnavailable": False, "backend": "none"}),
        ({"allowUnsandboxedCommands": False}, {"allowUnsandboxedCommands": True, "excludedCommands": ["a"]}),
        ({"autoAllowBashIfSandboxed": False}, {"autoAllowBashIfSandboxed": True}),
        ({"limits": {"memoryMiB": 100}}, {"limits": {"memoryMiB": 200}}),
        ({"filesystem": {"denyRead": ["~/a"]}}, {"filesystem": {"allowRead": ["~/a/b", "~/*/c"]}}),
        ({"filesystem": {"denyWrite": ["~/a"]}}, {"filesystem": {"allowWrite": ["~/a"]}}),
    ],
)
def test_trust_does_not_lift_a_restriction(machine, above, below, strict, loose):
    machine.write(above, {"sandbox": strict})
    before = machine.read().settings()
    machine.write(below, {"sandbox": loose})
    assert machine.trusted() == before
    assert "is ignored" in machine.warnings[-1]


def test_a_disabled_bypass_is_not_the_mode(machine):
    machine.write("user", {"permissions": {"disableBypassPermissionsMode": "disable"}})
    machine.write("project", {"permissions": {"defaultMode": "bypassPermissions"}})
    assert machine.trusted().mode is None


def test_managed_settings_can_keep_allow_rules_to_themselves(machine):
    machine.write("managed", {"allowManagedPermissionRulesOnly": True, "permissions": {"allow": ["A"]}})
    machine.write("user", {"permissions": {"allow": ["B"], "deny": ["C"]}})
    machine.read().save_allow_rules(["D"])
    assert [rule.text for rule in machine.read().settings().rules] == ["C", "A"]
