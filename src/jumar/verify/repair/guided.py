"""The repair loop: have the model rewrite the likeliest suspect, and keep that only if fewer tests fail."""

import contextlib
import time
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.budget import MeteredModel
from jumar.core.events import Event, ModelReplied, RepairTried
from jumar.core.journal_queries import snapshot_before
from jumar.core.protocols.snapshots import changed_paths
from jumar.core.types.checks import CheckRun
from jumar.core.types.progress import Working
from jumar.util.errors import ToolError
from jumar.util.text import pluralize
from jumar.verify.check import Check
from jumar.verify.evaluator import Evaluator
from jumar.verify.protection.guard import ProtectionGuard
from jumar.verify.repair.rewrites import Rewrite, candidate_from, next_rewrite, plan_rewrites, repair_request
from jumar.verify.repair.source_index import SourceIndex
from jumar.verify.repair.suspects import LineCoverage, Suspect, failing_tests, hung_tests, rank_suspects

MAX_FAILED_REWRITES = 40


class GuidedRepair:
    """Fixes failing tests with a small model, one line or function at a time."""

    def __init__(self, model: MeteredModel, evaluator: Evaluator) -> None:
        self._model = model
        self._evaluator = evaluator
        self._guard = evaluator.guard
        self._artifacts = evaluator.check_artifacts
        self._run = evaluator.latest
        self._typical_seconds = self._run.seconds
        self._tried_code: set[str] = set()
        self._ranked: tuple[SourceIndex, list[Suspect]] | None = None
        self.rewritten: list[str] = []

    @property
    def _check(self) -> Check:
        """The evaluator's current check. Its log decides which agent the events belong to."""
        return self._evaluator.check

    @property
    def _seconds(self) -> float:
        """The time limit for a candidate, which may hang and must not use up the check's whole limit."""
        return min(self._check.seconds, 5 + 3 * self._typical_seconds)

    @property
    def failing(self) -> list[str]:
        """The failing tests that it can work on, as of the last accepted rewrite."""
        return [test.id for test in failing_tests(self._run)]

    async def run(self) -> None:
        """Continue until no test fails, there is no suspect, or too many rewrites in a row are rejected."""
        while self.failing and await self.fix_one():
            pass

    async def find_suspects(self) -> tuple[SourceIndex, list[Suspect]]:
        """Rank the code that the failing tests reach. The next fix starts from this ranking."""
        self._check.log.emit(Working("Tracing what the failing tests reach"))
        snapshot = await self._guard.begin_agent_changes()
        sources = SourceIndex(self._guard.workspace, snapshot, self._guard.protected)
        coverage = LineCoverage(sources)
        started = time.monotonic()
        if any(test.file.endswith(".py") for test in failing_tests(self._run)):
            await coverage.trace(self._check, self._run, 3 * self._seconds)
            after, _ = await self._guard.enforce()
            await self._guard.undo_trial(snapshot, after, self._artifacts)
        # A run that timed out gives no typical time. The traced run does: it stops at the test that hangs.
        self._typical_seconds = time.monotonic() - started if self._run.timed_out else self._run.seconds
        self._ranked = sources, rank_suspects(sources, self._run, coverage)
        return self._ranked

    async def fix_one(self) -> bool:
        """Try rewrites until one is accepted, and return whether one was."""
        sources, suspects = self._ranked or await self.find_suspects()
        self._ranked = None
        rewrites = plan_rewrites(sources, suspects)
        for _ in range(MAX_FAILED_REWRITES if rewrites else 0):
            rewrite = next_rewrite(rewrites)
            function = rewrite.suspect.unit
            rejection = await self._try(sources, rewrite)
            rewrite.record_attempt()
            reason = rejection or f"{pluralize(len(self._run.ids('failed')), 'failing test')} left"
            self._check.log.record(RepairTried(function.path, function.name, rejection is None, reason))
            if rejection is None:
                self.rewritten.append(f"{function.name} in {function.path}")
                return True
        return False

    async def _try(self, sources: SourceIndex, rewrite: Rewrite) -> str | None:
        """Ask the model for a rewrite and test it. Return why it was rejected, or None if it is accepted."""
        function, workspace = rewrite.suspect.unit, self._guard.workspace
        source = sources.file(function.path)
        assert source
        self._check.log.emit(Working(f"Rewriting {function.name} for {rewrite.suspect.test.id}"))
        model = replace(self._model, log=self._check.log)
        request = repair_request(sources, source, rewrite)
        reply = await model.ask(request)
        candidate = candidate_from(source, rewrite, reply.message.text.removeprefix(request.prefill))
        if candidate is None:
            return "the reply is not usable code"
        fingerprint = source.parsed(candidate).fingerprint()
        if fingerprint == source.fingerprint():
            rewrite.was_unchanged = True
            return "the code is unchanged"
        if fingerprint in self._tried_code:
            return "the same code was already tried"
        self._tried_code.add(fingerprint)

        state = (await self._guard.current_snapshot()).get(function.path)
        if state != sources.snapshot.get(function.path):
            return "someone else changed the file meanwhile"
        original = self._guard.snapshots.content(state)
        if original is None:
            return "the file has no snapshot, so a rewrite could not be undone"
        path = workspace.resolve(function.path)
        self._guard.claim()
        rejection: str | None = "interrupted"
        try:
            workspace.write(path, candidate)
            checked = await self._check.run("candidate", self._guard, self._seconds)
            before = checked.before
            if checked.run.timed_out and _gets_further(self._run, checked.run):
                checked = await self._check.run("candidate", self._guard)  # the rest may just be slow
            rejection = _rejection_reason(self._run, checked.run)
            if rejection is None:
                self._run = checked.run
            # What the run itself wrote is not part of the repair, whether that is accepted or not.
            await self._guard.undo_trial(before, checked.after, self._artifacts)
        except (OSError, ToolError) as error:
            rejection = f"it could not be tried: {error}"
        finally:
            if rejection is not None:
                with contextlib.suppress(OSError, ToolError), workspace.open(path) as file:
                    if file.read() == candidate:
                        self._guard.claim()
                        workspace.write(path, original)
        await self._guard.current_snapshot()
        return rejection


def _gets_further(before: CheckRun, after: CheckRun) -> bool:
    return any(test.id in after.ids("passed") for test in hung_tests(before))


def _rejection_reason(before: CheckRun, after: CheckRun) -> str | None:
    if after.timed_out and not _gets_further(before, after):
        return "the tests hang with it"
    passed, failed = set(after.ids("passed")), set(after.ids("failed"))
    # After a hang or a file that does not load, some tests run for the first time, and may well fail.
    ran_all = not before.timed_out and not any(test.load_error for test in before.tests)
    if not passed.issuperset(before.ids("passed")) or (ran_all and not failed <= set(before.ids("failed"))):
        return "it breaks a test"
    gained = passed.intersection(before.ids("failed")) if ran_all else passed.difference(before.ids("passed"))
    return None if gained else "the same tests fail"


async def revert_interrupted_rewrite(guard: ProtectionGuard, turn: Sequence[Event]) -> None:
    """Revert the rewrite that was being tested when a turn was killed, if there was one."""
    since: list[Event] = []
    for event in reversed(turn):
        if isinstance(event, RepairTried):
            return
        if isinstance(event, ModelReplied):
            if event.purpose == "repair":
                now = await guard.current_snapshot()
                before = snapshot_before(reversed(since), now)
                await guard.undo_trial(before, now, set(changed_paths(before, now)))
            return
        since.append(event)
