"""A client on stdin: its prompts, its requests, and its answers to ours."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from jumar.core.types.progress import Emit, WarningMessage
from jumar.frontends.shared.result import unexpected
from jumar.frontends.stream.client import Client
from jumar.frontends.stream.facts import server_info
from jumar.frontends.stream.lines import Frame, Send
from jumar.frontends.stream.narrator import Wanted
from jumar.frontends.stream.prompts import Prompt, read_prompt
from jumar.frontends.stream.requests import read_initialize, serve
from jumar.frontends.stream.turns import Turns
from jumar.options.config import SessionConfig
from jumar.util.errors import JumarError, UsageError
from jumar.util.text import shorten


class Duplex:
    """The session is made when it is first needed, since `initialize` may add to its options."""

    def __init__(
        self,
        options: SessionConfig,
        make: Callable[[SessionConfig, Client], Turns],
        send: Send,
        wanted: Wanted,
        show: Emit,
    ) -> None:
        self._options, self._make, self._send, self._wanted, self._show = options, make, send, wanted, show
        self._client = Client(send)
        self._inbox: asyncio.Queue[Frame | UsageError | None] = asyncio.Queue()
        self.turns: Turns | None = None

    def take(self, frame: Frame | UsageError | None) -> None:
        """Lines are served in order, but for those that the line being served may be waiting for."""
        line = frame if isinstance(frame, dict) else {}
        request = line.get("request") if line.get("type") == "control_request" else None
        interrupts = isinstance(request, dict) and request.get("subtype") == "interrupt"
        if line.get("type") == "control_response":
            self._client.take(line.get("response"))
        elif interrupts and self.turns and self.turns.busy:
            self.turns.interrupt()
            self._respond(line, "success", response={})
        else:
            self._inbox.put_nowait(frame)
        if frame is None:
            self._client.leave()

    async def run(self) -> int:
        """Until the input has ended and every prompt has its result."""
        while (frame := await self._inbox.get()) is not None:
            if isinstance(frame, UsageError):
                self.open().add(Prompt(fault=str(frame)))
            elif frame["type"] == "user":
                self.open().add(read_prompt(frame))
            elif frame["type"] == "control_request":
                if not await self._serve(frame):
                    return 2
            elif frame["type"] not in ("keep_alive", "control_cancel_request"):
                self._show(WarningMessage(f"A line of type {shorten(frame['type'], 80)!r} is ignored."))
        if self.turns:
            await self.turns.finish()
        return self.turns.code if self.turns else 0

    def open(self) -> Turns:
        if self.turns is None:
            self.turns = self._make(replace(self._options, mcp_tunnel=self._client.tunnel), self._client)
        return self.turns

    async def _serve(self, frame: Frame) -> bool:
        """Returns whether the session may go on. It may not without the hooks of a failed `initialize`."""
        request = given if isinstance(given := frame.get("request"), dict) else {}
        initializes = request.get("subtype") == "initialize"
        try:
            response = await (self._initialize(request) if initializes else serve(self.open(), request))
        except Exception as error:
            expected = isinstance(error, JumarError | msgspec.ValidationError)
            self._respond(frame, "error", error=(text := str(error) if expected else unexpected(error)))
            if initializes:
                self._show(WarningMessage(text))
            return not initializes
        self._respond(frame, "success", response=response)
        if response.get("resumes_deferred_tool"):
            self.open().add(Prompt())
        return True

    async def _initialize(self, request: Frame) -> Frame:
        if self.turns:
            raise UsageError("initialize must be the first line, and come once.")
        more, ignored = read_initialize(request, self._client, self._show)
        if ignored:
            self._show(
                WarningMessage(f"jumar does not honour these fields of initialize: {', '.join(ignored)}.")
            )
        for name in ("agents", "mcp_config"):
            more[name] = [*getattr(self._options, name), *more[name]]
        self._options = replace(self._options, **more)
        self._wanted.subagent_text |= bool(request.get("forwardSubagentText"))
        controls = self.open().controls
        main, waiting = await controls.open(), await controls.pending()
        return server_info(main) | {"resumes_deferred_tool": bool(waiting and waiting.kind == "tool")}

    def _respond(self, frame: Frame, subtype: str, **fields: object) -> None:
        response = {"subtype": subtype, "request_id": frame.get("request_id"), **fields}
        self._send({"type": "control_response", "response": response})
