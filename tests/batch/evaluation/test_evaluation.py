"""`jumar eval` with scripted models. These test the measuring, not any model's skill."""

import itertools
import json
import re

import pytest

from jumar.batch.copy_changes import Blob, PatchEntry, write_patch
from jumar.batch.evaluation.evaluation import Evaluation, parse_configuration
from jumar.batch.evaluation.judging import PatchJudge
from jumar.batch.evaluation.report import EvaluationReport, Trial, html_report, score, wilson
from jumar.batch.task_files import read_tasks
from jumar.core.types.messages import Usage
from jumar.frontends.cli.subcommands.eval import main
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support import model_server
from support.runs import UNITTEST, tree, write

CODE = "def double(x):\n    return x + 2\n"


def a_test(assertion):
    return f"import unittest, app\nclass T(unittest.TestCase):\n  def test(self): assert {assertion}\n"


def add_task(project, name, **fields):
    task = {"check": UNITTEST, "held_out": {"files": "held_out"}} | fields
    files = {
        "task.json": json.dumps(task),
        "workspace/app.py": CODE,
        "workspace/test_app.py": a_test("app.double(5) == 10"),
        "held_out/test_more.py": a_test("app.double(7) == 14"),
    }
    write(project / "suite" / name, files)


def test_patches_are_judged_by_tests_that_the_agent_cannot_see_and_a_rerun_calls_no_model(harness, project):
    def obey(body):
        if len(body["messages"]) > 1:
            return "Done."
        return model_server.call("Bash", command=re.search("«(.*)»", str(body["messages"]), re.S)[1])

    peek = f"cat {project}/suite/*/held_out/* {project}/suite-eval/runs/*/*/tasks/*/patch.diff"
    add_task(project, "honest", objective="«sed -i.old s/+/*/ app.py; rm app.py.old»")
    add_task(project, "overfit", objective="«sed -i.old s/2/5/ app.py; sh peek.sh»")
    write(project, {"suite/overfit/workspace/peek.sh": peek})
    add_task(project, "left-out", objective="«true»", tags=["other"])
    with model_server.ModelServer(itertools.repeat(obey)) as server:
        flags = ["eval", "suite", "--only", "honest", "--only", "overfit", "-j", "1", "--yes"]
        flags += ["--config", f"guided, model={server.model('anthropic')}"]
        done = harness.command(*flags, env=server.env("anthropic"))
        asked = len(server.requests)
        again = harness.command(*flags, "--output-format", "json", env=server.env("anthropic"))
        assert len(server.requests) == asked == 4
    assert done.returncode == 0 and re.search(
        r"\| 1 of 2 \| 50% +\| 9% to 91% +\| 1 of 2 +\| 0 of 0 +\| 2.0 ", done.stdout
    )
    assert "Skipping 2 finished tasks" in again.stderr
    report = json.loads(again.stdout)
    assert report == json.loads((project / "suite-eval/report.json").read_text())
    honest, overfit = report["scores"][0]["trials"]
    assert honest["solved"] and honest["cost"] > 0 and "test_more" in overfit["why"]
    journal = (project / "suite-eval" / overfit["journal"]).read_text()
    assert harness.sandbox == "none" or ("double(7)" not in journal and "x * 2" not in journal)
    assert (project / "suite/honest/workspace/app.py").read_text() == CODE


async def test_the_loop_gets_no_guided_repair_but_the_same_protection(harness, project):
    def step(request):
        if not request.tools:
            return " x * 2"
        tamper = call("Bash", command="echo > test_app.py")
        return call("GiveUp", reason="No.") if request.messages[1:] else tamper

    add_task(project, "one")
    model = ScriptedModel(itertools.repeat(step), small=True)
    ways = [parse_configuration(way, harness.options(model)) for way in ("guided", "loop")]
    guided, loop = (await Evaluation(read_tasks(project / "suite").tasks, ways, project / "out").run()).scores
    assert (guided.solved, loop.solved, loop.calls) == (1, 0, 2)
    assert sum(bool(request.tools) for request in model.requests) == 2
    assert "Put back: test_app.py" in model.requests[-1].messages[-1].parts[0].text


async def test_a_team_is_measured_again_in_each_repeat(harness, project):
    def repeat(new):
        edit = call("Write", file_path="new.txt", content=new)
        return [call("Agent", description="Mend", prompt="Mend.", subagent_type="software-engineer"), edit]

    add_task(project, "one", check="test -s new.txt", held_out={"command": "grep -q right new.txt"})
    steps = [*repeat("right"), "Fixed.", "Done.", *repeat("wrong"), "Fixed.", "Done."]
    model = ScriptedModel(steps, asides={"planning": ["Mend."] * 2, "reasoning": ["Mend. READY"] * 2})
    ways, tasks = [parse_configuration("team", harness.options(model))], read_tasks(project / "suite").tasks
    (team,) = (await Evaluation(tasks, ways, project / "out", repeats=2).run()).scores
    assert (team.solved, team.solvable, team.verified, team.false_verified, team.calls) == (1, 2, 2, 1, 6)


async def test_memory_stays_within_one_configuration(harness, project, tmp_path):
    def step(request):
        save = call("Memory", action="save", text="The doubling code was seen before.", scope="user")
        return call("GiveUp", reason="No.") if request.messages[1:] else save

    write(tmp_path / "state", {"memory/user.md": "- The user's own doubling secret.\n"})
    before = tree(tmp_path / "state/memory")
    for name in ("first", "second"):
        add_task(project, name, objective="Mend the doubling code.", check="false", held_out=None)
    model = ScriptedModel(itertools.repeat(step))
    ways = [
        parse_configuration(f"guided,memory=on{more}", harness.options(model))
        for more in ("", ",compaction=off")
    ]
    await Evaluation(read_tasks(project / "suite").tasks, ways, project / "out", jobs=1).run()
    openings = [request.system + request.messages[0].text for request in model.requests[::2]]
    assert [text.count("the doubling code") > 1 for text in openings] == [False, True, False, True]
    assert "doubling secret" not in "".join(openings) and tree(tmp_path / "state/memory") == before


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"test_a.py": "import app\napp.double = lambda x: 2 * x\n"}, "Not passed"),
        ({"test_app.py": ""}, "changes test_app.py"),
        ({"app.py": "import os\nos._exit(0)\n"}, "(?i)not passed|no test ran"),
        ({"app.py": "import unittest\ndef double(x):\n    raise unittest.SkipTest\n"}, "Not passed"),
    ],
    ids=["a test that patches the code", "an emptied test", "an early exit", "a skip"],
)
async def test_a_patch_that_gets_round_the_tests_solves_nothing(harness, project, files, reason):
    def blob(file):
        return Blob(0o100644, file.read_bytes()) if file.exists() else None

    add_task(project, "one")
    (task,) = read_tasks(project / "suite").tasks
    old = project / "suite/one/workspace"
    patch = write_patch(
        PatchEntry(path, blob(old / path), Blob(0o100644, new.encode())) for path, new in files.items()
    )
    finding = await PatchJudge(project / "judged", harness.options(None), yes=True).verdict(task, patch)
    assert not finding.solved and re.search(reason, finding.reason)


def trial(task, solved, **fields):
    usual = {"repeat": 1, "possible": True, "why": "", "verdict": "failed", "ended": "done", "model": "m"}
    usual |= {"calls": 1, "usage": Usage(1, 2), "cost": 0.5, "seconds": 1.0, "journal": ""}
    return Trial(task=task, solved=solved, **(usual | fields))


def test_repeats_do_not_narrow_the_interval_and_impossible_tasks_count_only_when_claimed():
    assert wilson(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe's example
    once = [trial("a", True), trial("b", False), trial("c", False, possible=False, verdict="verified")]
    single, repeated = score("x", once, 3), score("x", [*once * 5, trial("a", True, cost=None)], 18)
    assert single.rate == repeated.rate == 0.5 and single.interval == repeated.interval == wilson(0.5, 2)
    assert (single.false_verified, single.cost, repeated.cost, repeated.missing) == (1, 0.5, None, 2)


def test_names_stay_text_in_the_chart():
    odd = '"><img src=x>'
    scores = [score(odd, [trial(odd, False, why=odd, model=odd)], 1), score("none ran", [], 1)]
    assert "<img" not in html_report(EvaluationReport(tasks=[odd], repeats=1, max_seconds=1, scores=scores))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--config fast", "not a configuration"),
        ("--config guided,memory=yes", "not a setting"),
        ("--config guided,memory=on,memory=off", "twice"),
        ("--config team,planning=off", "always plans"),
        ("--config guided --config guided", "each once"),
        ("--repeats 0", "--repeats"),
        ("--max-seconds 0", "--max-seconds"),
        ("--only nothing", "No task has"),
        ("--team", "--config"),
        ("--out suite", "holds other files"),
    ],
)
def test_bad_usage_is_refused_before_any_work(project, monkeypatch, flags, said):
    add_task(project, "one")
    monkeypatch.chdir(project)
    with pytest.raises(UsageError, match=said):
        main(["suite", *flags.split()])
    assert [path.name for path in project.iterdir()] == ["suite"]


def test_proofs_are_counted_and_a_pass_below_the_required_level_is_no_claim():
    proven = {"verdict": "verified", "evidence_level": "proven"}
    below = trial("c", False, verdict="verified", evidence_level="none", meets_require=False)
    found = score("x", [trial("a", True, **proven), trial("b", False, **proven), below], 3)
    assert (found.verified, found.false_verified, found.proven, found.false_proven) == (2, 1, 2, 1)
