"""What jumar knows about each language's test tools: one `Ecosystem` record for each.

To add a test runner, write a module that defines `ECOSYSTEM` (see base.py, and go/ for an example), and
list it below. Everything else reads the records.
"""

import re

from jumar.core.protocols.workspace import Workspace
from jumar.verify.ecosystems import c, ci, go, java, node, python, rust, tasks
from jumar.verify.ecosystems.project import ProjectView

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
SOURCE_SUFFIXES = tuple(suffix for each in ECOSYSTEMS for suffix in each.suffixes)

# These two are alternations, for use in regular expressions.
_TEST_PROGRAMS = ("bats", "prove", "rspec", *(name for each in ECOSYSTEMS for name in each.test_programs))
TEST_PROGRAMS = "|".join(map(re.escape, _TEST_PROGRAMS))
BUILD_TOOLS = "|".join(re.escape(name) for each in ECOSYSTEMS for name in each.build_tools)


def open_project(workspace: Workspace) -> ProjectView:
    return ProjectView(workspace, TEST_GLOBS, TEST_PROGRAMS, BUILD_TOOLS)
