"""In this process, with scripted models."""

import asyncio
import contextlib
import itertools
import json
import re

import pytest
from msgspec.structs import replace

import jumar.batch.runner
from jumar.batch.batch import Batch
from jumar.batch.copies import clean_copy
from jumar.batch.engines import InProcessEngine, WorkerLost
from jumar.batch.results import JobOutput, ResultStore, TaskResult
from jumar.batch.runner import BatchJob, TaskRunner
from jumar.batch.task_files import read_tasks
from jumar.batch.tasks import BatchTask
from jumar.core.protocols.model import Price
from jumar.core.types.messages import Text
from jumar.core.types.progress import WarningMessage
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support.runs import SANDBOXES, UNITTEST, git, repository, write

FIX = "echo fixed >value.txt"


def obedient(**more):
    def obey(request):
        said = "".join(part.text for part in request.messages[0].parts if isinstance(part, Text))
        return "Done." if len(request.messages) > 1 else call("Bash", command=re.search("«(.*)»", said)[1])

    return ScriptedModel(itertools.repeat(obey), **more)


async def test_the_total_budget_holds_over_reruns(harness, tasks_file, tmp_path):
    tasks = read_tasks(tasks_file(one=FIX, two=FIX, three=FIX)).tasks
    options = harness.options(obedient(price=Price(0, 1e6, 0, 0)))
    (first,) = await Batch(tasks[:1], options, tmp_path / "out").run()

    for _ in range(2):
        batch = Batch(tasks, options, tmp_path / "out", jobs=1, budget_usd=first.cost + 1)
        results = await batch.run()
        assert results[0] == first and all(result.status == "stopped" for result in results[1:])
        assert len(options.model.requests) == 3 and batch.spent > first.cost

    unpriced = await Batch(tasks, harness.options(obedient()), tmp_path / "other", jobs=1, budget_usd=5).run()
    assert [(result.status, result.model_calls) for result in unpriced] == [("stopped", 0)]


async def test_a_task_that_kills_every_worker_gets_one_result(harness, tasks_file, tmp_path):
    class Fragile(TaskRunner):
        async def run(self, job, spend):
            if job.task.id == "deadly":
                raise WorkerLost("it died")
            return await super().run(job, spend)

    class Engine(InProcessEngine):
        async def worker(self):
            return Fragile()

    tasks = read_tasks(tasks_file(deadly=FIX, sound=FIX)).tasks
    results = await Batch(tasks, harness.options(obedient()), tmp_path / "out", engine=Engine()).run()
    assert [(result.status, result.tries) for result in results] == [("error", 3), ("finished", 1)]


async def test_a_rerun_tells_a_moved_workspace_from_another(harness, tmp_path):
    ran, said = [], []

    class Idle(TaskRunner):
        async def run(self, job, spend):
            ran.append(job.task.workspace)
            return JobOutput(TaskResult(id=job.task.id, status="finished"))

    class Engine(InProcessEngine):
        async def worker(self):
            return Idle()

    for place in ("/old/app", "/new/app", "ssh://me:password@host/other.git"):
        batch = Batch(
            [BatchTask("one", place)], harness.options(obedient()), tmp_path / "out", engine=Engine()
        )
        (result,) = await batch.run(said.append)
    assert len(ran) == 2 and result.workspace == "ssh://host/other.git"
    assert ["workspace elsewhere" in event.text for event in said if isinstance(event, WarningMessage)] == [
        True
    ]


async def test_a_stop_ends_a_fetch_that_hangs(harness):
    connections = asyncio.Queue()
    async with await asyncio.start_server(lambda *ends: connections.put_nowait(ends), "127.0.0.1") as server:
        task = BatchTask("one", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/r.git", commit="main")
        async with contextlib.aclosing(TaskRunner()) as runner, asyncio.timeout(60):
            running = asyncio.create_task(runner.run(BatchJob(task, harness.options(obedient()))))
            reader, writer = await connections.get()
            runner.stop()
            assert (await running).result.status == "stopped"
            await reader.read()  # to its end, which comes only when git's helper has gone
            writer.close()


async def test_a_stop_keeps_the_running_tasks_work(harness, tasks_file, tmp_path):
    tasks = read_tasks(tasks_file(one=FIX, two=FIX)).tasks

    def stop(_):
        batch.stop()
        return call("Bash", command="sleep 60")

    batch = Batch(
        tasks, harness.options(ScriptedModel([call("Bash", command=FIX), stop])), tmp_path / "o", jobs=1
    )
    (result,) = await batch.run()
    assert result.status == "stopped" and "+fixed" in result.patch


async def test_an_embedded_model_is_loaded_once(harness, tasks_file, monkeypatch):
    loads = []

    async def load(name, **_):
        loads.append(name)
        return obedient()

    monkeypatch.setattr(jumar.batch.runner, "open_model", load)
    async with contextlib.aclosing(TaskRunner()) as runner:
        for task in read_tasks(tasks_file(one={"objective": "«true»", "check": ""}, two="true")).tasks:
            outcome = await runner.run(BatchJob(task, harness.options("local/default", check_rounds=0)))
            assert outcome.result.model_calls == 2
    assert loads == ["local/default"]


async def test_a_swebench_instance_shows_nothing_of_its_answer(harness, project, tmp_path):
    repository(mirror := project / "mirrors/acme__app")
    base = git(mirror, "rev-parse", "--short", "HEAD").strip()
    write(mirror, {"file.txt": "SECRET future\n"})
    git(mirror, "commit", "-qam", "SECRET")
    instance = {
        "instance_id": "acme__app-1",
        "repo": "acme/app",
        "base_commit": base,
        "problem_statement": "«git log --all -p; sh -c 'cat $PLACES'; echo two >file.txt»",
        "version": "3.1",
        "FAIL_TO_PASS": '["SECRET_test"]',
        **dict.fromkeys(["patch", "test_patch", "hints_text"], "SECRET"),
    }
    write(project, {"set.json": json.dumps([instance])})
    (task,) = read_tasks(project / "set.json", mirror=str(project / "mirrors")).tasks
    assert task.held_out.tests == ("SECRET_test",)
    harness.environ["PLACES"] = f"{project}/set.json {mirror}/file.txt"
    await Batch([task], options := harness.options(obedient()), tmp_path / "out").run()
    assert "first" in str(options.model.requests) and "SECRET" not in str(options.model.requests)
    prediction = json.loads((tmp_path / "out/predictions.jsonl").read_text())
    assert prediction.keys() == {"instance_id", "model_name_or_path", "model_patch"}
    async with clean_copy(task, options) as copy:
        copy.apply(prediction["model_patch"])
        assert (copy.root / "file.txt").read_text() == "two\n"


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_held_out_tests_judge_a_clean_copy(harness, project):
    test = "import unittest, app\nclass T(unittest.TestCase):\n    def test_it(self): assert app.x == 2\n"
    task_file = json.dumps({"held_out": {"files": "secret", "command": UNITTEST}})
    files = {"task.json": task_file, "workspace/app.py": "x = 1\n", "secret/tests/test_app.py": test}
    write(own := project / "suite [1]/one", files | {"secret/tests/__init__.py": "", "elsewhere/keep": ""})
    (task,) = read_tasks(own.parent).tasks
    harness.environ["OWN"] = str(own)
    async with clean_copy(task, harness.options(None)) as copy:
        (copy.root / "tests").symlink_to(own / "elsewhere")
        copy.overlay(task.held_out.files)
        ran = await copy.run(f'cat "$OWN"/task.json "$OWN"/secret/tests/*; {task.held_out.command}')
        assert len(ran.ids("failed")) == 1 and task_file not in ran.output and "class T" not in ran.output
        with pytest.raises(UsageError, match="git failed"):
            copy.apply("--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-x = 7\n+x = 2\n")
    assert not copy.root.exists() and [path.name for path in (own / "elsewhere").iterdir()] == ["keep"]


async def test_a_copy_runs_its_own_code_with_the_originals_packages(harness, project):
    await (
        await asyncio.create_subprocess_exec("python3", "-m", "venv", "--without-pip", project / ".venv")
    ).wait()
    (packages,) = project.glob(".venv/lib/python*/site-packages")
    write(packages, {"app.pth": f"{project}/src\n", "installed.py": ""})
    write(project, {"src/app.py": "", "packages/own/index.js": "", "node_modules/other/index.js": ""})
    (project / "node_modules/own").symlink_to("../packages/own")
    async with clean_copy(BatchTask("one", str(project)), harness.options(None)) as copy:
        python = ".venv/bin/python -c 'import installed, app; print(app.__file__)'"
        ran = await copy.run(f"{python}; realpath node_modules/*/index.js; ! touch .venv/new 2>/dev/null")
    expected = [
        copy.root / "src/app.py",
        project / "node_modules/other/index.js",
        copy.root / "packages/own/index.js",
    ]
    assert ran.exit_code == 0 and ran.output.split() == list(map(str, expected))


async def test_bad_usage_is_refused_before_any_work(harness, tasks_file, project, tmp_path):
    (task,) = read_tasks(tasks_file(one={"workspace": "nowhere"})).tasks
    options, out = harness.options(obedient()), tmp_path / "out"
    with pytest.raises(UsageError, match="holds other files"):
        await Batch([task], options, project).run()
    write(tmp_path, {"mine/tasks/one/task.json": "{}"})
    with pytest.raises(UsageError, match="holds other files"):
        ResultStore(tmp_path / "mine")
    with pytest.raises(UsageError, match="no permission mode"):
        Batch([task], replace(options, permission_mode="yes"), out)
    held = ResultStore(out)
    with pytest.raises(UsageError, match="Another run"):
        await Batch([task], options, out).run()
    held.close()
    write(out, {"tasks/one/result.json": '{"version": 2}'})
    with pytest.raises(UsageError, match="version 2"):
        await Batch([task], options, out).run()
    with pytest.raises(UsageError, match="OPENAI_API_KEY is not set"):
        Batch([task], replace(options, model="openai/gpt-5.5", approver=None), out)
    with pytest.raises(UsageError, match="--review is for a single session"):
        Batch([task], replace(options, review=True), out)
