"""What the user requires of the check's results."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.events import CheckRan, Event, FilesChanged, TurnEnded, TurnStarted
from jumar.core.types.checks import CheckRun
from jumar.core.types.evidence import RequiredLevel
from jumar.util.errors import Flag, UsageError
from jumar.util.text import join_truncated

_ASKS_FOR_TESTS = re.compile(
    r"(?i)\b(?:add|write|include|create|with|needs?)\b(?:,? [\w-]+){0,4} tests?\b"
    r"|\band (?:a |its |some )?tests?\b|\btest (?:it|this|that|them)\b|\b(?:prove|proof|tdd)\b"
)
_DECLINES_TESTS = re.compile(r"(?i)\b(?:no|not|don'?t|never|without)\b(?: [\w-]+){0,4} tests?\b")


class CheckGoal(Struct, frozen=True):
    """Which tests must pass, and whether tests may change. By default all must pass, and none may."""

    allow_known_failures: bool = False
    targets: tuple[str, ...] = ()
    allow_test_changes: bool = False
    must_fix: bool = False
    """The task is the failing tests themselves, so at least one of them must be fixed."""
    must_change: bool = False
    """The task is an objective for `fix`, which a turn that changes nothing has not met."""
    require: RequiredLevel | None = None
    asks_for_tests: bool = False
    """The prompt asks for tests or for proof."""
    broken_earlier: frozenset[str] = frozenset()
    """Tests that fail in the baseline because an earlier turn of this session broke them."""

    @property
    def allows_failures(self) -> bool:
        return self.allow_known_failures or bool(self.targets)

    def is_target(self, test_id: str) -> bool:
        return any(text in test_id for text in self.targets)

    def may_still_fail(self, test_id: str) -> bool:
        """Whether a test that failed in the baseline is allowed to fail again."""
        return self.allows_failures and not self.is_target(test_id) and test_id not in self.broken_earlier

    def with_new_ids(self, new_ids: Mapping[str, str], run: CheckRun) -> "CheckGoal":
        """Return the same goal for a run in which some tests were renamed."""
        targets = []
        for text in self.targets:
            renamed = [new for old, new in new_ids.items() if text in old and text not in new]
            if not renamed or any(text in test.id for test in run.tests):
                targets.append(text)
            targets += renamed
        broken = frozenset(new_ids.get(name, name) for name in self.broken_earlier)
        return replace(self, targets=tuple(targets), broken_earlier=broken)

    def require_targets(self, baseline: CheckRun) -> None:
        """Raise a usage error for a target that can match no test."""
        if not self.targets:
            return
        if baseline.report is None:
            raise UsageError(
                Flag("--target"),
                " needs per-test results, and none could be read from the check. Give a ",
                Flag("--check"),
                " that runs only the tests that must pass.",
            )
        # The test may be in a file that does not load yet. The verdict still requires it to pass.
        if baseline.report.partial or any(test.load_error for test in baseline.tests):
            return
        for text in self.targets:
            if not any(text in test.id for test in baseline.tests):
                examples = baseline.ids("failed") or baseline.ids("passed")
                hint = "No test ran."
                if examples:
                    hint = f"Give a part of an id, such as: {join_truncated(examples, 3)}."
                raise UsageError(Flag("--target"), f" {text!r} matches no test. {hint}")


def asks_for_tests(prompt: str) -> bool:
    return bool(_ASKS_FOR_TESTS.search(prompt)) and not _DECLINES_TESTS.search(prompt)


def broken_by_the_agent(events: Sequence[Event]) -> frozenset[str]:
    """Return the tests that earlier turns broke and that still fail. They are not known failures."""
    broken: set[str] = set()
    failing: set[str] | None = None
    has_edited = False
    left_unchecked = False
    for event in events:
        if isinstance(event, FilesChanged) and event.author != "user":
            has_edited = True
        elif isinstance(event, TurnStarted):
            left_unchecked = has_edited  # as after an interrupt
        elif isinstance(event, TurnEnded):
            broken.update(event.judgement.newly_failing)
        elif isinstance(event, CheckRan):
            has_edited = False
            if event.phase not in ("baseline", "final") or event.setup_problem:
                continue
            now = set(event.run.ids("failed"))
            if event.phase == "baseline":
                if left_unchecked and failing is not None:
                    broken |= now - failing
                broken &= now
            failing = now
    return frozenset(broken)
