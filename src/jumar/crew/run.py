"""One kickoff: each task is one turn of the same stored session, opened with that task's options."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from msgspec.structs import replace

from jumar.bootstrap.builtin_agents import MAIN
from jumar.core.events import Event, ModelReplied, Notice, TurnStarted
from jumar.core.journal_queries import ending_of
from jumar.core.log import Listener
from jumar.core.protocols.model import Model
from jumar.core.types.progress import Progress, WarningMessage
from jumar.core.usage import spent
from jumar.crew import terminal
from jumar.crew.inputs import Inputs, as_texts
from jumar.crew.llm import LLM, Choice, open_llm, without_keys
from jumar.crew.output import CrewOutput, TaskOutput, status_of, verdict_of
from jumar.crew.plan import CrewPlan
from jumar.crew.task import Task
from jumar.crew.task_marker import FORMAT, Mark, fingerprint, read_marks
from jumar.options.config import SessionConfig
from jumar.session.controls import Controls
from jumar.session.report import Report, report_last_turn
from jumar.session.session import Session
from jumar.tools.type_schemas import as_type
from jumar.util.errors import UsageError
from jumar.util.text import shorten


class CrewRun:
    def __init__(
        self, lineup: CrewPlan, options: SessionConfig, listener: Listener | None, *, verbose: bool
    ) -> None:
        self._lineup, self._listener = lineup, listener
        # A tool may change the program's folder. The usual one is left, so that a stored run keeps its own.
        folder = str(options.workspace)
        workspace = folder if folder == "." else os.path.abspath(os.path.expanduser(folder))
        self._options = replace(options, workspace=workspace)
        self._narrator = terminal.Narrator(verbose=verbose)
        self._id: str | None = None
        self._has_opened = False
        self._mark: Mark | None = None
        self._turns: list[list[Event]] = []
        self._replies: list[Event] = []
        self._models: dict[LLM, str | Model] = {}

    async def take_up(self, stored: str, *, fork: bool, at: int | None) -> None:
        if not self._lineup.persists:
            raise UsageError("A crew with checkpoint=False cannot resume. Leave that out.")
        # With a role, it takes on none of the last task's options.
        start = replace(self._options, role=MAIN, resume=stored, resume_at=at, fork=fork)
        # Nothing is forked or rewound until a look has shown that the run is this crew's.
        look = replace(start, fork=True, persist=False, session_id=None)
        for options in [look, start] if fork or at else [replace(start, session_id=None)]:
            async with Session(options) as session:
                branch = await Controls(session).branch()
            self._mark, self._turns = read_marks(branch, self._lineup.tasks)
        self._id, self._replies = session.id, [event for event in branch if isinstance(event, ModelReplied)]

    async def finish(self, given: Mapping[str, Any] | None) -> CrewOutput:
        lineup, inputs = self._lineup, self._inputs(given)
        outputs: list[TaskOutput] = []
        try:
            async with AsyncExitStack() as stack:
                # A fault in the last task's set-up is found before the first one spends anything.
                steps = await self._prepare(inputs, stack)
                for task, (request, options) in zip(lineup.tasks, steps, strict=True):
                    mark = Mark(FORMAT, len(outputs), fingerprint(task), inputs.used)
                    report = await self._work(mark, request + lineup.context(task, outputs), options)
                    outputs.append(self._output(task, report, inputs))
                    if not outputs[-1].report.done:
                        break
        except asyncio.CancelledError:
            if self._id:
                terminal.warn(f"The crew was interrupted. To go on: crew.kickoff(resume={self._id!r})")
            raise
        total, status = spent(self._replies), status_of(outputs, len(lineup.tasks), self._id)
        if not outputs[-1].report.done:
            terminal.warn(status)
        return CrewOutput(
            tuple(outputs), self._id, verdict_of(outputs), total.usage, total.calls, total.cost, status
        )

    def _inputs(self, given: Mapping[str, Any] | None) -> Inputs:
        values, stored = as_texts({} if given is None else given), self._mark.inputs if self._mark else {}
        if changed := [name for name in stored if values.get(name, stored[name]) != stored[name]]:
            raise UsageError(
                f"This run began with another {changed[0]!r}. Resume with no inputs, or start anew."
            )
        return Inputs(values | stored)

    async def _prepare(self, inputs: Inputs, stack: AsyncExitStack) -> list[tuple[str, SessionConfig]]:
        lineup, base = self._lineup, self._options
        requests = [lineup.request(task, inputs) for task in lineup.tasks]
        at_terminal = base.approver is None and terminal.is_there()
        if any(task.human_input for task in lineup.tasks) and not (
            lineup.persists or base.approver or at_terminal
        ):
            raise UsageError(
                "Nobody is there to review, and with checkpoint=False the run cannot pause. "
                "Leave that out, or give the crew an approver."
            )
        if base.max_budget_usd is not None and lineup.tasks[1:] and not lineup.persists:
            raise UsageError("With checkpoint=False no journal adds up the tasks' costs for max_budget_usd.")
        llms = list(dict.fromkeys(choice for choice in lineup.choices if isinstance(choice, LLM)))
        for llm in llms:
            self._models[llm] = model = await open_llm(llm, base, self._hear)
            if not isinstance(model, str):
                stack.push_async_callback(model.aclose)
        base = without_keys(base, llms)
        reviewed = replace(base, approver=terminal.ask) if at_terminal else base
        return [
            (request, lineup.options(task, reviewed if task.human_input else base, inputs, self._resolve))
            for task, request in zip(lineup.tasks, requests, strict=True)
        ]

    def _resolve(self, choice: Choice | None) -> str | Model | None:
        return self._models[choice] if isinstance(choice, LLM) else choice

    async def _work(self, mark: Mark, prompt: str, options: SessionConfig) -> Report:
        turn = self._turns[mark.task] if mark.task < len(self._turns) else None
        if turn and (ended := ending_of(turn)) and ended.reason == "done":
            return report_last_turn(turn, self._id or "")
        if self._id or mark.task:
            options = replace(options, resume=self._id, session_id=None)
        is_first, self._has_opened = not self._has_opened, True
        # Trust spoke for the folder as it was, not for what an earlier task has made of it.
        options = replace(options, trust=options.trust and is_first)
        async with Session(options) as session:

            def hear(news: Event | Progress) -> None:
                if isinstance(news, TurnStarted) and options.persist:  # only now is it stored
                    self._id = session.id
                self._hear(news)

            controls = Controls(session)
            controls.listen(hear)
            if is_first:
                await self._try_models(controls)
            if turn:
                return await session.run()
            if self._id:
                await controls.clear()
            await controls.record(mark.event())
            return await session.run(prompt)

    async def _try_models(self, controls: Controls) -> None:
        """A wrong name or a missing key is found before anything is spent. Embedded ones load slowly."""
        for name in map(self._resolve, self._lineup.choices):
            if isinstance(name, str) and not name.lower().startswith("local"):
                await controls.load_model(name)

    def _output(self, task: Task, report: Report, inputs: Inputs) -> TaskOutput:
        name = task.name or shorten(inputs.fill(task.description).strip().partition("\n")[0], 60)
        role, typed = inputs.fill(self._lineup.owner(task).role), None
        if report.done and task.output_type is not None:
            try:
                typed = as_type(report.structured, task.output_type)
            except ValueError as error:  # a validator may ask more than the schema can say
                report = replace(
                    report, reason="refusal", text=f"Its output_type refuses the answer: {error}"
                )
        return TaskOutput(name, role, report, typed)

    def _hear(self, news: Event | Progress) -> None:
        if isinstance(news, ModelReplied):
            self._replies.append(news)
        if isinstance(news, WarningMessage):  # from a model that was opened before the session
            news = Notice(news.text)
        self._narrator.show(news)
        if self._listener:
            self._listener(news)
