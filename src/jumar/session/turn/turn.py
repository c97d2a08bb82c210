"""One turn: from the user's request, through the work, to the verdict."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jumar.agent.planning import has_done, open_todos
from jumar.agent.runner import AgentRunner
from jumar.agent.skills import leave_skills, resume_skills
from jumar.agent.subagents import Subagents
from jumar.agent.toolset import build_toolset
from jumar.checkpoints.git_head import git_head
from jumar.core.budget import Budget, LimitReached, StopResult
from jumar.core.events import (
    Event,
    ModelReplied,
    Reminded,
    Steered,
    ToolFinished,
    TurnEnded,
    TurnResumed,
    TurnStarted,
)
from jumar.core.journal_queries import (
    last_turn,
    own_deltas,
    seconds_worked,
    since_last_prompt,
    unfinished_step,
)
from jumar.core.protocols.approval import Pause
from jumar.core.protocols.snapshots import FileChange
from jumar.core.types.checks import Judgement
from jumar.core.types.messages import Image
from jumar.core.types.progress import WarningMessage
from jumar.session.report import NOTHING_CHANGED
from jumar.session.turn.preparation import DEFAULT_OBJECTIVE, has_no_objective, prepare
from jumar.session.turn.strategy import TurnContext, TurnStrategy
from jumar.tools.mcp.prompts import find_prompt
from jumar.util.errors import JournalError, JumarError, ModelError
from jumar.verify.protection.changes import conclude_unchecked

if TYPE_CHECKING:
    from jumar.session.turn.baseline import Baseline
    from jumar.verify.evaluator import Evaluator

INTERRUPTED = StopResult("interrupted", "Interrupted. What was done so far is kept.")
_PAUSED = StopResult("paused", "Paused until a question is answered.")
_CANNOT_WAIT = StopResult(
    "harness_error", "A question needs an answer, but a run that is not stored cannot wait."
)
_HURRIED_SECONDS = 0.4


class Turn:
    def __init__(
        self, main: AgentRunner, strategy: TurnStrategy | None = None, parent_budget: Budget | None = None
    ) -> None:
        self._main, self._strategy, self._parent_budget = main, strategy, parent_budget
        self._prompt = ""
        self._unapplied: Judgement | None = None
        self._parts = parts = main.parts
        self._options, self._log, self._guard = parts.options, parts.log, parts.guard
        self._structured: Any = None
        self._evaluator: Evaluator | None = None
        self._baseline: Baseline | None = None
        if parts.check:
            from jumar.verify import evaluator

            self._evaluator = evaluator.Evaluator(parts.check, parts.guard, parts.options.check_rounds)

    async def start(
        self, prompt: str, images: Sequence[Image] = (), message_id: str = "", verbatim: bool = False
    ) -> None:
        """Cancelling it ends the turn as interrupted, on the record like any other end."""
        skills = self._parts.knowledge.skills
        if (
            not verbatim
            and not await find_prompt(self._parts.mcp, prompt)
            and (command := skills.parse(prompt))
        ):
            skills.usable(command[0], by_model=False)
        self._prompt = prompt
        head = git_head(self._parts.site.root)
        self._log.record(
            TurnStarted(prompt.strip() or DEFAULT_OBJECTIVE, head, tuple(images), message_id, verbatim)
        )
        self._main.hear_notes()
        self._guard.begin_turn()
        await self._run()

    async def resume(self, prompt: str, images: Sequence[Image] = ()) -> None:
        self._log.record(TurnResumed(prompt.strip(), tuple(images)))
        self._guard.begin_turn(self._log.events[self._so_far()[0].id :])
        await self._run()

    def _so_far(self) -> Sequence[Event]:
        return last_turn(self._log.branch())

    async def _run(self) -> None:
        turn, seconds = self._so_far(), self._options.max_seconds
        changes: list[FileChange] = []
        self._parts.approvals.recall(turn)
        self._parts.budget = self._budget(counted := since_last_prompt(turn))
        try:
            try:
                async with asyncio.timeout(seconds and seconds - seconds_worked(counted)):
                    ending = await self._work(turn)
                    may_check = ending.reason not in ("paused", "rejected") and self._parts.mode != "plan"
                    judgement, changes = await self._conclude(may_check=may_check)
            except TimeoutError:
                ending = StopResult(
                    "max_seconds", f"Stopped at the time limit of {seconds:g} s (--max-seconds)."
                )
                judgement, changes = await self._conclude_hurriedly()
            except asyncio.CancelledError:
                ending, (judgement, changes) = INTERRUPTED, await self._conclude_hurriedly()
            except JournalError:
                raise
            except (JumarError, OSError) as error:
                ending = StopResult("harness_error", str(error))
                judgement, changes = await self._conclude_hurriedly()
            if self._baseline:
                await self._baseline.cancel()
            ending = self._settle(ending, judgement)
            own = {delta.path for delta in own_deltas(self._log.events[turn[0].id :])}
            changes = [change for change in changes if change.path in own or change.role != "source"]
            self._log.record(
                TurnEnded(ending.reason, ending.text, judgement, tuple(changes), self._structured)
            )
            if self._baseline and self._baseline.usage_error:
                raise self._baseline.usage_error
        finally:
            if self._baseline:
                self._baseline.close()
            leave_skills(self._main)
            self._guard.end_turn(changes)

    def _budget(self, counted: Sequence[Event]) -> Budget:
        if self._parent_budget:
            return Budget(within=self._parent_budget)
        options = self._options
        budget = Budget(options.max_turns, options.max_tokens, options.max_budget_usd)
        for event in counted:
            if isinstance(event, ModelReplied):
                budget.spend(event)
        if options.max_budget_usd is not None:  # money is counted over the whole session
            costs = [event.cost for event in self._log.events if isinstance(event, ModelReplied)]
            budget.usd = sum(filter(None, costs))
            if None in costs:
                self._log.show(
                    WarningMessage("--max-budget-usd does not count earlier calls whose price is unknown.")
                )
        return budget

    async def _work(self, turn: Sequence[Event]) -> StopResult:
        main = self._main
        if self._strategy:
            assert self._evaluator and isinstance(turn[0], TurnStarted)
            self._unapplied = self._strategy.judgement_if_cut_short
            result = await self._strategy.run(
                TurnContext(main, self._evaluator, self._prompt, turn[0].images)
            )
            self._unapplied, self._structured = result.judgement, result.structured
            return result.stop
        try:
            resume_skills(main, Subagents(main, build_toolset), turn)
            if self._evaluator:
                await self._start_baseline(self._evaluator, turn)
            ending = None if has_done(turn, main, "work") else await prepare(main, self._evaluator, turn)
            if ending and ending.reason == "done" and (word := await self._persons_word(ending.text)):
                ending = word if isinstance(word, StopResult) else None
                if isinstance(word, Steered):
                    self._log.record(word)
            ending = ending or await main.work(self._review, unfinished_step(turn, ""))
            if ending.reason == "done" and (schema := self._options.json_schema) is not None:
                from jumar.models.structured import conform

                messages = main.conversation.messages()
                self._structured = await conform(
                    await main.metered(), main.system, messages, ending.text, schema
                )
            return ending
        except Pause:
            return _PAUSED if self._options.persist else _CANNOT_WAIT
        except LimitReached as limit:
            return limit.ending
        except ModelError as error:
            return StopResult("context_full" if error.kind == "overflow" else "model_error", str(error))

    async def _start_baseline(self, evaluator: "Evaluator", turn: Sequence[Event]) -> None:
        from jumar.session.turn.baseline import Baseline

        await evaluator.change_goal(must_fix=self._options.fix and has_no_objective(turn))
        self._baseline = Baseline(self._main, evaluator)
        await self._baseline.start(turn)

    async def _needs_verdict(self) -> bool:
        """In a conversation, a turn that changed nothing was a question."""
        if not self._options.conversational or self._options.fix:
            return True
        assert self._evaluator
        if self._evaluator.baseline is None:  # every change waits for it
            return False
        return bool(await self._evaluator.changes(await self._guard.settle()))

    async def _failures(self) -> Reminded | None:
        if not (self._evaluator and self._baseline and await self._needs_verdict()):
            return None
        await self._baseline.wait()
        return await self._evaluator.review()

    async def _review(self, answer: str) -> Reminded | Steered | StopResult | None:
        """The model wants to finish."""
        main = self._main
        judged = self._parts.mode != "plan" and not main.inbox
        if judged and (reminder := open_todos(main, self._so_far())):
            return reminder
        if judged and (objection := await self._failures()):
            return objection
        if said := await main.next_said():
            return said
        if (hooks := self._parts.hooks) and (
            word := await hooks.stop(main, answer, self._so_far()) or hooks.ending
        ):
            return word
        reviewed = self._parts.mode != "plan" and not main.inbox
        return (await self._persons_word(answer) if reviewed else None) or await main.next_said()

    async def _persons_word(self, answer: str) -> Steered | StopResult | None:
        if not self._options.review:
            return None
        from jumar.session.turn.review import ask_for_review

        judgement, changes = await self._conclude(may_check=True)
        return await ask_for_review(self._parts, answer.strip(), judgement, changes, self._so_far()[0].id)

    async def _conclude(self, *, may_check: bool) -> tuple[Judgement, list[FileChange]]:
        if self._unapplied:
            return self._unapplied, []
        if self._evaluator is None:
            return await conclude_unchecked(self._guard)
        if self._baseline:
            if not await self._needs_verdict():
                return NOTHING_CHANGED, []
            await self._baseline.finish()
        return await self._evaluator.conclude(may_check=may_check)

    async def _conclude_hurriedly(self) -> tuple[Judgement, list[FileChange]]:
        try:
            if self._baseline:
                await self._baseline.cancel()
            async with asyncio.timeout(_HURRIED_SECONDS):
                return await self._conclude(may_check=False)
        except (TimeoutError, asyncio.CancelledError, JumarError, OSError):
            self._log.show(WarningMessage("The turn ended before its changed files could be listed."))
            return Judgement("unverified", "The turn ended early."), []

    def _settle(self, ending: StopResult, judgement: Judgement) -> StopResult:
        """Done means checked: the model's having finished is not enough."""
        if ending.reason != "done" or judgement.verdict == "verified":
            return ending
        if self._ended_on_a_denial():
            return StopResult("denied", ending.text)
        if self._parts.check and judgement != NOTHING_CHANGED:
            return StopResult("check_failed" if judgement.verdict == "failed" else "unverified", ending.text)
        return ending

    def _ended_on_a_denial(self) -> bool:
        """Whether the last reply that made calls had one of them denied."""
        for event in reversed(self._so_far()):
            if isinstance(event, ToolFinished) and event.denied and not event.agent:
                return True
            if isinstance(event, ModelReplied) and event.message.calls and not event.agent:
                break
        return False
