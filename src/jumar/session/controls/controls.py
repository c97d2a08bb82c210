"""What our own front ends do with a session besides running turns. It is no part of the public API."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.bootstrap.models import model_settings
from jumar.checkpoints.heartbeat import Heartbeat
from jumar.context.compaction import context_window, used_tokens
from jumar.context.memory import Memory
from jumar.core.budget import Budget, LimitReached
from jumar.core.events import Cleared, Compacted, Event, ModelReplied, Reminded
from jumar.core.journal_queries import ending_of, last_turn
from jumar.core.log import Listener
from jumar.core.protocols.approval import Question
from jumar.core.types.messages import Image
from jumar.core.types.progress import WarningMessage
from jumar.core.types.rules import RuleEntry
from jumar.options.config import SessionConfig
from jumar.options.public import validate
from jumar.permissions.approvals import pending_question
from jumar.session.controls.info import SessionInfo, WindowUsage, session_info, window_usage
from jumar.session.controls.mcp import McpControls
from jumar.session.controls.permissions import PermissionControls
from jumar.session.controls.workspace import WorkspaceControls
from jumar.session.report import Report
from jumar.session.runtime import LEARNING_SECONDS
from jumar.session.session import Session, runtime_of
from jumar.session.turn.next_action import FINISHED
from jumar.session.turn.strategy import TurnStrategy
from jumar.storage.history import History
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.models.catalogue.listing import Listing


class Controls:
    def __init__(self, session: Session) -> None:
        self.session, self._runtime = session, runtime_of(session)
        self.workspace = WorkspaceControls(self._runtime)
        self.mcp = McpControls(self._runtime)
        self.permissions = PermissionControls(self._runtime)

    def listen(self, listener: Listener) -> None:
        """It hears all from now on, between turns too, until `run` is given another."""
        self._runtime.listener = listener

    @property
    def main(self) -> AgentRunner | None:
        """None until it is open."""
        return self._runtime.main

    @property
    def options(self) -> SessionConfig:
        return self._runtime.current_options()

    @property
    def has_jobs(self) -> bool:
        return self.main is not None and self.main.site.workspace.busy

    def set_end_reason(self, reason: str) -> None:
        """What SessionEnd hooks will be told."""
        if hooks := self._runtime.hooks:
            hooks.end_reason = reason

    async def open(self) -> AgentRunner:
        return await self._runtime.open()

    async def run(self, prompt: str, images: Sequence[Image], *, message_id: str, verbatim: bool) -> Report:
        """As `Session.run`, with what a client may say of its prompt: see `TurnStarted`."""
        return await self._runtime.run(prompt, None, images, message_id, verbatim)

    async def branch(self) -> Sequence[Event]:
        return (await self._runtime.open_log()).branch()

    async def pending(self) -> Question | None:
        asked = pending_question(last_turn(await self.branch()))
        return asked.question if asked else None

    async def unfinished(self) -> bool:
        """Whether the last turn can go on with no new prompt."""
        turn = last_turn(await self.branch())
        return bool(turn) and ((ended := ending_of(turn)) is None or ended.reason not in FINISHED)

    def set_piped(self, piped: bool) -> None:
        """For the turn that runs or comes next: see `Options.piped`."""
        if main := self.main:
            main.parts.options = replace(main.parts.options, piped=piped)

    def fullness(self) -> float | None:
        """The share of the window that the next request would take."""
        if (main := self.main) is None:
            return None
        info, conversation = main.parts.models.main.info, main.conversation
        return used_tokens(main.system, main.specs, conversation, info) / context_window(conversation, info)

    async def rules(self) -> list[RuleEntry]:
        """Without those by which jumar reaches its own files."""
        rules = (await self.open()).site.confinement.rules._rules
        return [rule.entry for rule in rules if not rule.entry.source.startswith("jumar, ")]

    def take_unheard(self) -> list[str]:
        """What was said to a turn that ended before its next step."""
        inbox = self._runtime.inbox
        unheard, inbox[:] = list(inbox), []
        return unheard

    async def configure(self, **options: Any) -> None:
        """For what the sandbox is built from, such as `check` or `fix`. It ends the background jobs."""
        self._runtime.require_idle()
        log = await self._runtime.open_log()
        validate(replace(self._runtime.options, **options))
        if self.has_jobs:
            log.show(WarningMessage("The background jobs are ended, since the sandbox starts anew."))
        try:
            await self._runtime.close_main()
        finally:
            self._runtime.options = replace(self._runtime.options, **options)

    async def history(self) -> History:
        """For undo, redo and rewind. It ends the background jobs."""
        await self.configure()
        return History(self._runtime.record)

    async def history_for_planning(self) -> History:
        """The background jobs go on, so call `configure` before applying a plan."""
        self._runtime.require_idle()
        await self._runtime.open_log()
        if learning := self._runtime.learning:  # a plan withdraws what was learned
            await asyncio.wait(learning, timeout=LEARNING_SECONDS)
        unrecorded = Heartbeat(self._runtime.record.folder / "working").worked_until() is not None
        if unrecorded or any(not task.done() for task in learning):
            await self.configure()
        return History(self._runtime.record)

    async def clear(self) -> None:
        """The model forgets the conversation. The journal and the checkpoints stay."""
        self._runtime.require_idle()
        (await self._runtime.open_log()).record(Cleared())
        if main := self.main:
            main.seen.restore(())
        if hooks := self._runtime.hooks:
            await hooks.cleared()

    async def compact(self, focus: str = "") -> Compacted | None:
        main, done = await self.open(), []

        async def work() -> None:
            options = main.parts.options
            usd = sum(event.cost or 0.0 for event in main.log.events if isinstance(event, ModelReplied))
            main.parts.budget = Budget(None, options.max_tokens, options.max_budget_usd, usd=usd)
            try:
                done.append(await (await main.compactor()).compact(focus))
            except LimitReached as limit:
                raise UsageError(f"Nothing was compacted. {limit.ending.text}") from None

        await self._runtime.alone(work)
        return done[0] if done else None

    async def window(self) -> WindowUsage:
        main = await self.open()
        if not self._runtime.turn:
            await main.take_mcp_tools()
        return await window_usage(main)

    @property
    def is_open(self) -> bool:
        return self._runtime.main is not None

    @property
    def current_info(self) -> SessionInfo | None:
        """The same as `info`, or None if the session is not open."""
        main = self._runtime.main
        return session_info(main) if main else None

    async def info(self) -> SessionInfo:
        """Open the session if need be, and describe it."""
        return session_info(await self._runtime.open())

    @property
    def events(self) -> Sequence[Event]:
        """Every event of an open session, undone ones too."""
        return self._runtime.require_main().log.events

    def last_turn(self) -> Sequence[Event]:
        """The events of the latest turn. Empty if the session is not open."""
        main = self._runtime.main
        return last_turn(main.log.branch()) if main else ()

    def warn(self, text: str) -> None:
        """Journal a warning in an open session, and show it."""
        self._runtime.require_main().log.show(WarningMessage(text))

    async def record(self, event: Event) -> None:
        """Journal an event of the caller's own, between turns."""
        (await self._runtime.open()).log.record(event)

    def set_turn_strategy(self, strategy: TurnStrategy) -> None:
        """Have `strategy` do each turn's work in place of the agent loop."""
        self._runtime.strategy = strategy

    def set_parent_budget(self, budget: Budget) -> None:
        """Count each turn against another session's budget, in place of this one's own limits."""
        self._runtime.parent_budget = budget

    @property
    def steering(self) -> Sequence[str]:
        """The user's messages that the model has not yet seen."""
        return tuple(self._runtime.inbox)

    def take_last_steering(self) -> str:
        """Withdraw the latest message that the model has not yet seen, if there is one."""
        inbox = self._runtime.inbox
        return inbox.pop() if inbox else ""

    def add_notes(self, notes: Sequence[Reminded]) -> None:
        """Send these with an open session's next request."""
        self._runtime.require_main().notes.extend(notes)

    def withdraw_notes(self, notes: Sequence[Reminded]) -> list[Reminded]:
        """Withdraw and return those of these notes that have not been sent."""
        if (main := self._runtime.main) is None:
            return list(notes)
        unsent = [note for note in notes if note in main.notes]
        main.notes[:] = [note for note in main.notes if note not in notes]
        return unsent

    @property
    def has_notification_hook(self) -> bool:
        hooks = self._runtime.hooks
        return hooks is not None and hooks.has("Notification")

    def notify_idle(self) -> None:
        """Tell Notification hooks that jumar is waiting for input."""
        if hooks := self._runtime.hooks:
            hooks.notify("idle_prompt", "jumar is waiting for your input.")

    async def memory(self) -> Memory | None:
        """The main agent's memory store, or None if memory is off."""
        return (await self._runtime.open()).memory

    async def recall_preferences(self) -> None:
        """Add to the conversation the remembered preferences that any task would get."""
        await (await self._runtime.open()).recall("")

    async def load_model(self, name: str) -> None:
        """Open a model now, so that a wrong name or a missing key is found before any work."""
        await (await self._runtime.open()).parts.models.get(name)

    async def list_models(self) -> "list[Listing]":
        """The models that this session could switch to."""
        from jumar.models.catalogue.listing import list_models

        services = (await self._runtime.open()).parts
        environ = {**services.options.variables, **services.settings.env}
        settings = model_settings(services.options, services.settings)
        cache, in_use = services.record.state / "models", services.models.main.info.name
        return await list_models(environ, settings, cache, only=None, in_use=in_use)

    async def stop_job(self, name: str) -> None:
        job = (await self._runtime.open()).parts.jobs.get(name)
        job.stopped = job.stopped or job.process.alive
        await job.process.stop()
