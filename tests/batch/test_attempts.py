import itertools
import json
import re

import pytest
from msgspec.structs import replace

from jumar.batch.attempts import session_with_attempts
from jumar.core.types.evidence import CodeFinding, Evidence
from jumar.testing import ScriptedModel, call
from jumar.util.errors import UsageError
from support.model_server import ModelServer, Stall
from support.runs import tree, write

CHECK = "touch dropping; grep -qx fixed value.txt"
BROKEN = "broken\n1\n2\n3\n"
FIX = call("Bash", command="sed -i s/broken/fixed/ value.txt")


@pytest.fixture(autouse=True)
def broken(project):
    write(project, {"value.txt": BROKEN, "old/file": "old"})


async def attempt(harness, steps, count=1, **options):
    model = ScriptedModel(steps)
    async with session_with_attempts(
        harness.options(model, check=CHECK, check_rounds=0, **options), count
    ) as session:
        return await session.run("Fix it."), model


def test_the_verified_one_is_applied_and_can_be_undone(harness, command, project):
    def answer(body):
        if "opus" in body["model"]:
            return (
                Stall()
                if len(body["messages"]) > 1
                else call("Write", file_path="loser", content="lost work")
            )
        if len(body["messages"]) > 1:
            assert server.stalled.wait(60)
            return "Fixed."
        return [FIX, call("Bash", command="mkdir new; mv old/file new; rmdir old; chmod +x new/file")]

    before = tree(project)
    with ModelServer(itertools.repeat(answer)) as server:
        models = "anthropic/claude-opus-5-5,anthropic/claude-sonnet-5-5"
        flags = ["--attempts", "2", "--model", models, "--check", CHECK, "--output-format", "json"]
        done = harness.command("-p", "Fix it.", *flags, env=server.env("anthropic"))
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["result"]) == (0, "verified", "Fixed."), done.stderr
    assert result["changed_files"] == ["new/file", "old/file", "value.txt"]
    assert result["num_turns"] == 3 and len(result["modelUsage"]) == 2
    assert (project / "new/file").stat().st_mode & 0o100 and not (project / "old").exists()
    loser = re.search(r"Attempt 1 .*cancelled\. See: jumar show (\w+)", done.stderr)[1]
    assert "+lost work" in command("show", loser).stdout
    assert command("undo", "--yes").returncode == 0
    assert tree(project) == before | {"dropping": b""}  # which the check wrote


async def test_one_budget_covers_all_and_failures_leave_no_trace(harness, project):
    before = tree(project)
    wrong = call("Bash", command=f"echo wrong | tee -a value.txt {project}/value.txt")
    report, model = await attempt(harness, itertools.repeat(wrong), 2, max_turns=1)
    assert (report.reason, report.verdict) == ("max_turns", "failed")
    assert report.model_calls == len(model.requests) <= 2  # each may have had one under way
    assert tree(project) == before


@pytest.mark.parametrize(
    ("users", "outcome", "verdict"),
    [("broken\n1\n2\nmine\n", "fixed\n1\n2\nmine\n", "verified"), ("mine\n", "mine\n", "unverified")],
)
async def test_a_change_made_meanwhile_is_not_lost(harness, project, users, outcome, verdict):
    def meanwhile(_):
        write(project, {"value.txt": users})
        return "Fixed."

    report, _ = await attempt(harness, [[FIX, call("Write", file_path="extra", content="x")], meanwhile])
    assert ((project / "value.txt").read_text(), report.verdict) == (outcome, verdict)
    assert (project / "extra").exists() == report.done
    if not report.done:
        with open(re.search(r"Its patch is (.*)\.$", report.text)[1]) as patch:
            assert "+fixed" in patch.read()


@pytest.mark.parametrize(
    ("options", "count", "message"),
    [({}, 2, "judged by a check"), ({"fix": True}, 0, "from 1 to"), ({"fix": True}, 1, "names 2 models")],
)
def test_bad_usage(harness, options, count, message):
    with pytest.raises(UsageError, match=message):
        session_with_attempts(harness.options("a/b,c/d", **options), count)


@pytest.mark.parametrize(
    ("works", "options", "winner"),
    [
        (["touch none-0", "sleep 1; touch covered-2", "sleep 2; touch covered-1"], {}, "covered-1"),
        (["touch proven-0", "sleep 600"], {}, "proven-0"),
        (["touch covered-0", "sleep 600"], {"max_seconds": 8}, "covered-0"),
        (["touch covered-0", "touch none-0"], {"require": "proven"}, None),
    ],
)
async def test_the_best_evidence_wins(harness, project, monkeypatch, works, options, winner):
    async def evidence_by_file_name(judgement, comparison, *_):
        (name,) = [change.path for change in comparison.changes if "-" in change.path]
        level, untested = name.split("-")
        evidence = Evidence(level, "", untested=(CodeFinding("a", 1, 1),) * int(untested))
        return replace(judgement, evidence=evidence)

    def step(request):
        if request.messages[-1].role != "user" or len(request.messages) > 2:
            return "Done."
        return [FIX, call("Bash", command=works.pop(0))]

    monkeypatch.setattr("jumar.verify.evaluator.add_evidence", evidence_by_file_name)
    report, _ = await attempt(harness, itertools.repeat(step), len(works), evidence_seconds=60, **options)
    assert [path.name for path in project.glob("*-?")] == ([winner] if winner else [])
    assert report.reason == ("done" if winner else "unverified")
