"""One record for each ecosystem. To add one, write its module and list it here."""

from jumar.core.protocols.workspace import Workspace
from jumar.verify.ecosystems import c, ci, go, java, node, python, rust, tasks
from jumar.verify.ecosystems.project import Project

ECOSYSTEMS = (
    python.ECOSYSTEM,
    node.ECOSYSTEM,
    rust.ECOSYSTEM,
    go.ECOSYSTEM,
    java.ECOSYSTEM,
    c.ECOSYSTEM,
    tasks.ECOSYSTEM,
    ci.ECOSYSTEM,
)

_TESTS_IN_ANY_LANGUAGE = ("tests/", "test/", "__tests__/", "testdata/", "__snapshots__/", "*_spec.rb")
TEST_GLOBS = (*_TESTS_IN_ANY_LANGUAGE, *(glob for each in ECOSYSTEMS for glob in each.test_globs))
SETUP_GLOBS = tuple(glob for each in ECOSYSTEMS for glob in each.setup_globs)


def open_project(workspace: Workspace) -> Project:
    return Project(workspace, TEST_GLOBS)
