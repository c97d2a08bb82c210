"""The protocol's side: calls, progress, questions and cancellation."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, cast

import mcp_types as types
import msgspec
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from jumar.core.version import __version__
from jumar.frontends.flags.server_limits import ServerLimits
from jumar.frontends.mcp_server.questions import answer_from, can_elicit, elicitation
from jumar.frontends.mcp_server.shapes import Outcome, RunTask, Undone, UndoTask, tools
from jumar.frontends.mcp_server.work import Asked, Work
from jumar.frontends.shared.wording import explain
from jumar.util.text import replace_surrogates

_HEARTBEAT_SECONDS = 15
_PATIENCE_SECONDS = 600
_MOST_ROUNDS = 10
"""After this many, the official clients give up on a call."""
_REQUESTS: dict[str, type[RunTask | UndoTask]] = {"run_task": RunTask, "undo_task": UndoTask}
_FAULTS = ("model_error", "harness_error")


async def serve(
    operator: ServerLimits, root: Path, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    desk = Desk(operator, root)
    server = desk.server()
    wire = cast(Any, _Wire(reader, writer))
    try:
        async with stdio_server(wire, wire) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        await desk.aclose()


class _Call(msgspec.Struct, eq=False):
    """It can outlast a request: the newer protocol asks by ending the request, which the client repeats."""

    work: Work
    steps: int = 0
    rounds: int = 0


class Desk:
    def __init__(self, operator: ServerLimits, root: Path) -> None:
        self._operator, self._root = operator, root
        self._calls: set[_Call] = set()
        self._waiting: dict[str, tuple[_Call, Asked, asyncio.TimerHandle]] = {}

    def server(self) -> Server:
        root = replace_surrogates(str(self._root))
        return Server(
            "jumar",
            version=__version__,
            instructions=f"Hand over coding tasks in {root} with run_task, and trust its verdict.",
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
        )

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools())

    async def call_tool(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.request_state is None:
            if params.name not in _REQUESTS:
                raise MCPError(types.INVALID_PARAMS, f"The tools are {' and '.join(_REQUESTS)}.")
            try:
                request = msgspec.convert(params.arguments or {}, _REQUESTS[params.name])
            except (msgspec.ValidationError, UnicodeError) as error:
                return _failure(f"The arguments are not valid: {error}.")
            self._calls.add(call := _Call(Work(self._operator, self._root, request)))
            call.work.task.add_done_callback(lambda _: self._calls.discard(call))
        elif params.request_state in self._waiting:
            call, asked, deadline = self._waiting.pop(params.request_state)
            deadline.cancel()
            _settle(asked, (params.input_responses or {}).get("approval"))
        else:
            return _failure("No task waits for that answer. An unanswered task is stopped after a while.")
        try:
            return await self._follow(call, context)
        except BaseException:
            call.work.stop()
            raise

    async def aclose(self) -> None:
        for call in self._calls:
            call.work.stop()
        if self._calls:
            await asyncio.wait([call.work.task for call in self._calls])

    async def _follow(
        self, call: _Call, context: ServerRequestContext
    ) -> types.CallToolResult | types.InputRequiredResult:
        session = context.session
        while True:
            try:
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    news = await call.work.news.get()
            except TimeoutError:
                news = "Still working"  # clients time out on silence
            match news:
                case str():
                    call.steps += 1
                    await session.report_progress(call.steps, message=replace_surrogates(news))
                case Asked() if not can_elicit(session.client_capabilities) or call.rounds == _MOST_ROUNDS:
                    _settle(news, None)
                case Asked() if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return self._ask_by_returning(call, news)
                case Asked():
                    form, reply = elicitation(news.question), None
                    with contextlib.suppress(MCPError, ValueError):
                        reply = await session.elicit_form(
                            form.message, form.requested_schema, context.request_id
                        )
                    _settle(news, reply)
                case Exception():
                    return _failure(explain(news))
                case _:
                    return _result(news)

    def _ask_by_returning(self, call: _Call, asked: Asked) -> types.InputRequiredResult:
        def give_up() -> None:
            del self._waiting[token]
            call.work.stop()

        token = secrets.token_urlsafe()
        call.rounds += 1
        self._waiting[token] = (
            call,
            asked,
            asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, give_up),
        )
        request = types.ElicitRequest(params=elicitation(asked.question))
        return types.InputRequiredResult(input_requests={"approval": request}, request_state=token)


def _settle(asked: Asked, reply: object) -> None:
    if not asked.answer.done():  # the turn may have reached its time limit
        asked.answer.set_result(answer_from(asked.question, reply))


def _result(result: Outcome | Undone) -> types.CallToolResult:
    data = replace_surrogates(msgspec.to_builtins(result))
    return types.CallToolResult(
        content=[types.TextContent(text=json.dumps(data, ensure_ascii=False))],
        structured_content=data,
        is_error=isinstance(result, Outcome) and result.reason in _FAULTS,
    )


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=replace_surrogates(text))], is_error=True)


class _Wire:
    """The streams as the SDK's text files. Its own reader could not be ended by a signal."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def __aiter__(self) -> AsyncIterator[str]:
        while not self._reader.at_eof():
            try:
                line = (await self._reader.readline()).decode("utf-8-sig", "replace")
            except ValueError:
                line = "A line too long to read, which the SDK refuses as it does any that is not JSON."
            if line.strip():
                yield line

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._writer.drain()
