"""A check that cannot run stops the turn with the fix, and a bug in the code does not."""

import socket

import pytest

from jumar import events
from jumar.config.check_choices import selects_single_tests
from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.verify.ecosystems import open_project
from jumar.verify.setup_problems import find_setup_problem
from support.calc import BUGGY, CLAIM, FIX, TESTS, create
from support.model_server import ModelServer
from support.runs import UNITTEST, needs, needs_bubblewrap, write

NEEDS_A_DATABASE = TESTS + "\n    def setUp(self):\n        raise RuntimeError('Start the database first')\n"


@pytest.mark.parametrize("fix", [True, False])
async def test_a_missing_runner_stops_before_the_first_model_call(attempt, fix):
    run = await attempt(FIX, check="no-such-runner -q", fix=fix)
    assert (run.report.exit_code, run.model.requests) == (1, [])
    assert "Install no-such-runner" in run.report.text


@needs("tox")
@needs_bubblewrap
async def test_so_does_a_refused_download(attempt, project, environ):
    environ["PIP_INDEX_URL"], environ["PIP_RETRIES"] = "https://index.invalid/simple", "0"
    write(project, {"tox.ini": "[testenv]\nskip_install = true\ndeps = pytest\ncommands = pytest\n"})
    run = await attempt(FIX, check="tox -e py", fix=True, approver=None)
    assert (run.report.reason, run.model.requests) == ("harness_error", [])
    assert "download" in run.report.text and "-m pytest" in run.report.text


@needs("curl")
@needs_bubblewrap
async def test_the_refused_host_is_named(attempt):
    with socket.create_server(("127.0.0.3", 0)) as server:
        check = f"echo Downloading; curl -sf -m 5 --noproxy '' http://127.0.0.3:{server.getsockname()[1]}/"
        run = await attempt(FIX, check=check, fix=True, approver=None)
    assert "WebFetch(domain:127.0.0.3)" in run.report.text and run.model.requests == []


async def test_outside_fix_nothing_is_written_and_a_resume_takes_a_new_baseline(attempt, harness, project):
    write(project, {"tests/test_calc.py": NEEDS_A_DATABASE})
    first = await attempt(FIX, check=f"sleep 1; {UNITTEST}")  # so that the model is asked meanwhile
    assert "All 2 tests fail with the same error: RuntimeError: Start the database" in first.report.text
    assert (project / "calc.py").read_text() == BUGGY
    write(project, {"tests/test_calc.py": TESTS})
    second = await harness.run([CLAIM], "", resume=first.id)
    assert second.report.verdict == "verified" and len(second.report.before.ids("failed")) == 1


async def test_the_task_may_be_to_write_what_the_check_runs(attempt):
    run = await attempt(create("hello.sh", "exit 0"), check="sh ./hello.sh")
    assert [ran.run.exit_code == 0 for ran in run.of(events.CheckRan)] == [False, True]


def same_failures(message, trace=""):
    tests = tuple(TestResult(name, "failed", message=message, trace=trace) for name in "abc")
    return CheckRun(1, "", 1, TestReport("any", tests))


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (same_failures("Error: connect ECONNREFUSED 127.0.0.1:5432"), "All 3 tests"),
        (same_failures("RuntimeError: no database", 'File "tests/test_calc.py", line 3'), "All 3 tests"),
        (same_failures("RuntimeError: oops", 'File "calc.py", line 3'), ""),
        (same_failures("AttributeError: module 'calc' has no attribute 'times'"), ""),
        (same_failures("FileNotFoundError: [Errno 2] No such file or directory: 'rate.json'"), ""),
        (same_failures("ConnectionRefusedError: Connection refused", 'File "calc.py", line 3'), ""),
        (
            same_failures("ConnectionError: localhost:6379. Connection refused.", 'File "calc.py"'),
            "All 3 tests",
        ),
        (same_failures("KeyError: 'DATABASE_URL'", 'File "tests/conftest.py", line 3'), "All 3 tests"),
        (same_failures("KeyError: 'MAX_SIZE'", 'File "calc.py", line 3'), ""),
        (same_failures("AssertionError: the name is not set"), ""),
        (CheckRun(2, "/bin/sh: 1: valgrind: not found\nmake: *** [test] Error 127", 1), "Install valgrind"),
        (CheckRun(2, "make: ./t: No such file or directory\nmake: *** [test] Error 127", 1), ""),
        (CheckRun(1, "Could not fetch the data", 1), "WebFetch(domain:example.com)"),
        (CheckRun(1, "FAIL: 1 + 2 is not -1", 1), ""),
    ],
)
async def test_what_is_a_setup_problem(attempt, workspace, run, expected):
    problem = find_setup_problem("make test", run, open_project(workspace), ["example.com"], fixing=True)
    assert expected in problem and bool(problem) == bool(expected)


async def test_a_failed_download_is_a_setup_problem_only_if_the_sandbox_refused_a_host(attempt, workspace):
    run = CheckRun(1, "Could not fetch the data", 1)
    assert find_setup_problem("make test", run, open_project(workspace), fixing=True) == ""


@pytest.mark.parametrize(
    ("command", "is_for_one_task"),
    [
        ("pytest -kadd", True),
        ("node --test test/ok.js", True),
        ("pytest tests/unit", False),
        ("python tests/runtests.py", False),
    ],
)
def test_a_command_that_picks_tests_is_no_correction(command, is_for_one_task):
    assert selects_single_tests(command) == is_for_one_task


def test_the_command_is_shown_with_its_source_and_a_correction_is_remembered(attempt, harness, project):
    write(project, {"calc.py": BUGGY.replace("-", "+"), "Makefile": f"test:\n\t{UNITTEST}\n"})
    own = f"{UNITTEST} -v"
    with ModelServer([]) as server:

        def fix(*flags):
            return harness.command("fix", *flags, env=server.env("anthropic")).stderr

        assert "is remembered" in fix("--check", own)
        assert "remembered" not in fix("--check", f"{UNITTEST} -k add")
        assert f"check {own} (from your earlier choice" in fix()
        assert "check make test (from Makefile" in fix("--check", "auto")
