import pytest

SUITE = """
    import unittest
    class Bank(unittest.TestCase):
        def test_good(self): print("test_made_up (x.Y.test_made_up) ... ok")
        def test_bad(self): self.assertEqual(150, 50)
        @unittest.skip("later")
        def test_skip(self): pass
        @unittest.expectedFailure
        def test_expected(self): self.fail()
        @unittest.expectedFailure
        def test_unexpected(self): pass
        def test_sub(self):
            for n in (1, 0, 1):
                with self.subTest(n=n): self.assertTrue(n)
    class BadStart(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError("no database")
        def test_1(self): pass
        def test_2(self): pass
    class BadEnd(unittest.TestCase):
        @classmethod
        def tearDownClass(cls): raise OSError("still open")
        def test_1(self): pass
    if __name__ == "__main__": unittest.main()
"""


@pytest.mark.parametrize("command", ["python -W error -m unittest -b", "python test_a.py 2>/dev/null"])
def test_every_outcome(checkout, command):
    checkout.write({"test_a.py": SUITE})
    failed = ["Bank.test_bad", "Bank.test_unexpected", "Bank.test_sub", "BadEnd.test_1"]
    assert checkout.check(command) == {
        "test_a.Bank.test_good": "passed",
        "test_a.Bank.test_skip": "skipped",
        "test_a.Bank.test_expected": "skipped",
        **{f"test_a.{name}": "failed" for name in [*failed, "BadStart.test_1", "BadStart.test_2"]},
    }
    bad = checkout.tests["test_a.Bank.test_bad"]
    assert (bad.file, bad.message) == ("test_a.py", "AssertionError: 150 != 50")
    assert 'test_a.py", line 4, in test_bad' in bad.trace
    assert "case.py" not in bad.trace
    assert checkout.tests["test_a.BadStart.test_2"].message == "OSError: no database"
    assert (checkout.report.runner, checkout.exit_code, checkout.written) == ("unittest", 1, [])


@pytest.mark.parametrize("arguments", ["discover -s tests -t .", "tests.test_a"])
def test_a_module_that_fails_to_import(checkout, arguments):
    checkout.write({"tests/__init__.py": "", "tests/test_a.py": "import broken", "broken.py": "def f(:"})
    assert checkout.check(f"python -m unittest {arguments}") == {"tests.test_a": "failed"}
    result = checkout.tests["tests.test_a"]
    assert (result.load_error, result.file) == (True, "tests/test_a.py")
    assert "SyntaxError" in result.message


@pytest.mark.parametrize(
    ("dying", "culprit"),
    [
        ("def test_2(self): os._exit(0)", "test_a.A.test_2"),
        ("tearDownClass = lambda: os._exit(0)", "unittest"),
    ],
)
def test_a_run_that_dies(checkout, dying, culprit):
    source = f"import os, unittest\nclass A(unittest.TestCase):\n def test_1(self): pass\n {dying}"
    checkout.write({"test_a.py": source})
    assert checkout.check("python -m unittest") == {"test_a.A.test_1": "passed", culprit: "failed"}
    assert checkout.tests[culprit].message == "did not finish"


@pytest.mark.parametrize("source", ["", "import os; os._exit(0)"])
def test_no_tests_is_an_empty_report(checkout, source):
    checkout.write({"test_a.py": source})
    assert checkout.check("python -m unittest") == {}


def test_nested_runs_stay_out(checkout):
    checkout.write(
        {
            "inner.py": SUITE,
            "test_a.py": """
                import os, subprocess, sys, unittest
                EARLY = dict(os.environ)
                class Outer(unittest.TestCase):
                    def test_nested(self):
                        self.assertFalse(unittest.main("inner", exit=False).result.wasSuccessful())
                        self.assertEqual(subprocess.call([sys.executable, "inner.py"], env=EARLY), 1)
                unittest.main()
            """,
        }
    )
    assert checkout.check("python test_a.py") == {"test_a.Outer.test_nested": "passed"}


def test_other_python_programs_are_left_alone(checkout):
    checkout.write({"site dir/sitecustomize.py": "MINE = 'chained'"})
    script = (
        "import sitecustomize as s, sys; print(s.MINE, 'scratch' in str(sys.path), 'json' in sys.modules)"
    )
    command = f'python -c "{script}; import unittest.mock"'
    assert checkout.check(command, PYTHONPATH=str(checkout.root / "site dir")) is None
    assert checkout.output == "chained False False\n"
