"""The search: take the likeliest suspect, have it rewritten, and keep that only if fewer tests fail."""

import contextlib
import time
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.budget import MeteredModel
from jumar.core.events import Event, ModelReplied, RepairTried
from jumar.core.journal_queries import files_before
from jumar.core.protocols.snapshots import changed_paths
from jumar.core.types.checks import CheckRun
from jumar.core.types.progress import Working
from jumar.util.errors import ToolError
from jumar.util.text import pluralize
from jumar.verify.check import Check
from jumar.verify.evaluator import Evaluator
from jumar.verify.protection.guard import ProtectionGuard
from jumar.verify.repair.project import Project
from jumar.verify.repair.prompt import candidate_from, repair_request
from jumar.verify.repair.reach import Reach, hung_tests
from jumar.verify.repair.suspects import Suspect, failing_tests, rank
from jumar.verify.repair.tries import Try, next_try, plan

MOST_FRUITLESS_TRIES = 40
_SAME = "the code as it was"


class GuidedRepair:
    def __init__(self, model: MeteredModel, evaluator: Evaluator) -> None:
        self._model = model
        self._evaluator = evaluator
        self._guard = evaluator.guard
        self._droppings = evaluator.droppings
        self._run = evaluator.latest
        self._usual_seconds = self._run.seconds
        self._tried_code: set[str] = set()
        self._surveyed: tuple[Project, list[Suspect]] | None = None
        self.rewritten: list[str] = []

    @property
    def _check(self) -> Check:
        """Its log says whose work this is."""
        return self._evaluator.check

    @property
    def _seconds(self) -> float:
        """A candidate may never end, and must not cost the check's whole time limit."""
        return min(self._check.seconds, 5 + 3 * self._usual_seconds)

    @property
    def failing(self) -> list[str]:
        """The tests that it could work on, as of the last rewrite that was kept."""
        return [test.id for test in failing_tests(self._run)]

    async def run(self) -> None:
        """Go on until no test fails, there is no suspect, or too many tries in a row bring nothing."""
        while self.failing and await self.mend_one():
            pass

    async def survey(self) -> tuple[Project, list[Suspect]]:
        """What the failing tests reach. It stands until the next `mend_one`."""
        self._check.log.show(Working("Tracing what the failing tests reach"))
        project = Project(self._guard.workspace, await self._guard.begin_work(), self._guard.protected)
        reach, started = Reach(project), time.monotonic()
        if any(test.file.endswith(".py") for test in failing_tests(self._run)):
            await reach.trace(self._check, self._run, 3 * self._seconds)
            after = (await self._guard.enforce())[0]
            await self._guard.undo_trial(project.snapshot, after, self._droppings)
        # The time of a run that hangs says nothing. The tracer stops at the test that does.
        self._usual_seconds = time.monotonic() - started if self._run.timed_out else self._run.seconds
        self._surveyed = project, rank(project, self._run, reach)
        return self._surveyed

    async def mend_one(self) -> bool:
        """Returns whether a rewrite was kept."""
        project, suspects = self._surveyed or await self.survey()
        self._surveyed = None
        tries = plan(project, suspects)
        for _ in range(MOST_FRUITLESS_TRIES if tries else 0):
            attempt = next_try(tries)
            function = attempt.suspect.function
            rejection = await self._try(project, attempt)
            attempt.failed(wrote_the_same=rejection == _SAME)
            reason = rejection or f"{pluralize(len(self._run.ids('failed')), 'failing test')} left"
            self._check.log.record(RepairTried(function.path, function.name, rejection is None, reason))
            if rejection is None:
                self.rewritten.append(f"{function.name} in {function.path}")
                return True
        return False

    async def _try(self, project: Project, attempt: Try) -> str | None:
        """Returns why the candidate was rejected, or None when it is kept."""
        function, workspace = attempt.suspect.function, self._guard.workspace
        source = project.file(function.path)
        assert source
        self._check.log.show(Working(f"Rewriting {function.name} for {attempt.suspect.test.id}"))
        model = replace(self._model, log=self._check.log)
        request = repair_request(project, source, attempt)
        reply = await model.ask(request)
        candidate = candidate_from(source, attempt, reply.message.text.removeprefix(request.prefill))
        if candidate is None:
            return "the reply is not usable code"
        fingerprint = source.parsed(candidate).fingerprint()
        if fingerprint == source.fingerprint():
            return _SAME
        if fingerprint in self._tried_code:
            return "nothing new"
        self._tried_code.add(fingerprint)

        state = (await self._guard.settle()).get(function.path)
        if state != project.snapshot.get(function.path):
            return "someone else changed the file meanwhile"
        if (original := self._guard.snapshots.content(state)) is None:
            return "the file has no snapshot, so a try could not be undone"
        path = workspace.resolve(function.path)
        self._guard.claim()
        rejection: str | None = "interrupted"
        try:
            workspace.write(path, candidate)
            checked = await self._check.run("candidate", self._guard, self._seconds)
            before = checked.before
            if checked.run.timed_out and _gets_further(self._run, checked.run):
                checked = await self._check.run("candidate", self._guard)  # the rest may just be slow
            if (rejection := _worse(self._run, checked.run)) is None:
                self._run = checked.run
            # What the run itself wrote is no part of the repair, kept or not.
            await self._guard.undo_trial(before, checked.after, self._droppings)
        except (OSError, ToolError) as error:
            rejection = f"it could not be tried: {error}"
        finally:
            if rejection is not None:
                with contextlib.suppress(OSError, ToolError), workspace.open(path) as file:
                    if file.read() == candidate:
                        self._guard.claim()
                        workspace.write(path, original)
        await self._guard.settle()
        return rejection


def _gets_further(before: CheckRun, after: CheckRun) -> bool:
    return any(test.id in after.ids("passed") for test in hung_tests(before))


def _worse(before: CheckRun, after: CheckRun) -> str | None:
    if after.timed_out and not _gets_further(before, after):
        return "the tests hang with it"
    passed, failed = set(after.ids("passed")), set(after.ids("failed"))
    # After a hang or a file that does not load, some tests run for the first time, and may well fail.
    ran_all = not before.timed_out and not any(test.load_error for test in before.tests)
    if not passed.issuperset(before.ids("passed")) or (ran_all and not failed <= set(before.ids("failed"))):
        return "it breaks a test"
    gained = passed.intersection(before.ids("failed")) if ran_all else passed.difference(before.ids("passed"))
    return None if gained else "the same tests fail"


async def take_back_candidate(guard: ProtectionGuard, turn: Sequence[Event]) -> None:
    """For a turn that was killed while a candidate was on trial."""
    since: list[Event] = []
    for event in reversed(turn):
        if isinstance(event, RepairTried):
            return
        if isinstance(event, ModelReplied):
            if event.purpose == "repair":
                now = await guard.settle()
                before = files_before(reversed(since), now)
                await guard.undo_trial(before, now, set(changed_paths(before, now)))
            return
        since.append(event)
