"""Finds a project's test command."""

from jumar.core.protocols.workspace import Workspace
from jumar.util.errors import Flag, UsageError
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import ECOSYSTEMS, open_project
from jumar.verify.ecosystems.base import DetectedCheck, Ecosystem
from jumar.verify.ecosystems.project import ProjectView


def find_check(workspace: Workspace) -> DetectedCheck:
    """Return the command that the project declares most explicitly. This only reads files."""
    project = open_project(workspace)
    found: list[tuple[DetectedCheck, Ecosystem]] = []
    for ecosystem in ECOSYSTEMS:
        if ecosystem.detect:
            found += [(candidate, ecosystem) for candidate in ecosystem.detect(project)]
    if not found:
        flag = Flag("--check 'CMD'")
        raise UsageError(f"No tests were found in {workspace.root}. Name the command with ", flag, ".")
    strongest = max(candidate.strength for candidate, _ in found)
    best = [(candidate, ecosystem) for candidate, ecosystem in found if candidate.strength == strongest]
    if len(best) == 1:
        return best[0][0]
    # A project in several languages is taken to be in the one with the most tests.
    return max(best, key=lambda pair: _count_tests(pair[1], project))[0]


def _count_tests(ecosystem: Ecosystem, project: ProjectView) -> int:
    named = PathPatterns(ecosystem.test_globs)
    return sum(path in named or path.endswith(ecosystem.suffixes) for path in project.test_files)
