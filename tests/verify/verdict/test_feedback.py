"""The model is sent the failures, and not the log."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jumar.core.types.checks import CheckRun, Judgement, TestReport, TestResult
from jumar.util.large_output import OutputStore
from jumar.util.patterns import PathPatterns
from jumar.verify.verdict.facts import Facts
from jumar.verify.verdict.feedback import MAX_CHARS, MAX_CHARS_FOR_ONE, describe_failures
from jumar.verify.verdict.output_summary import read_totals

LOG = "".join(f"ok {number} - a test that passes\n" for number in range(1000))


def describe(directory, tests, output=LOG, command="npm test"):
    run = CheckRun(1, output, 1, TestReport("any", tuple(tests)) if tests else None)
    judgement = Judgement("failed", "The check exited with code 1.", still_failing=tuple(run.ids("failed")))
    return describe_failures(Facts(command, PathPatterns(), run, run), judgement, OutputStore(directory))


def test_one_failure_comes_with_its_error_and_both_ends_of_its_trace(tmp_path):
    trace = "\n".join(
        ["at first (a.js:1)", *(f"at frame{n} (b.js:{n})" for n in range(200)), "at last (c.js:3)"]
    )
    text = describe(tmp_path, [TestResult("adds", "failed", message="Differs:\n- 3\n+ -1", trace=trace)])
    assert "- adds: Differs:\n- 3\n+ -1\nat first (a.js:1)" in text and "at last (c.js:3)" in text
    assert len(text) <= MAX_CHARS_FOR_ONE and "passes" not in text


@pytest.mark.parametrize("tests", [[], [TestResult("adds", "failed")]])
def test_with_no_message_the_logs_errors_are_picked_out_and_the_log_is_saved(tmp_path, tests):
    output = f"{LOG}not ok 1001 - adds\n  expected: 3\n  actual: -1\n{LOG}make: *** [test] Error 1"
    text = describe(tmp_path, tests, output)
    assert "not ok 1001 - adds\n  expected: 3" in text and "[test] Error 1" in text
    (saved,) = tmp_path.iterdir()
    assert len(text) <= MAX_CHARS_FOR_ONE and str(saved) in text and saved.read_text() == output


TEXTS = st.builds(
    lambda piece, times: piece * times, st.sampled_from(["x", "a b\n", "error é\n\n"]), st.integers(0, 1000)
)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(name=TEXTS, message=TEXTS, trace=TEXTS, command=TEXTS, count=st.sampled_from([1, 1, 3, 40]))
def test_the_message_stays_short(tmp_path_factory, name, message, trace, command, count):
    tests = [TestResult(f"{n}{name}", "failed", message=f"{n}{message}", trace=trace) for n in range(count)]
    text = describe(tmp_path_factory.getbasetemp(), tests, command=command)
    assert len(text) <= (MAX_CHARS_FOR_ONE if count == 1 else MAX_CHARS)


@pytest.mark.parametrize(
    ("line", "failed"),
    [
        ("Tests failed: 5", 5),
        ("Tests run: 12, Failures: 2, Errors: 0", 2),
        ("=== 12 tests, 1 failure ===", 1),
        ("3 of 12 tests failed", 3),
        ("Passed: 7 Failed: 0", 0),
        ("13 Tests 0 Failures 0 Ignored", 0),
        ("100% tests passed, 0 tests failed out of 19", 0),
        ("ok 4 - retries after 3 failures", 0),
        ("login failed: 401", 0),
    ],
)
def test_a_runners_own_count_of_failures_is_read(line, failed):
    totals = read_totals(f"running\n{line}\n")
    assert (totals.failed if totals else 0) == failed


def test_a_trace_loses_its_copy_of_the_message_and_no_other_line(tmp_path):
    failure = TestResult("a", "failed", message="Expected:\n<ul>", trace="Expected:\n<ul>\nActual:\n<ul>")
    assert "- a: Expected:\n<ul>\nActual:\n<ul>\n" in describe(tmp_path, [failure])


@pytest.mark.parametrize(
    ("output", "ran"),
    [
        ("345 specs, 8 failures", 345),
        ("  Total:     137\n  Passed:    134", 137),
        ("Tests run: 12, Failures: 2, Errors: 0", 12),
        ("Total: 3 apples", None),
    ],
)
def test_a_runners_own_count_of_tests_is_read(output, ran):
    totals = read_totals(output)
    assert (totals and totals.ran) == ran


def test_a_linters_errors_come_with_the_name_of_their_file(tmp_path):
    assert "index.test-d.ts\n  ✖ 4:19" in describe(tmp_path, [], f"{LOG}index.test-d.ts\n  ✖ 4:19 No\n{LOG}")
