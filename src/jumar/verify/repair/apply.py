"""Writes a candidate into the workspace, runs the whole check, and keeps it only if fewer tests fail."""

import contextlib
import hashlib
from collections.abc import Sequence

from jumar.core.events import Event, RepairStarted, RepairTried
from jumar.core.journal_queries import last_turn, snapshot_before
from jumar.core.log import EventLog
from jumar.core.types.checks import CheckRun, TestResult
from jumar.util.errors import ToolError
from jumar.verify.evaluator import Evaluator
from jumar.verify.protection.attribution import ANYTHING, IDLE, editing
from jumar.verify.protection.guard import ProtectionGuard


class Applier:
    """Holds the check's result as of the last change that it kept."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._guard = evaluator.guard
        self.run = evaluator.latest
        self.broken: list[TestResult] = []
        """The passing tests that the last change made fail."""

    async def apply(self, path: str, old: bytes, new: bytes, *, must_gain: bool = True) -> str | None:
        """Change a file from `old` to `new`. Return why that was reverted, or None if it is kept."""
        guard, check = self._guard, self._evaluator.check
        self.broken = []
        original = guard.snapshots.content((await guard.current_snapshot()).get(path))
        if original is None:
            return "the file has no snapshot, so a change could not be undone"
        if original != old:
            return "someone else changed the file meanwhile"
        check.log.record(RepairStarted(path, hashlib.sha256(new).hexdigest()))
        rejection: str | None = "interrupted"
        try:
            _replace(guard, path, old, new)
            # A candidate may hang, and must not use up the check's whole limit.
            seconds = min(check.seconds, 5 + (0 if self.run.timed_out else 3 * self.run.seconds))
            checked = await check.run("candidate", guard, seconds)
            before = checked.before
            if checked.run.timed_out and _gets_further(self.run, checked.run):
                checked = await check.run("candidate", guard)  # the rest may just be slow
            rejection = _rejection_reason(self.run, checked.run, must_gain=must_gain)
            failed = set(checked.run.ids("failed"))
            self.broken = [test for test in self.run.tests if test.status == "passed" and test.id in failed]
            if rejection is None:
                self.run = checked.run
            # What the run itself wrote is not part of the repair, whether that is kept or not.
            await guard.undo_trial(before, checked.after, self._evaluator.check_artifacts)
        except (OSError, ToolError) as error:
            rejection = f"it could not be tried: {error}"
        finally:
            if rejection is not None:
                with contextlib.suppress(OSError, ToolError):
                    _replace(guard, path, new, old)
        await guard.current_snapshot()
        return rejection


def _replace(guard: ProtectionGuard, path: str, old: bytes, new: bytes) -> None:
    """Write `new` as the agent's change. Raises `ToolError` if the file no longer holds `old`."""
    file = guard.workspace.resolve(path)
    # A check that was cut off may have changed other files, which no snapshot has seen yet.
    guard.claim(editing(file) if guard.attribution.work == IDLE else ANYTHING)
    guard.workspace.write(file, new, old)


def _gets_further(before: CheckRun, after: CheckRun) -> bool:
    hung = [test.id for test in before.tests if before.timed_out and test.unfinished]
    return not set(hung).isdisjoint(after.ids("passed"))


def _rejection_reason(before: CheckRun, after: CheckRun, *, must_gain: bool) -> str | None:
    if after.timed_out and not _gets_further(before, after):
        return "the tests hang with it"
    passed, failed = set(after.ids("passed")), set(after.ids("failed"))
    # After a hang, a file that does not load or a stop at the first failure, some tests run for the first
    # time, and may well fail.
    is_partial = before.report is not None and before.report.partial
    ran_all = not (before.timed_out or is_partial or any(test.load_error for test in before.tests))
    # A test whose id holds the time of day is another test in each run.
    lost = set(before.ids("passed")) - passed
    new = passed.difference(test.id for test in before.tests)
    is_broken = len(lost) > len(new) or not lost.isdisjoint(test.id for test in after.tests)
    if is_broken or (ran_all and not failed <= set(before.ids("failed"))):
        return "it breaks a test"
    has_gained = len(passed) > len(before.ids("passed"))
    return None if has_gained or not must_gain else "the same tests fail"


def unchecked_repair(events: Sequence[Event]) -> RepairStarted | None:
    """Return the candidate that was being checked when these events end."""
    last = next((event for event in reversed(events) if isinstance(event, RepairStarted | RepairTried)), None)
    return last if isinstance(last, RepairStarted) else None


def is_in_place(repair: RepairStarted, content: bytes | None) -> bool:
    """Whether a file with this content is still as the candidate left it."""
    return content is not None and hashlib.sha256(content).hexdigest() == repair.digest


async def revert_interrupted_repair(guard: ProtectionGuard, log: EventLog) -> None:
    """Revert the candidate that was being checked when a turn was killed, unless it was edited since."""
    turn = last_turn(log.branch())
    last = unchecked_repair(turn)
    if last is None:
        return
    now = await guard.current_snapshot()
    before = snapshot_before([event for event in turn if event.id > last.id], now)
    original, content = (guard.snapshots.content(files.get(last.path)) for files in (before, now))
    if original is None or content is None or content == original:
        return
    is_the_candidate = is_in_place(last, content)
    if is_the_candidate:
        _replace(guard, last.path, content, original)
        await guard.current_snapshot()
    reason = (
        "its check was cut off"
        if is_the_candidate
        else "its check was cut off, and the file has been edited since"
    )
    log.record(RepairTried(last.path, last.path, not is_the_candidate, reason, "a change"))
