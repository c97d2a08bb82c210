import json

import pytest

from jumar.config.project_records import project_key
from jumar.context.memory import Memory
from jumar.frontends.cli.subcommands.memory import main
from jumar.util.errors import UsageError


@pytest.fixture
def run(project, environ, monkeypatch, capsys):
    monkeypatch.setattr("os.environ", environ)
    monkeypatch.chdir(project)

    def ran(*words):
        assert main(list(words)) == 0
        return capsys.readouterr().out

    return ran


def test_what_is_added_by_hand_reaches_any_later_task(run, project, tmp_path):
    run("add", "always", "format the code before finishing")
    memory = Memory(tmp_path / "state", project_key(project), environ={}, emit=print)
    assert "always format the code before finishing" in memory.recall("Rename x", 8000)[0].text


def test_add_list_search_and_forget(run):
    assert run() == ""
    id = run("add", "--kind", "fact", "The port is 8080 \x1b[2J").split()[0]
    run("add", "--scope", "user", "Be brief")
    run("add", "--agent", "tester", "Run the slow tests")
    assert [fact["scope"] for fact in json.loads(run("list", "--json"))] == ["user", "project"]
    assert "slow tests" in run("list", "--agent", "tester")
    found = run("search", "which ports?")
    assert found.startswith(id) and "brief" not in found and "\x1b" not in found
    assert "8080" in run("forget", id) and "8080" not in run("list")


@pytest.mark.parametrize(
    "words", [["add"], ["add", ""], ["drop"], ["forget", "x"], ["search", "x", "--limit=0"]]
)
def test_bad_usage_is_refused(run, words):
    with pytest.raises(UsageError):
        run(*words)
