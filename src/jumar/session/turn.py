"""One turn: from the user's request, through the work, to the verdict."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from jumar.checkpoints.git_head import git_head
from jumar.core.approval import Pause
from jumar.core.budget import Budget, Ending, LimitReached
from jumar.core.checks import Judgement
from jumar.core.errors import JournalError, JumarError, ModelError
from jumar.core.events import (
    CheckRan,
    Event,
    ModelReplied,
    Reminded,
    Steered,
    ToolFinished,
    TurnEnded,
    TurnResumed,
    TurnStarted,
)
from jumar.core.messages import Image
from jumar.core.progress import Caveat
from jumar.core.recollection import last_turn, own_deltas, seconds_worked, since_last_prompt, unfinished_step
from jumar.core.snapshots import FileChange
from jumar.session.fixing import fix_without_the_loop, nothing_to_fix
from jumar.session.mcp_tools import use_prompt
from jumar.session.member import Member
from jumar.session.planning import has_done, open_todos, plan_first, reason
from jumar.session.review import ask_for_review
from jumar.session.skills import leave_skills, use_skill
from jumar.session.subagents import Subagents
from jumar.session.toolset import equip
from jumar.tools.mcp.prompts import find_prompt
from jumar.verify.evaluator import Evaluator

INTERRUPTED = Ending("interrupted", "Interrupted. What was done so far is kept.")
_PAUSED = Ending("paused", "Paused until a question is answered.")
_CANNOT_WAIT = Ending(
    "harness_error", "A question needs an answer, but a run that is not stored cannot wait."
)
USUAL_OBJECTIVE = "Make the check pass by mending the code under test."
_HURRIED_SECONDS = 0.4


class Turn:
    def __init__(self, main: Member) -> None:
        self._main = main
        self._parts = parts = main.parts
        self._options, self._log, self._guard = parts.options, parts.log, parts.guard
        self._evaluator = Evaluator(parts.check, parts.guard, parts.options.check_rounds)
        self._structured: Any = None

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
        head = git_head(self._parts.site.root)
        self._log.record(
            TurnStarted(prompt.strip() or USUAL_OBJECTIVE, head, tuple(images), message_id, verbatim)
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
                    judgement, changes = await self._evaluator.conclude(may_check=may_check)
            except TimeoutError:
                ending = Ending("max_seconds", f"Stopped at the time limit of {seconds:g} s (--max-seconds).")
                judgement, changes = await self._conclude_hurriedly()
            except asyncio.CancelledError:
                ending, (judgement, changes) = INTERRUPTED, await self._conclude_hurriedly()
            except JournalError:
                raise
            except (JumarError, OSError) as error:
                ending = Ending("harness_error", str(error))
                judgement, changes = await self._conclude_hurriedly()
            ending = self._settle(ending, judgement)
            own = {delta.path for delta in own_deltas(self._log.events[turn[0].id :])}
            changes = [change for change in changes if change.path in own or change.role != "source"]
            self._log.record(
                TurnEnded(ending.reason, ending.text, judgement, tuple(changes), self._structured)
            )
        finally:
            leave_skills(self._main)
            self._guard.end_turn(changes)

    def _budget(self, counted: Sequence[Event]) -> Budget:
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
                    Caveat("--max-budget-usd does not count earlier calls whose price is unknown.")
                )
        return budget

    async def _work(self, turn: Sequence[Event]) -> Ending:
        main = self._main
        try:
            await self._take_baseline(turn)
            ending = None if has_done(turn, main, "work") else await self._prepare(turn)
            if ending and ending.reason == "done" and (word := await self._persons_word(ending.text)):
                ending = word if isinstance(word, Ending) else None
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
            return Ending("context_full" if error.kind == "overflow" else "model_error", str(error))

    async def _take_baseline(self, turn: Sequence[Event]) -> None:
        if self._parts.check is None:
            return
        ran = next((e for e in turn if isinstance(e, CheckRan) and e.phase == "baseline"), None)
        if ran is None:
            await self._evaluator.take_baseline()
            return
        await self._guard.first()  # which makes out what a kill left unrecorded
        if self._options.fix:
            from jumar.verify.repair.guided import take_back_candidate

            await take_back_candidate(self._guard, self._so_far())
        await self._evaluator.recall_baseline(ran, self._log.events[ran.id :])

    async def _prepare(self, turn: Sequence[Event]) -> Ending | None:
        """All that comes before the loop. A resumed turn does not repeat what it has got."""
        main, options, evaluator = self._main, self._options, self._evaluator
        said = [e.prompt for e in turn if isinstance(e, TurnStarted | TurnResumed) and e.prompt]
        task, got = "\n\n".join(said), {event.kind for event in turn if isinstance(event, Reminded)}
        sent_back = any(isinstance(event, Steered) for event in turn)
        fixes = options.fix and not sent_back
        if fixes and (ending := await nothing_to_fix(evaluator, "" if task == USUAL_OBJECTIVE else task)):
            return ending
        await main.recall(task)
        expands = "skill" not in got and not (isinstance(turn[0], TurnStarted) and turn[0].verbatim)
        if expands and (asked := await find_prompt(self._parts.mcp, said[0])):
            await use_prompt(main, asked)
        elif expands and (command := self._parts.knowledge.skills.parse(said[0])):
            await use_skill(main, Subagents(main, equip), *command, by_model=False)
        if options.json_schema is not None and "schema" not in got:
            wanted = (
                f"Your final answer is JSON alone, valid for this schema: {json.dumps(options.json_schema)}"
            )
            self._log.record(Reminded("schema", wanted, pin="schema"))
        if (options.plan or options.team) and "plan" not in got:
            failed = (
                evaluator.judgement
                if evaluator.judgement and evaluator.judgement.verdict == "failed"
                else None
            )
            await plan_first(main, task, evaluator.describe(failed) if failed else "")
        if (attempts := main.definition.reasoning_attempts) and "approach" not in got:
            await reason(main, task, attempts)
        return await fix_without_the_loop(main, evaluator) if fixes and self._parts.mode != "plan" else None

    async def _review(self, answer: str) -> Reminded | Steered | Ending | None:
        """The model wants to finish."""
        main = self._main
        judged = self._parts.mode != "plan" and not main.inbox
        if judged and (objection := open_todos(main, self._so_far()) or await self._evaluator.review()):
            return objection
        if said := await main.next_said():
            return said
        if (hooks := self._parts.hooks) and (
            word := await hooks.stop(main, answer, self._so_far()) or hooks.ending
        ):
            return word
        reviewed = self._parts.mode != "plan" and not main.inbox
        return (await self._persons_word(answer) if reviewed else None) or await main.next_said()

    async def _persons_word(self, answer: str) -> Steered | Ending | None:
        if not self._options.review:
            return None
        return await ask_for_review(self._parts, self._evaluator, answer.strip(), self._so_far()[0].id)

    async def _conclude_hurriedly(self) -> tuple[Judgement, list[FileChange]]:
        try:
            async with asyncio.timeout(_HURRIED_SECONDS):
                return await self._evaluator.conclude(may_check=False)
        except (TimeoutError, asyncio.CancelledError, OSError):
            self._log.show(Caveat("The turn ended before its changed files could be listed."))
            return Judgement("unverified", "The turn ended early."), []

    def _settle(self, ending: Ending, judgement: Judgement) -> Ending:
        """Done means checked: the model's having finished is not enough."""
        if ending.reason != "done" or judgement.verdict == "verified":
            return ending
        if self._ended_on_a_denial():
            return Ending("denied", ending.text)
        if self._parts.check:
            return Ending("check_failed" if judgement.verdict == "failed" else "unverified", ending.text)
        return ending

    def _ended_on_a_denial(self) -> bool:
        """Whether the last reply that made calls had one of them denied."""
        for event in reversed(self._so_far()):
            if isinstance(event, ToolFinished) and event.denied and not event.agent:
                return True
            if isinstance(event, ModelReplied) and event.message.calls and not event.agent:
                break
        return False
