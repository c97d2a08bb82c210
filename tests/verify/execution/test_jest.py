import pytest

EXPECTED = {
    "broken.test.js": "failed",
    "calc.test.js > calc > adds": "passed",
    "calc.test.js > calc > subtracts": "failed",
    "calc.test.js > calc > adds #2": "passed",
    "calc.test.js > calc > skips": "skipped",
    "calc.test.js > calc > is to do": "skipped",
}


@pytest.mark.parametrize(
    "command", ["jest -i --watchAll", "NODE_OPTIONS=--no-warnings jest -w 2 --reporters summary"]
)
def test_every_outcome(checkout, command):
    checkout.needs("jest")
    checkout.copy_sample("jest")
    checkout.write({"empty.test.js": ""})
    assert checkout.check(command) == EXPECTED
    bad, broken = checkout.tests["calc.test.js > calc > subtracts"], checkout.tests["broken.test.js"]
    assert "Expected: 50\nReceived: 150" in bad.message
    assert (bad.file, broken.load_error, checkout.exit_code) == ("calc.test.js", True, 1)
    assert "Cannot find module './missing'" in broken.message


def test_a_run_that_dies_names_the_running_test(checkout):
    checkout.needs("jest")
    source = "test('1', () => {}); test('2', () => process.exit(0)); test('3', () => {});"
    checkout.write({"package.json": "{}", "a.test.js": source})
    assert checkout.check("jest") == {"a.test.js > 1": "passed", "a.test.js > 2": "failed"}
    assert checkout.tests["a.test.js > 2"].message == "did not finish"


def test_no_tests_is_an_empty_report(checkout):
    checkout.needs("jest")
    checkout.write({"package.json": "{}"})
    assert checkout.check("jest --passWithNoTests") == {}
    assert checkout.exit_code == 0


def test_recorded_output(checkout):
    assert checkout.replay("output/jest-verbose.txt") == EXPECTED
