"""A turn's first run of the check. Outside `fix`, the model can read files while it runs."""

import asyncio
from collections.abc import Sequence

from jumar.agent.runner import AgentRunner
from jumar.core.budget import LimitReached, StopResult
from jumar.core.events import CheckRan, Event, Reminded
from jumar.core.types.checks import CheckRun
from jumar.util.errors import UsageError
from jumar.verify.evaluator import Evaluator
from jumar.verify.setup_problems import missing_program
from jumar.verify.verdict.current_run import usable_baseline
from jumar.verify.verdict.feedback import describe_baseline

_NOTE = "baseline"
_HEAD_START_SECONDS = 0.5


class Baseline:
    """Starts the baseline, and acts on it at the last moment: before the first change, or the verdict."""

    def __init__(self, main: AgentRunner, evaluator: Evaluator) -> None:
        self._main = main
        self._evaluator = evaluator
        self._options = main.services.options
        self._guard = main.services.guard
        self._task: asyncio.Task[None] | None = None
        self._is_new = False
        """Whether this process started the baseline, and has not yet acted on it."""
        self._acting = asyncio.Lock()
        self.usage_error: UsageError | None = None

    async def start(self, turn: Sequence[Event]) -> None:
        if ran := usable_baseline(turn):
            await self._recall(ran)
            return
        self._is_new = True
        self._guard.baseline = self._task = asyncio.create_task(self._evaluator.take_baseline())
        self._guard.before_change = self.wait
        if not self._options.conversational:
            self._main.before_request = self._act_if_done
        if self._is_needed_first():
            await self.wait()
        elif not self._options.conversational:
            # A check that cannot run mostly says so at once, which saves the model call.
            await asyncio.wait([self._task], timeout=_HEAD_START_SECONDS)

    async def wait(self) -> None:
        """Wait for the result and act on it. If the check cannot run, this ends the turn."""
        await self._result()
        async with self._acting:
            if self._evaluator.setup_problem:
                self._is_new = False
                raise self._stop(self._setup_problem())
            if self._is_new:
                await self._act()
                self._is_new = False

    async def finish(self) -> None:
        """Wait for the result, for a turn that is over."""
        await self._result()
        if self._is_new and self._evaluator.setup_problem:
            self._is_new = False
            self._main.warn(self._setup_problem())

    async def _result(self) -> None:
        if self._task and not self._task.cancelled():
            await asyncio.shield(self._task)

    async def cancel(self) -> None:
        if self._task and not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task])
            await self._guard.current_snapshot()  # what it wrote so far is not the user's

    def close(self) -> None:
        self._guard.baseline = self._guard.before_change = self._main.before_request = None
        self._main.notes[:] = [note for note in self._main.notes if note.kind != _NOTE]
        if self._task and not self._task.cancel() and not self._task.cancelled():
            self._task.exception()  # whoever needed the result has seen the error

    def _is_needed_first(self) -> bool:
        """Whether the first request depends on the baseline, or would most likely be wasted."""
        options, check = self._options, self._evaluator.check
        if options.fix or options.plan or options.team:
            return True
        if options.conversational:
            return False
        return bool(options.target or missing_program(check.command, check.workspace))

    async def _recall(self, ran: CheckRan) -> None:
        log = self._main.services.log
        await self._guard.turn_start_snapshot()  # which records what a kill left unrecorded
        if self._options.fix:
            from jumar.verify.repair.apply import revert_interrupted_repair

            await revert_interrupted_repair(self._guard, log)
        await self._evaluator.restore_baseline(ran, log.events[ran.id :])
        self._require_targets(ran.run)

    def _require_targets(self, run: CheckRun) -> None:
        try:
            self._evaluator.goal.require_targets(run)
        except UsageError as error:
            self.usage_error = error
            raise self._stop(str(error)) from None

    async def _act_if_done(self) -> None:
        if self._task and self._task.done():
            await self.wait()

    async def _act(self) -> None:
        evaluator, run = self._evaluator, self._evaluator.baseline
        assert run
        self._require_targets(run)
        failed = run.ids("failed")
        ask = self._options.ask_known_failures
        known = [name for name in failed if name not in evaluator.goal.broken_earlier]
        is_undecided = self._options.allow_known_failures is None and not evaluator.goal.targets
        is_the_task = evaluator.goal.must_fix and len(failed) == 1
        if ask and known and is_undecided and not is_the_task:
            with self._main.services.approvals.clock.paused():
                may_keep_failing = await ask(known)
            if may_keep_failing:
                await evaluator.change_goal(allow_known_failures=True)
        judgement = evaluator.judgement
        # Under `fix`, a failing check is described in full.
        is_described = self._options.fix and judgement is not None and judgement.verdict == "failed"
        if (failed or run.exit_code) and not is_described:
            note = describe_baseline(evaluator.check.command, run, evaluator.goal)
            self._main.notes.append(Reminded(_NOTE, note))

    def _setup_problem(self) -> str:
        text = f"The check `{self._evaluator.check.command}` cannot run. {self._evaluator.setup_problem}"
        return f"{text} To work without it: /check off." if self._options.ask_known_failures else text

    def _stop(self, text: str) -> LimitReached:
        return LimitReached(StopResult("harness_error", text), self._main.services.state.budget)
