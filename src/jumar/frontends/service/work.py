"""One stretch of a run, in an open session: until its turn ends or pauses."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.core.events import Configured, Event
from jumar.core.journal_queries import last_turn
from jumar.core.log import Listener, branch
from jumar.core.protocols.approval import Answer, Approver
from jumar.frontends.service.config import ServiceConfig
from jumar.frontends.service.crews import run_crew
from jumar.frontends.service.reconcile import has_begun
from jumar.frontends.service.request_options import narrow
from jumar.frontends.service.run_table import Run
from jumar.frontends.shared.questions import with_diff
from jumar.options.config import PERSISTED, SessionConfig
from jumar.permissions.approvals import pending_question
from jumar.session.controls import Controls
from jumar.session.report import Report
from jumar.session.session import Session


class Work:
    """Messages and interrupts may come at any time, before the session is open too."""

    def __init__(self, config: ServiceConfig, approver: Approver, listener: Listener) -> None:
        self._config, self._approver, self._listener = config, approver, listener
        self._session: Session | None = None
        self._crew: asyncio.Task[Report] | None = None
        self._stopped = False

    def steer(self, text: str) -> None:
        """What comes too early or too late for the turn is still in the run's inbox."""
        if self._session and not self._stopped:
            self._session.steer(text)

    def stop(self) -> None:
        if self._session and not self._stopped:
            Controls(self._session).take_unheard()
            self._session.interrupt()
        if self._crew and not self._stopped:
            self._crew.cancel()
        self._stopped = True

    async def do(self, current: Callable[[], Run], events: Sequence[Event]) -> Report | None:
        """None if it was stopped before there was anything to report."""
        run = current()
        options = narrow(self._config, run.start, Path(run.workspace), opens=not events)
        options = replace(options, approver=self._approver, store="sqlite")
        named = replace(options, resume=run.id) if events else replace(options, session_id=run.id)
        if run.crew:
            async with Session(named) as session:
                await _hand_over(session, run, events)
            return await self._do_crew(run, replace(named, resume=None), stored=bool(events))
        async with Session(named) as session:
            controls = Controls(session)
            controls.listen(self._listener)
            if events:
                await _set_anew(controls, options, branch(events))
            await _hand_over(session, run, events)
            if self._stopped:
                return None
            messages = current().inbox
            prompt = "" if run.answer or has_begun(run, events) else messages.pop(0)
            for text in messages:
                session.steer(text)
            self._session = session
            report = await session.run(prompt)
            asked = report.question and await with_diff(report.question, controls.main)
            return replace(report, question=asked)

    async def _do_crew(self, run: Run, options: SessionConfig, *, stored: bool) -> Report | None:
        if self._stopped:
            return None
        crew, resume = self._config.crews[run.crew or ""], run.id if stored else None
        self._crew = asyncio.create_task(run_crew(crew, options, run.start.inputs, resume, self._listener))
        await asyncio.wait([self._crew])
        return None if self._crew.cancelled() else self._crew.result()


async def _hand_over(session: Session, run: Run, events: Sequence[Event]) -> None:
    """The journal may have the answer already, from just before a kill."""
    asked = pending_question(last_turn(branch(events)))
    if run.answer and asked and asked.id == run.answer.question:
        await session.answer(Answer(run.answer.approved, run.answer.message))


async def _set_anew(controls: Controls, options: SessionConfig, events: Sequence[Event]) -> None:
    """A resumed session would go on with what it was once given, which the operator may have taken back."""
    values = {name: getattr(options, name) for name in (*PERSISTED, "settings", "mcp_config", "workspace")}
    if options.model is None:
        del values["model"]
    for event in events:
        if isinstance(event, Configured) and "permission_mode" in event.options:  # a plan was approved
            planned = options.permission_mode in (None, "plan") and event.options["permission_mode"]
            values["permission_mode"] = planned or options.permission_mode
    await controls.configure(**values)
