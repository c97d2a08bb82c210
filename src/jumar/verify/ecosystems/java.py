"""Java: Maven and Gradle, whose results are JUnit reports."""

from collections.abc import Iterator

from jumar.verify.ecosystems.base import Candidate, Ecosystem, Strength
from jumar.verify.ecosystems.project import Project


def _detect(project: Project) -> Iterator[Candidate]:
    if project.read("pom.xml"):
        yield Candidate("mvn -B -o test", "pom.xml", Strength.DECLARED)
    if project.read("gradlew"):
        yield Candidate("./gradlew --offline cleanTest test", "gradlew", Strength.DECLARED)


ECOSYSTEM = Ecosystem(
    name="java",
    suffixes=(".java", ".kt"),
    detect=_detect,
    test_globs=("*Test.java",),
    setup_globs=(
        "**/.mvn/maven.config",
        "**/.mvn/jvm.config",
        "**/.mvn/extensions.xml",
        "junit-platform.properties",
    ),
)
