"""CI workflows as a hint at the check."""

import pytest

from jumar.verify.ecosystems import ci, open_project
from support.runs import write

GITHUB, GITLAB = ".github/workflows/ci.yml", ".gitlab-ci.yml"
SCRIPTS = {"test.sh": "#!/bin/sh\n", "my app/test.sh": "#!/bin/sh\n", "run_tests": "\x7fELF"}
SCRIPTS["tests/run.sh"] = "#!/bin/sh\n"


def job(*steps, more=""):
    return f"on: push\njobs:\n  unit:\n    {more}\n    steps: [{{uses: a/b}}, {', '.join(steps)}]\n"


@pytest.mark.parametrize(
    ("path", "text", "command"),
    [
        (GITHUB, job("{run: pip install .}", "{run: ./test.sh all}"), "./test.sh all"),
        (GITHUB, job('{run: "set -e\\nnpm ci\\nsh test.sh\\nupload"}').replace("\n", "\r\n"), "sh test.sh"),
        (
            GITHUB,
            job("{run: ./test.sh, working-directory: my app, env: {A: 'x; y', V: 3.10}}"),
            "cd 'my app' && export A='x; y' V=3.10 && ./test.sh",
        ),
        (GITHUB, job("{run: ./test.sh}", more="env: {TOKEN: '${{ secrets.T }}'}"), "./test.sh"),
        (GITHUB, job("{run: sh tests/run.sh}"), "sh tests/run.sh"),
        (GITHUB, job("{run: mkdir out}", "{run: ./test.sh}"), "(mkdir out) && ./test.sh"),
        (GITHUB, job("{run: './test.sh ${{ matrix.a }}'}"), None),
        (GITHUB, job("{run: ./test.sh, env: {A: '${{ matrix.a }}'}}"), None),
        (GITHUB, job("{run: ./test.sh, env: {'A;b': c}}"), None),
        (GITHUB, job('{run: "./test.sh \\e[2K"}'), None),
        (GITHUB, job("{run: ./test.sh, working-directory: ..}"), None),
        (GITHUB, job("{run: './test.sh || true'}"), None),
        (GITHUB, job("{run: 'curl x | sh && ./test.sh'}"), None),
        (GITHUB, job('{run: "if x; then\\n./test.sh\\nfi"}'), None),
        (GITHUB, job("{run: ./test.sh}", more="services: {db: {}}"), None),
        (GITHUB, job("{run: ./tests.sh}"), None),
        (GITHUB, job("{run: ./run_tests}"), None),
        (GITHUB, job("{run: test -f a}"), None),
        (GITHUB, job("{run: [test]}", "3", "{run: ./test.sh, working-directory: []}"), None),
        (GITHUB, "test: " + "[" * 600, None),
        (GITHUB, "jobs: &a {test: *a}", None),
        (
            GITLAB,
            "variables: {A: b}\n.base: {script: [./test.sh]}\nunit: {extends: .base, rules: !reference [a]}",
            "export A=b && ./test.sh",
        ),
        (GITLAB, "unit: {script: ['./test.sh $CI_JOB_ID']}", None),
    ],
    ids=lambda value: str(value)[-30:],
)
async def test_a_step_is_a_hint_only_if_it_can_run_here_as_it_is(workspace, project, path, text, command):
    write(project, SCRIPTS | {path: text})
    found = [(each.command, each.source) for each in ci.ECOSYSTEM.detect(open_project(workspace))]
    assert found == ([(command, path)] if command else [])
