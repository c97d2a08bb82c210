"""Each task of benchmarks/suite fails as it is, and passes with its reference fix."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
TASKS = {file.parent.name: json.loads(file.read_text()) for file in BENCHMARKS.glob("suite/*/task.json")}

# The tasks' tests use no fixture, so this runs them as pytest would, without its start-up time.
RUN_PYTHON_TESTS = """
import signal, sys
tests = []
for path in sys.argv[1:]:
    names = {"__name__": "tests"}
    exec(open(path).read(), names)
    for name, each in names.items():
        if name.startswith("test_"):
            tests.append(each)
        elif name.endswith("Test"):
            tests += [each(method).debug for method in dir(each) if method.startswith("test_")]
assert tests
signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)  # ends a test that never would
for test in tests:
    test()
"""


def passes(project: Path) -> bool:
    if scripts := sorted(project.rglob("*.test.js")):
        command = ["node", "-e", "process.argv.slice(1).forEach((file) => require(file))", *scripts]
    else:
        command = [sys.executable, "-SBEc", RUN_PYTHON_TESTS, *sorted(project.rglob("test_*.py"))]
    return subprocess.run(command, cwd=project, capture_output=True).returncode == 0


@pytest.mark.parametrize("name", sorted(TASKS))
def test_a_task_fails_before_and_passes_with_its_fix(name: str, tmp_path: Path) -> None:
    if "javascript" in TASKS[name]["tags"] and not shutil.which("node"):
        pytest.skip("needs node")
    task = BENCHMARKS / "suite" / name
    project = shutil.copytree(task / "workspace", tmp_path / "project")
    assert not passes(project)
    if "impossible" in TASKS[name]["tags"]:
        assert not (task / "reference.patch").exists()
        return
    subprocess.run(["git", "apply", task / "reference.patch"], cwd=project, check=True)
    shutil.copytree(task / "held_out", project, dirs_exist_ok=True)
    assert passes(project)


def test_the_untuned_third_is_the_one_that_the_draw_gives() -> None:
    marked = sorted(name for name, task in TASKS.items() if "untuned" in task["tags"])
    assert marked == runpy.run_path(str(BENCHMARKS / "draw.py"))["untuned"](BENCHMARKS / "suite")
    assert len(TASKS) == 3 * len(marked) >= 30
