import codecs
import datetime
import stat
import subprocess
import sys

import pytest

from jumar.config.project_records import project_key
from jumar.context.memory import memory_root
from jumar.util.errors import UsageError


def texts(facts):
    return [fact.text for fact in facts]


def test_an_entry_is_a_private_dated_line_that_names_its_session(memory):
    memory.add("Run the tests\nwith make check", kind="fact", session="s1")
    file = memory.file("project")
    line = f"- {datetime.date.today()} fact (session s1): Run the tests with make check"
    assert file.read_text().splitlines()[1:] == [line]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_with_nothing_saved_nothing_is_made_and_sqlite_is_not_loaded(tmp_path):
    code = (
        "import sys, pathlib; from jumar.context.memory import Memory\n"
        "memory = Memory(pathlib.Path(sys.argv[1]), 'one', environ={}, emit=print)\n"
        "memory.undo([])\n"
        "print(memory.recall('task', 8000), memory.search('x'), memory.facts(), 'sqlite3' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "state"], capture_output=True, text=True)
    assert run.stdout == "[] [] [] False\n" and not (tmp_path / "state").exists()


def test_duplicates_merge_and_a_note_never_weakens_a_preference(memory):
    memory.add("Use tabs", kind="fact")
    first = memory.add("use  TABS.")
    assert memory.add("Use tabs", kind="fact") == first
    everywhere = memory.add("Be brief", "user")
    assert memory.add("be brief") == everywhere
    assert memory.facts() == [everywhere, first] and first.kind == "preference"
    assert memory.add("Write C").id != memory.add("Write C++").id


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("x" * 501, "at most 500"),
        ("log in with password=hunter2", "a password"),
        ("use plain-words-here to deploy", "the value of DEPLOY_TOKEN"),
    ],
)
def test_what_cannot_be_kept_is_refused(open_memory, tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        open_memory(environ={"DEPLOY_TOKEN": "plain-words-here"}).add(text)
    assert not (tmp_path / "state").exists()


def test_scopes_reach_whom_they_should(open_memory):
    tester = open_memory(agent="../Test Runner")
    for scope in ("user", "project", "agent"):
        tester.add(f"deploy {scope}", scope)
    assert len(open_memory(agent="../Test Runner").search("deploy")) == 3
    assert sorted(texts(open_memory(agent="test runner").search("deploy"))) == [
        "deploy project",
        "deploy user",
    ]
    assert texts(open_memory("two", agent="../Test Runner").search("deploy")) == ["deploy user"]
    with pytest.raises(UsageError, match="no scope"):
        open_memory().add("x", "agent")


def test_worktrees_share_a_key_and_projects_never_do(tmp_path, environ):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *words], env=environ, check=True)

    def key(name):
        (home / name).mkdir(parents=True, exist_ok=True)
        return project_key(memory_root(home / name, home))

    home = tmp_path / "home"
    before = key("a/app")
    for name in ("a/app", "b/app", "."):
        git("init", "-q", home / name)
    git("-C", home / "a/app", "commit", "-qm", "first", "--allow-empty")
    git("-C", home / "a/app", "worktree", "add", "-q", home / "tree")
    assert before == key("a/app") == key("tree") == key("a/app/src") == key("tree/src")
    key("copy")
    (home / "copy/.git").write_bytes((home / "tree/.git").read_bytes())
    assert len({key(name) for name in ("a/app", "b/app", "c/app", "d/app", "copy")}) == 5


def test_processes_that_write_at_once_lose_nothing(memory, tmp_path):
    code = (
        "import sys, pathlib; from jumar.context.memory import Memory\n"
        "memory = Memory(pathlib.Path(sys.argv[1]), 'one', environ={}, emit=print)\n"
        "sys.stdin.read()\n"
        "for n in range(15): memory.add(f'entry {sys.argv[2]} {n}')"
    )
    command = [sys.executable, "-c", code, tmp_path / "state"]
    writers = [subprocess.Popen([*command, name], stdin=subprocess.PIPE) for name in "xyz"]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(memory.facts()) == len(memory.search("entry", 99)) == 45


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", " \r\n").encode("utf-16"),
        lambda text: text.replace(" ", "\xa0 ").rstrip().encode("cp1252"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(memory, shown, save):
    facts = [memory.add("Écris en français", session="s"), memory.add("CI is slow", kind="fact")]
    file = memory.file("project")
    file.write_bytes(save(file.read_text()))
    assert memory.facts() == facts and not shown


def test_edits_by_hand_are_followed_and_kept(memory, shown):
    memory.add("The port is 8080", kind="fact")
    file = memory.file("project")
    file.write_text(
        file.read_text().replace("8080", "9090") + "\n# Mine\n* Be brief\n  and kind\nloose words\n"
    )
    assert texts(memory.search("port")) == ["The port is 9090"]
    assert "- Be brief and kind" in memory.recall("anything", 8000)[0].text
    assert "line 7 is skipped" in shown[0].text
    memory.add("another")
    assert "# Mine\n" in file.read_text() and "loose words\n" in file.read_text()


def test_entries_in_a_comment_are_off_and_an_open_comment_hides_nothing(memory):
    memory.add("On")
    file = memory.file("project")
    file.write_text(file.read_text() + "<!--\n- Off\n-->\n- 3.11.7 is our Python\n<!-- open\n")
    memory.add("Later")
    assert texts(memory.facts()) == ["On", "3.11.7 is our Python", "Later"] and "- Off\n" in file.read_text()


def test_a_newer_format_is_refused_and_left_alone(memory, shown):
    memory.add("Be brief")
    file = memory.file("project")
    file.write_text(newer := file.read_text().replace("format 1", "format 2"))
    with pytest.raises(UsageError, match="newer jumar"):
        memory.add("more")
    assert memory.recall("task", 8000) == [] and "newer jumar" in shown[0].text
    assert file.read_text() == newer


def test_a_broken_index_costs_no_fact(memory, tmp_path, shown):
    fact = memory.add("The port is 8080")
    next(tmp_path.rglob("index-*")).write_bytes(b"rubbish" * 999)
    assert memory.search("port") == memory.search("port") == [fact]
    assert len(shown) == 1


def test_forgetting_takes_one_entry_and_leaves_no_copy(memory, open_memory, tmp_path):
    zebra, second = memory.add("deploy to zebra", "user"), memory.add("deploy on Fridays")
    assert open_memory("two").search("zebra")
    for vague, cause in (("deploy", "2 entries match"), ("nothing", "No entry"), ("", "No entry")):
        with pytest.raises(UsageError, match=cause):
            memory.forget(vague)
    assert memory.forget("ZEBRA") == [zebra] and memory.forget(second.id) == [second]
    assert not any(b"zebra" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_rewind_brings_back_what_was_replaced_and_a_redo_replaces_it_again(memory):
    old = memory.add("Use npm")
    middle, new = (memory.new_entry(text, "project", "preference", "s1") for text in ("Use yarn", "Use pnpm"))
    events = [memory.save_entries([(middle, [old])]), memory.save_entries([(new, [middle])])]
    other = memory.add("Be brief")
    memory.undo(events)
    assert set(memory.facts()) == {old, other}
    memory.redo(events)
    assert set(memory.facts()) == {new, other}
    memory.forget(new.id)
    own = memory.add("Use pnpm")
    memory.undo(events)
    assert own in memory.facts()
