"""Prepares a Python run: the variables that start the probe, and that limit it to some tests."""

import base64
import json
import os
import zlib
from collections.abc import Sequence

from jumar.core.types.checks import TestReport, TestResult
from jumar.verify.ecosystems.base import CheckLaunch, Rerun
from jumar.verify.ecosystems.parsing import REPEAT_COUNTER
from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.python.interpreter import poetry_environment
from jumar.verify.probes import copy_probes, prepend

_MAX_VARIABLE_BYTES = 100_000  # Linux refuses 128 KiB
RUNNERS = {"pytest": "::", "unittest": "", "doctest": ""}


def instrument(launch: CheckLaunch) -> dict[str, str]:
    directory = launch.scratch / "python"
    package = copy_probes("python", directory / "_jumar_probe")
    (package / "sitecustomize.py").rename(directory / "sitecustomize.py")
    return {
        "PYTHONPATH": prepend(str(directory), launch.environ.get("PYTHONPATH"), os.pathsep),
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def select(check: str, report: TestReport, tests: Sequence[TestResult], project: ProjectView) -> Rerun | None:
    """Rerun the same command, with the tests in a variable that probes/python/selection.py reads."""
    runners = set(report.runner.split("+"))
    if not tests or runners.isdisjoint(RUNNERS):
        return None
    for test in tests:
        is_python = runners.issubset(RUNNERS) or test.file.endswith(".py")
        # A conftest.py that fails to load, or a run that died between tests, cannot be selected.
        if not is_python or not test.file or test.file.endswith("conftest.py"):
            return None
    # A repeated id has a counter, which stays the same only if all its namesakes run.
    ids = sorted({name for test in tests for name in (test.id, REPEAT_COUNTER.sub("", test.id))})
    wanted = set(ids)
    namesakes = [test for test in report.tests if REPEAT_COUNTER.sub("", test.id) in wanted]
    files = sorted({test.file for test in (*tests, *namesakes)})
    repeats = any(REPEAT_COUNTER.search(test.id) for test in namesakes)
    text = json.dumps({"root": str(project.root), "ids": ids, "files": files, "repeats": repeats})
    packed = base64.b64encode(zlib.compress(text.encode())).decode()
    if len(packed) > _MAX_VARIABLE_BYTES:
        return None
    variables = {"JUMAR_SELECTED_TESTS": packed}
    # Poetry takes longer to start than most single tests take to run.
    directory = poetry_environment(project) if check.startswith("poetry run python ") else None
    if directory:
        check = check.removeprefix("poetry run ")
        variables["VIRTUAL_ENV"] = str(directory)
        variables["PATH"] = prepend(f"{directory}/bin", project.environment.get("PATH"), os.pathsep)
    return Rerun(check, variables)
