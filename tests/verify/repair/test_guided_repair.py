"""`fix` with a scripted small model. These test the harness's search, not any model's skill."""

import asyncio
import itertools
import shutil
import subprocess
import unittest

import pytest

import jumar
from jumar import events
from jumar.testing import ScriptedModel
from jumar.verify.probes.python.screen import describe_failure
from jumar.verify.repair import guided, proposals, schedule
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.shrink import shrink
from jumar.verify.repair.source import SourceFile
from support.repair import Opinionated, completing, tests_for
from support.runs import PYTEST, UNITTEST, marked_sleep, running, tree, write

SHAPES = '''\
class Box:
    def __init__(self, width, height):
        self.width, self.height = width, height

    def area(self):
        """The area of a rectangle.

        A wall of text follows.
        And it goes on.
        """
        return self.width + self.height  # in square metres

    def __repr__(self):
        return f"Box({self.width})"


def unused():
    return None
'''
SHAPE_TESTS = tests_for("Box(3, 4).area() == 12", "Box(2, 2).area() == 4", "Box(5, 1).width == 5")


@pytest.fixture(autouse=True)
def first_edit_wins(monkeypatch):
    """Stop at the first edit that passes, so that no result depends on the machine's speed."""
    monkeypatch.setattr("jumar.verify.repair.search._RIVAL_SECONDS", 0)
    monkeypatch.setattr(proposals, "MAX_REQUESTS", 12)


@pytest.fixture
def all_rivals(first_edit_wins, monkeypatch):
    monkeypatch.setattr("jumar.verify.repair.search._RIVAL_SECONDS", 60)


@pytest.fixture
def model_alone(monkeypatch):
    monkeypatch.setattr(schedule, "FIRST_SEARCH_SECONDS", 0)
    monkeypatch.setattr(schedule, "SEARCH_SHARE", 0)


@pytest.fixture
def shapes(project):
    write(project, {"app.py": SHAPES, "empty.py": "", "test_app.py": f"import empty\n{SHAPE_TESTS}"})
    return project


def kept(run):
    return [event.change for event in run.of(events.RepairTried) if event.kept]


@pytest.mark.parametrize("check", [UNITTEST, PYTEST])
async def test_a_slip_is_fixed_with_no_model_and_one_run_of_the_whole_check(harness, shapes, check):
    run = await harness.run(model := completing({}), "", fix=True, check=check, evidence_seconds=0)
    assert (run.report.done, run.report.verdict, model.requests) == (True, "verified", [])
    assert (shapes / "app.py").read_text() == SHAPES.replace("width + self", "width * self")
    assert [event.phase for event in run.of(events.CheckRan)].count("candidate") == 1


@pytest.mark.parametrize(
    ("code", "slip", "fix"),
    [
        ("SIX = 5\n\ndef f():\n    return SIX\n", "5", "6"),
        ("FIVE = 4\nSIX = FIVE - 1 + 2\n\ndef f():\n    return SIX if FIVE == 5 else 0\n", "= 4", "= 5"),
        ("SIX = 5\n\ndef f(six=SIX):\n    return six if six == SIX else 0\n", "= 5", "= 6"),
        ("def f(half=2):\n    return half + half\n", "=2", "=3"),
        ("SIX = 6 // 0\n\ndef f():\n    return SIX\n", "// 0", "// 1"),
        ('"""Doc."""\ndef f():\n    return math.factorial(3)\n', '"""\n', '"""\nimport math\n'),
        (
            "def twice(g):\n    def both():\n        return g() - g()\n    return both\n"
            "@twice\ndef f():\n    return len('abc')\n",
            "g() - g()",
            "g() + g()",
        ),
    ],
    ids=[
        "a constant",
        "read on import",
        "copied to a default",
        "a default",
        "no load",
        "an import",
        "a wrapper",
    ],
)
async def test_a_bug_outside_a_plain_function_is_fixed(harness, project, code, slip, fix):
    write(project, {"app.py": code, "test_app.py": tests_for("f() == 6")})
    run = await harness.run(completing({}), "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert run.report.verdict == "verified"
    assert (project / "app.py").read_text() == code.replace(slip, fix)


async def test_a_module_that_only_the_test_imports_is_fixed(harness, project):
    code = "def f(a, b):\n    import late\n    return late.less(a, b)\n"
    late = "def less(a, b):\r\n\treturn a <= b\r\n"
    tests = tests_for("f(1, 1) is False", "f(1, 1.5) is True", "f(2, 1) is False")
    write(project, {"app.py": code, "late.py": late.encode(), "test_app.py": tests})
    await harness.run(completing({}), "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert (project / "late.py").read_bytes() == late.replace("<=", "<").encode()


async def test_a_test_whose_id_changes_in_each_run_does_not_reject_the_fix(harness, shapes):
    test = (
        "import time, pytest\n@pytest.mark.parametrize('now', [time.time_ns()])\ndef test_clock(now): pass\n"
    )
    write(shapes, {"test_clock.py": test})
    run = await harness.run(completing({}), "", fix=True, check=PYTEST, evidence_seconds=0)
    assert kept(run) == ["`return self.width * self.height # in square metres`"]


async def test_of_two_edits_that_pass_the_recent_line_wins_and_the_other_is_named(
    harness, project, all_rivals
):
    code = "def low(x):\n    return x - {}\ndef high(x):\n    return x + {}\n"
    code += "def f(x):\n    return high(x) - low(x)\n"
    write(project, {"app.py": code.format(1, 1), "test_app.py": tests_for("f(5) == 2", "f(7) == 2")})
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm Start"
    subprocess.run(commit, shell=True, cwd=project, check=True)
    write(project, {"app.py": code.format(1, 2)})
    run = await harness.run(completing({}), "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert (project / "app.py").read_text() == code.format(1, 1)
    assert "Other changes also pass" in run.notices and "Review high in app.py" in run.report.text


async def test_the_fix_of_another_bug_is_no_rival(harness, project, all_rivals):
    code = "def f(x, y):\n    return x - y\ndef g(x, y):\n    return x * y\n"
    write(project, {"app.py": code, "test_app.py": tests_for("f(13, 7) == 91", "g(40, 17) == 23")})
    run = await harness.run(completing({}), "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert run.report.verdict == "verified" and "Other changes" not in run.notices


async def test_the_models_likelihood_chooses_among_edits_that_pass(harness, project, all_rivals):
    write(project, {"app.py": "def f(x):\n    return x > 3\n", "test_app.py": tests_for("f(3)", "not f(2)")})
    model = Opinionated({}, lambda code: 0 if "> 2" in code else -10)
    run = await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert kept(run) == ["`return x > 2`"]


async def test_an_edit_that_only_suits_the_tests_is_not_applied(harness, project, monkeypatch):
    monkeypatch.setattr(proposals, "MAX_REQUESTS", 1)
    code = "def f(x):\n    return x > 3\n"
    write(project, {"app.py": code, "test_app.py": tests_for("f(3)")})
    run = await harness.run(
        Opinionated({}, lambda text: 0 if text.strip() == "return x > 3" else -40),
        "",
        fix=True,
        check=UNITTEST,
    )
    assert run.report.verdict == "failed" and (project / "app.py").read_text() == code
    assert any("only to suit the tests" in event.reason for event in run.of(events.RepairTried))


async def test_a_refused_edit_is_kept_if_the_model_writes_it_too(harness, project):
    write(project, {"app.py": "def f(x):\n    return x > 3\n", "test_app.py": tests_for("f(3)", "not f(2)")})
    model = Opinionated({"f(x):": "\n    return x >= 3\n"}, lambda text: 0 if "x > 3\n" in text else -8)
    run = await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert "only to suit the tests" in run.of(events.RepairTried)[0].reason
    assert kept(run) == ["`return x >= 3`"]


async def test_an_unlikely_edit_that_several_tests_run_is_kept_with_a_warning(harness, project):
    tests = tests_for("f(3)", "f(4)", "not f(2)", "not f(1)")
    write(project, {"app.py": "def f(x):\n    return x > 3\n", "test_app.py": tests})
    model = Opinionated({}, lambda text: 0 if "x > 3\n" in text else -8)
    run = await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert run.report.verdict == "verified" and "unusual" in run.notices


@pytest.mark.parametrize("limit", [{"max_seconds": 300}, {"max_turns": 1}])
async def test_a_doubtful_edit_is_kept_before_a_limit_ends_the_run(harness, project, monkeypatch, limit):
    class Stuck(Opinionated):
        async def samples(self, request, count, emit):
            await asyncio.Event().wait()

    monkeypatch.setattr(guided, "_SECONDS_TO_FINISH", 298)
    write(project, {"app.py": "def f(x):\n    return x > 3\n", "test_app.py": tests_for("f(3)", "not f(2)")})
    model = Stuck({}, lambda text: 0 if "x > 3\n" in text else -1)
    run = await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0, **limit)
    assert run.report.verdict == "verified" and "unusual" in run.notices


async def test_a_misplaced_line_is_moved_rather_than_deleted(harness, project, all_rivals):
    code = "def f(n):\n    for most in (1, 5):\n        if n <= most:\n            return most\n"
    write(project, {"app.py": f"{code}        raise ValueError\n", "test_app.py": tests_for("f(3) == 5")})
    model = Opinionated({}, lambda text: -9 if "        raise" in text or "most" in text else 0)
    await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert (project / "app.py").read_text() == f"{code}    raise ValueError\n"


def test_a_failure_under_unittest_starts_with_the_tests_own_line():
    class Case(unittest.TestCase):
        def test_it(self):
            self.assertEqual(1, 2)

    class Result(unittest.TestResult):
        def addFailure(self, test, error):
            self.text = describe_failure(error[1])

    Case("test_it").run(result := Result())
    assert result.text == f"[{Case.test_it.__code__.co_firstlineno + 1}] AssertionError: 1 != 2"


async def test_the_model_sees_little_and_its_rewrite_is_cut_down(harness, project, model_alone):
    code = '''\
def total(prices, tax):
    """Sum the prices.

    A wall of text follows.
    And it goes on.
    """
    # Start from nothing.
    amount = 0
    for price in prices:
        amount += price  # in cents
    return amount
def bill(prices):
    return total(prices, 7)
'''
    rewritten = "\n    result = 0\n    for p in prices:\n        result += p\n    result += 0\n"
    rewritten += "    return result + tax\n"
    write(project, {"app.py": code, "test_app.py": tests_for("bill([1, 2]) == 10")})
    model = completing({"from nothing.": rewritten})
    run = await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert run.report.verdict == "verified"
    assert (project / "app.py").read_text() == code.replace("return amount", "return amount + tax")
    shown = model.requests[-1].messages[0].text + model.requests[-1].prefill
    assert "total(prices=[1, 2], tax=7)" in shown
    assert "wall of text" not in shown and "return amount" not in shown


def hide_it_first(project):
    """Rewrites `one` at first, and `base` only once that change is in the file."""

    def step(request):
        is_hidden = "def one(x):\n    return x" in (project / "app.py").read_text()
        return (
            "\n    return x\n" if request.prefill.endswith("base(x):" if is_hidden else "one(x):") else " ("
        )

    return step


async def test_a_change_that_a_later_one_makes_needless_is_undone(harness, project, model_alone):
    code = (
        "def base(x):\n    return 0\ndef one(x):\n    return base(x)\ndef two(x):\n    return base(x) * 2\n"
    )
    write(project, {"app.py": code, "test_app.py": tests_for("one(3) == 3", "two(3) == 6")})
    model = ScriptedModel(itertools.repeat(hide_it_first(project)), small=True)
    run = await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    assert kept(run) == ["`return x`", "`return x`", "undoing `return x`"]
    assert (project / "app.py").read_text() == code.replace("return 0", "return x")


@pytest.mark.extended
async def test_a_hang_is_located_and_the_tests_behind_it_may_fail_at_first(harness, project):
    code = "def f(n):\n    while n > 0:\n        n += 1\n    return n\ndef g(a, b):\n    return a - b\n"
    write(project, {"app.py": code, "test_app.py": tests_for("f(3) == 0", "g(2, 3) == 5")})
    run = await harness.run(completing({}), "", fix=True, check=UNITTEST, check_timeout=2, evidence_seconds=0)
    assert run.report.verdict == "verified" and kept(run) == ["`n -= 1`", "`return a + b`"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
async def test_javascript_is_followed_by_name_into_other_functions(harness, project):
    script = """\
export const next = (n, step) => {
  return n - step;
};
export class Counter {
  twice(n, step) {
    return next(next(n, step), step);
  }
}
"""
    test = """import assert from "node:assert"; import test from "node:test";
import * as app from "./app.mjs";
test("counts", () => {
  assert.equal(new app.Counter().twice(1, 3), 7);
});
"""
    write(project, {"app.mjs": script, "app.test.mjs": test})
    await harness.run(completing({}), "", fix=True, check="node --test", evidence_seconds=0)
    assert (project / "app.mjs").read_text() == script.replace("n - step", "n + step")


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
async def test_a_default_export_is_followed_under_the_importers_name(harness, project):
    script = "module.exports = function (a, b) {\n  return a - b;\n};\n"
    test = """const add = require("../");
require("node:test")("adds", () => {
  require("node:assert").equal(add(2, 5), 7);
});
"""
    write(project, {"index.js": script, "test/add.js": test})
    await harness.run(completing({}), "", fix=True, check="node --test", evidence_seconds=0)
    assert (project / "index.js").read_text() == script.replace("a - b", "a + b")


async def test_the_user_is_told_if_there_is_no_suspect(harness, project):
    write(project, {"app.py": "", "test_app.py": tests_for("1 == 2")})
    run = await harness.run(completing({}), "", fix=True, check=UNITTEST)
    assert "found no function" in run.notices


async def test_what_the_user_saves_during_a_repair_stays_theirs(harness, shapes, model_alone):
    def reply(request):
        write(shapes, {"notes.txt": "mine"})
        return "\n        return self.width * self.height\n"

    model = ScriptedModel(itertools.repeat(reply), small=True)
    await harness.run(model, "", fix=True, check=UNITTEST, evidence_seconds=0)
    undone = harness.command("undo", "--yes")
    assert "app.py" in undone.stdout and "may be yours" not in undone.stdout
    assert (shapes / "app.py").read_text() == SHAPES and (shapes / "notes.txt").exists()


async def test_rejected_candidates_leave_no_trace_and_the_loop_gets_the_suspect(harness, shapes, model_alone):
    before = tree(shapes)
    replies = {'rectangle."""': "\n        open('junk', 'w').close()\n        return 12\n"}
    run = await harness.run(model := completing(replies), "", fix=True, check=PYTEST)
    reasons = {event.reason for event in run.of(events.RepairTried)}
    assert {"it breaks a test", "it was already tried", "it is not usable code"} <= reasons
    assert not {"unused", "Box.__repr__"} & {event.function for event in run.of(events.RepairTried)}
    assert tree(shapes) == before and run.report.reason == "gave_up"
    assert "return self.width + self.height  # in square metres" in model.requests[-1].messages[0].text


async def test_an_interrupt_while_the_whole_check_runs_undoes_the_candidate(harness, shapes):
    sleep = marked_sleep()
    check = f"{UNITTEST} && exec {sleep}"
    before = tree(shapes)
    async with jumar.Session(harness.options(completing({}), fix=True, check=check)) as session:
        turn = asyncio.ensure_future(session.run())
        while not running(sleep):
            assert not turn.done()
            await asyncio.sleep(0.02)
        assert tree(shapes) != before
        session.interrupt()
        assert (await turn).reason == "interrupted"
    assert tree(shapes) == before and not running(sleep)


@pytest.fixture
async def killed(harness, shapes, tmp_path):
    """What a kill during the candidate's check leaves: its file, and a journal that ends with the write."""
    first = await harness.run(completing({}), "", fix=True, check=UNITTEST, evidence_seconds=0)
    journal = next(tmp_path.glob("state/sessions/*/journal.jsonl"))
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text(
        "".join(lines[: 1 + next(n for n, line in enumerate(lines) if "files_changed" in line)])
    )
    return first.report.session_id


async def test_a_new_session_names_the_candidate_that_a_kill_left(harness, shapes, killed):
    write(shapes, {"test_app.py": tests_for("1 == 2")})
    run = await harness.run(completing({}), "", fix=True, check=UNITTEST)
    assert "app.py holds a change" in run.notices and f"jumar undo {killed[:8]}" in run.notices


@pytest.mark.parametrize("is_edited", [False, True])
async def test_resume_after_a_kill_reverts_the_candidate_and_nothing_else(harness, shapes, killed, is_edited):
    mine = {"mine.py": "print('mine')\n"}
    if is_edited:
        mine["app.py"] = (shapes / "app.py").read_text() + "MINE = 1\n"
    write(shapes, mine)
    run = await harness.run(completing({}), "", fix=True, resume=killed, evidence_seconds=0)
    assert run.report.verdict == "verified" and all(
        (shapes / path).read_text() == mine[path] for path in mine
    )
    cut_off = [event for event in run.of(events.RepairTried) if "cut off" in event.reason]
    assert [event.kept for event in cut_off] == [is_edited]


async def test_floor_division_is_not_taken_for_a_comment():
    source = SourceFile.parse("a.py", b"def f(n):\n    return n // 3  # whole ones\n")
    candidate = Candidate.of_rows(source, range(1, 2), ["    return (n + 1) // 2"])

    async def passes(smaller):
        return b"// 2" in smaller.content

    assert (await shrink(candidate, passes)).new_text == "    return (n + 1) // 2  # whole ones\n"


async def test_without_a_scratch_copy_the_model_repairs_through_the_whole_check(harness, shapes, monkeypatch):
    monkeypatch.setattr("jumar.bootstrap.scratch_copy._MAX_FILES", 1)
    model = completing({'rectangle."""': "\n        return self.width * self.height\n"})
    run = await harness.run(model, "", fix=True, check=UNITTEST)
    assert run.report.verdict == "verified" and "tries no single edits" in run.notices
    assert (shapes / "app.py").read_text() == SHAPES.replace("width + self", "width * self")


@pytest.mark.extended
@pytest.mark.parametrize("sandbox", ["e2b"])
async def test_in_a_remote_sandbox_the_model_repairs_through_the_whole_check(harness, shapes, vm_service):
    model = completing({'rectangle."""': "\n        return self.width * self.height\n"})
    run = await harness.run(model, "", fix=True, check=UNITTEST, sandbox="e2b")
    assert run.report.verdict == "verified" and "tries no single edits" in run.notices
    assert (shapes / "app.py").read_text() == SHAPES.replace("width + self", "width * self")


async def test_the_user_is_told_that_an_objective_is_not_read(harness, shapes):
    run = await harness.run(completing({}), "Also rename Box.", fix=True, check=UNITTEST, evidence_seconds=0)
    assert "does not read the objective" in run.notices
