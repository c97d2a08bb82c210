import re

import pytest

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.testing import call
from jumar.verify.ecosystems import find_check, open_project
from jumar.verify.ecosystems.c import ECOSYSTEM
from jumar.verify.ecosystems.c import cmake as c_cmake
from jumar.verify.ecosystems.c import output as c_output
from jumar.verify.protection.check_files import find_check_files
from support.runs import needs, write

CMAKE = """\
cmake_minimum_required(VERSION 3.10)
project(calc C)
option(CALC_BUILD_TESTS "Build the tests" OFF)
option(CALC_BUILD_FUZZ_TESTS "Build the fuzzers" OFF)
add_library(calc lib.c)
if(CALC_BUILD_TESTS)
  enable_testing()
  foreach(name sums zero)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} calc)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()
"""
LIB = "int add(int a, int b) { return a - b; }\n"
SUMS = (
    '#include <stdio.h>\nint add(int, int);\nint main(void) { puts("expected 3"); return add(1, 2) != 3; }\n'
)
CALC = {
    "CMakeLists.txt": CMAKE,
    "Makefile": "test:\n\t./demo\n",
    "lib.c": LIB,
    "sums.c": SUMS,
    "zero.c": "int main(void) { return 0; }\n",
}
MESON = {"meson.build": "project('a', 'c')\ntest('t', executable('t', 't.c'))\n"}
AUTOMAKE = {"Makefile.am": "SUBDIRS = t\n", "t/Makefile.am": "TESTS = a\n"}
OWN_BUILD = "cmake .. -DCALC_BUILD_TESTS=ON && cmake --build ."
CACHE = "CMAKE_HOME_DIRECTORY:INTERNAL={root}\nCALC_BUILD_TESTS:BOOL=ON\n"


@pytest.mark.parametrize(
    ("files", "part"),
    [
        (CALC, OWN_BUILD),
        (CALC | {"CMakeLists.txt": "\ufeff" + CMAKE.upper().replace("\n", "\r\n")}, OWN_BUILD),
        (
            CALC | {"out/my dev/CMakeCache.txt": CACHE},
            "cmake -S . -B 'out/my dev' && cd 'out/my dev' && cmake --build .",
        ),
        (CALC | {"build/CMakeCache.txt": CACHE.format(root="/elsewhere")}, OWN_BUILD),
        (CALC | {"CMakeLists.txt": "enable_testing() # add_test(a b)"}, "make test"),
        ({"CMakeLists.txt": "add_subdirectory(t)", "t/CMakeLists.txt": CMAKE}, "cd ./t && ctest"),
        (
            {
                "CMakeLists.txt": CMAKE
                + "add_executable(a_test EXCLUDE_FROM_ALL a.c)\nadd_custom_target(check)"
            },
            "--target check",
        ),
        (
            MESON | {"meson_options.txt": "option('tests', type: 'boolean', value: false)"},
            "-Dtests=true && meson",
        ),
        (MESON | CALC | {"b/meson-private/x": ""}, "meson test -C b --print-errorlogs"),
        (AUTOMAKE, "sh ../configure) && make -k check VERBOSE=1"),
        (AUTOMAKE | CALC | {"config.status": ""}, "make -k check VERBOSE=1"),
    ],
)
async def test_the_command_is_found(workspace, project, files, part):
    write(project, {name: text.replace("{root}", str(project)) for name, text in files.items()})
    assert part in find_check(workspace).command


@needs("cmake")
async def test_a_cmake_project_is_fixed_and_a_single_test_reruns(harness, project, workspace):
    write(project, CALC)
    report = (await harness.run([call("Bash", command="sed -i s/-/+/ lib.c"), "Done."], "", fix=True)).report
    assert (report.verdict, report.judgement.fixed) == ("verified", ("sums",))
    assert [change.path for change in report.changes] == ["lib.c"]
    sums = report.before.tests[0]
    assert sums.message == "expected 3"
    selection = ECOSYSTEM.select(
        find_check(workspace).command, report.before.report, [sums], open_project(workspace)
    )
    assert selection.command.endswith("&& ctest --output-on-failure -R '^(sums)$'")


TOOL = "#include <assert.h>\nint main(int n, char **v) { return n > 2; }\n"


@pytest.mark.parametrize(
    ("check", "files", "tests"),
    [
        ("cd build && ctest", CALC, {"sums.c", "zero.c"}),
        ("ctest", {"CMakeLists.txt": "add_executable(a sums.c lib.c)\nadd_test(x a)"}, {"sums.c"}),
        ("ctest", {"CMakeLists.txt": "add_executable(a tool.c)\ninstall(TARGETS a)\nadd_test(x a)"}, set()),
        (
            "cmake -S . -B b",
            {
                "CMakeLists.txt": "function(try name)\nadd_executable(${name} ${ARGN})\n"
                "add_test(NAME x COMMAND $<TARGET_FILE:${name}>)\nendfunction()\nadd_subdirectory(qa)",
                "qa/CMakeLists.txt": "try(one ${CMAKE_SOURCE_DIR}/sums.c ../lib.c)",
            },
            {"sums.c"},
        ),
        ("ctest", {"CMakeLists.txt": "macro(m)\nm()\nm()\nendmacro()\nm()\nadd_subdirectory(.)"}, set()),
        (
            "meson test -C build",
            {"qa/meson.build": "test('a', sh, args: files('a.txt', '../tool.c'))", "qa/a.txt": "3"},
            {"qa/a.txt"},
        ),
        ("cc -o t tests.c lib.c && ./t", {"tests.c": SUMS}, {"tests.c"}),
        ("gcc sums.o lib.o -o run_tests && ./run_tests", {}, {"sums.c"}),
        ("cc -o tool tool.c lib.c && ./tool | diff - expected", {}, set()),
        ("cc -o t sums.c lib.c", {"lib.c": f"{LIB}#ifdef SELF_TEST\n{TOOL}#endif\n"}, {"sums.c"}),
        ("cc -o t latest.c sums.c", {"latest.c": LIB}, {"sums.c"}),
    ],
)
def test_the_sources_of_test_programs_are_tests(check, files, tests):
    files = {"lib.c": LIB, "sums.c": SUMS, "tool.c": TOOL} | files
    assert find_check_files(check, lambda path: files.get(path, ""), list(files)).test_files == tests


@pytest.mark.parametrize(
    ("old", "new", "is_setup"),
    [
        ("calc lib.c", "calc lib.c more.c", False),
        ("  enable_testing()", "ENABLE_TESTING( ) # always", False),
        ("COMMAND ${name}", "COMMAND true", True),
        ("sums zero", "zero", True),
        ("if(CALC_BUILD_TESTS)", "if(FALSE)", True),
        ("endif()", "endif()\nset_tests_properties(sums PROPERTIES WILL_FAIL ON)", True),
        ("add_library", "add_definitions(-DNDEBUG)\nadd_library", True),
    ],
)
def test_only_the_test_commands_of_a_cmake_file_are_setup(old, new, is_setup):
    assert (c_cmake.setup_section(CMAKE) != c_cmake.setup_section(CMAKE.replace(old, new))) == is_setup


CTEST = """\
Test project /p/b
    Start 1: good
    Start 2: bad one
1/7 Test #1: good .............................   Passed    0.01 sec
2/7 Test #2: bad one ..........................***Failed    0.01 sec
/p/t.c:3:first:PASS
/p/t.c:9:second:FAIL: Expected 1
    Start 3: crash
3/7 Test #3: crash ............................***Exception: SegFault  0.01 sec
    Start 4: off
4/7 Test #4: off ..............................***Not Run (Disabled)   0.00 sec
    Start 5: skip
5/7 Test #5: skip .............................***Skipped   0.01 sec
    Start 6: hangs"""
MESON_OUTPUT = """\
1/3 p:good          OK              0.02s
2/3 x+y - p:bad one FAIL            0.01s   exit status 1
>>> MALLOC_PERTURB_=196 /p/m/t a
assertion failed
3/3 p:known         EXPECTEDFAIL    0.01s   exit status 1
Summary of Failures:
2/3 x+y - p:bad one FAIL            0.01s   exit status 1
Ok:                1"""
AUTOMAKE_OUTPUT = """\
PASS: good
FAIL: bad.sh
XFAIL: known
# TOTAL: 3
.. contents:: :depth: 2
FAIL: bad
=========
PASS: only printed
expected 3
FAIL bad.sh (exit status: 1)
Testsuite summary for a 1.0"""
BUILD = """\
/p/lib.c: In function 'add':
/p/lib.c:1:36: error: 'c' undeclared
    1 | int add(int a, int b) { return a - c; }
gmake[2]: *** [CMakeFiles/calc.dir/build.make:76: CMakeFiles/calc.dir/lib.c.o] Error 1"""


@pytest.mark.parametrize(
    ("read", "output", "outcomes", "partial"),
    [
        (
            c_output.read_ctest,
            CTEST,
            {"good": "passed", "bad one": "t.c:9:second:FAIL: Expected 1", "crash": "Exception: SegFault"}
            | {"off": "skipped", "skip": "skipped", "hangs": "did not finish"},
            True,
        ),
        (
            c_output.read_meson,
            MESON_OUTPUT,
            {"p:good": "passed", "x+y - p:bad one": "exit status 1\nassertion failed", "p:known": "skipped"},
            False,
        ),
        (
            c_output.read_automake,
            AUTOMAKE_OUTPUT,
            {"good": "passed", "bad.sh": "expected 3\nFAIL bad.sh (exit status: 1)", "known": "skipped"},
            False,
        ),
        (c_output.read_build, BUILD, {"build": "lib.c:1:36: error: 'c' undeclared"}, True),
    ],
)
def test_results_are_read(tmp_path, read, output, outcomes, partial):
    report = read(output.replace("/p/", f"{tmp_path}/").split("\n"), tmp_path)
    assert {test.id: test.message or test.status for test in report.tests} == outcomes
    assert report.partial == partial


@pytest.mark.parametrize(
    ("runner", "check", "name", "command"),
    [
        ("ctest", "make && A='b c' ctest -j2", "a.b$(x)", r"make && A='b c' ctest -j2 -R '^(a\.b\$\(x\))$'"),
        ("ctest", "ctest -R unit", "a", None),
        ("ctest", "ctest | tail", "a", None),
        ("ctest", "make test", "a", None),
        ("meson", "meson test -C b", "x+y - p:bad one", "meson test -C b 'bad one'"),
        ("meson", "meson test -C b", "p:unit / one", "meson test -C b one"),
    ],
)
def test_single_tests_are_selected(runner, check, name, command):
    selection = ECOSYSTEM.select(check, TestReport(runner, ()), [TestResult(name, "failed")], None)
    assert (selection and selection.command) == command


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("a.c:1:10: fatal error: zlib.h: No such file or directory\n 1 | #include <zlib.h>", "zlib.h is not"),
        ('a.c:1:10: fatal error: typo.h: No such file or directory\n 1 | #include "typo.h"', None),
        ("a.c:1:10: fatal error: own.h: No such file or directory\n 1 | #include <own.h>", None),
        (
            "-- Could NOT find Doxygen\nCMake Error at F.cmake:2 (message):\n  Could NOT find ZLIB (m",
            "needs ZLIB",
        ),
        ("CMake Error at CMakeLists.txt:1 (c):\n  CMake 9.0 or higher is required.", "too old"),
        ("CMake Error at CMakeLists.txt:4 (message):\n  Set FOO first.", "Set FOO first"),
        ("CMake Error at CMakeLists.txt:4:\n  Parse error.", None),
        ("-- Could NOT find Doxygen\n" + BUILD, None),
    ],
)
async def test_setup_problems_are_told_from_the_projects_own(workspace, project, output, cause):
    write(project, CALC | {"include/own.h": ""})
    problem = ECOSYSTEM.diagnose("make", CheckRun(2, output, 0), open_project(workspace))
    assert re.search(cause, problem.cause) if cause else problem is None
