"""What a run of the check found."""

from typing import Literal

from msgspec import Struct

TestStatus = Literal["passed", "failed", "skipped"]
Verdict = Literal["verified", "failed", "unverified"]


class TestResult(Struct, frozen=True, omit_defaults=True):
    __test__ = False  # not a test class, whatever pytest makes of the name

    id: str
    """Unique in its run, and the same in the next run."""
    status: TestStatus
    file: str = ""
    """The test's file relative to the workspace, where the runner tells."""
    message: str = ""
    """A failure's error, in a line or a few."""
    trace: str = ""
    """A failure's traceback, capped."""
    load_error: bool = False
    """Not a test, but a file or package that failed to import or build."""


class RunnerCommand(Struct, frozen=True, omit_defaults=True):
    """How a runner was started, as its probe saw it. The code under test can forge it: run it confined."""

    folder: str
    argv: tuple[str, ...]
    env: dict[str, str] = {}
    """The few variables that the check set for it. Never a secret."""
    runner: str = ""
    files: tuple[str, ...] = ()
    """The test files that it ran."""


class TestReport(Struct, frozen=True, omit_defaults=True):
    __test__ = False

    runner: str
    tests: tuple[TestResult, ...]
    """Empty when the runner ran and found no tests."""
    partial: bool = False
    """The runner stopped early, as at its first failure, so tests may be missing."""
    commands: tuple[RunnerCommand, ...] = ()


class CheckRun(Struct, frozen=True, omit_defaults=True):
    exit_code: int
    output: str
    seconds: float
    report: TestReport | None = None
    """None when no per-test results could be read, so that only the exit code speaks."""
    stages: tuple[int, ...] = ()
    timed_out: bool = False

    @property
    def tests(self) -> tuple[TestResult, ...]:
        return self.report.tests if self.report else ()

    def ids(self, status: TestStatus) -> list[str]:
        return [test.id for test in self.tests if test.status == status]


class Judgement(Struct, frozen=True, omit_defaults=True):
    """The harness's finding on a turn. The model has no say in it."""

    verdict: Verdict
    reason: str
    fixed: tuple[str, ...] = ()
    """Tests that failed in the baseline and pass now."""
    still_failing: tuple[str, ...] = ()
    newly_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
