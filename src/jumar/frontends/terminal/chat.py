"""What the user's lines do to a session, whatever the screen is."""

import asyncio
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jumar.context.markdown import tagged
from jumar.core.events import Event, Notice, Reminded, ToolFinished, ToolStarted, TurnResumed, TurnStarted
from jumar.core.journal_queries import latest
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.messages import ToolCall, ToolResult
from jumar.core.types.progress import Progress
from jumar.frontends.terminal import checks, first_run
from jumar.frontends.terminal.mentions import attach
from jumar.frontends.terminal.slash import find_command, refuse_a_slip
from jumar.frontends.terminal.view import View
from jumar.options.config import SessionConfig
from jumar.session.controls import Controls
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.util.errors import JumarError, UsageError

USERS_COMMAND = "users_command"
"""The call id under which `!command` is shown."""
IDLE_SECONDS = 60.0
_CYCLE = ("sandboxed", "plan", "default", "acceptEdits")


class Chat:
    def __init__(self, options: SessionConfig, view: View, *, agrees: bool = False) -> None:
        self.view = view
        options = replace(options, mcp_wait=options.mcp_wait or 0)  # a slow server joins at a later step
        ask = checks.KnownFailuresQuestion(view)
        options = replace(options, approver=self._approve, conversational=True, ask_known_failures=ask)
        self.controls = self._controls(Session(options))
        self.given = replace(options, trust=False)
        """For the sessions that follow this one. --trust spoke only for the folder as it was."""
        self.last: Report | None = None
        self.over = False
        self.pasted: list[str] = []
        """It may be a file's text, so nothing is learned from it as a preference."""
        self._agrees = agrees
        self._foreign = False
        self._ran: list[Reminded] = []
        self._settled: dict[Question, Answer] = {}
        self._said_at_opening: set[str] = set()
        self._idle: asyncio.TimerHandle | None = None

    @property
    def session(self) -> Session:
        return self.controls.session

    @property
    def root(self) -> Path:
        return Path(self.controls.options.workspace).resolve()

    async def start(self, *, prompted: bool) -> None:
        if self.given.resume is not None or self.given.continue_latest:
            await self.take_up(offer=not prompted)
        elif first_run.is_needed(self.controls.options):
            await first_run.guide(self)
        else:
            await self.controls.open()
        if not self.over:
            await checks.at_start(self, prompted=prompted)

    async def take_up(self, *, offer: bool = True) -> None:
        self.view.replay(await self.controls.branch())
        await self.controls.open()
        if offer and await self.controls.unfinished():
            waits = await self.controls.pending()
            title = "The last turn waits for your answer." if waits else "The last turn is not finished."
            if await self.view.choose(title, [("Go on with it", ""), ("Not now", "")], expected=False) == 0:
                await self.turn("")

    async def submit(self, line: str) -> None:
        self.stir()
        if line.startswith("!"):
            await self.shell(line[1:].strip())
        elif found := find_command(line):
            await found[0].run(self, found[1])
        else:
            skills = (await self.controls.info()).skills
            if line == "/":
                raise UsageError("Put a command after the /. /help lists them.")
            if (named := skills.parse(line)) and not skills.find(named[0]) and not line.startswith("/mcp__"):
                refuse_a_slip(named[0], [skill.name for skill in skills.all if skill.user_invocable])
            await self.turn(line)

    async def turn(self, prompt: str, *, typed: bool = True) -> None:
        """Run one turn. A prompt that the user `typed` may attach files with @."""
        controls = self.controls
        await controls.open()
        files, images = await attach(prompt, controls, self.view) if typed else ([], [])
        self._foreign = not typed
        self._note_origin(prompt)
        notes = [*self._ran, *files]
        controls.add_notes(notes)
        known = len(controls.events)
        try:
            self.last = await self.session.run(prompt, images=images)
        finally:
            unsent = controls.withdraw_notes(notes)
            self._ran = [note for note in self._ran if note in unsent]
        self.view.report(self.last)
        began = any(isinstance(event, TurnStarted | TurnResumed) for event in controls.events[known:])
        if typed and not began:  # a hook blocked it
            self.view.offer_draft(prompt)
        self.stir()
        if controls.has_notification_hook:  # otherwise, no timer should wake an idle process
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, controls.notify_idle)

    def stir(self) -> None:
        """The user is there, and needs no calling back."""
        if self._idle:
            self._idle.cancel()

    def ask_anew(self) -> None:
        """Forget where the user has refused their trust."""
        self._settled = {asked: answer for asked, answer in self._settled.items() if answer.approved}

    def steer(self, text: str) -> None:
        self._note_origin(text)
        self.session.steer(text)

    async def shell(self, command: str) -> None:
        if not command:
            raise UsageError("Put a command after the !, as in !git status.")
        await self.controls.open()
        show = self.view.show
        show(ToolStarted(USERS_COMMAND, ToolCall(USERS_COMMAND, "Bash", {"command": command})))
        result, details = ToolResult(USERS_COMMAND, "[Interrupted.]", is_error=True), {}
        try:
            output = await self.controls.workspace.run_shell(command, USERS_COMMAND, show)
            result, details = ToolResult(USERS_COMMAND, output.text, output.is_error), output.details
        finally:
            show(ToolFinished(result, details))
            told = tagged("file", f"$ {command}\n{result.text}".rstrip())
            self._ran.append(Reminded("shell", f"Before this message, the user ran a command:\n{told}"))

    async def cycle_mode(self) -> None:
        mode = (await self.controls.info()).mode
        modes = list(dict.fromkeys([*_CYCLE, self.given.permission_mode or _CYCLE[0]]))
        following = modes.index(mode) + 1 if mode in modes else 0
        await self.session.set_mode(modes[following % len(modes)])

    async def reconfigure(self, **options: Any) -> None:
        """If the session cannot open with these, it stays as it was."""
        before = {name: getattr(self.controls.options, name) for name in options}
        try:
            await self.controls.configure(**options)
            await self.controls.open()
        except BaseException:
            await self.controls.configure(**before)
            raise

    async def switch(self, session: Session) -> None:
        """If the other cannot be had, this one goes on."""
        other = self._controls(session)
        try:
            await other.branch()
            await self.controls.configure()
        except BaseException:
            await session.aclose()
            raise
        self.controls.set_end_reason("resume")
        old, self.controls, self.last, self._ran = self.session, other, None, []
        await old.aclose()

    async def close(self, *, by_user: bool = True) -> str:
        """Returns the session's id if it can be resumed."""
        self.stir()
        self.controls.set_end_reason("prompt_input_exit" if by_user else "other")
        try:
            stored = self.controls.options.persist and latest(await self.controls.branch(), TurnStarted)
        except JumarError:
            stored = None
        await self.session.aclose()
        return self.session.id if stored else ""

    def _controls(self, session: Session) -> Controls:
        controls = Controls(session)
        controls.listen(self._hear)
        return controls

    def _hear(self, news: Event | Progress) -> None:
        # Undo and /check open the session anew, which would repeat all that was said at its start.
        if isinstance(news, Notice) and not self.controls.is_open:
            if news.text in self._said_at_opening:
                return
            self._said_at_opening.add(news.text)
        self.view.show(news)

    def _note_origin(self, text: str) -> None:
        self._foreign = self._foreign or "\n" in text or any(piece in text for piece in self.pasted)
        self.controls.set_piped(self._foreign)

    async def _approve(self, question: Question) -> Answer:
        if self._agrees and question.kind in ("check", "download"):
            return Answer(True)
        if question.kind in ("trust", "check") and question in self._settled:
            return self._settled[question]
        answer = await self.view.approve(await self.controls.workspace.with_diff(question))
        if (question.kind, answer.approved) in (("trust", False), ("check", True)):
            self._settled[question] = answer
        return answer
