"""Each level of evidence, from real runs of a Python project's tests."""

import json
import sys
import venv

import pytest

from support.changes import BEFORE, CAP_TEST, CAPPED, CART, CART_TESTS, PROVEN, places
from support.runs import BACKENDS, PYTEST, UNITTEST, needs, needs_bubblewrap, tree, write

TIMES = "\n\ndef times(a, b):\n    return a * b\n"
STUB = "\n\ndef times(a, b):\n    raise NotImplementedError\n"


def with_test(body):
    return f"{CART_TESTS}\n\ndef test_new():\n    {body}\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fix_with_its_test_is_proven_and_nothing_is_written(repo, backend):
    repo.commit(BEFORE)
    write(repo.root, PROVEN)
    before = tree(repo.root), (repo.root / ".git/index").stat().st_mtime_ns
    done = repo.verify("--sandbox", backend, "--yes", "--require", "proven")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "verified and proven" in done.stdout and "test_cart.py::test_never_negative" in done.stdout
    assert (tree(repo.root), (repo.root / ".git/index").stat().st_mtime_ns) == before


@pytest.mark.parametrize(
    ("after", "level", "reason"),
    [
        ({}, "none", "Nothing changed."),
        ({"README.md": "Hello\n"}, "none", "No code under test changed."),
        ({"cart.py": f"# Carts\n{CART}".replace("discount=0", "discount: int = 0")}, "none", "No code under"),
        ({"cart.py": CART + STUB}, "none", "No test runs the changed code."),
        ({"cart.py": CART + STUB, "test_cart.py": with_test("assert True")}, "none", "No test runs"),
        ({"cart.py": CART + TIMES, "test_cart.py": with_test("assert times")}, "none", "No test runs"),
        ({"cart.py": CART + TIMES, "test_cart.py": with_test("times(2, 3)")}, "covered", "lacks what they"),
        ({"cart.py": CART + TIMES, "test_cart.py": with_test("assert times(2, 3)")}, "covered", "1 of 2"),
        ({"cart.py": CART + TIMES, "test_cart.py": with_test("assert times(2, 3) == 6")}, "proven", "2 of 2"),
        ({"cart.py": CAPPED, "test_cart.py": with_test("total([5], 8)")}, "covered", "none of them fails"),
    ],
)
def test_the_level_of(repo, after, level, reason):
    result = repo.judge(BEFORE, after)
    assert (result["verdict"], result["evidence"]["level"]) == ("verified", level)
    assert reason in result["evidence"]["reason"]


def test_the_facts_name_untested_lines_and_unnoticed_breakages(repo):
    code = CAPPED.replace(
        "    if d", "    if not prices:\n        raise ValueError(\n            'empty')\n    if d"
    )
    code = code.replace("        return 0", "        prices.sort()\n        return 0")
    evidence = repo.judge(BEFORE, PROVEN | {"cart.py": code})["evidence"]
    assert evidence["added"] == evidence["failing_on_old_code"] == ["test_cart.py::test_never_negative"]
    assert (evidence["statements"], evidence["statements_run"]) == (5, 4)
    assert places(evidence["untested"]) == [("cart.py", 3, 4)]
    assert [each["text"] for each in evidence["unnoticed"]] == ["with `prices.sort()` removed"]


def test_a_breakage_that_only_another_file_notices_is_noticed(repo):
    other = "from cart import total\n\n\ndef test_it():\n    assert total([4], 1) == 3\n"
    before = {"cart.py": CART, "test_cart.py": "from cart import *\n", "test_other.py": other}
    after = {"cart.py": CART.replace("sum(prices) - discount", "max(0, sum(prices) - discount)")}
    evidence = repo.judge(before, after | {"test_cart.py": f"from cart import *\n{CAP_TEST}"})["evidence"]
    assert (evidence["level"], evidence["unnoticed"]) == ("proven", [])


def test_a_moved_file_counts_only_for_the_lines_that_changed(repo):
    before = {"old.py": CART + STUB + TIMES, "cart.py": "from old import *\n", "test_cart.py": CART_TESTS}
    repo.commit(before)
    (repo.root / "old.py").unlink()
    write(repo.root, PROVEN | {"new.py": CAPPED + STUB + TIMES, "cart.py": "from new import *\n"})
    evidence = json.loads(repo.verify("--output-format", "json").stdout)["evidence"]
    assert (evidence["level"], evidence["statements"], evidence["untested"]) == ("proven", 2, [])


def test_a_refactor_is_not_told_that_its_tests_pass_when_it_is_reverted(repo):
    typed = "import typing\nif typing.TYPE_CHECKING:\n    Prices = list[int]\n"
    code = typed + CART.replace("sum(prices) - discount", "-discount + sum(prices)")
    evidence = repo.judge(BEFORE, {"cart.py": code})["evidence"]
    assert (evidence["level"], evidence["untested"], evidence["unnoticed"]) == ("covered", [], [])
    assert "none of them fails" in evidence["reason"]


def test_the_budget_says_what_it_left_out(repo):
    steps = "".join(f"    a += {number}\n" for number in range(3, 13))
    after = {
        "cart.py": f"{CART}\n\ndef add(a):\n{steps}    return a\n",
        "test_cart.py": with_test("assert add(0) == 75"),
    }
    evidence = repo.judge(BEFORE, after, "--evidence-seconds", "0.01")["evidence"]
    assert (evidence["level"], evidence["breakages"]) == ("proven", 3)
    assert evidence["left_out"] == ["18 more breakages did not fit the 0 s budget."]


def test_a_breakage_that_never_ends_is_noticed_and_the_rest_still_run(repo):
    loop = "\n\ndef count(n):\n    while n:\n        n -= 1\n    return n == 0\n"
    evidence = repo.judge(
        BEFORE, {"cart.py": CART + loop, "test_cart.py": with_test("assert count(4) is True")}
    )["evidence"]
    assert evidence["level"] == "proven" and evidence["breakages"] > 3


UNIT = "import unittest\nimport cart\n\n\nclass T(unittest.TestCase):\n    def test_a(self):\n        pass\n"
UNIT_CAP = "\n    def test_cap(self):\n        self.assertEqual(cart.total([5], 8), 0)\n"


@pytest.mark.parametrize(
    "check",
    [
        UNITTEST,
        f"{sys.executable} run.py",
        pytest.param(f"{PYTEST} -n 2 -p xdist", marks=pytest.mark.extended),
    ],
)
def test_other_ways_to_run_python_tests(repo, check):
    """run.py imports the code before its runner starts, so a forked worker would run a stale version."""
    before = {"cart.py": CART, "test_cart.py": UNIT, "run.py": "import cart, unittest\nunittest.main(None)\n"}
    evidence = repo.judge(before, {"cart.py": CAPPED, "test_cart.py": UNIT + UNIT_CAP}, check=check)[
        "evidence"
    ]
    assert (evidence["level"], evidence["statements_run"], evidence["unnoticed"]) == ("proven", 2, [])


def test_a_linter_in_the_check_does_not_see_the_markers(repo):
    evidence = repo.judge(BEFORE, PROVEN, check=f"! grep -q ';' cart.py && {PYTEST}")["evidence"]
    assert evidence["level"] == "proven"


def test_code_that_a_test_runs_in_a_subprocess_is_covered(repo):
    test = "import subprocess, sys\n\n\ndef test_it():\n"
    test += "    out = subprocess.check_output([sys.executable, 'cli.py'])\n"
    before = {"cli.py": "def main():\n    print(1)\nmain()\n", "test_cli.py": test}
    after = {
        "cli.py": "def main():\n    print(1 + 1)\nmain()\n",
        "test_cli.py": f"{test}    assert int(out) == 2\n",
    }
    assert repo.judge(before, after)["evidence"]["level"] == "proven"


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_editable_install_imports_the_copy(repo, backend):
    venv.create(repo.root / ".venv", symlinks=True)
    packages = next(repo.root.glob(".venv/lib/*/site-packages"))
    (packages / "cart.pth").write_text(f"{repo.root}/src\n")
    before = {"src/cart.py": CART, "test_cart.py": UNIT, ".gitignore": ".venv\n"}
    after = {"src/cart.py": CAPPED, "test_cart.py": UNIT + UNIT_CAP}
    result = repo.judge(before, after, "--sandbox", backend, "--yes", check=".venv/bin/python -m unittest")
    assert result["evidence"]["level"] == "proven"


@needs_bubblewrap
def test_links_that_a_test_plants_in_the_copy_are_not_followed(repo, tmp_path):
    write(tmp_path, {"outside/cart.py": "mine"})
    plant = f"import os\n    os.rename('lib', 'moved')\n    os.symlink({str(tmp_path / 'outside')!r}, 'lib')"
    tests = CART_TESTS.replace("from cart", "from lib.cart")
    after = {"lib/cart.py": CAPPED, "test_cart.py": f"{tests}\n\ndef test_plant():\n    {plant}\n"}
    evidence = repo.judge({"lib/cart.py": CART, "test_cart.py": tests}, after)["evidence"]
    assert evidence["level"] == "unknown" and tree(tmp_path / "outside") == {"cart.py": b"mine"}


@needs("make")
@needs("cc")
@pytest.mark.parametrize(("expected", "level"), [("cap(9) == 5", "proven"), ("cap(3) == 3", "unknown")])
def test_hunks_are_reverted_in_a_language_with_no_parser(repo, expected, level):
    main = "int cap(int);\nint main(void) {{ return !({}); }}\n"
    before = {
        "cap.c": "int cap(int n) {\n  return n;\n}\n",
        "tests/main.c": main.format("cap(1) == 1"),
        "Makefile": "test: run\n\t./run\nrun: cap.c tests/main.c\n\tcc -o run $^\n",
    }
    after = {"cap.c": "int cap(int n) {\n  return n > 5 ? 5 : n;\n}\n", "tests/main.c": main.format(expected)}
    evidence = repo.judge(before, after, check="make test")["evidence"]
    assert (evidence["level"], evidence["left_out"]) == (level, ["Coverage was not measured for cap.c."])
