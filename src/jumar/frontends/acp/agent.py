"""The protocol's methods."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, RequestError, run_agent, schema
from acp.connection import StreamDirection, StreamEvent
from acp.interfaces import Client
from msgspec.structs import replace

from jumar.bootstrap.sandbox_config import existing_folder
from jumar.core.version import __version__
from jumar.frontends.acp.content import Server, mcp_config, read_prompt
from jumar.frontends.acp.thread import Thread
from jumar.frontends.flags.server_limits import ServerLimits
from jumar.frontends.shared.result import result_object
from jumar.storage.archive import Archive
from jumar.util.errors import JumarError, ToolError, UsageError
from jumar.util.threads import in_thread

_PAGE = 100
_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603
_STOP_REASONS: dict[str, schema.StopReason] = {
    "interrupted": "cancelled",
    "refusal": "refusal",
    "max_turns": "max_turn_requests",
    **dict.fromkeys(("max_tokens", "max_budget", "context_full"), "max_tokens"),
}
_REPORTED = ("reason", "verdict", "verdict_reason", "changed_files", "tests", "total_cost_usd")


async def serve(operator: ServerLimits, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    agent = JumarAgent(operator)
    try:
        # Forking is among the methods that the protocol calls unstable.
        await run_agent(
            cast(Agent, agent), writer, reader, use_unstable_protocol=True, observers=[agent.sent]
        )
    finally:
        await agent.aclose()


class JumarAgent:
    def __init__(self, operator: ServerLimits) -> None:
        self._operator = operator
        self._threads: dict[str, Thread] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._notices = False

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    def sent(self, event: StreamEvent) -> None:
        """An editor drops updates for a session until it has the response that names it."""
        result = event.message.get("result") if event.direction is StreamDirection.OUTGOING else None
        if isinstance(result, dict) and (thread := self._threads.get(result.get("sessionId", ""))):
            thread.offer_commands()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        abilities = client_capabilities and client_capabilities.session
        self._notices = bool(abilities and abilities.notices is not None)
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                resume=schema.SessionResumeCapabilities(),
                fork=schema.SessionForkCapabilities(),
                close=schema.SessionCloseCapabilities(),
            ),
        )
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            agent_info=schema.Implementation(name="jumar", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        thread = await self._enter(None, False, **request)
        return schema.NewSessionResponse(session_id=thread.session.id, **thread.menu.state())

    async def fork_session(self, session_id: str, **request: Any) -> schema.ForkSessionResponse:
        thread = await self._enter(session_id, True, **request)
        return schema.ForkSessionResponse(session_id=thread.session.id, **thread.menu.state())

    async def load_session(self, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        thread = await self._enter(session_id, False, **request)
        await thread.replay()
        thread.offer_commands()
        return schema.LoadSessionResponse(**thread.menu.state())

    async def resume_session(self, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        thread = await self._enter(session_id, False, **request)
        thread.offer_commands()
        return schema.ResumeSessionResponse(**thread.menu.state())

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _explained():
            if cursor is not None and not (cursor.isdecimal() and len(cursor) < 10):
                raise UsageError("That cursor is not one of jumar's. List the sessions from the start.")
            stores, start = Archive(self._operator.options.variables).stores, int(cursor or 0)
            stored = await in_thread(lambda: stores.sessions(cwd and os.path.realpath(cwd)))
        sessions = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=cwd or each.workspace,
                title=each.title,
                updated_at=datetime.fromtimestamp(each.updated, UTC).isoformat(),
            )
            for each in stored[start : start + _PAGE]
        ]
        following = str(start + _PAGE) if len(stored) > start + _PAGE else None
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=following)

    async def close_session(self, session_id: str, **_: Any) -> None:
        self._closing.add(closing := asyncio.create_task(self._thread(session_id).aclose()))
        closing.add_done_callback(self._closing.discard)
        del self._threads[session_id]
        await asyncio.shield(closing)

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _explained():
            report = await self._idle(session_id).prompt(*read_prompt(prompt))
        if report is None:
            return schema.PromptResponse(stop_reason="cancelled")
        result, usage = result_object(report, session_id), report.usage
        found = {"jumar": {name: result[name] for name in _REPORTED}}
        if report.reason in ("model_error", "harness_error"):
            raise RequestError(_INTERNAL_ERROR, report.text, found)
        return schema.PromptResponse(
            stop_reason=_STOP_REASONS.get(report.reason, "end_turn"),
            usage=schema.Usage(
                total_tokens=usage.total,
                input_tokens=usage.input,
                output_tokens=usage.output,
                cached_read_tokens=usage.cache_read,
                cached_write_tokens=usage.cache_write,
            ),
            field_meta=found,
        )

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self.set_config_option("mode", session_id, mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        thread = self._thread(session_id)
        with _explained():
            await thread.choose(config_id, value)
        return schema.SetSessionConfigOptionResponse(config_options=thread.menu.config_options())

    async def aclose(self) -> None:
        closing = [*self._closing, *(thread.aclose() for thread in self._threads.values())]
        for error in await asyncio.gather(*closing, return_exceptions=True):
            if error:
                raise error

    async def _enter(
        self,
        source: str | None,
        fork: bool,
        /,
        cwd: str,
        mcp_servers: Sequence[Server] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> Thread:
        with _explained():
            if not Path(cwd).is_absolute() or "\0" in cwd:
                raise UsageError(f"The folder {cwd!r} must be an absolute path.")
            if additional_directories:
                raise UsageError("A request cannot add folders. Start jumar acp with --add-dir.")
            root = existing_folder(cwd, "The folder")
            usual = await self._operator.options_for(root)
            if source is not None:
                source = Archive(usual.variables).stores.find(source).id
                if source in self._threads and not fork:
                    self._idle(source)
                    await self.close_session(source)
            servers = [*usual.mcp_config, *mcp_config(mcp_servers or ())]
            options = replace(usual, resume=source, fork=fork, mcp_config=servers)
            thread = Thread(self._editor, self._operator, root, notices=self._notices)
            await thread.enter(options)
        self._threads[thread.session.id] = thread
        return thread

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise RequestError(_INVALID_PARAMS, f"The session {session_id} is not open. Load it first.")
        return self._threads[session_id]

    def _idle(self, session_id: str) -> Thread:
        if (thread := self._thread(session_id)).busy:
            raise UsageError("A turn is running in this session. Wait for it, or cancel it.")
        return thread


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message and seldom its data."""
    try:
        yield
    except JumarError as error:
        theirs = isinstance(error, UsageError | ToolError)
        raise RequestError(_INVALID_PARAMS if theirs else _INTERNAL_ERROR, str(error)) from None
