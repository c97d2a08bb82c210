"""What is concluded from a check's text, its totals and the diff, with nothing run."""

import pytest

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems.shell_parser import hides_failure
from jumar.verify.execution.reuse import upgrade_stored_run
from jumar.verify.verdict.facts import Facts
from jumar.verify.verdict.judge import judge


@pytest.mark.parametrize(
    ("check", "part"),
    [
        ("false; echo done", "; echo done"),
        ("false &", "&"),
        ("{ false; } || true", "|| true"),
        ("set -e; false; echo done", None),
        ("false && echo done", None),
        ("test -e calc.py || { echo 'a; b'; exit 1; }", None),
    ],
)
def test_what_could_hide_a_failure_is_named(check, part):
    assert hides_failure(check, tests_were_read=False) == part


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("  2 passing (3ms)\n  1 failing\n", "  3 passing (2ms)\n", "verified"),
        ("  2 passing (3ms)\n  1 failing\n", "  1 passing (2ms)\n", "unverified"),
        ("  2 passing (3ms)\n  1 failing\n", "  2 passing (2ms)\n  1 failing\n", "unverified"),
        ("# tests 3\n# pass  2\n# fail  1\n", "", "unverified"),
        ("      Tests  1 failed | 2 passed (3)\n", "      Tests  2 passed | 1 skipped (3)\n", "unverified"),
        ("test result: FAILED. 1 passed; 1 failed;\n", "test result: ok. 2 passed; 0 failed;\n", "verified"),
        ("1 failed, 2 passed in 0.1s\n", "3 passed, 1 xfailed in 0.1s\n", "verified"),
    ],
)
def test_with_no_per_test_results_the_runners_totals_must_hold(before, after, verdict):
    facts = Facts("npm test", PathPatterns(), CheckRun(1, before, 1), CheckRun(0, after, 1))
    assert judge(facts).verdict == verdict


def test_totals_are_not_compared_when_the_output_was_truncated():
    def verdict(run):
        return judge(Facts("npm test", PathPatterns(), CheckRun(1, "  3 failing\n", 1), run)).verdict

    assert verdict(CheckRun(0, "a\nb", 1)) == "unverified"
    assert verdict(CheckRun(0, "a\nb", 1, truncated=True)) == "verified"
    from_an_old_journal = CheckRun(0, "a\n[9,000 bytes left out. It is all in a file.]\nb", 1)
    assert verdict(upgrade_stored_run(from_an_old_journal)) == "verified"


def test_an_old_journals_unfinished_tests_get_their_flag():
    tests = (TestResult("a", "failed", message="did not finish"), TestResult("b", "failed", message="1 != 2"))
    run = upgrade_stored_run(CheckRun(1, "", 1, TestReport("pytest", tests)))
    assert [test.unfinished for test in run.tests] == [True, False] and not run.truncated
