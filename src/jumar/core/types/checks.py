"""The results of running the check, and the verdict that is drawn from them."""

from typing import Literal

from msgspec import Struct

from jumar.core.types.evidence import Evidence, EvidenceLevel, RequiredLevel

TestStatus = Literal["passed", "failed", "skipped"]
Verdict = Literal["verified", "failed", "unverified"]


class TestResult(Struct, frozen=True, omit_defaults=True):
    """The result of one test in one run."""

    __test__ = False  # not a test class, whatever pytest makes of the name

    id: str
    """Unique within a run, and stable across runs."""
    status: TestStatus
    file: str = ""
    """The test's file relative to the workspace, if the runner reports it."""
    message: str = ""
    """A failure's error, in a line or a few."""
    trace: str = ""
    """A failure's traceback, capped."""
    load_error: bool = False
    """Not a test, but a file or package that failed to import or build."""
    unfinished: bool = False
    """The test was still running when the runner exited or was killed."""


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
    """The per-test results of one run of the check."""

    __test__ = False

    runner: str
    tests: tuple[TestResult, ...]
    """Empty when the runner ran and found no tests."""
    partial: bool = False
    """The runner stopped early, as at its first failure, so tests may be missing."""
    commands: tuple[RunnerCommand, ...] = ()


class CheckRun(Struct, frozen=True, omit_defaults=True):
    """One run of the check command: its exit code, its output and its per-test results."""

    exit_code: int
    output: str
    seconds: float
    report: TestReport | None = None
    """None when no per-test results could be read, so that the exit code alone decides."""
    stages: tuple[int, ...] = ()
    """The exit code of each stage of the command's last pipeline."""
    timed_out: bool = False
    truncated: bool = False
    """The middle of `output` was dropped because it was too long."""
    withheld: bool = False
    """The sandbox stopped it because a hidden file changed, so it says nothing about the code."""

    @property
    def tests(self) -> tuple[TestResult, ...]:
        return self.report.tests if self.report else ()

    def ids(self, status: TestStatus) -> list[str]:
        return [test.id for test in self.tests if test.status == status]


_VERIFIED_HEADLINES = {
    "proven": "verified and proven",
    "covered": "verified, but only covered",
    "none": "verified, but with no evidence",
    "unknown": "verified, but the evidence is unknown",
}


def verdict_headline(verdict: Verdict, level: EvidenceLevel | None) -> str:
    """Return the verdict with the level of its evidence, so that a bare pass never looks like a proof."""
    return _VERIFIED_HEADLINES[level] if verdict == "verified" and level else verdict


class Judgement(Struct, frozen=True, omit_defaults=True):
    """The verdict on a turn, and the reason for it. jumar decides this, never the model."""

    verdict: Verdict
    reason: str
    fixed: tuple[str, ...] = ()
    """Tests that failed in the baseline and pass now."""
    still_failing: tuple[str, ...] = ()
    newly_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    evidence: Evidence | None = None
    """How far the tests prove the change. None if there is no check."""

    @property
    def evidence_level(self) -> EvidenceLevel | None:
        return self.evidence.level if self.evidence else None

    @property
    def headline(self) -> str:
        """The verdict and the level for people, as in "verified, but only covered"."""
        return verdict_headline(self.verdict, self.evidence_level)

    def meets(self, required: RequiredLevel | None) -> bool:
        """Whether the evidence is at least as strong as required."""
        return required is None or (self.evidence is not None and self.evidence.level in (required, "proven"))
