"""One session, as the editor drives it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acp import RequestError, schema
from acp.interfaces import Client
from msgspec.structs import replace

from jumar.core.events import Configured, Event, ModelReplied, SessionStarted
from jumar.core.journal_queries import last_turn
from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.core.types.messages import Image
from jumar.core.types.progress import Progress
from jumar.core.usage import Spent, spent
from jumar.frontends.acp.menu import Menu
from jumar.frontends.acp.questions import answer_for, choices, details
from jumar.frontends.acp.view import View
from jumar.frontends.flags.server_limits import ServerLimits
from jumar.options.config import SessionConfig
from jumar.session.controls import Controls
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.util.encoding import decode

_MOST_PREVIEWED_BYTES = 1 << 20


class Thread:
    """Open it with `enter` before anything else."""

    session: Session
    menu: Menu

    def __init__(self, editor: Client, operator: ServerLimits, root: Path, *, notices: bool) -> None:
        self._editor, self._operator, self.root = editor, operator, root
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self.view = View(self._outbox.put_nowait, root, self._read, notices=notices)
        self._turn: asyncio.Task[Report] | None = None
        self._wanted_mode: str | None = None
        """Chosen before the session opened."""
        self._spent = Spent()

    async def enter(self, options: SessionConfig) -> None:
        options, mode = replace(options, workspace=self.root, approver=self._ask, conversational=True), None
        if options.resume is None:
            self.session = Session(options)
        else:
            self.session, mode = await self._operator.take_up(options)
        self._controls = Controls(self.session)
        try:
            self.menu = Menu(self._operator, self._controls.options, self.root)
            await self.menu.find_models()
            branch = await self._controls.branch()
        except BaseException:
            await self.session.aclose()
            raise
        if mode and mode in self.menu.modes:
            self._wanted_mode = self.menu.mode = mode
        self._spent = spent(branch)
        self.view.recall(last_turn(branch))
        self._controls.listen(self._hear)
        self._sending = asyncio.create_task(self._send_all())

    async def replay(self) -> None:
        self.view.replay(await self._controls.branch())
        await self._outbox.join()

    def offer_commands(self) -> None:
        self._outbox.put_nowait(self.menu.commands())

    @property
    def busy(self) -> bool:
        return self._turn is not None

    async def prompt(self, text: str, images: Sequence[Image]) -> Report | None:
        """None if it was cancelled before it began."""
        self._turn = turn = asyncio.create_task(self._run(text, images))
        earlier = self.session.report
        try:
            await asyncio.wait([turn])
        finally:
            self.cancel()  # the request itself may have been cancelled
            turn.add_done_callback(lambda _: setattr(self, "_turn", None))
            await asyncio.wait([turn])
            await self._outbox.join()
        ran = None if self.session.report is earlier else self.session.report
        return ran if turn.cancelled() else turn.result()

    def cancel(self) -> None:
        # Once only: a second cancellation would cut short the turn's orderly end.
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()

    async def choose(self, what: str, value: object) -> None:
        choice, is_open = self.menu.require(what, value), self._controls.is_open
        if what == "model" and (is_open or self.busy):
            await self.session.set_model(choice)
        elif what == "model":
            await self._controls.configure(model=choice)  # the usual one need never be loaded
            self.menu.model = choice
        elif is_open:
            await self.session.set_mode(choice)
        else:
            self._wanted_mode = choice
            self._show_choices(choice, self.menu.model)
        await self._outbox.join()

    async def aclose(self) -> None:
        try:
            if turn := self._turn:
                self.cancel()
                await asyncio.wait([turn])
            self.session.interrupt()  # of what it is still learning
            await self.session.aclose()
            await self._outbox.join()
        finally:
            self._sending.cancel()

    async def _run(self, text: str, images: Sequence[Image]) -> Report:
        info, menu = await self._controls.info(), self.menu
        if menu.skills is not info.skills:  # the user may just have trusted the directory
            menu.skills, menu.modes = info.skills, self._operator.modes(info.mode)
            self.offer_commands()
        wanted, self._wanted_mode = self._wanted_mode, None
        if wanted and wanted in menu.modes and wanted != info.mode:
            await self.session.set_mode(wanted)
            info = await self._controls.info()
        self._show_choices(info.mode, info.model.name)
        return await self.session.run(text, images=images)

    def _hear(self, news: Event | Progress) -> None:
        self.view.show(news)
        if isinstance(news, ModelReplied):
            self._spent += spent([news])
        match news:
            case Configured() | SessionStarted() if info := self._controls.current_info:
                self._show_choices(info.mode, info.model.name)
            case ModelReplied(purpose="work", agent="") if info := self._controls.current_info:
                usd, used = self._spent.cost, news.usage.total
                cost = None if usd is None else schema.Cost(amount=usd, currency="USD")
                size = info.context_window
                self._outbox.put_nowait(
                    schema.UsageUpdate(session_update="usage_update", used=used, size=size, cost=cost)
                )

    def _show_choices(self, mode: str, model: str) -> None:
        menu, send = self.menu, self._outbox.put_nowait
        if mode != menu.mode:
            send(schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=mode))
        if (mode, model) != (menu.mode, menu.model):
            menu.mode, menu.model = mode, model
            options = menu.config_options()
            send(schema.ConfigOptionUpdate(session_update="config_option_update", config_options=options))

    async def _ask(self, question: Question) -> Answer:
        if self._operator.agrees_to(question):
            return Answer(True)
        called = self.view.open_call(question.call_id)
        fields: dict[str, Any] = dict(called[1]) if called else {"title": question.title}
        shown = (fields.get("content") or []) if question.kind == "tool" else []
        fields["content"] = [*details(question), *shown]
        key = called[0] if called else self.view.begin(status="pending", **fields)
        answer = NO_ANSWER
        try:
            await self._outbox.join()
            response = await self._editor.request_permission(
                session_id=self.session.id,
                tool_call=schema.ToolCallUpdate(tool_call_id=key, **fields),
                options=choices(question),
            )
            if isinstance(response.outcome, schema.AllowedOutcome):
                answer = answer_for(question, response.outcome.option_id)
            else:
                self.cancel()
        except (RequestError, ConnectionError, ValueError) as error:
            self.view.notice(f"The editor did not answer a question, so it was refused: {error}")
        finally:
            if not called:
                self.view.update(key, status="completed" if answer.approved else "failed")
        return answer

    def _read(self, path: str) -> str | None:
        """Return the text of a file that is about to be replaced, if the agent may read it."""
        if not self._controls.is_open:
            return None
        data = self._controls.workspace.read_bytes(path, _MOST_PREVIEWED_BYTES)
        return None if data is None else decode(data)

    async def _send_all(self) -> None:
        while True:
            update = await self._outbox.get()
            try:
                await self._editor.session_update(session_id=self.session.id, update=update)
            except ConnectionError:
                pass  # the editor has gone, and the journal has it all
            except ValueError as error:
                self.view.notice(f"An update could not be sent to the editor: {ascii(error)[:200]}")
            finally:
                self._outbox.task_done()
