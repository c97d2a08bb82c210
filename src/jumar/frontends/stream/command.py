"""A headless run with `stream-json` in or out, or with `--permission-prompt-tool`."""

import asyncio
import os
import sys
import uuid
from argparse import Namespace
from collections.abc import Mapping

from msgspec.structs import replace

from jumar.core.events import Event, Notice
from jumar.core.log import Listener
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress, WarningMessage
from jumar.frontends.flags.to_config import options_from
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.live_output import LiveView
from jumar.frontends.shared.result import print_outcome
from jumar.frontends.shared.signals import handle_signals
from jumar.frontends.shared.stdin import piped_text
from jumar.frontends.stream.client import Client
from jumar.frontends.stream.duplex import Duplex
from jumar.frontends.stream.lines import Frame, Writer, read_frames
from jumar.frontends.stream.narrator import Wanted
from jumar.frontends.stream.prompts import Prompt
from jumar.frontends.stream.turns import Turns
from jumar.options.config import SessionConfig
from jumar.permissions.approvals import NOBODY
from jumar.util.errors import UsageError


def run_stream(arguments: Namespace) -> int:
    progress, tool = Console(sys.stderr), arguments.permission_prompt_tool
    duplex, prompt, piped = arguments.input_format == "stream-json", arguments.prompt, ""
    if duplex and arguments.output_format != "stream-json":
        raise UsageError("--input-format stream-json needs --output-format stream-json.")
    if duplex and prompt:
        raise UsageError("With --input-format stream-json, prompts come on stdin. Leave out the other words.")
    if tool == "stdio" and not duplex:
        raise UsageError("--permission-prompt-tool stdio needs --input-format stream-json.")
    if tool not in (None, "stdio") and not tool.startswith("mcp__"):
        raise UsageError("--permission-prompt-tool takes stdio, or an MCP tool: mcp__SERVER__TOOL.")
    if arguments.command not in (None, "fix"):
        raise UsageError(f"`jumar {arguments.command}` has no stream-json and no --permission-prompt-tool.")
    if arguments.attempts is not None:
        raise UsageError("--attempts has no stream-json and no --permission-prompt-tool. Leave one out.")
    if not duplex and arguments.command is None:
        resumes = arguments.resume is not None or arguments.continue_latest
        piped = piped_text(progress, required=not prompt and not resumes)

    async def unattended(question: Question) -> Answer:
        return (
            Answer(True)
            if arguments.yes and question.kind in ("check", "download")
            else Answer(False, NOBODY)
        )

    options = options_from(
        arguments, progress, fix=arguments.command == "fix", approver=unattended, piped=duplex or bool(piped)
    )
    if tool:
        # The model must not answer its own questions.
        hidden = [*options.disallowed_tools, *([] if tool == "stdio" else [tool])]
        options = replace(options, usual_mode="default", disallowed_tools=hidden)
    first = None if duplex else Prompt("\n\n".join(filter(None, [prompt, piped])), uuid=str(uuid.uuid4()))
    return asyncio.run(_Run(arguments, progress).until_done(options, first))


class _Run:
    def __init__(self, arguments: Namespace, progress: Console) -> None:
        self._arguments, self._progress = arguments, progress
        self._wanted = Wanted(
            partial_messages=arguments.include_partial_messages,
            hook_events=arguments.include_hook_events,
            subagent_text=arguments.forward_subagent_text,
            own_messages=arguments.replay_user_messages,
        )
        self._turns: Turns | None = None

    async def until_done(self, options: SessionConfig, prompt: Prompt | None) -> int:
        leaving = asyncio.Event()
        self._writer = Writer(1, leaving.set)
        handle_signals(lambda _: leaving.set())
        work = asyncio.create_task(self._converse(options) if prompt is None else self._once(options, prompt))
        left = asyncio.create_task(leaving.wait())
        try:
            await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
            work.cancel()
            await asyncio.wait([work])
            return 130 if work.cancelled() else work.result()
        finally:
            try:
                await self._close()
            finally:
                # Once told to leave, it does not wait long for a reader.
                flushed = asyncio.create_task(self._writer.aclose())
                await asyncio.wait([flushed, left], return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([flushed], timeout=2)

    async def _close(self) -> None:
        if turns := self._turns:
            turns.interrupt(waiting_too=True)
            await turns.finish()
            await turns.session.aclose()

    async def _converse(self, options: SessionConfig) -> int:
        duplex = Duplex(options, self._make, self._send, self._wanted, self._warn)
        read_frames(0, duplex.take)
        return await duplex.run()

    async def _once(self, options: SessionConfig, prompt: Prompt) -> int:
        turns = self._make(options, None)
        turns.add(prompt)
        await turns.finish()
        return turns.code

    def _make(self, options: SessionConfig, client: Client | None) -> Turns:
        arguments = self._arguments
        show: Listener = (
            self._warn if arguments.output_format == "stream-json" else LiveView(self._progress).show
        )
        tool = None if arguments.permission_prompts == "none" else arguments.permission_prompt_tool
        self._turns = turns = Turns(options, self._send, self._wanted, client, tool, show)
        if client and (marks := _state_marks(os.environ)) is not None:
            turns.on_state = lambda state: turns.narrator.say(
                "system", subtype="session_state_changed", state=state, **marks
            )
        return turns

    def _send(self, frame: Frame) -> None:
        shape, is_result = self._arguments.output_format, frame["type"] == "result"
        if is_result and frame["reason"] in ("bad_usage", "harness_error") and shape != "text":
            self._progress.line(f"jumar: {frame['result']}", "red")
        if shape == "stream-json" or (shape == "json" and is_result):
            self._writer.send(frame)
        elif is_result and self._turns and (report := self._turns.report):
            print_outcome(self._turns.session, report, self._arguments, self._progress)

    def _warn(self, news: Event | Progress) -> None:
        if isinstance(news, Notice | WarningMessage):
            self._progress.line(f"! {news.text}", "yellow")


def _state_marks(environ: Mapping[str, str]) -> Frame | None:
    """The SDK keeps the input open until it hears `idle`, and hides the marked lines from its program."""
    if environ.get("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS") in ("1", "true"):
        return {}
    return {"sdk_host_only": True} if environ.get("CLAUDE_CODE_SDK_READS_SESSION_STATE") == "1" else None
