"""What a session holds open in this process, and the one thing that it does at a time.

`Session` is its public face, and `Controls` the one for our own front ends.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.core.budget import Budget
from jumar.core.journal_queries import last_turn
from jumar.core.log import EventLog, Listener
from jumar.core.types.checks import Judgement
from jumar.core.types.messages import Image
from jumar.observability.observers import Observers
from jumar.options.config import SessionConfig
from jumar.session.opening import open_main
from jumar.session.report import Report, report_last_turn
from jumar.session.turn.learning import learn, should_learn
from jumar.session.turn.next_action import next_action
from jumar.session.turn.strategy import TurnStrategy
from jumar.session.turn.turn import INTERRUPTED, Turn
from jumar.storage.history import History
from jumar.storage.session_storage import SessionStorage
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.agent.hooks import Hooks

LEARNING_SECONDS = 120
_NOTHING_RAN = Judgement("unverified", "Nothing ran.")


class Runtime:
    def __init__(self, options: SessionConfig, new_turn: Callable[[AgentRunner], Turn]) -> None:
        self.options, self._new_turn = options, new_turn
        self.record = SessionStorage(options)
        self.report: Report | None = None
        self.strategy: TurnStrategy | None = None
        self.parent_budget: Budget | None = None
        self.main: AgentRunner | None = None
        self.hooks: Hooks | None = None
        self.turn: asyncio.Task[None] | None = None
        self.learning: set[asyncio.Task[None]] = set()
        self.inbox: list[str] = []
        self.listener: Listener | None = None
        self._log: EventLog | None = None
        self._observers: Observers | None = None
        self._closers = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._closed = False

    async def run(
        self,
        prompt: str,
        listener: Listener | None = None,
        images: Sequence[Image] = (),
        message_id: str = "",
        verbatim: bool = False,
    ) -> Report:
        if not prompt.strip() and not self.options.fix and not self.record.source and not self.report:
            raise UsageError("The prompt is empty. Say what you want done.")
        self.require_idle()
        self.report, self.listener = None, listener or self.listener
        await self.alone(lambda: self._run_turn(prompt, images, message_id, verbatim))
        self.report = self.report or Report(
            "interrupted", INTERRUPTED.text, _NOTHING_RAN, session_id=self.record.id
        )
        return self.report

    def interrupt(self) -> None:
        turn = self.turn  # read once, since another thread may call this
        for task in (turn,) if turn else tuple(self.learning):
            task.get_loop().call_soon_threadsafe(task.cancel)

    async def aclose(self) -> None:
        self._closed = True
        try:
            if turn := self.turn:
                turn.cancel()
                await asyncio.wait([turn])
            try:
                await self.close_main()
            finally:
                hooks, self.hooks = self.hooks, None
                if hooks:
                    await hooks.aclose()
        finally:
            with closing(self.record):
                if self._observers:
                    await self._observers.aclose()

    def require_main(self) -> AgentRunner:
        assert self.main, "The session is not open."
        return self.main

    def require_idle(self) -> None:
        if self._closed or self.turn:
            raise UsageError("This session is closed." if self._closed else "A turn is already running.")

    async def alone(self, work: Callable[[], Awaitable[Any]]) -> None:
        """Run something that `interrupt` can end, and beside which no turn starts."""
        self.require_idle()

        async def task() -> None:
            await work()

        self.turn = turn = asyncio.create_task(task())
        # By a callback, since our caller may be cancelled again while it waits.
        turn.add_done_callback(lambda _: setattr(self, "turn", None))
        try:
            await asyncio.wait([turn])
        finally:
            # Our caller may have been cancelled. The turn still ends in good order.
            turn.cancel()
            await asyncio.wait([turn])
        if not turn.cancelled():
            turn.result()

    async def _run_turn(self, prompt: str, images: Sequence[Image], message_id: str, verbatim: bool) -> None:
        log = await self.open_log()
        course = next_action(log, prompt, self.options, has_worked=self.main is not None)
        if course == "report":
            self.report = report_last_turn(log.branch(), self.record.id)
            return
        main = await self.open()
        if self.hooks and prompt.strip() and (refusal := await self.hooks.refuses(prompt)):
            self.hooks.ending = None
            self.report = Report("stopped", refusal, _NOTHING_RAN, session_id=self.record.id)
            return
        new, resumes = self._new_turn(main), course == "resume"
        await (new.resume(prompt, images) if resumes else new.start(prompt, images, message_id, verbatim))
        turn = last_turn(log.branch())
        self.report = report_last_turn(turn, self.record.id)
        if self.report.answered and should_learn(main, turn):
            self.learning.add(learning := asyncio.create_task(learn(main, turn)))
            learning.add_done_callback(self.learning.discard)

    async def open_log(self) -> EventLog:
        if self._closed:
            raise UsageError("This session is closed.")
        if self._log is None:
            log = self.record.open()
            log.listeners[:] = [lambda news: self.listener(news) if self.listener else None]
            self.options = self.record.carry(self.options)
            if self.options.resume_at is not None:
                history = History(self.record)
                history.apply(await history.plan(self.options.resume_at, files=False))
            self._log = log
        return self._log

    async def open(self) -> AgentRunner:
        async with self._opening:
            if self.main is None:
                log = await self.open_log()
                self._observers = self._observers or Observers(
                    self.record, log, debug=self.options.debug, debug_file=self.options.debug_file
                )
                try:
                    main = await open_main(self.options, self.record, self._closers)
                    self._observers.withhold(main.parts.settings.env)
                    await self._start_hooks(main)
                    self.main = main
                except BaseException:
                    await self._closers.aclose()
                    raise
                self.main.inbox = self.inbox
                # It spoke for the folder as it was, not for what the agent makes of it.
                self.options = replace(self.options, trust=False, mcp_config=self.record.mcp_config)
        return self.main

    async def _start_hooks(self, main: AgentRunner) -> None:
        if self.hooks:
            self.hooks.attach(main)
        elif main.parts.settings.hooks or self.options.hooks:
            from jumar.agent.hooks import Hooks

            self.hooks = Hooks(main)
            self.hooks.attach(main)
            source = "startup" if not self.record.source else "fork" if self.options.fork else "resume"
            await self.hooks.session_start(source)

    async def close_main(self) -> None:
        """The next turn opens it anew, from the journal."""
        try:
            if learning := set(self.learning):
                try:
                    await asyncio.wait(learning, timeout=LEARNING_SECONDS)
                finally:
                    for task in learning:
                        task.cancel()
                    await asyncio.wait(learning)
        finally:
            self.options, self.main = self.current_options(), None
            await self._closers.aclose()

    def current_options(self) -> SessionConfig:
        parts = self.main.parts if self.main else None
        if parts and parts.mode != parts.site.confinement.mode:
            return replace(self.options, permission_mode=parts.mode)
        return self.options
