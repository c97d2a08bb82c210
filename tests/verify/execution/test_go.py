import os
from pathlib import Path

import pytest

EXPECTED = {
    "bank.TestGood": "passed",
    "bank.TestBad": "failed",
    "bank.TestSkip": "skipped",
    "bank.TestTable": "failed",
    "bank.TestTable/first_case": "failed",
    "bank.TestTable/second_case": "passed",
    "broken": "failed",
    "dies.TestFirst": "passed",
    "dies.TestExit": "failed",
    "panics.TestPanic": "failed",
}


def assert_every_outcome(checkout):
    tests = {name.removeprefix("example.com/shop/"): test for name, test in checkout.tests.items()}
    assert {name: test.status for name, test in tests.items()} == EXPECTED
    assert tests["bank.TestBad"].message == "bank_test.go:15: got 150, want 50"
    assert tests["bank.TestTable/first_case"].message == "bank_test.go:21: wrong row"
    assert tests["bank.TestTable/second_case"].file == "bank/bank_test.go"
    assert tests["dies.TestExit"].message == "did not finish"
    assert tests["panics.TestPanic"].message.startswith("panic: boom")
    assert tests["broken"].load_error
    assert "undefined: missing" in tests["broken"].message


def test_real_go(checkout):
    checkout.needs("go")
    checkout.copy_sample("go")
    # Building the standard library anew takes half a minute.
    cache = os.environ.get("GOCACHE", str(Path.home() / ".cache/go-build"))
    checkout.environ |= {"GOCACHE": cache, "GOFLAGS": "-count=1", "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    checkout.check("cd bank && go test ../...")
    assert_every_outcome(checkout)
    assert checkout.check("go test ./empty && go test -run Nothing ./bank") == {}
    assert checkout.check("go list ./bank && go build ./empty") is None
    assert checkout.output == "example.com/shop/bank\n"


@pytest.mark.parametrize("sample", ["go.txt", "go-json.txt"])
def test_recorded_output(checkout, sample):
    checkout.copy_sample("go")
    checkout.replay(f"output/{sample}")
    assert_every_outcome(checkout)


def test_a_killed_run_keeps_its_ids(checkout):
    checkout.copy_sample("go")
    assert checkout.read(b"=== RUN   TestFirst\n--- PASS: TestFirst (0.00s)\n=== RUN   TestExit\n") == {
        "example.com/shop/dies.TestFirst": "passed",
        "example.com/shop/dies.TestExit": "failed",
    }


def test_no_tests_is_told_from_unnamed_tests(checkout):
    assert checkout.read(b"?   \texample.com/shop\t[no test files]\n") == {}
    assert checkout.read(b"ok  \texample.com/shop\t0.002s\n") is None
    assert checkout.read(b"--- FAIL: TestBad (0.00s)\nFAIL\nFAIL\texample.com/shop\t0.002s\n") is None
