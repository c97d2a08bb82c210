"""Dispatches what a client sends on stdin: prompts, control requests, and responses to jumar's requests."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from jumar.core.types.progress import Emit, WarningMessage
from jumar.frontends.shared.wording import describe_error
from jumar.frontends.stream.client import SdkClient
from jumar.frontends.stream.control_requests import handle_request, read_initialize
from jumar.frontends.stream.json_lines import Frame, Send
from jumar.frontends.stream.prompts import UserPrompt, read_prompt
from jumar.frontends.stream.session_info import server_info
from jumar.frontends.stream.translator import OutputOptions
from jumar.frontends.stream.turn_queue import TurnQueue
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError
from jumar.util.text import shorten


class InputDispatcher:
    """Handles a client's lines. It creates the session late, since `initialize` may add to its options."""

    def __init__(
        self,
        options: SessionConfig,
        make_turns: Callable[[SessionConfig, SdkClient], TurnQueue],
        send: Send,
        output: OutputOptions,
        emit: Emit,
    ) -> None:
        self._options = options
        self._make_turns = make_turns
        self._send = send
        self._output = output
        self._emit = emit
        self._client = SdkClient(send)
        self._inbox: asyncio.Queue[Frame | UsageError | None] = asyncio.Queue()
        self.turns: TurnQueue | None = None

    def receive(self, frame: Frame | UsageError | None) -> None:
        """Queues a line. Responses and interrupts skip the queue, since its head may be waiting for them."""
        line = frame if isinstance(frame, dict) else {}
        request = line.get("request") if line.get("type") == "control_request" else None
        interrupts = isinstance(request, dict) and request.get("subtype") == "interrupt"
        if line.get("type") == "control_response":
            self._client.on_response(line.get("response"))
        elif interrupts and self.turns and self.turns.busy:
            self.turns.interrupt()
            self._respond(line, "success", response={})
        else:
            self._inbox.put_nowait(frame)
        if frame is None:
            self._client.disconnect()

    async def run(self) -> int:
        """Runs until the input has ended and every prompt has its result. Returns the exit code."""
        while (frame := await self._inbox.get()) is not None:
            if isinstance(frame, UsageError):
                self._open().add(UserPrompt(error=str(frame)))
            elif frame["type"] == "user":
                self._open().add(read_prompt(frame))
            elif frame["type"] == "control_request":
                if not await self._serve(frame):
                    return 2
            elif frame["type"] not in ("keep_alive", "control_cancel_request"):
                self._emit(WarningMessage(f"A line of type {shorten(frame['type'], 80)!r} is ignored."))
        if self.turns:
            await self.turns.finish()
        return self.turns.exit_code if self.turns else 0

    def _open(self) -> TurnQueue:
        if self.turns is None:
            self.turns = self._make_turns(
                replace(self._options, mcp_tunnel=self._client.tunnel), self._client
            )
        return self.turns

    async def _serve(self, frame: Frame) -> bool:
        """Answers a request. Returns False if `initialize` failed: nothing may run without its hooks."""
        request = frame["request"] if isinstance(frame.get("request"), dict) else {}
        initializes = request.get("subtype") == "initialize"
        try:
            if initializes:
                response = await self._initialize(request)
            else:
                response = await handle_request(self._open(), request)
        except Exception as error:
            text = str(error) if isinstance(error, msgspec.ValidationError) else describe_error(error)
            self._respond(frame, "error", error=text)
            if initializes:
                self._emit(WarningMessage(text))
            return not initializes
        self._respond(frame, "success", response=response)
        if response.get("resumes_deferred_tool"):
            self._open().add(UserPrompt())
        return True

    async def _initialize(self, request: Frame) -> Frame:
        if self.turns:
            raise UsageError("initialize must be the first line, and come once.")
        overrides, ignored = read_initialize(request, self._client, self._emit)
        if ignored:
            self._emit(
                WarningMessage(f"jumar does not honour these fields of initialize: {', '.join(ignored)}.")
            )
        for name in ("agents", "mcp_config"):
            overrides[name] = [*getattr(self._options, name), *overrides[name]]
        self._options = replace(self._options, **overrides)
        self._output.subagent_text |= bool(request.get("forwardSubagentText"))
        controls = self._open().controls
        info = await server_info(controls)
        question = await controls.pending_question()
        return info | {"resumes_deferred_tool": bool(question and question.kind == "tool")}

    def _respond(self, frame: Frame, subtype: str, **fields: object) -> None:
        response = {"subtype": subtype, "request_id": frame.get("request_id"), **fields}
        self._send({"type": "control_response", "response": response})
