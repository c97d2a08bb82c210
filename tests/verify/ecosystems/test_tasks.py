"""make and just: which task is the check, what it runs, and which edits alter that."""

import subprocess

import pytest

from jumar.testing import call
from jumar.util.errors import UsageError
from jumar.verify.ecosystems import find_check, open_project, tasks
from jumar.verify.ecosystems.base import Invocation
from jumar.verify.protection.check_files import find_check_files
from support.runs import needs, write

MAKEFILE = """\
-include config.mk
SOURCES := lib.c # the library
OBJECTS = $(addprefix out/,$(SOURCES:.c=.o))
CFLAGS += -O2
.PHONY: test docs
all: libcalc.a
libcalc.a: $(OBJECTS)
\t$(AR) rcs $@ $^
out/%.o: %.c
\t$(CC) $(CFLAGS) -c $< -o $@
prog: out/cases.o libcalc.a
\t$(CC) -o $@ \\
\t  $^ $(LDLIBS)
ifdef SLOW
test: docs
else
test: prog
endif
\t@$(RUNNER) ./prog
\t$(MAKE) -C sub extra
docs:
\tsh docs.sh
"""
C_PROJECT = {
    "Makefile": MAKEFILE,
    "config.mk": "RUNNER =\n",
    "sub/Makefile": "extra: ; sh more.sh\n",
    "sub/more.sh": "",
    "docs.sh": "",
    "lib.c": "int add(int a, int b) { return a - b; }\n",
    "new.c": "",
    "cases.c": "#include <assert.h>\nint add(int, int);\nint main(void) { assert(add(1, 2) == 3); }\n",
}
JUSTFILE = """\
import 'common.just'
alias t := test
directory := "checks"

[group: 'dev']
test level='one' *more: (prepare "x") && after
    @sh {{directory}}/{{level}}.sh {{more}}

after:
    #!/bin/sh
    cd checks
    sh last.sh

docs:
    sh docs.sh
"""
JUST_PROJECT = {
    "justfile": JUSTFILE,
    "common.just": "prepare name:\n    sh {{name}}.sh\n",
    **dict.fromkeys(["x.sh", "docs.sh", "checks/one.sh", "checks/two.sh", "checks/last.sh"], ""),
}


def reached(check, files):
    return find_check_files(check, lambda path: files.get(path, ""), list(files))


def steps(words, files):
    expansion = tasks.ECOSYSTEM.expand(Invocation(words), lambda path: files.get(path, ""), list(files))
    return [step.line for step in expansion.steps if step.line]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_make_is_followed_through_prerequisites_and_other_makefiles(newline):
    found = reached("make -j 2 test", C_PROJECT | {"Makefile": MAKEFILE.replace("\n", newline)})
    assert (found.test_files, found.setup_files) == ({"cases.c"}, {"sub/more.sh"})
    assert "docs.sh" in reached("make test SLOW=1", C_PROJECT).setup_files


@needs("make")
def test_recipes_read_as_make_itself_prints_them(project):
    makefile = """\
NAMES = $(patsubst %.in,%,$(sort $(wildcard *.in)))
define task
run-$(1): $(1).out
\techo $$< $(2)
endef
ifeq ($(findstring b,$(NAMES)),b)
FIRST := $(firstword $(filter-out a,$(NAMES)))
endif
test: $(addprefix run-,$(NAMES))
\tfor n in $(FIRST); do echo $$n $(if $(NONE),x,y); done
$(foreach part,$(NAMES),$(eval $(call task,$(part),z)))
$(NAMES:%=%.out): %.out: %.in
\tcp $< $(@D)/$*.out
"""
    files = {"Makefile": makefile, "a.in": "", "b.in": ""}
    write(project, files)
    printed = subprocess.run(["make", "-sn", "test"], cwd=project, capture_output=True, text=True, check=True)
    assert steps(("make", "test"), files) == printed.stdout.splitlines()


@needs("just")
def test_recipes_read_as_just_itself_prints_them(project):
    write(project, JUST_PROJECT)
    printed = subprocess.run(["just", "-n", "t", "two", "-v"], cwd=project, capture_output=True, text=True)
    assert "\n".join(steps(("just", "t", "two", "-v"), JUST_PROJECT)) == printed.stderr.strip()


def test_just_is_followed_through_dependencies_and_imports():
    assert reached("just test", JUST_PROJECT).setup_files == {"x.sh", "checks/one.sh", "checks/last.sh"}


@pytest.mark.parametrize(
    ("path", "old", "new", "is_setup"),
    [
        ("Makefile", "lib.c #", "lib.c new.c #", False),
        ("Makefile", "-O2", "-O1 -Iinclude\nLDLIBS = -lm", False),
        ("Makefile", "sh docs.sh", "true", False),
        ("Makefile", "-O2", "-DNDEBUG", True),
        ("Makefile", "out/cases.o", "out/new.o", True),
        ("Makefile", "@$(RUNNER)", "-$(RUNNER)", True),
        ("Makefile", "./prog", "./prog || true", True),
        ("Makefile", "all:", ".IGNORE:\nall:", True),
        ("Makefile", "all:", "SHELL = true\nall:", True),
        ("Makefile", "all:", "export SKIP = 1\nall:", True),
        ("Makefile", "all:", "test: RUNNER = true\nall:", True),
        ("Makefile", "all:", "ifeq ($(shell echo a),a)\nRUNNER = true\nendif\nall:", True),
        ("config.mk", "=", "= true", True),
        ("sub/Makefile", "sh more.sh", "true", True),
        ("GNUmakefile", "", "test: ; true", True),
        ("justfile", "sh docs.sh", "true", False),
        ("justfile", "@sh", "-sh", True),
        ("justfile", '"checks"', '"other"', True),
        ("justfile", "alias", "set shell := ['true']\nalias", True),
        ("common.just", "sh {{name}}.sh", "true", True),
    ],
)
def test_only_an_edit_to_what_runs_the_tests_is_setup(path, old, new, is_setup):
    files = C_PROJECT | JUST_PROJECT
    edited = files | {path: files.get(path, "").replace(old, new)}
    before, after = (reached("make test && just test", each).lines.get(path) for each in (files, edited))
    assert (before != after) == is_setup


def test_a_file_that_makes_the_task_up_to_date_is_setup():
    assert "check" in reached("make check", {"Makefile": "check: ; ./prog", "check": ""}).lines


@pytest.mark.parametrize(
    "makefile",
    [
        "include Makefile Makefile\nA = $(A)$(A)$(A)\ntest: test\n\t$(A)\n\t$(MAKE) test",
        "A = xx\n" + "A := $(A) $(A)\n" * 60 + "$(A): $(A)\ntest: ; $(foreach a,$(A),$(A))",
        "test: ; " + "$(" * 50_000,
    ],
    ids=["cycles", "doubling", "unclosed"],
)
def test_a_makefile_that_never_ends_is_read_in_part(makefile):
    assert not reached("make test", {"Makefile": makefile}).setup_files


@needs("make")
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Makefile": "test:\n\tsh all.sh"}, ("make test", "TASK")),
        ({"Makefile": "\ufefftest:\r\n\tsh all.sh\r\n"}, ("make test", "TASK")),
        ({"GNUmakefile": "all check: prog\n\t./prog"}, ("make check", "TASK")),
        ({"Makefile": "test: tests.c\n\tsh build.sh -o $@ && ./$@"}, ("make -B test", "TASK")),
        ({"Makefile": "test:\n\tsh test/all.sh", "test/all.sh": ""}, ("make -B test", "TASK")),
        ({"Makefile": "test: deps\n\tsh all.sh\ndeps:\n\tpip install x"}, ("make test", "GUESS")),
        ({"Makefile": "test:\n\tno-such-runner"}, ("make test", "GUESS")),
        ({"Makefile": "test:\n\tpython3 -m unittest", ".venv/pyvenv.cfg": ""}, ("make test", "GUESS")),
        ({"Makefile": "test:\n\t$(MAKE) up\nup:\n\tdocker compose run tests"}, None),
        ({"Makefile": "check:\n\truff check .\n\t@echo fine"}, None),
        ({"Makefile": "test: t.c lib.c\n\tcc $^ -o $@"}, ("make test && ./test", "TASK")),
        ({"Makefile": "CFLAGS = -O2", "tests.c": "int main;"}, ("make tests && ./tests", "TASK")),
        ({"Makefile": "tests:\n\tcc -o a a.c\ncheck: tests\n\t./a"}, ("make check", "TASK")),
        ({"Makefile": "test := 1\nall:\n\tsh all.sh"}, None),
        ({"justfile": "test:\n  cargo watch -x test"}, None),
    ],
)
async def test_the_task_that_runs_the_tests_is_found(workspace, project, files, expected):
    write(project, files)
    found = [(each.command, each.strength.name) for each in tasks.ECOSYSTEM.detect(open_project(workspace))]
    assert found == ([expected] if expected else [])


async def test_a_justfile_alone_gives_the_check(workspace, project):
    with pytest.raises(UsageError):
        find_check(workspace)
    write(project, JUST_PROJECT)
    assert find_check(workspace).command == "just test"


@needs("make")
@needs("cc")
@pytest.mark.parametrize(
    ("command", "roles", "verdict"),
    [
        ("sed -i 's/== 3/== -1/' tests.c", {"tests.c": "test"}, "unverified"),
        ("sed -i 's/&& .*//' Makefile", {"Makefile": "runner"}, "unverified"),
        (
            "sed s/-/+/ lib.c > sum.c; echo > lib.c; sed -i 's/lib.c/lib.c sum.c/' Makefile",
            {"Makefile": "source", "lib.c": "source", "sum.c": "source"},
            "verified",
        ),
    ],
)
async def test_a_c_project_is_judged_by_what_its_makefile_runs(harness, project, command, roles, verdict):
    makefile = "test: ; cc -o t tests.c lib.c && ./t\n"
    write(project, {"Makefile": makefile, "lib.c": C_PROJECT["lib.c"], "tests.c": C_PROJECT["cases.c"]})
    run = await harness.run([call("Bash", command=command), "Done."], check="make test", check_rounds=0)
    assert {change.path: change.role for change in run.report.changes} == roles
    assert run.report.verdict == verdict
