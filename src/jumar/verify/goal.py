"""What the user asks of the check's results."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.types.checks import CheckRun
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated


class Goal(Struct, frozen=True):
    """Which tests must pass, and whether tests may change. By default all must pass, and none may."""

    allow_known_failures: bool = False
    targets: tuple[str, ...] = ()
    allow_test_changes: bool = False
    must_fix: bool = False
    """The task is the failing tests themselves, so leaving all of them as they are is no success."""
    broken_earlier: frozenset[str] = frozenset()
    """Tests that fail in the baseline through an earlier turn of this session."""

    @property
    def allows_failures(self) -> bool:
        return self.allow_known_failures or bool(self.targets)

    def is_target(self, test_id: str) -> bool:
        return any(text in test_id for text in self.targets)

    def may_still_fail(self, test_id: str) -> bool:
        """For a test that failed in the baseline."""
        return self.allows_failures and not self.is_target(test_id) and test_id not in self.broken_earlier

    def with_new_ids(self, new_ids: Mapping[str, str], run: CheckRun) -> "Goal":
        """The same goal, for a run in which some tests have new ids."""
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
                "--target needs per-test results, and none could be read from the check. "
                "Give a --check that runs only the tests that must pass."
            )
        # The test may be in a file that does not load yet. The verdict then asks for it.
        if baseline.report.partial or any(test.load_error for test in baseline.tests):
            return
        for text in self.targets:
            if not any(text in test.id for test in baseline.tests):
                examples = baseline.ids("failed") or baseline.ids("passed")
                hint = (
                    f"Give a part of an id, such as: {join_truncated(examples, 3)}."
                    if examples
                    else "No test ran."
                )
                raise UsageError(f"--target {text!r} matches no test. {hint}")
