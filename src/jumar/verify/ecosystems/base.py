"""The record that describes one ecosystem, and the values that its functions exchange."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path

from msgspec import Struct

from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.verify.ecosystems.project import Project

ReadFile = Callable[[str], str]
"""Returns the text of a file, given its path from the project's root, or "" if there is none."""


class Strength(IntEnum):
    """How plainly the project says that a command runs its tests. The strongest candidate is chosen."""

    GUESS = 0
    """From the names of files."""
    HINT = 1
    """From a CI workflow."""
    TASK = 2
    """From a general task runner, such as make."""
    DECLARED = 3
    """From the ecosystem's own files, such as tox.ini or package.json."""


class Candidate(Struct, frozen=True):
    """A command that may be the project's check."""

    command: str
    source: str
    """Where it came from, for the user: "tox.ini [testenv]"."""
    strength: Strength


class Invocation(Struct, frozen=True):
    """One simple command that a check runs, without its variables and wrappers such as `timeout`."""

    words: tuple[str, ...]
    folder: str = "."
    """Where it runs, from the project's root."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]


class Step(Struct, frozen=True):
    """A shell command line that an invocation runs in turn, such as a package script."""

    line: str
    defined_in: str = ""
    """The file that holds the line. A change to the line is a change to how tests are run."""
    folder: str = "."
    compared: str | None = None
    """What counts as the line when versions are compared, if that is not the line itself."""


class Expansion(Struct, frozen=True):
    """What an invocation runs in turn. Paths are from the project's root."""

    steps: Sequence[Step] = ()
    setup_files: Sequence[str] = ()
    """Files that are set-up as a whole, such as a script or a runner's `--config`."""
    test_files: Sequence[str] = ()
    """Files that are tests whatever their name, such as the source of a C test program."""


class Launch(Struct, frozen=True):
    """A run of the check that is about to start."""

    command: str
    root: Path
    scratch: Path
    """A folder of this run's own, which holds the probes and takes their records."""
    environ: Mapping[str, str]


class OutputReader(Struct, frozen=True):
    """Reads per-test results from what a runner printed."""

    sign: re.Pattern[str]
    """Searched in the output, which starts and ends with a newline. `read` is called only on a match."""
    read: Callable[[Iterable[str], Path], TestReport | None]
    manifest: str = ""
    """Beside a probe's results, read only if the project has a file of this name."""
    fallback: bool = False
    """Read only if nothing else gave results."""


class Selection(Struct, frozen=True):
    """How to run some tests only, with no cached result. They must keep the ids of the full run."""

    command: str
    env: Mapping[str, str] = {}


class SetupProblem(Struct, frozen=True):
    """Why the check cannot judge any change until the user acts. Each field is a whole sentence."""

    cause: str
    fix: str


class Ecosystem(Struct, frozen=True, kw_only=True):
    """All that jumar knows of one language's test tools. Every part is optional."""

    name: str
    suffixes: tuple[str, ...] = ()
    """Of its source files."""
    detect: Callable[[Project], Iterable[Candidate]] | None = None
    """Only reads: nothing is run before the user has had the chance to say no."""

    test_globs: tuple[str, ...] = ()
    """Files that are tests by their name, as gitignore-style patterns."""
    not_tests: Callable[[ReadFile, Sequence[str]], Iterable[str]] | None = None
    """Finds, among the project's files, code under test that such a pattern matches."""
    setup_globs: tuple[str, ...] = ()
    """Files whose only job is to configure a runner or hook into its start."""
    setup_sections: Mapping[str, Callable[[str], object]] = {}
    """For a file name with other jobs too: takes its text, and returns the part that configures tests."""
    installed_runners: tuple[str, ...] = ()
    """Globs of the runner's own files in the project's virtualenv or node_modules."""
    inline_tests: Mapping[str, Callable[[str], str]] = {}
    """For a source file's suffix: takes its text, and returns the tests inside it."""
    expand: Callable[[Invocation, ReadFile, Sequence[str]], Expansion | None] | None = None
    """Says what an invocation runs in turn, given a reader and the paths of the project's files."""

    instrument: Callable[[Launch], Mapping[str, str]] | None = None
    """Returns the variables under which an unchanged command gives per-test results."""
    readers: tuple[OutputReader, ...] = ()
    select: Callable[[str, TestReport, Sequence[TestResult], Project], Selection | None] | None = None
    """Takes the check, its full report and some tests of it. None if they are not this ecosystem's."""
    diagnose: Callable[[str, CheckRun, Project], SetupProblem | None] | None = None
    """Takes the check and a failed baseline. None if the fault may be in the project's own code."""
