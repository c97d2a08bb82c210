import pytest

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.verify.ecosystems import find_check, open_project
from jumar.verify.ecosystems.go import ECOSYSTEM
from jumar.verify.ecosystems.go import output as go_output
from support.runs import write

MODULES = {
    "go.mod": "module x.io/a\n",
    "a_test.go": "",
    "my b/go.mod": "module x.io/a/b // nested\r\n",
    "my b/c/b_test.go": "",
    "examples/e/go.mod": "module e",
    "examples/e/e_test.go": "",
    "untested/go.mod": "module u",
}
EACH_MODULE = "failed=0; (go test {}) || failed=1; (cd './my b' && go test {}) || failed=1; exit $failed"
RUN = "-count=1 '-run=^(TestA|TestB)$'"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"go.mod": "module a"}, "go test ./..."),
        (
            {"go.work": 'go 1.21\nuse (\n\t. // root\n\t"./b"\n\t../far\n)\nuse ./c'},
            "go test ./... ./b/... ./c/...",
        ),
        (MODULES, EACH_MODULE.format("./...", "./...")),
        ({"server/go.mod": "module a", "server/a_test.go": ""}, "cd ./server && go test ./..."),
    ],
)
async def test_the_command_is_found(workspace, project, files, command):
    write(project, files)
    assert find_check(workspace).command == command


@pytest.mark.parametrize(
    ("check", "command"),
    [
        ("go test ./...", f"go test {RUN} x.io/a x.io/a/b/c"),
        (
            "CGO_ENABLED=0 go test -tags e2e -run Test -race . 2>&1",
            f"CGO_ENABLED=0 go test -tags=e2e -race {RUN} x.io/a x.io/a/b/c",
        ),
        (EACH_MODULE.format("./...", "./..."), EACH_MODULE.format(f"{RUN} x.io/a", f"{RUN} x.io/a/b/c")),
        ("go test ./... -update golden", None),
        ("go test -run TestA/one ./...", None),
        ("go test $(go list ./...)", None),
        ("make test", None),
    ],
)
async def test_single_tests_run_uncached(workspace, project, check, command):
    write(project, MODULES)
    tests = [TestResult("x.io/a.TestA/it's_$(odd).TestC", "failed"), TestResult("x.io/a/b/c.TestB", "passed")]
    selection = ECOSYSTEM.select(check, TestReport("go", ()), tests, open_project(workspace))
    assert (selection and selection.command) == command


PANIC = """\
=== RUN   TestWaits
=== PAUSE TestWaits
=== RUN   TestPanics
--- FAIL: TestPanics (0.00s)
panic: boom [recovered, repanicked]

goroutine 7 [running]:
testing.tRunner.func1()
\t/usr/lib/go/src/testing/testing.go:1875 +0x35b
a.Add(...)
\t{root}/a.go:4
a.TestPanics(0xc000)
\t{root}/a_test.go:9 +0x25
FAIL\ta\t0.005s"""


def test_a_panic_is_short_and_blames_only_its_test(tmp_path):
    report = go_output.read(PANIC.format(root=tmp_path).split("\n"), tmp_path)
    (test,) = report.tests
    assert report.partial and (test.id, test.message) == ("a.TestPanics", "panic: boom\n  at a.go:4")
    assert test.trace.split("\n")[1:] == ["  at a.go:4", "  at a_test.go:9"]


def test_a_replaced_module_is_setup_and_a_required_one_is_not():
    section, text = ECOSYSTEM.setup_sections["go.mod"], "module a\n"
    assert (
        section(text + "require b v1.0.0\n") == section(text) != section(text + "replace (\n\tb => ./fake\n)")
    )


@pytest.mark.parametrize(
    ("output", "fix"),
    [
        ("go: x.io/b@v2.0.6: module lookup disabled by GOPROXY=off", "go mod download"),
        (
            'a.go:3:8: x.io/b@v1.0.0: Get "https://proxy.test/x.io/b/@v/v1.0.0.zip": Forbidden',
            "go mod download",
        ),
        ("go: go.mod requires go >= 1.99 (running go 1.26.3; GOTOOLCHAIN=local)", "version of Go"),
        ('cgo: C compiler "gcc" not found: exec', "C compiler"),
        ("./a.go:4:2: undefined: missing", None),
        ("a.go:3:8: no required module provides package x.io/typo", None),
    ],
)
async def test_setup_problems_are_told_from_the_projects_own(workspace, output, fix):
    problem = ECOSYSTEM.diagnose("go test ./...", CheckRun(1, output, 0), open_project(workspace))
    assert fix in problem.fix if fix else problem is None
