import json
import os

import pytest

from jumar.config.json_file import MAX_FILE_BYTES
from jumar.config.settings import Settings
from jumar.options.public import keyword_errors
from jumar.util.errors import UsageError

DENY = '{\n  "permissions": {\n    "deny": ["Read(./café.txt)"]\n  }\n}\n'


def test_no_files_give_the_defaults_and_write_nothing(machine):
    found = machine.read()
    found.trust()
    assert (found.settings(), found.files, found.trusted, found.pending) == (Settings(), [], True, [])
    assert not machine.state.exists() and not machine.warnings


@pytest.mark.parametrize(
    "data",
    [
        *(DENY.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        DENY.replace("\n", "\r\n").encode(),
        DENY.replace('"Read', '" Read').replace('"deny', '"deny ').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(machine, data):
    machine.write("project", data)
    assert [rule.text for rule in machine.read().settings().rules] == ["Read(./café.txt)"]
    assert not machine.warnings


@pytest.mark.parametrize("text", ["", " \r\n", "\ufeff", '{"model": null, "//": "a", "//": "b"}'])
def test_an_empty_file_is_fine(machine, text):
    file = machine.write("project", text)
    found = machine.read()
    assert (found.settings(), found.files, machine.warnings) == (Settings(), [file], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"model": "a",\n}', "Remove the comma"),
        ('{\n// note\n"model": "a"}', "line 2, column 1.*Remove the comment"),
        ("{\n\n“model”: 1}", "line 3.*plain double quotes"),
        ('{"model": "C:\\x"}', "backslash"),
        ("[]", "one JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * (MAX_FILE_BYTES + 1), "larger than", id="large"),
        ('{"permissions": {\n"deny": ["A"],\n"deny": ["B"]}}', '"deny" is given twice.*lines 2, 3'),
        ('{"permissions": {"deny": ["A"]}, "permissions": {}}', '"permissions" is given twice'),
        ('{"permissions": {"deny": "Bash"}}', "permissions.deny must be a list of strings"),
        ('{"permissions": {"deny": ["Bash", 1]}}', "entry 2"),
        ('{"permissions": []}', "permissions must be an object"),
        ('{"permissions": {"defaultMode": "fast"}}', 'defaultMode must be .*"plan"'),
        ('{"sandbox": {"enabled": "false"}}', "sandbox.enabled must be true or false"),
        ('{"sandbox": {"limits": {"processes": true}}}', "whole number"),
        ('{"sandbox": {"network": {"hostPorts": [70000]}}}', "1 to 65535"),
        ('{"sandbox": {"filesystem": {"denyRead": ["a\\u0000"]}}}', "denyRead must be"),
        ('{"env": {"A": []}}', "env.A must be a string"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_fix(machine, text, words):
    file = machine.write("project", text)
    with pytest.raises(UsageError, match=words) as refused:
        machine.read()
    assert str(file) in str(refused.value)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkfifo, "not a regular"),
        (os.mkdir, "not a regular"),
        (lambda at: at.symlink_to("no"), "broken link"),
    ],
)
def test_what_is_not_a_file_is_refused_without_waiting(machine, make, words):
    (machine.project / ".claude").mkdir()
    make(machine.places["project"])
    with pytest.raises(UsageError, match=words):
        machine.read()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"permissions": {"denny": []}}', 'Did you mean "permissions.deny"?'),
        ('{"deny": []}', 'Did you mean "permissions.deny"?'),
        ('{"Model": "a"}', 'Did you mean "model"?'),
        ('{"permissions.deny": []}', "without dots"),
        ('{"model": "a", "model": "b"}', "The last is used"),
        ('{"sandbox": {"network": {"deny": ["a.test"]}}}', "does not enforce sandbox.network.deny"),
    ],
)
def test_a_key_without_effect_warns_once(machine, text, words):
    machine.write("user", text)
    found = machine.read()
    found.settings(), found.settings()
    assert len(machine.warnings) == 1 and words in machine.warnings[0]


def test_claude_codes_other_keys_are_listed_quietly(machine):
    file = machine.write("project", {"$schema": "x", "theme": "dark", "sandbox": {"bwrapPath": "x"}})
    found = machine.read()
    assert found.unused == [f"{file}: theme", f"{file}: sandbox.bwrapPath"]
    assert found.trusted and not machine.warnings


def test_the_flag_takes_a_file_or_text_and_the_last_wins(machine):
    machine.write("ci.json", {"model": "file", "env": {"A": 1, "B": True}})
    settings = machine.read(extra=["ci.json", json.dumps({"model": "text"})]).settings()
    assert (settings.model, settings.model_source) == ("text", "--settings")
    assert settings.env == {"A": "1", "B": "true"}
    with pytest.raises(UsageError, match="no file 'gone"):
        machine.read(extra=["gone.json"])


def test_claudes_directory_moves_with_its_variable(machine):
    machine.write("user", {"model": "usual"})
    machine.environ["CLAUDE_CONFIG_DIR"] = "~/other"
    machine.write(machine.home / "other/settings.json", {"model": "moved"})
    assert machine.read().settings().model == "moved"


def test_a_pasted_no_break_space_and_a_number_with_a_point(machine):
    rules = {"allow": ["Bash(npm\xa0test)"], "deny": ["Read(a\xa0b)"]}
    machine.write("user", {"permissions": rules, "sandbox": {"limits": {"processes": 9.0}}})
    settings = machine.read().settings()
    assert [rule.text for rule in settings.rules] == ["Read(a b)", "Read(a\xa0b)", "Bash(npm test)"]
    assert repr(settings.sandbox.max_processes) == "9"


@pytest.mark.parametrize("text", ["{", '{"model": 1}', '{"hooks": {"Stop": 1}}', "no-such-file"])
def test_a_library_user_is_told_the_option_and_not_the_flag(machine, text):
    with pytest.raises(UsageError, match=r"^`settings`[:,] "), keyword_errors():
        machine.read(extra=[text]).settings()
