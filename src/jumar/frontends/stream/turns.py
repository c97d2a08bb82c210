"""One session as a client drives it: each prompt in its turn, and exactly one result for each."""

import asyncio
import uuid
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from jumar.core.events import EndReason, Event, TurnEnded
from jumar.core.journal_queries import latest
from jumar.core.log import Listener
from jumar.core.protocols.approval import Answer, Approver, Question
from jumar.core.types.checks import Judgement
from jumar.core.types.progress import Progress
from jumar.core.usage import spent, spent_by
from jumar.frontends.shared.message_ids import uuid_of
from jumar.frontends.shared.result import result_object, unexpected
from jumar.frontends.stream.approver import ABOUT_A_CALL, PromptTool, through_server
from jumar.frontends.stream.client import Client
from jumar.frontends.stream.facts import init_fields
from jumar.frontends.stream.grants import Grants
from jumar.frontends.stream.lines import Frame, Send
from jumar.frontends.stream.narrator import Narrator, Wanted
from jumar.frontends.stream.prompts import Prompt
from jumar.options.config import SessionConfig
from jumar.session.controls import Controls
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.session.turn.turn import INTERRUPTED
from jumar.util.errors import JumarError, UsageError


class Turns:
    """`client` is None where nothing comes back on stdin. `options.approver` gets the questions left over."""

    def __init__(
        self,
        options: SessionConfig,
        send: Send,
        wanted: Wanted,
        client: Client | None,
        prompt_tool: str | None,
        show: Listener,
    ) -> None:
        self.session = Session(replace(options, approver=self._approve))
        self.controls = Controls(self.session)
        self.narrator = Narrator(self.controls, send, wanted)
        self.code = 0
        """The exit code that the latest turn calls for."""
        self.report: Report | None = None
        self.first_model = ""
        """Once another has been chosen."""
        self.on_state: Callable[[str], None] = lambda _: None
        self._wanted, self._client, self._show, self._otherwise = wanted, client, show, options.approver
        self._grants = Grants(self.controls)
        self._waiting: deque[Prompt] = deque()
        self._running: asyncio.Task[Report] | None = None
        self._prompt_tool: Approver | None = None
        if prompt_tool:
            ask = self._ask_client if prompt_tool == "stdio" else through_server(self.controls, prompt_tool)
            self._prompt_tool = PromptTool(self.controls, self.narrator, self._grants, ask)
        self.controls.listen(self._hear)

    @property
    def busy(self) -> bool:
        return self._running is not None

    def add(self, prompt: Prompt) -> None:
        self._waiting.append(prompt)
        if not self.busy:
            self.on_state("running")
            self._start_next()

    def interrupt(self, *, waiting_too: bool = False) -> None:
        if waiting_too:
            self._waiting.clear()
        if self._running and not self._running.cancelling():  # a second would cut its ending short
            self._running.cancel()

    async def finish(self) -> None:
        while self._running:
            await asyncio.wait([self._running])

    def _start_next(self) -> None:
        prompt, earlier = self._waiting.popleft(), self.session.report
        self._running = asyncio.create_task(self._take(prompt))
        self._running.add_done_callback(lambda task: self._conclude(task, prompt, earlier))

    async def _take(self, prompt: Prompt) -> Report:
        if prompt.fault:
            raise UsageError(prompt.fault)
        main = await self.controls.open()
        self._grants.reinstate()
        await main.take_mcp_tools()
        self.narrator.begin_turn(init_fields(main))
        if self._wanted.own_messages and prompt.text:
            message = {"role": "user", "content": prompt.text}
            self.narrator.say(
                "user", message=message, parent_tool_use_id=None, isReplay=True, uuid=prompt.uuid
            )
        command, _, rest = ("" if prompt.verbatim else prompt.text).partition(" ")
        if command == "/clear":
            await self.controls.clear()
            return _no_turn("done", "")
        if command == "/compact":
            return _no_turn(
                "done", "" if await self.controls.compact(rest.strip()) else "Nothing was compacted."
            )
        return await self.controls.run(
            prompt.text, prompt.images, message_id=prompt.uuid, verbatim=prompt.verbatim
        )

    def _conclude(self, task: asyncio.Task[Report], prompt: Prompt, earlier: Report | None) -> None:
        error = None if task.cancelled() else task.exception()
        if task.cancelled():
            ran = self.session.report if self.session.report is not earlier else None
            report = ran or _no_turn("interrupted", INTERRUPTED.text)
        elif error:
            report = _no_turn(
                "harness_error", str(error) if isinstance(error, JumarError) else unexpected(error)
            )
        else:
            report = task.result()
        self.report, self._running = report, None
        result = self._result(report, prompt)
        self.code = report.exit_code if result["is_error"] else 0
        if isinstance(error, UsageError):
            self.code, result["reason"] = 2, "bad_usage"
        self.narrator.say(result.pop("type"), **result)
        if self._waiting:
            self._start_next()
        else:
            self.on_state("idle")

    def _result(self, report: Report, prompt: Prompt) -> Frame:
        replies, main = self.narrator.replies, self.controls.main
        # As in Claude Code, money is counted over the process, and `usage` over the turn.
        totals = replace(
            report, cost=spent(replies).cost, by_model=spent_by(replies, lambda reply: reply.model)
        )
        result = result_object(totals, self.session.id) | {"queued_turn_count": len(self._waiting)}
        ended = latest(main.log.events, TurnEnded) if main and report.model_calls else None
        result["uuid"] = uuid_of(ended) if ended else str(uuid.uuid4())
        if prompt.uuid:
            result |= {"user_message_uuid": prompt.uuid, "user_message_uuids": [prompt.uuid]}
        if report.question and (call := report.question.call):
            result["deferred_tool_use"] = {"id": call.id, "name": call.name, "input": call.arguments}
            result["stop_reason"] = result["terminal_reason"] = "tool_deferred"
        # The SDK raises at an error, which a denial, a hook's stop or a deferral is not to its program.
        has_check = self.controls.options.check is not None or report.before is not None
        as_wished = report.reason in ("denied", "stopped") and not has_check
        if self._client and (as_wished or "deferred_tool_use" in result):
            result |= {"subtype": "success", "is_error": False, "errors": []}
        return result

    def _hear(self, news: Event | Progress) -> None:
        self._show(news)
        self.narrator.hear(news)

    async def _approve(self, question: Question) -> Answer:
        approver = (
            self._prompt_tool if self._prompt_tool and question.kind in ABOUT_A_CALL else self._otherwise
        )
        assert approver
        return await approver(question)

    async def _ask_client(self, request: Frame) -> Frame:
        assert self._client
        self.on_state("requires_action")
        try:
            return await self._client.ask("can_use_tool", **request)
        finally:
            self.on_state("running")


def _no_turn(reason: EndReason, text: str) -> Report:
    return Report(reason, text, Judgement("unverified", "Nothing was checked."))
