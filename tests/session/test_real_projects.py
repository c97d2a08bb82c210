"""Other people's test suites give the same results in the sandbox. Run by scripts/test-real-projects."""

import os
import subprocess
import sys
import xml.etree.ElementTree as ET
from collections import Counter

import pytest

from jumar import events
from jumar.testing import call
from support.runs import SANDBOXES, git, write

pytestmark = pytest.mark.slow
# Between them: terminals, subprocesses, signals, file locks, threads and process pools.
PROJECTS = {"click==8.1.8": "src/click/utils.py", "joblib==1.4.2": "joblib/logger.py"}
SUITES = {
    "click==8.1.8": "tests",
    # That test can deadlock as it ends its process pool, with no sandbox too.
    "joblib==1.4.2": "joblib/test/test_parallel.py joblib/test/test_memory.py -k 'not test_error_capture'",
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    subprocess.run([directory / "bin/pip", "install", "-q", "pytest==8.3.5"], check=True)
    return directory / "bin/python"


@pytest.fixture(scope="module", params=PROJECTS)
def source(request, python, tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    download = ["download", "-q", "--no-deps", "--no-binary", request.param.partition("=")[0], request.param]
    subprocess.run([python, "-m", "pip", *download], cwd=directory, check=True)
    subprocess.run(
        ["tar", "-xzf", next(directory.glob("*.tar.gz")), "--no-same-owner"], cwd=directory, check=True
    )
    return request.param, next(path for path in directory.iterdir() if path.is_dir())


def outcomes(report):
    cases = ET.parse(report).iter("testcase")
    return {
        (case.get("classname"), case.get("name")): next(
            (each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed"
        )
        for case in cases
    }


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_the_same_results_and_no_prompt(harness, project, tmp_path, python, source, sandbox):
    name, unpacked = source
    subprocess.run(["cp", "-a", f"{unpacked}/.", project], check=True)
    write(tmp_path / "home", {".gitconfig": "[user]\nname = t\nemail = t@example.com\n"})
    write(project, {".gitignore": "__pycache__\n*.xml\n"})
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "import"]):
        git(project, *command)
    env = harness.environ
    env |= {"PATH": f"{python.parent}{os.pathsep}{env['PATH']}", "PYTHONPATH": f"{project}/src"}
    suite = f"python -m pytest -q {SUITES[name]} --junitxml"
    subprocess.run(
        f"{suite} outside.xml",
        shell=True,
        cwd=project,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=600,
    )

    steps = [
        call("Read", file_path=PROJECTS[name]),
        call(
            "Edit", file_path=PROJECTS[name], old_string="import sys\n", new_string="import sys  # edited\n"
        ),
        call("Bash", command=f"{suite} inside.xml", timeout=600_000),
        call("Bash", command="git status --short 2>/dev/null | head && git add . && git commit -qm edit"),
    ]
    run = await harness.run([*steps, "Done."], approver=None)
    outside, inside = outcomes(project / "outside.xml"), outcomes(project / "inside.xml")
    counts = [dict(Counter(found.values())) for found in (outside, inside)]
    print(f"\n{name} in {sandbox}: outside {counts[0]}, inside {counts[1]}")
    assert inside == outside and len(inside) > 100
    assert not run.of(events.ApprovalAsked) and git(
        project, "show", "--format=%s", "--name-only"
    ).split() == ["edit", PROJECTS[name]]
