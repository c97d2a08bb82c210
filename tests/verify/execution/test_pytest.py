import pytest

ONE_OF_EACH = {"test_a.py": "def test_good(): pass\ndef test_bad(): assert 1 == 2\n"}
EXPECTED = {"test_a.py::test_good": "passed", "test_a.py::test_bad": "failed"}


@pytest.mark.parametrize("options", ["-q --tb=no", "-p xdist -n 2"])
def test_every_outcome(checkout, options):
    checkout.write(
        {
            "bank.py": "def balance(): return 150\ndef crash(): raise ValueError('no ' + 'x' * 9000)",
            "tests/test_bank.py": """
                import pytest, bank
                @pytest.fixture
                def bad_start(): raise OSError("set-up")
                @pytest.fixture
                def bad_end():
                    yield
                    raise OSError("tear-down")
                class TestBank:
                    def test_balance(self): assert bank.balance() == 50
                def test_crash(): bank.crash()
                @pytest.mark.parametrize("n", ["a b", "c::d"])
                def test_each(n): print("FAILED tests/test_bank.py::test_made_up")
                def test_start(bad_start): pass
                def test_end(bad_end): pass
                @pytest.mark.skip
                def test_skip(): pass
                @pytest.mark.xfail
                def test_xfail(): assert 0
                @pytest.mark.xfail(strict=True)
                def test_strict(): pass
                def test_deselected(): pass
                def test_sub(subtests):
                    for n in (1, 0, 1):
                        with subtests.test(n=n): assert n
            """,
        }
    )
    statuses = checkout.check(f"python -m pytest {options} -k 'not deselected' | tail -1")
    assert {name.removeprefix("tests/test_bank.py::"): status for name, status in statuses.items()} == {
        **dict.fromkeys(["test_each[a b]", "test_each[c::d]"], "passed"),
        **dict.fromkeys(["test_skip", "test_xfail"], "skipped"),
        **dict.fromkeys(["TestBank::test_balance", "test_crash", "test_start", "test_end"], "failed"),
        **dict.fromkeys(["test_strict", "test_sub"], "failed"),
    }
    balance = checkout.tests["tests/test_bank.py::TestBank::test_balance"]
    assert balance.file == "tests/test_bank.py"
    assert balance.message.startswith("assert 150 == 50\n +  where 150 = ")
    crash = checkout.tests["tests/test_bank.py::test_crash"]
    assert 'bank.py", line 2, in crash' in crash.trace
    assert "_pytest" not in crash.trace
    assert crash.message.startswith("ValueError: no xx")
    assert (checkout.report.runner, checkout.written) == ("pytest", [])


@pytest.mark.parametrize(
    "command",
    [
        "pytest -W error --strict-config -p no:cacheprovider -p no:terminal -p no:junitxml",
        "pytest --junitxml=own.xml",
        "PYTHONPATH=src pytest -q",
        "pytest --help >/dev/null; sh run.sh",
    ],
)
def test_the_users_options_do_not_matter(checkout, command):
    checkout.write(ONE_OF_EACH | {"run.sh": "export PYTHONPATH=src\npython -m pytest -q"})
    assert checkout.check(command) == EXPECTED
    assert checkout.exit_code == 1


@pytest.mark.parametrize("file", ["test_b.py", "conftest.py"])
def test_a_file_that_fails_to_import(checkout, file):
    checkout.write(ONE_OF_EACH | {file: "import broken", "broken.py": "def f(:"})
    assert checkout.check("pytest") == {file: "failed"}
    result = checkout.tests[file]
    assert (result.load_error, result.file) == (True, file)
    assert "SyntaxError" in result.message
    assert 'broken.py", line 1' in result.trace


@pytest.mark.parametrize("death", ["os._exit(0)", "os.kill(os.getpid(), 9)", "pytest.exit('', returncode=0)"])
def test_a_run_that_dies_names_the_running_test(checkout, death):
    source = f"import os, pytest\ndef test_1(): pass\ndef test_2(): {death}\ndef test_3(): pass"
    checkout.write({"test_a.py": source})
    assert checkout.check("pytest") == {"test_a.py::test_1": "passed", "test_a.py::test_2": "failed"}
    assert checkout.tests["test_a.py::test_2"].message == "did not finish"


@pytest.mark.parametrize("source", ["", "import os; os._exit(0)"])
def test_no_tests_is_an_empty_report(checkout, source):
    checkout.write({"test_a.py": source})
    assert checkout.check("pytest") == {}


def test_nested_runs_and_patches_stay_out(checkout):
    checkout.write(
        {
            "inner/check_it.py": """
                import unittest
                class Inner(unittest.TestCase):
                    def test_inner(self): self.fail()
            """,
            "test_a.py": """
                import os, subprocess, sys, pytest
                def test_nested():
                    assert pytest.main(["inner/check_it.py", "-p", "no:cacheprovider"]) == 1
                    for env in (None, {}):
                        command = [sys.executable, "-m", "unittest", "inner/check_it.py"]
                        assert subprocess.run(command, env=env).returncode == 1
                def test_patched(monkeypatch):
                    monkeypatch.setattr("json.dumps", None)
                    monkeypatch.setattr("os.write", None)
                    monkeypatch.setattr("os.environ", {"PYTEST_CURRENT_TEST": ""})
            """,
        }
    )
    assert checkout.check("pytest") == {
        "test_a.py::test_nested": "passed",
        "test_a.py::test_patched": "passed",
    }


def test_several_runs_merge(checkout):
    checkout.write({f"{directory}/test_a.py": "def test_it(): pass" for directory in "ab"})
    assert list(checkout.check("(cd a && pytest); cd b; pytest; pytest; python -m unittest")) == [
        "a/test_a.py::test_it",
        "b/test_a.py::test_it",
        "b/test_a.py::test_it #2",
    ]
    assert checkout.report.runner == "pytest+unittest"
