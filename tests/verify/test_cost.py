"""The suite runs no more often than it must, and nobody waits for it without need."""

import asyncio
import itertools
import os
import subprocess
import venv
from pathlib import Path

import pytest

from jumar import Session, events
from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.testing import ScriptedModel, call
from jumar.verify.verdict.flaky import MAX_RERUN_TESTS, find_flaky
from support.calc import ADD, BUGGY, CLAIM, FIX, bash, create, full_runs
from support.runs import UNITTEST, marked_sleep, needs, running, write


def phases(run):
    return [(ran.phase, ran.reused) for ran in run.of(events.CheckRan)]


async def test_fix_runs_the_suite_twice_and_then_only_the_test_that_changed(attempt):
    run = await attempt(FIX, prompt="", fix=True)
    assert run.report.verdict == "verified" and full_runs(run) == ["baseline", "final"]
    assert [ran.run.ids("passed") for ran in run.of(events.CheckRan) if ran.phase == "rerun"] == [[ADD]]


async def test_an_unchanged_tree_is_not_run_again_nor_sent_back_twice(attempt):
    there_and_back = bash("cp calc.py $TMPDIR; echo >> calc.py; cp $TMPDIR/calc.py .")
    run = await attempt(CLAIM, there_and_back, check_rounds=4)
    assert (run.report.reason, len(run.model.requests), full_runs(run)) == ("check_failed", 3, ["baseline"])
    assert run.report.after == run.report.before


async def test_a_turns_last_run_is_the_next_ones_baseline_also_after_a_resume(attempt, harness, project):
    first = await attempt(FIX)
    second = await harness.run([create("notes", ""), CLAIM], resume=first.id)
    assert phases(second) == [("baseline", True), ("final", False)]
    assert second.report.verdict == "verified" and len(second.report.before.tests) == 2
    write(project, {"calc.py": BUGGY})
    third = await harness.run([CLAIM], resume=first.id)
    assert third.report.verdict == "failed" and full_runs(third) == ["baseline"]


async def test_a_change_to_an_installed_package_is_a_change(attempt, project):
    venv.create(project / ".venv", symlinks=True)
    packages = next(project.glob(".venv/lib/*/site-packages"))
    write(packages, {"dependency/__init__.py": BUGGY})
    os.utime(packages / "dependency/__init__.py", (1, 1))  # Python misses an edit in the same second
    write(project, {"calc.py": "from dependency import *"})
    patch = bash("sed -i s/-/+/ .venv/lib/*/site-packages/dependency/__init__.py")
    run = await attempt(patch, check=".venv/bin/python -m unittest")
    assert full_runs(run) == ["baseline", "final"] and run.report.judgement.fixed == (ADD,)


async def test_the_model_reads_while_the_baseline_runs_and_its_first_write_waits(attempt, project):
    def after_reading(_):
        (project / "go").touch()
        return FIX

    check = f"until [ -e go ]; do sleep 0.02; done; sleep 0.2; {UNITTEST}"
    run = await attempt(call("Read", file_path="calc.py"), bash("ls | head"), after_reading, check=check)
    order = [type(event) for event in run.events if isinstance(event, events.CheckRan | events.ToolFinished)]
    assert order[:4] == [events.ToolFinished, events.ToolFinished, events.CheckRan, events.ToolFinished]
    assert run.report.judgement.fixed == (ADD,)


async def test_in_a_conversation_a_question_waits_for_nothing_and_gets_no_verdict(attempt):
    sleep = marked_sleep()
    run = await attempt(call("Read", file_path="calc.py"), check=sleep, conversational=True)
    assert (run.report.reason, run.report.verdict, run.report.before) == ("done", "unverified", None)
    assert "Nothing changed" in run.report.judgement.reason and not running(sleep)


async def test_an_interrupt_ends_a_baseline_in_the_background(harness):
    sleep = marked_sleep()
    async with Session(harness.options(ScriptedModel([create("new", "")]), check=sleep)) as session:
        turn = asyncio.ensure_future(session.run("Do it."))
        while not running(sleep):
            assert not turn.done()
            await asyncio.sleep(0.02)
        session.interrupt()
        assert (await turn).reason == "interrupted" and not running(sleep)
    assert not (harness.project / "new").exists()


@pytest.mark.parametrize(
    ("again", "flaky"),
    [
        (["passed"], False),
        (["failed", "passed"], True),
        (["failed", "failed", "failed"], True),
        (["failed", "failed", "passed"], False),
    ],
    ids=["steady", "by turns", "passed once", "needs the test before it"],
)
async def test_a_test_is_flaky_only_if_its_neighbours_do_not_explain_it(again, flaky):
    tests = (TestResult("first", "passed", "f"), TestResult("fixed", "passed", "f"))
    asked = []

    async def rerun(wanted):
        asked.append([test.id for test in wanted])
        return CheckRun(0, "", 1, TestReport("any", (TestResult("fixed", again[len(asked) - 1]),)))

    found = await find_flaky(CheckRun(0, "", 1, TestReport("any", tests)), tests[1:], rerun)
    assert bool(found) == flaky and asked == [["fixed"], ["fixed"], ["first", "fixed"]][: len(again)]


async def test_of_many_fixed_tests_only_a_sample_runs_again():
    tests = tuple(TestResult(str(number), "passed") for number in range(500))
    asked = []

    async def rerun(wanted):
        asked.append(wanted)

    assert await find_flaky(CheckRun(0, "", 1, TestReport("any", tests)), tests, rerun) == []
    assert len(list(itertools.chain(*asked))) == MAX_RERUN_TESTS


@needs("poetry")
async def test_poetrys_environment_runs_the_tests_and_the_rerun(attempt, project, environ):
    pyproject = '[project]\nname = "calc"\nversion = "1"\n[tool.poetry]\npackage-mode = false\n'
    write(project, {"pyproject.toml": pyproject, "calc.py": f"import only_here\n{BUGGY}"})
    environ["POETRY_VIRTUALENVS_OPTIONS_NO_PIP"] = "true"
    subprocess.run(["poetry", "run", "true"], cwd=project, env=environ, check=True, capture_output=True)
    (packages,) = Path(environ["HOME"]).glob(".cache/pypoetry/virtualenvs/*/lib/*/site-packages")
    write(packages, {"only_here.py": ""})
    run = await attempt(FIX, prompt="", fix=True, check=None)
    assert run.of(events.SessionStarted)[0].check == "poetry run python -m unittest"
    assert run.report.verdict == "verified"
    assert run.of(events.CheckRan)[-1].run.ids("passed") == [ADD]
