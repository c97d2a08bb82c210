"""What a check really runs, told from its text and the project's files."""

import pytest

from jumar.verify.ecosystems.shell_parser import invocations
from jumar.verify.protection.check_files import find_check_files

SH = "#!/bin/sh\n"


def reached(check, files):
    return find_check_files(check, lambda path: files.get(path, ""), list(files))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A=1 timeout -s KILL 60 env -u B C=2 run -k 'a b' 2>&1", [(".", "run", "-k", "a b")]),
        ("xvfb-run -a -s '-screen 0' nice -n 5 run", [(".", "run")]),
        ("(cd a && one); cd b/c; cd ..; two", [("a", "one"), ("b", "two")]),
        ("pushd a; one; popd; two", [("a", "one"), (".", "two")]),
        ("""bash -ec 'cd a && one "x y"'; two""", [("a", "one", "x y"), (".", "two")]),
        ("if ! one; then two; fi # three", [(".", "one"), (".", "two")]),
        ('P="py -B"; $P x; ${Q:-q} $R', [(".", "py", "-B", "x"), (".", "q", "$R")]),
        ('x="$(one "a")"', [(".", "one", "a")]),
        ("cat <<EOF\r\nit's\r\nEOF\r\none \\\r\n a", [(".", "cat"), (".", "one", "a")]),
        ("command -v one; ./time", [(".", "./time")]),
    ],
)
def test_a_line_is_split_into_the_commands_that_it_runs(line, expected):
    assert [(each.directory, *each.words) for each in invocations(line)] == expected


@pytest.mark.parametrize(
    "check",
    [
        "bash -euo pipefail sub/go",
        "timeout 60 sh sub/go",
        "cd sub && sh go",
        "sh -c 'sub/go | tee out'",
        "python -W error sub/go a",
        "uv run python sub/go",
    ],
)
def test_the_checks_script_is_found_however_it_is_run(check):
    assert reached(check, {"sub/go": SH, "go": SH}).setup_files == {"sub/go"}


@pytest.mark.parametrize(
    ("line", "path", "text", "role"),
    [
        ("sh inner.sh", "inner.sh", "grep -q x calc.py", "setup"),
        ('exec "$(dirname "$0")/inner.sh"', "inner.sh", "", "setup"),
        ('D=$(cd x && pwd); . "$D/scripts/env.sh"', "scripts/env.sh", "", "setup"),
        ('for f in steps/*.sh; do sh "$f"; done', "steps/a.sh", "", "setup"),
        ("bin/all fast > out", "bin/all", SH + "python -m pytest", "setup"),
        (". ./common.sh", "common.sh", "go() { cargo test; }", "setup"),
        ("python suite.py", "suite.py", "import unittest", "setup"),
        ("python manage.py test", "manage.py", "", "setup"),
        ("python check.py a", "check.py", "", "setup"),
        ("sh tests/run.sh", "tests/run.sh", "", "setup"),
        ("sh tests/parse.sh", "tests/parse.sh", "", "test"),
        ("python test_a.py", "test_a.py", "", "test"),
        ("python app.py", "app.py", "", "source"),
        ("./bin/tool", "bin/tool", SH, "source"),
        (". ./lib.sh", "lib.sh", "add() { echo 1; }", "source"),
        ("./tool.sh 1 2", "tool.sh", "", "source"),
        ('[ "$(./tool.sh)" = 3 ]', "tool.sh", "", "source"),
        ("scripts/report.sh | diff - expected", "scripts/report.sh", "", "source"),
        ("sh -n tool.sh; shellcheck tool.sh", "tool.sh", "", "source"),
        ("./run_tests", "run_tests", "\x7fELF", "source"),
    ],
)
def test_a_script_that_a_script_calls_is_told_from_the_program_under_test(line, path, text, role):
    found = reached("./test.sh", {"test.sh": SH + line, path: text})
    assert found.setup_files == ({"test.sh", path} if role == "setup" else {"test.sh"})
    assert found.test_files == ({path} if role == "test" else set())


def test_a_program_whose_output_the_check_examines_is_source_and_so_is_what_it_runs():
    assert not reached("sh app.sh | diff - expected", {"app.sh": "sh part.sh", "part.sh": ""}).setup_files


def test_scripts_that_call_each_other_are_followed_once():
    files = {"a.sh": "sh b.sh; sh b.sh", "b.sh": "sh a.sh; cd x; sh ../a.sh"}
    assert reached("sh a.sh", files).setup_files == set(files)
