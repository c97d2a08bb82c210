import pytest

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.verify.ecosystems import find_check, open_project
from jumar.verify.ecosystems.java import ECOSYSTEM
from support.runs import write

POM = "<plugin><artifactId>maven-surefire-plugin</artifactId></plugin><dependencies></dependencies>"
GRADLE = 'tasks.named<Test>("test") {\n    filter { include("*") }\n}\ndependencies { testImplementation(a) }'


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"pom.xml": POM}, "mvn -B -o --fail-at-end test"),
        ({"pom.xml": POM, "mvnw": ""}, "sh mvnw -B -o --fail-at-end test"),
        ({"build.gradle.kts": GRADLE}, "gradle --offline --continue cleanTest test"),
    ],
)
async def test_the_command_is_found(workspace, project, files, command):
    write(project, files)
    assert find_check(workspace).command == command


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "is_setup"),
    [
        ("pom.xml", POM, "<dependencies>", "<dependencies><dependency/>", False),
        ("pom.xml", POM, "</plugin>", "<excludes/></plugin>", True),
        ("pom.xml", POM, "<dependencies>", "<skipTests>true</skipTests><dependencies>", True),
        ("build.gradle.kts", GRADLE, "(a)", "(b)", False),
        ("build.gradle.kts", GRADLE, "}\n}", "}\n    ignoreFailures = true\n}", True),
    ],
)
def test_only_the_test_settings_of_a_build_file_are_setup(name, text, old, new, is_setup):
    section = ECOSYSTEM.setup_sections[name]
    assert (section(text) != section(text.replace(old, new))) == is_setup


@pytest.mark.parametrize(
    ("check", "module", "part"),
    [
        ("mvn -B test", "a/", "mvn -B test -Dtest=shop.BankTest -Dsurefire.failIfNoSpecifiedTests=false"),
        ("sh mvnw test", "", "sh mvnw test -Dtest=shop.BankTest"),
        ("./gradlew test", "", "./gradlew --no-build-cache cleanTest test --tests shop.BankTest"),
        ("./gradlew test", "a/", None),
        ("mvn verify", "", None),
    ],
)
def test_single_classes_are_selected(check, module, part):
    test = TestResult("Bank > pays out", "failed", f"{module}src/test/java/shop/BankTest.java")
    selection = ECOSYSTEM.select(check, TestReport("junit", (test,)), [test], None)
    assert part in selection.command if part else selection is None


async def test_a_compile_error_is_a_result_and_a_missing_plugin_a_setup_problem(workspace, project):
    write(project, {"pom.xml": POM})
    line = f"[ERROR] {project}/src/A.java:[3,9] cannot find symbol"
    report = ECOSYSTEM.readers[0].read([line, line], project)
    assert report.partial and report.tests[0].message == "src/A.java:[3,9] cannot find symbol"
    assert ECOSYSTEM.diagnose("mvn test", CheckRun(1, line, 0, report), open_project(workspace)) is None
    offline = CheckRun(
        1, "[ERROR] Plugin a:b:1 could not be resolved: Cannot access central in offline mode", 0
    )
    assert "not downloaded" in ECOSYSTEM.diagnose("mvn test", offline, open_project(workspace)).cause
