"""Runs one turn: from the user's request, through the work, to the verdict."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jumar.agent.planning import has_started_work, open_todos_reminder
from jumar.agent.runner import AgentRunner
from jumar.agent.skills import end_skills, resume_skills
from jumar.checkpoints.coverage import lost_directories, lost_files
from jumar.checkpoints.git_head import git_head
from jumar.context.skills.review_command import review_argument
from jumar.core import events, journal_queries
from jumar.core.budget import Budget, LimitReached, StopResult
from jumar.core.protocols.approval import Pause
from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import Judgement
from jumar.core.types.messages import Image
from jumar.permissions.approvals import seconds_asked, unapplied_review_answer
from jumar.session.report import NOTHING_CHANGED
from jumar.session.turn.answer import AnswerCheck
from jumar.session.turn.outcome import apply_verdict, moved_head, stop_for
from jumar.session.turn.preparation import DEFAULT_OBJECTIVE, prepare, set_goal
from jumar.session.turn.strategy import TurnContext, TurnStrategy
from jumar.tools.mcp.servers import find_prompt
from jumar.util.errors import JournalError, JumarError, ModelError, UsageError
from jumar.util.text import join_truncated
from jumar.util.waiting import WorkTimeout
from jumar.verify.protection.changes import conclude_unchecked, own_changes

if TYPE_CHECKING:
    from jumar.session.turn.baseline import Baseline
    from jumar.session.turn.review import Review
    from jumar.verify.evaluator import Evaluator

_CANNOT_PAUSE = "A question needs an answer, but a run that is not stored cannot wait."
_QUICK_CONCLUSION_SECONDS = 0.4
_TIME_LIMIT_CONCLUSION_SECONDS = 5
_MAX_LOST_NAMED = 20


class Turn:
    """One turn of the main agent. It journals its start and, however it stops, its end and verdict.

    A `strategy` does the work in place of the agent loop. A parent `budget` replaces the options' limits.
    """

    def __init__(self, main: AgentRunner, strategy: TurnStrategy | None, budget: Budget | None) -> None:
        self._main = main
        self._strategy = strategy
        self._parent_budget = budget
        self._services = services = main.services
        self._options = services.options
        self._log = services.log
        self._guard = services.guard
        self._prompt = ""
        self._structured: Any = None
        self._answer = AnswerCheck(main)
        self._fixed_judgement: Judgement | None = None
        """The verdict of a strategy or of `/review`, which run the check themselves."""
        self._evaluator: Evaluator | None = None
        self._baseline: Baseline | None = None
        self._review: Review | None = None
        if services.check:
            from jumar.verify import evaluator

            self._evaluator = evaluator.Evaluator(services.check, services.guard, self._options.check_rounds)

    async def start(self, prompt: str, images: Sequence[Image], message_id: str, verbatim: bool) -> None:
        """Run a new turn. If this is cancelled, the turn ends as interrupted."""
        skills = self._services.resources.skills
        may_name_a_skill = not verbatim and not await find_prompt(self._services.mcp, prompt)
        is_review = review_argument(prompt, skills) is not None
        if may_name_a_skill and not is_review and (command := skills.parse_slash_command(prompt)):
            skills.require(command[0], by_model=False)  # a bad one raises before anything is journalled
        self._prompt = prompt
        head = git_head(self._main.environment.root)
        objective = prompt.strip() or DEFAULT_OBJECTIVE
        self._log.record(events.TurnStarted(objective, head, tuple(images), message_id, verbatim))
        for started in self._main.background.cut_short():
            self._main.background.give_up(started)
        self._main.record_notes()
        self._guard.begin_turn()
        await self._run()

    async def resume(self, prompt: str, images: Sequence[Image]) -> None:
        skills = self._services.resources.skills
        if review_argument(prompt, skills) is not None and self._requested_review() is None:
            raise UsageError(
                "The last turn is not finished. Continue it or undo it, and then ask for a review."
            )
        self._log.record(events.TurnResumed(prompt.strip(), tuple(images)))
        self._guard.begin_turn(self._log.events[self._events()[0].id :])
        await self._run()

    @property
    def _in_plan_mode(self) -> bool:
        return self._services.state.mode == "plan"

    def _events(self) -> Sequence[events.Event]:
        return journal_queries.last_turn(self._log.branch())

    def _requested_review(self) -> str | None:
        """The argument of `/review`, if that is the turn's latest prompt."""
        latest = journal_queries.since_last_prompt(self._events())[0]
        assert isinstance(latest, events.TurnStarted | events.TurnResumed)
        if isinstance(latest, events.TurnStarted) and latest.verbatim:
            return None
        return review_argument(latest.prompt, self._services.resources.skills)

    async def _run(self) -> None:
        with self._services.approvals.clock.in_use():
            await self._run_to_end()

    async def _run_to_end(self) -> None:
        turn, max_seconds = self._events(), self._options.max_seconds
        counted = journal_queries.since_last_prompt(turn)
        seconds_used = journal_queries.seconds_worked(counted) - seconds_asked(counted)
        changes: list[FileChange] = []
        self._services.approvals.load_answers(turn)
        self._services.state.budget = self._make_budget(counted)
        try:
            try:
                async with WorkTimeout(max_seconds and max_seconds - seconds_used):
                    if self._strategy and self._requested_review() is None:
                        stop = await self._run_strategy(self._strategy, turn)
                    else:
                        stop = await self._run_agent(turn)
                    may_check = stop.reason not in ("paused", "rejected") and not self._in_plan_mode
                    judgement, changes = await self._conclude(may_check=may_check)
                    if self._review and self._review.conclusion:
                        judgement, changes = self._review.conclusion
            except JournalError:
                raise
            except (asyncio.CancelledError, JumarError, OSError) as error:
                stop = stop_for(error, max_seconds)
                judgement, changes = await self._conclude_quickly(stop)
            if self._baseline:
                await self._baseline.cancel()
            stop = apply_verdict(stop, judgement, self._services, self._events())
            changes = self._own_changes(changes)
            if lost := [*lost_files(self._events()), *lost_directories(self._events())]:
                names = join_truncated(lost, _MAX_LOST_NAMED)
                self._main.warn(f"Undo cannot restore what this turn changed or deleted in: {names}.")
            head = moved_head(self._main.environment.root, turn)
            self._log.record(
                events.TurnEnded(stop.reason, stop.text, judgement, tuple(changes), self._structured, head)
            )
            if self._baseline and self._baseline.usage_error:
                raise self._baseline.usage_error
        finally:
            if self._baseline:
                self._baseline.close()
            end_skills(self._main)
            self._guard.end_turn(changes)

    def _make_budget(self, counted: Sequence[events.Event]) -> Budget:
        if self._parent_budget:
            return Budget(parent=self._parent_budget)
        options = self._options
        budget = Budget(options.max_turns, options.max_tokens, options.max_budget_usd)
        for event in counted:
            if isinstance(event, events.ModelReplied):
                budget.charge(event)
        if options.max_budget_usd is not None:  # money is counted over the whole session
            costs = [event.cost for event in self._log.events if isinstance(event, events.ModelReplied)]
            budget.usd = sum(filter(None, costs))
            if None in costs:
                self._main.warn("--max-budget-usd does not count earlier calls whose price is unknown.")
        return budget

    async def _run_strategy(self, strategy: TurnStrategy, turn: Sequence[events.Event]) -> StopResult:
        assert self._evaluator and isinstance(turn[0], events.TurnStarted)
        self._fixed_judgement = strategy.judgement_if_cut_short
        result = await strategy.run(TurnContext(self._main, self._evaluator, self._prompt, turn[0].images))
        self._fixed_judgement = result.judgement
        self._structured = result.structured
        return result.stop

    async def _run_agent(self, turn: Sequence[events.Event]) -> StopResult:
        main = self._main
        try:
            if (argument := self._requested_review()) is not None:
                from jumar.session.code_review.run import review_change

                self._fixed_judgement = NOTHING_CHANGED
                reviewed, self._fixed_judgement = await review_change(main, argument, turn)
                return reviewed
            answered = unapplied_review_answer(turn)
            stop = await self._open_review().resume(answered) if answered else None
            if stop and stop.reason == "rejected":
                return stop
            turn = self._events()
            resume_skills(main, turn)
            if self._evaluator:
                from jumar.session.turn import baseline

                await set_goal(self._evaluator, turn, fixing=self._options.fix)
                self._baseline = baseline.Baseline(main, self._evaluator)
                await self._baseline.start(turn)
            if stop is None and not has_started_work(main, turn):
                stop = await self._prepare(turn)
            if stop is None:
                async with main.background.during_turn():
                    main.toolset.subagents.resume_background()
                    stop = await main.run(self._finish_check, journal_queries.unfinished_step(turn, ""))
            if stop.reason != "done":
                return stop
            final = await self._answer.final(stop.text, self._events())
            self._structured = final.structured
            return StopResult("done", final.text)
        except Pause:
            if self._answer.accepted:
                self._structured = self._answer.accepted.structured
            if self._options.persist:
                return StopResult("paused", "Paused until a question is answered.")
            return StopResult("harness_error", _CANNOT_PAUSE)
        except LimitReached as limit:
            return limit.result
        except ModelError as error:
            return StopResult("context_full" if error.kind == "overflow" else "model_error", str(error))

    async def _prepare(self, turn: Sequence[events.Event]) -> StopResult | None:
        """Prepare the loop. Returns a result if that finished the work, and the user did not send it back."""
        stop = await prepare(self._main, self._evaluator, turn)
        if stop is None or stop.reason != "done":
            return stop
        review = await self._human_review(stop.text)
        if isinstance(review, events.Steered):
            self._log.record(review)
            return None
        return review or stop

    async def _needs_verdict(self) -> bool:
        """In a conversation, a turn that changed nothing was a question, and needs none."""
        if not self._options.conversational or self._options.fix:
            return True
        assert self._evaluator
        if self._evaluator.baseline is None:  # every change waits for it
            return False
        return bool(await self._evaluator.changes(await self._guard.current_snapshot()))

    async def _check_failures(self) -> events.Reminded | None:
        if not (self._evaluator and self._baseline and await self._needs_verdict()):
            return None
        await self._baseline.wait()
        return await self._evaluator.review()

    async def _finish_check(self, answer: str) -> events.Reminded | events.Steered | StopResult | None:
        """Decide whether the model may finish. A message sends it back to work."""
        main = self._main
        while main.background.holds_turn or main.news.has_report:
            if message := await main.background.wait_for_news() or await main.next_user_message():
                return message
        main.background.raise_error()
        if not self._in_plan_mode and not main.inbox:
            reminder = open_todos_reminder(main, self._events()) or await self._check_failures()
            if reminder:
                return reminder
        if message := await main.next_user_message():
            return message
        if main.hooks:
            from_hooks = await main.hooks.on_stop(main, answer, self._events()) or main.hooks.stop_result
            if from_hooks:
                return from_hooks
        if refusal := await self._answer.review(answer, self._events()):
            return refusal
        if self._answer.accepted:
            answer = self._answer.accepted.text
        if not self._in_plan_mode and not main.inbox and (review := await self._human_review(answer)):
            return review
        return await main.next_user_message()

    async def _human_review(self, answer: str) -> events.Steered | StopResult | None:
        return await self._open_review().ask(answer) if self._options.review else None

    def _open_review(self) -> "Review":
        if self._review is None:
            from jumar.session.turn import review

            self._review = review.Review(self._main, self._conclude_for_review)
        return self._review

    async def _conclude_for_review(self) -> tuple[Judgement, list[FileChange]]:
        judgement, changes = await self._conclude(may_check=True)
        return judgement, self._own_changes(changes)

    def _own_changes(self, changes: Sequence[FileChange]) -> list[FileChange]:
        return own_changes(self._guard.snapshots, changes, self._log.events[self._events()[0].id :])

    async def _conclude(self, *, may_check: bool) -> tuple[Judgement, list[FileChange]]:
        """The turn's verdict and changed files."""
        if self._fixed_judgement:  # nothing was applied, and the check might leave files
            return self._fixed_judgement, []
        if self._evaluator is None:
            return await conclude_unchecked(self._guard)
        if self._baseline:
            if not await self._needs_verdict():
                return NOTHING_CHANGED, []
            await self._baseline.finish()
        return await self._evaluator.conclude(may_check=may_check)

    async def _conclude_quickly(self, stop: StopResult) -> tuple[Judgement, list[FileChange]]:
        # After Ctrl-C a person is waiting. At the time limit, the verdict is worth a little longer.
        is_time_limit = stop.reason == "max_seconds"
        seconds = _TIME_LIMIT_CONCLUSION_SECONDS if is_time_limit else _QUICK_CONCLUSION_SECONDS
        try:
            if self._baseline:
                await self._baseline.cancel()
            async with asyncio.timeout(seconds):
                return await self._conclude(may_check=False)
        except (TimeoutError, asyncio.CancelledError, JumarError, OSError):
            self._main.warn("The turn ended before its changed files could be listed.")
            return Judgement("unverified", "The turn ended early."), []
