"""Work is judged against the baseline: what it fixed, what it broke, and what failed before."""

import asyncio
import json
import uuid

import pytest
from msgspec.structs import replace

from jumar import Agent, Crew, Options, Task, events
from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.testing import ScriptedModel
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.verify.goal import CheckGoal
from jumar.verify.verdict.facts import Facts
from jumar.verify.verdict.judge import judge
from support.calc import ADD, CLAIM, DOUBLE, FIX, bash, create, full_runs
from support.model_server import ModelServer
from support.runs import PYTEST, UNITTEST, eventually, needs, write

OTHER = "tests.test_other.Other.test_unrelated"
UNRELATED = (
    "import unittest\nclass Other(unittest.TestCase):\n    def test_unrelated(self): self.fail('old')\n"
)


@pytest.fixture
def red(attempt, project):
    write(project, {"tests/test_other.py": UNRELATED})
    return attempt


async def test_a_fix_beside_an_unrelated_failure_is_named_and_sent_back_once(red):
    run = await red(FIX, CLAIM, check_rounds=4)
    judgement = run.report.judgement
    assert (run.report.exit_code, judgement.verdict) == (1, "failed")
    assert (judgement.fixed, judgement.still_failing) == ((ADD,), (OTHER,))
    assert "1 fixed, 0 broken, 1 failed before" in judgement.reason
    assert "--allow-known-failures" in judgement.reason
    assert len(run.model.requests) == 3 and full_runs(run) == ["baseline", "final"]
    (note,) = (event.text for event in run.of(events.Reminded) if event.kind == "baseline")
    assert ADD in note and OTHER in note
    assert any(note in message.text for message in run.model.requests[1].messages)


async def test_known_failures_may_stay_but_nothing_may_break(red):
    run = await red(
        [FIX, bash("sed -i 's/a \\* 2/a * 3/' calc.py")],
        CLAIM,
        bash("sed -i s/3/2/ calc.py"),
        allow_known_failures=True,
        check_rounds=1,
    )
    (feedback,) = (event.text for event in run.of(events.Reminded) if event.kind == "check")
    assert f"Not failing before your changes:\n- {DOUBLE}" in feedback
    assert f"Not your job, since they failed before and may stay so: {OTHER}" in feedback
    assert (run.report.exit_code, run.report.verdict) == (0, "verified")
    assert "1 fixed, 0 broken, 1 failed before" in run.report.judgement.reason


async def test_fix_with_a_target_tells_the_model_its_job(red):
    run = await red(FIX, prompt="", fix=True, target=["test_add"])
    first = run.model.requests[0].messages[0].text
    assert f"- {ADD}" in first and f"- {OTHER}" not in first
    assert run.report.verdict == "verified" and len(run.report.after.tests) == 3


def test_a_target_that_matches_nothing_is_a_usage_error(red, harness):
    with ModelServer([]) as server:
        done = harness.command(
            "fix", "--check", UNITTEST, "--target", "test_ad_", env=server.env("anthropic")
        )
    assert done.returncode == 2 and "matches no test" in done.stderr and ADD in done.stderr


async def test_a_target_needs_a_check(attempt):
    with pytest.raises(UsageError, match="needs a check"):
        await attempt(check=None, target=["add"])


@pytest.mark.parametrize(("trusts", "verdict"), [(False, "failed"), (True, "verified")])
async def test_a_projects_settings_loosen_the_verdict_only_once_trusted(red, project, trusts, verdict):
    write(project, {".jumar/settings.json": json.dumps({"allowKnownFailures": True})})
    run = await red(FIX, approver=None, trust=trusts, permission_mode="bypassPermissions")
    assert run.report.verdict == verdict


def test_a_task_takes_the_same_choices(red, harness, project, environ):
    agent = Agent(role="Engineer", goal="Fix it", tools=["Edit"], llm=ScriptedModel([FIX, CLAIM]))
    task = Task("Fix {what}.", agent=agent, auto_check=True, target=["test_{what}"])
    options = Options(environ=environ, permission_mode="bypassPermissions")
    result = Crew(agents=[agent], tasks=[task], workspace=project, options=options).kickoff({"what": "add"})
    assert result.tasks_output[0].report.judgement.still_failing == (OTHER,)
    assert result.tasks_output[0].report.verdict == "verified"


async def test_the_choices_outlast_a_resume(red, harness):
    first = await red(create("notes", ""), target=["test_add"], max_turns=1)
    second = await harness.run([FIX, CLAIM], "", resume=first.id, max_turns=9)
    assert (first.report.verdict, second.report.verdict) == ("failed", "verified")


BREAK = bash("sed -i 's/a \\* 2/a * 3/' calc.py")


@pytest.mark.parametrize("is_interrupted", [False, True])
async def test_what_an_earlier_turn_broke_is_no_known_failure(red, harness, project, is_interrupted):
    session = str(uuid.uuid4())
    last = bash("touch waiting; sleep 60") if is_interrupted else CLAIM
    first = asyncio.create_task(red([FIX, BREAK], last, allow_known_failures=True, session_id=session))
    if is_interrupted:
        await asyncio.to_thread(eventually, (project / "waiting").exists)
        first.cancel()
    await asyncio.wait([first])
    second = await harness.run([CLAIM], "Go on.", resume=session)
    assert second.report.verdict == "failed"
    assert f"An earlier turn of this session broke {DOUBLE}." in second.report.judgement.reason
    third = await harness.run([bash("sed -i s/3/2/ calc.py"), CLAIM], "Go on.", resume=session)
    assert (third.report.verdict, third.report.judgement.still_failing) == ("verified", (OTHER,))


async def test_what_the_user_breaks_between_turns_is_one(red, harness, project):
    first = await red(FIX, allow_known_failures=True)
    write(project, {"calc.py": (project / "calc.py").read_text().replace("* 2", "* 3")})
    second = await harness.run([create("notes", ""), CLAIM], "Go on.", resume=first.id)
    assert (second.report.verdict, second.report.judgement.still_failing) == ("verified", (DOUBLE, OTHER))


async def test_a_finished_turn_is_judged_again_under_new_choices(red, harness):
    first = await red(FIX, prompt="", fix=True)
    assert "give --allow-known-failures" in first.report.judgement.reason
    accepted = await harness.run([], "", resume=first.id, allow_known_failures=True)
    assert (accepted.report.verdict, accepted.report.judgement.fixed) == ("verified", (ADD,))
    targeted = await harness.run([], "", resume=first.id, target=["unrelated"])
    assert targeted.report.verdict == "failed"
    with pytest.raises(UsageError, match="matches no test"):
        await harness.run([], "", resume=first.id, target=["nothing"])


async def test_a_finished_turn_is_not_reported_as_passing_another_check(attempt, harness):
    first = await attempt(FIX)
    assert (await harness.run([], "", resume=first.id, check=UNITTEST)).report.verdict == "verified"
    with pytest.raises(UsageError, match="had another check"):
        await harness.run([], "", resume=first.id, check="false")
    assert (await harness.run([CLAIM], "", resume=first.id, check="false", fix=True)).report.exit_code == 1


async def test_the_flag_that_forbids_known_failures_wins_over_a_target_in_the_settings(red):
    run = await red(FIX, settings=['{"target": ["test_add"]}'], allow_known_failures=False)
    assert run.report.verdict == "failed"


async def test_a_target_follows_its_renamed_test(red):
    rename = bash("sed -i s/add/plus/ calc.py tests/test_calc.py")
    run = await red([FIX, rename], target=["test_add"])
    assert run.report.verdict == "verified"


async def test_a_file_that_does_not_import_may_be_a_known_failure(attempt, project):
    write(project, {"tests/test_optional.py": "import no_such_module"})
    run = await attempt(FIX, prompt="", fix=True, check=PYTEST, target=["test_add"])
    assert (run.report.verdict, run.report.judgement.still_failing) == (
        "verified",
        ("tests/test_optional.py",),
    )


@needs("npm")
async def test_a_known_failure_does_not_hide_a_workspace_with_no_results(attempt, project):
    def package(name, script):
        return json.dumps({"name": name, "version": "1.0.0", "scripts": {"test": script}})

    files = {"a/package.json": package("a", "node --test"), "b/package.json": package("b", "test ! -e bug")}
    files["a/a.test.js"] = "const t = require('node:test'); t('good', () => {}); t('old', () => { throw 1 })"
    write(project, files | {"package.json": '{"workspaces": ["a", "b"]}'})
    run = await attempt(create("b/bug", ""), check="npm test --workspaces", allow_known_failures=True)
    assert run.report.verdict == "failed" and "did not fail before: b." in run.report.judgement.reason


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        ("make: *** [Makefile:9: unit] Error 1", "verified"),
        ("make: *** [Makefile:3: unit] Error 1\nmake[1]: *** [Makefile:7: e2e] Error 1", "failed"),
        ("packages/b test: Failed", "failed"),
        ("[b]: Process exited (exit code 1), completed in 0s 31ms", "failed"),
    ],
)
def test_nor_another_task(output, verdict):
    before = replace(BEFORE, output="make: *** [Makefile:3: unit] Error 1")
    facts = Facts("run", PathPatterns(), before, replace(BEFORE, output=output), goal=KNOWN)
    assert judge(facts).verdict == verdict


@pytest.mark.parametrize(
    ("tests", "verdict"),
    [
        ("@pytest.mark.parametrize('n', [SUM])\ndef test_sum(n): assert n == 3", "verified"),
        ("def check(): assert SUM == 3\nglobals()[f'test_{abs(SUM)}'] = check", "verified"),
        ("if SUM < 0:\n def test_old(): assert False\nelse:\n def test_new(): pass", "failed"),
    ],
)
async def test_a_test_may_be_named_after_a_value_that_the_fix_changes(attempt, project, tests, verdict):
    write(project, {"tests/test_calc.py": f"import calc, pytest\nSUM = calc.add(1, 2)\n{tests}"})
    run = await attempt(FIX, prompt="", fix=True, check=PYTEST, allow_known_failures=True)
    assert run.report.verdict == verdict


def results(code, partial=False, **statuses):
    words = {"p": "passed", "f": "failed", "s": "skipped", "load": "failed"}
    tests = tuple(TestResult(name, words[s], load_error=s == "load") for name, s in statuses.items())
    return CheckRun(code, "", 1, TestReport("any", tests, partial))


KNOWN, BEFORE = CheckGoal(allow_known_failures=True), results(1, a="f", b="f", c="p")


@pytest.mark.parametrize(
    ("goal", "before", "after", "verdict"),
    [
        (KNOWN, BEFORE, results(1, a="f", b="f", c="p"), "verified"),
        (KNOWN, BEFORE, results(1, a="p", b="f", c="p", new="f"), "failed"),
        (KNOWN, BEFORE, results(1, a="p", b="f"), "unverified"),
        (KNOWN, BEFORE, results(139, a="p", b="f", c="p"), "failed"),
        (KNOWN, BEFORE, results(2, a="p", b="p", c="p"), "failed"),
        (KNOWN, BEFORE, results(1, partial=True, a="p", b="f", c="p"), "unverified"),
        (KNOWN, results(1, a="f"), results(1, a="f"), "failed"),
        (KNOWN, CheckRun(1, "", 1), CheckRun(1, "", 1), "failed"),
        (CheckGoal(True, must_fix=True), BEFORE, results(1, a="f", b="f", c="p"), "failed"),
        (CheckGoal(True, must_fix=True), results(1, x="load", b="f"), results(1, a="p", b="f"), "verified"),
        (CheckGoal(targets=("a",)), BEFORE, results(1, a="f", b="p", c="p"), "failed"),
        (CheckGoal(targets=("a",)), BEFORE, results(1, a="s", b="f", c="p"), "failed"),
        (CheckGoal(targets=("a", "b")), BEFORE, results(1, a="p", b="f", c="p"), "failed"),
        (CheckGoal(targets=("a",)), results(1, x="load", c="p"), results(1, x="load", c="p"), "failed"),
        (CheckGoal(targets=("a",)), results(1, x="load", c="p"), results(0, a="p", c="p"), "verified"),
    ],
)
def test_what_a_known_failure_does_and_does_not_excuse(goal, before, after, verdict):
    assert judge(Facts("run", PathPatterns(), before, after, goal=goal)).verdict == verdict
