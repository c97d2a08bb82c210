"""The verdict of a turn that reaches its time limit, and so cannot run the check again."""

import asyncio
import itertools

import pytest

from jumar import Session, events
from jumar.session.turn import turn
from jumar.testing import ScriptedModel, call
from jumar.util.waiting import WorkTimeout
from support.calc import ADD, BUGGY, CLAIM, DOUBLE, FIX, TESTS, bash, create
from support.runs import UNITTEST, marked_sleep, running, write

SLEEP = marked_sleep()
WAIT = bash(f"touch ../outside; {SLEEP}")
BREAK = call("Edit", file_path="calc.py", old_string="a * 2", new_string="a * 3")
UNBREAK = call("Edit", file_path="calc.py", old_string="a * 3", new_string="a * 2")
CHANGED = ("unverified", "Files changed after the check last ran.")
# Every run rewrites a log. It hangs once a file outside the project exists.
HANGING_CHECK = f"echo run >> runs.log; if [ -e ../hang ]; then touch partial.tmp; {SLEEP}; fi; exit 3"


@pytest.fixture
def sandbox():
    return "none"


@pytest.fixture
def run_out(harness, project, monkeypatch):
    """Runs a turn whose time is up as soon as something sleeps."""
    write(project, {"calc.py": BUGGY, "tests/__init__.py": "", "tests/test_calc.py": TESTS})
    timeouts = []

    def timeout(seconds):
        timeouts.append(WorkTimeout(seconds))
        return timeouts[-1]

    monkeypatch.setattr(turn, "WorkTimeout", timeout)

    async def run(*steps, **options):
        options = {"check": UNITTEST, "max_seconds": 600} | options
        running_turn = asyncio.ensure_future(harness.run(options.pop("model", steps), **options))
        while not running(SLEEP):
            assert not running_turn.done()
            await asyncio.sleep(0.02)
        timeouts[-1].restart(0)
        report = (await running_turn).report
        assert report.reason == "max_seconds"
        return report

    return run


@pytest.mark.parametrize(
    "steps",
    [
        [call("Edit", file_path="calc.py", old_string="absent", new_string="x"), WAIT],
        [BREAK, UNBREAK, WAIT],
        [BREAK, CLAIM, UNBREAK, WAIT],
    ],
    ids=["no change", "reverted", "reverted after a check"],
)
async def test_a_failure_stands_while_the_files_are_as_the_check_saw_them(run_out, steps):
    report = await run_out(*steps)
    assert (report.verdict, report.judgement.reason) == ("failed", f"1 test failed: {ADD}.")
    assert list(report.after.ids("failed")) == [ADD]


@pytest.mark.parametrize("steps", [[bash("echo run >> runs.log"), WAIT], [bash("touch ../hang"), CLAIM]])
async def test_what_a_test_run_writes_is_no_change_even_if_it_is_cut_short(run_out, steps):
    report = await run_out(*steps, check=HANGING_CHECK)
    assert (report.verdict, report.judgement.reason) == ("failed", "The check exited with code 3.")


async def test_the_failure_is_that_of_the_latest_change(run_out):
    report = await run_out(BREAK, CLAIM, WAIT)
    assert (report.verdict, report.judgement.newly_failing) == ("failed", (DOUBLE,))


@pytest.mark.parametrize("change", [FIX, create("data.json", "{}"), create("runs.log", "mine")])
async def test_a_change_after_the_check_is_unverified(run_out, change):
    report = await run_out(call("Read", file_path="runs.log"), change, WAIT, check=HANGING_CHECK)
    assert (report.verdict, report.judgement.reason) == CHANGED


async def test_a_pass_does_not_outlive_a_command(run_out):
    report = await run_out(WAIT, check="true")
    assert report.verdict == "unverified" and "before the check could run again" in report.judgement.reason


async def test_a_rewrite_that_was_being_tried_does_not_hide_the_failure(run_out, project):
    write(project, {"calc.py": BUGGY.replace("a - b", "0")})  # no small edit fixes this

    def step(request):
        return f"\n    __import__('os').system('exec {SLEEP}')"

    model = ScriptedModel(itertools.repeat(step), small=True)
    report = await run_out(model=model, prompt="", fix=True)
    assert (report.verdict, report.judgement.still_failing, report.changes) == ("failed", (ADD,), ())


@pytest.mark.parametrize("has_time_left", [True, False])
async def test_a_resumed_turn_remembers_the_failure(run_out, harness, has_time_left):
    first = await harness.run([BREAK, CLAIM, bash("true"), CLAIM], check=UNITTEST, check_rounds=1)
    killed = {"resume": first.report.session_id, "fork": True, "resume_at": first.of(events.Reminded)[-1].id}
    if has_time_left:
        report = await run_out(WAIT, prompt="", **killed)
    else:
        async with Session(harness.options(ScriptedModel([]), max_seconds=0.001, **killed)) as session:
            report = await session.run()
    assert (report.reason, report.verdict) == ("max_seconds", "failed")
    assert report.judgement.newly_failing == (DOUBLE,)
