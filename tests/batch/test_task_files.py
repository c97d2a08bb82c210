import json
import os

import pytest

from jumar.batch.results import ResultStore
from jumar.batch.task_files import read_tasks, results_dir
from jumar.util.errors import UsageError

TASKS = [
    {"id": "é", "workspace": "app", "protect": "tests/**"},
    {"id": 2, "workspace": " app ", "check": None},
]
LINES = "\n".join(json.dumps(task, ensure_ascii=False) for task in TASKS)


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        f"\n{LINES}  \n\n".replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps(TASKS, indent=2).encode(),
    ],
)
def test_files_as_people_save_them(project, data):
    (project / "tasks").write_bytes(data)
    listed = read_tasks(project / "tasks")
    assert [(task.id, task.protect) for task in listed.tasks] == [("é", ("tests/**",)), ("2", ())]
    assert {task.workspace for task in listed.tasks} == {str(project / "app")} and not listed.errors


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("[1]", "JSON object"),
        ("[1", "not valid JSON at column 3"),
        ('{"id": "a", "workspace": "w", "chek": "x"}', "no field `chek`. The fields are id,"),
        ('{"id": "a", "workspace": "w", "held_out": {"file": "x"}}', "held_out are files,"),
        ('{"id": "a", "workspace": "w", "check": []}', "The field `check` is wrong"),
        ('{"workspace": "w"}', "`id` is missing"),
        ('{"id": "a", "workspace": "w", "version": 2}', "version 2"),
        ('{"id": "a\\n\\u001b[2J", "workspace": "w"}', "printable"),
        ('{"id": "a", "workspace": "https://example.com/r.git"}', "commit"),
        ('{"instance_id": "a", "repo": "a/b"}', "base_commit or problem_statement"),
        ('{"instance_id": "a", "repo": "a/..", "base_commit": "1", "problem_statement": "p"}', "owner/name"),
        (json.dumps(TASKS[0]), "is taken"),
    ],
)
def test_a_bad_line_is_named_and_passed_over(project, line, fault):
    (project / "tasks").write_text(f"{line}\n{LINES}")
    listed = read_tasks(project / "tasks")
    assert len(listed.tasks) == 2 and len(listed.errors) == 1
    assert fault in listed.errors[0] and listed.errors[0].startswith("tasks, line ")


def test_an_error_in_a_task_of_several_lines_is_placed(project):
    (project / "task").write_text('\n{\n "id": "a"\n "workspace": "w"\n}')
    with pytest.raises(UsageError, match="line 4, column 2"):
        read_tasks(project / "task")


def test_piped_tasks_start_at_the_current_directory(project, monkeypatch):
    monkeypatch.chdir(project)
    reading, writing = os.pipe()
    with open(reading), open(writing, "wb") as pipe:
        pipe.write(LINES.encode())
        pipe.close()
        assert read_tasks(f"/dev/fd/{reading}").tasks[0].workspace == str(project / "app")
        assert results_dir(f"/dev/fd/{reading}", "results").name == "tasks-results"


def test_results_among_task_directories_are_no_task(project):
    (project / "one").mkdir()
    (project / "one/task.json").write_text("{}")
    ResultStore(project / "results").close()
    assert not read_tasks(project).errors


def test_no_task_at_all_is_refused(project):
    for source in (project, project / "missing"):
        with pytest.raises(UsageError, match=r"holds no task|cannot be read"):
            read_tasks(source)
