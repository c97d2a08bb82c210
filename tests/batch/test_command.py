import json

from support.runs import eventually, marked_sleep, running, tree, write

FIX = "echo fixed >value.txt"


def results(project):
    lines = (project / "tasks-results/results.jsonl").read_text().splitlines()
    return {result["id"]: result for result in map(json.loads, lines)}


def test_bad_tasks_stop_no_other_and_a_rerun_redoes_only_them(command, project, server, tasks_file, tmp_path):
    key = server.env("anthropic")["ANTHROPIC_API_KEY"]
    tasks_file(
        "{not json",
        good=f"{FIX}; sh peek.sh >seen.txt; echo {key} >key.txt",
        lazy="true",
        lost={"workspace": "nowhere"},
        unready={"setup": f"touch {project}/escaped; echo no compiler; exit 3"},
        prepared={"setup": "echo fixed >made.txt", "objective": "«cp made.txt value.txt»"},
    )
    write(project, {"app/.claude/settings.json": json.dumps({"env": {"A": "b"}})})
    write(project, {"app/peek.sh": f"cat {project}/tasks.jsonl"})
    before = tree(project / "app")
    flags = ["batch", "tasks.jsonl", "--model", server.model("anthropic"), "--check-rounds", "0", "-j", "1"]
    done = command(*flags)
    assert done.returncode == 1
    assert "tasks.jsonl, line 1: This is not valid JSON" in done.stderr
    assert "Ignored until you trust this directory" in done.stderr
    assert "2 verified, 2 error, 1 failed, 1 unreadable" in done.stdout
    found = results(project)
    assert "code 3" in found["unready"]["text"] and "no compiler" in found["unready"]["text"]
    assert found["prepared"]["changed_files"] == ["value.txt"]
    assert found["good"]["cost"] > 0 and found["good"]["model_calls"] == 2
    assert "lazy" not in found["good"]["patch"], "the agent read the file of tasks"
    assert tree(project / "app") == before and not (project / "escaped").exists()
    assert not any(key.encode() in (data or b"") for data in tree(project / "tasks-results").values())
    state = tmp_path / "state"
    assert not [
        path for name in ("copies", "sessions", "snapshots", "caches") for path in state.glob(f"{name}/*")
    ]

    asked = len(server.requests)
    (project / "nowhere").mkdir()
    write(project, {"nowhere/value.txt": "fixed\n"})
    again = command(*flags, "--output-format", "json")
    assert "Skipping 3 finished tasks" in again.stderr and len(server.requests) == asked
    assert json.loads(again.stdout)["counts"] == {"verified": 3, "failed": 1, "error": 1, "unreadable": 1}
    assert command("import", f"tasks-results/{found['good']['journal']}").returncode == 0


def test_a_killed_batch_leaves_nothing_running_and_resumes(
    harness, command, project, server, tasks_file, tmp_path
):
    sleep = marked_sleep()
    tasks_file(first=FIX, second=f"test -e go || {sleep}; {FIX}")
    flags = ["batch", "tasks.jsonl", "--model", server.model("anthropic"), "-j", "1"]
    with harness.start(*flags) as process:
        eventually(lambda: running(sleep), 90)
        process.kill()
    eventually(lambda: not running(sleep) and not list((tmp_path / "state/copies").iterdir()), 60)
    write(project, {"app/go": ""})
    done = command(*flags)
    assert done.returncode == 0 and "Skipping 1 finished task." in done.stderr
    assert list(results(project)) == ["first", "second"] and len(server.requests) == 5
    assert "with work that was cut off" in done.stdout
