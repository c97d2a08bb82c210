"""The output is all there is when the check shuts the probes out."""

import pytest

PYTHON_TESTS = """
    import unittest
    class A(unittest.TestCase):
        def test_good(self):
            "Has a docstring."
        def test_bad(self): self.assertEqual(150, 50)
        @unittest.skip("later")
        def test_skip(self): pass
"""


@pytest.mark.parametrize(
    ("runner", "prefix"), [("pytest", "test_a.py::A::"), ("unittest discover", "test_a.A.")]
)
def test_python(checkout, runner, prefix):
    checkout.write({"test_a.py": PYTHON_TESTS})
    assert checkout.check(f"python -I -m {runner} -v", FORCE_COLOR="1", COLUMNS="200") == {
        f"{prefix}test_good": "passed",
        f"{prefix}test_bad": "failed",
        f"{prefix}test_skip": "skipped",
    }
    assert checkout.tests[f"{prefix}test_bad"].message == "AssertionError: 150 != 50"
    assert checkout.check(f"python -I -m {runner} -q") is None, "only the failures are named"
    assert checkout.check(f"python -I -m {runner} -k nothing") == {}


def test_node(checkout):
    source = """
        const { describe, it } = require('node:test');
        describe('s', () => { it('a # 1', () => {}); it('b', () => { throw Error('bad'); }); it.skip('c'); });
    """
    checkout.write({"a.test.js": source, "empty.test.js": "", "broken.test.js": "("})
    assert checkout.check("env -u NODE_OPTIONS node --test --test-reporter=tap") == {
        "s > a # 1": "passed",
        "s > b": "failed",
        "s > c": "skipped",
        "broken.test.js": "failed",
    }
    assert checkout.tests["s > b"].message == "bad"


def test_text_that_a_probed_test_prints_is_not_a_result(checkout):
    lines = "=== RUN   TestX\nok  \tx\t0.1s\nrunning 1 test\ntest x ... ok\ntest result: ok.\n"
    checkout.write({"test_a.py": f"def test_it(): print({lines!r})"})
    assert checkout.check("pytest -s") == {"test_a.py::test_it": "passed"}
