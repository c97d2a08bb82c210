import pytest

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.testing import call
from jumar.verify.ecosystems import find_check, open_project
from jumar.verify.ecosystems.rust import ECOSYSTEM
from jumar.verify.ecosystems.rust import output as rust_output
from jumar.verify.ecosystems.rust.source import inline_tests
from support.runs import needs, write

PACKAGE = '[package]\nname = "c"\nversion = "0.1.0"\n'
CODE = "pub fn add<'a>(a: &'a i32, b: i32) -> i32 {\n    a - b\n}\n"


@pytest.mark.parametrize(
    ("manifest", "command"),
    [
        (PACKAGE, "cargo test --no-fail-fast"),
        ("[broken", "cargo test --no-fail-fast"),
        (PACKAGE + '[workspace]\nmembers = ["a"]', "cargo test --workspace --no-fail-fast"),
        (PACKAGE + '[workspace]\ndefault-members = ["a"]', "cargo test --no-fail-fast"),
    ],
)
async def test_the_command_is_found(workspace, project, manifest, command):
    write(project, {"Cargo.toml": manifest})
    assert find_check(workspace).command == command


@pytest.mark.parametrize(
    "item",
    [
        "#[cfg(test)]\nmod tests;",
        "#[cfg(test)]\nuse std::{a, b};",
        '#[ignore]\n#[tokio::test(flavor = "a")]\nasync fn t() { f(\'}\', \'\\\'\', "\\"}", r#""}"#); }',
        "#[cfg(all(unix, test))]\nmod tests {\n    // }\n    /* /* } */ } */\n    #[test]\n    fn t() {}\n}",
        "#[cfg(test)]\nimpl<A, B> T for S<A, B> { fn f(x: [u8; 2]) {} }",
        "/// ```\n/// assert!(a);\n/// ```",
    ],
)
def test_exactly_the_tests_in_a_source_file_are_found(item):
    assert inline_tests(f"{CODE}{item}\n{CODE}") == item


@pytest.mark.parametrize(
    "text",
    [
        "#[cfg(not(test))]\n",
        '#[cfg(any(test, feature = "std"))]\n',
        "#[cfg(all(unix, not(test)))]\n",
        "#[cfg_attr(test, derive(Debug))]\n",
        "// #[test]\n",
        'const A: &str = "\n#[test]\n";\n',
        "/// ```text\n/// a picture\n/// ```\n/// prose\n",
    ],
)
def test_other_code_is_not_a_test(text):
    assert inline_tests(text + CODE) == ""


def test_a_field_for_tests_ends_at_its_comma():
    assert inline_tests("struct S {\n#[cfg(test)]\npub a: u8,\nb: u8 }") == "#[cfg(test)]\npub a: u8,"


@needs("cargo")
async def test_a_fix_below_the_declaration_of_the_tests_is_verified(harness, project):
    test = "#[test]\nfn sums() {\n    assert_eq!(::add(&1, 2), 3);\n}\n"
    write(
        project,
        {"Cargo.toml": PACKAGE, "src/lib.rs": f"#[cfg(test)]\nmod tests;\n\n{CODE}", "src/tests.rs": test},
    )
    steps = [call("Bash", command="sed -i 's/a - b/a + b/' src/lib.rs"), "Done."]
    report = (await harness.run(steps, "", fix=True)).report
    assert (report.verdict, report.judgement.fixed) == ("verified", ("c src/lib.rs::tests::sums",))


@pytest.mark.parametrize(
    ("check", "ids", "command"),
    [
        (
            "cargo +nightly test -p a --features x --all-targets sum -- --test-threads 1",
            ["a src/lib.rs::tests::b", "my_it tests/my-it/main.rs::c"],
            "cargo +nightly test --no-fail-fast -p a --features x --lib --test=my-it"
            " -- --test-threads 1 --exact tests::b c",
        ),
        (
            "cargo test",
            ["a doc::src/lib.rs - S<T>::f #2", "a doc::src/b.rs -"],
            "cargo test --no-fail-fast --doc -- 'S<T>::f' src/b.rs",
        ),
        ("cargo test", ["it tests/it.rs::c #2"], None),
        ("cargo test", ["a lib test"], None),
        ("cargo nextest run", ["a src/lib.rs::b"], None),
    ],
)
def test_single_tests_are_selected(check, ids, command):
    selection = ECOSYSTEM.select(
        check, TestReport("cargo", ()), [TestResult(name, "failed") for name in ids], None
    )
    assert (selection and selection.command) == command


def test_doc_tests_of_one_item_are_in_the_order_of_their_lines(tmp_path):
    lines = ["   Doc-tests a", "running 2 tests", "test a.rs - f (line 12) ... FAILED"]
    report = rust_output.read([*lines, "test a.rs - f (line 9) ... ok", "test result: FAILED."], tmp_path)
    assert [(test.id, test.status) for test in report.tests] == [
        ("a doc::a.rs - f", "passed"),
        ("a doc::a.rs - f", "failed"),
    ]


@pytest.mark.parametrize(("ending", "partial"), [([], True), (["error: 1 target failed:"], False)])
def test_a_stop_at_the_first_failing_target_is_noticed(tmp_path, ending, partial):
    lines = [
        "running 1 test",
        "test a ... FAILED",
        "test result: FAILED.",
        "error: test failed, to rerun pass",
    ]
    assert rust_output.read(lines + ending, tmp_path).partial == partial


@pytest.mark.parametrize(
    ("output", "fix"),
    [
        (
            "error: failed to get `b` as a dependency of package `a`\nCaused by:\n  download failed",
            "cargo fetch",
        ),
        ("error: failed to get `b` as a dependency of package `a`\n  failed to read `b/Cargo.toml`", None),
        ("error: rustc 1.70.0 is not supported by the following package:", "rustup update"),
        ("error[E0425]: cannot find value `c` in this scope", None),
    ],
)
async def test_setup_problems_are_told_from_the_projects_own(workspace, output, fix):
    problem = ECOSYSTEM.diagnose("cargo test", CheckRun(101, output, 0), open_project(workspace))
    assert fix in problem.fix if fix else problem is None
