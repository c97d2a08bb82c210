"""The one way to run a tool: validate, permit, run, cap the output, record.

Each call gets exactly one result, even when it is denied, cancelled or crashes.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.budget import LimitReached
from jumar.core.conversation import NOT_RUN, OUTCOME_UNKNOWN
from jumar.core.events import ToolFinished, ToolStarted
from jumar.core.journal_queries import Step
from jumar.core.log import EventLog
from jumar.core.protocols.approval import Amended, Pause
from jumar.core.protocols.tool import Interrupted, Resumable, Tool, ToolContext, ToolOutput
from jumar.core.types.messages import ToolCall, ToolResult
from jumar.util.errors import AccessDenied, JournalError, JumarError, ToolError
from jumar.util.large_output import OutputStore

NO_OUTPUT = "(no output)"

Permit = Callable[[ToolCall], AbstractAsyncContextManager[bool]]
"""Stands around a call. Entering it asks if need be, and raises `AccessDenied` if the call may not run.

It gives True when the call is to run outside the sandbox. What was granted for one call ends with it.
"""


class ChangeGuard(Protocol):
    """Stands around every call that may change something."""

    async def before_call(self) -> None: ...

    async def after_call(self) -> str | None:
        """Returns an objection, which is added to the result and makes it an error."""
        ...


class CallEnvironment(Struct, frozen=True):
    """Where one call runs, and what stands around it there."""

    context: ToolContext
    permit: Permit
    watcher: ChangeGuard | None


class Interceptor:
    async def before(self, call: ToolCall) -> ToolCall:
        """Before it is permitted. May change the arguments, or raise `ToolError`."""
        return call

    async def after(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        """For a call that ran."""
        return output


class Gateway:
    def __init__(
        self,
        tools: Callable[[], Sequence[Tool]],
        station: Callable[[Tool, ToolCall], Awaitable[CallEnvironment]],
        interceptors: Sequence[Interceptor],
        outputs: OutputStore,
        log: EventLog,
    ) -> None:
        self._list_tools = tools
        self._station = station
        self._interceptors = interceptors
        self._outputs = outputs
        self._log = log

    def _named(self, name: str) -> Tool | None:
        return next((tool for tool in self._list_tools() if tool.spec.name == name), None)

    async def run(self, calls: Sequence[ToolCall], *, asked_by_model: bool = True) -> list[ToolOutput]:
        """Neighbouring read-only calls run together; the rest run in order."""
        outputs: dict[str, ToolOutput] = {}

        async def run_one(call: ToolCall) -> None:
            await self._run(call, outputs, asked_by_model)

        try:
            for read_only, group in itertools.groupby(calls, self._is_read_only):
                if len(batch := list(group)) > 1 and read_only:
                    for error in await asyncio.gather(*map(run_one, batch), return_exceptions=True):
                        if error:
                            raise error
                else:
                    for call in batch:
                        await run_one(call)
        except asyncio.CancelledError:
            for call in calls:
                if call.id not in outputs:
                    self._finish(call, ToolOutput(NOT_RUN, is_error=True), outputs)
            raise
        return [outputs[call.id] for call in calls]

    async def resume(self, step: Step) -> list[ToolOutput]:
        """Deal with the calls that an earlier process left. None of them ever runs twice."""
        calls = [call for call in step.reply.message.calls if call.id not in step.finished]
        begun = [call for call in calls if call.id in step.started]
        if all(isinstance(self._named(call.name), Resumable) for call in begun):
            return await self.run(calls)
        # The later calls may count on one whose outcome is unknown, so the model decides anew.
        outputs: dict[str, ToolOutput] = {}
        for call in sorted(calls, key=lambda call: call in begun):
            self._finish(
                call, ToolOutput(OUTCOME_UNKNOWN if call in begun else NOT_RUN, is_error=True), outputs
            )
        return list(outputs.values())

    def _is_read_only(self, call: ToolCall) -> bool:
        tool = self._named(call.name)
        return (
            tool.runs_concurrently(call.arguments)
            if isinstance(tool, Resumable)
            else bool(tool and tool.traits.read_only)
        )

    async def _run(self, asked: ToolCall, outputs: dict[str, ToolOutput], asked_by_model: bool) -> None:
        call, started, watcher, denied = asked, None, None, False
        try:
            tool = self._find(call)
            arguments = tool.parse(call.arguments)
            if isinstance(tool, Resumable):
                call = replace(call, arguments=tool.tidy(call.arguments))
            for interceptor in self._interceptors:
                if (changed := await interceptor.before(call)) != call:
                    call, arguments = changed, tool.parse(changed.arguments)
            station = await self._station(tool, call)
            async with station.permit(call) as unconfined:
                if watcher := station.watcher:
                    await watcher.before_call()
                self._log.record(ToolStarted(call.id, None if asked_by_model and call == asked else call))
                started = time.monotonic()
                context = replace(
                    station.context, unconfined=unconfined, call_id=call.id, show=self._log.show
                )
                output = await tool.run(arguments, context)
        except asyncio.CancelledError as cancelled:
            if started is not None:
                partial = [note.partial for note in cancelled.args if isinstance(note, Interrupted)]
                text = "\n".join([*partial, "[Interrupted. The call may have done part of its work.]"])
                self._finish(call, ToolOutput(text.lstrip(), is_error=True), outputs, started)
            raise
        except Amended as amended:
            await self._run(replace(asked, arguments=amended.arguments), outputs, asked_by_model=False)
            return
        except (JournalError, Pause, LimitReached):
            raise
        except Exception as error:
            denied = isinstance(error, AccessDenied)
            output = ToolOutput(_explain(error), is_error=True)
        try:
            if started is not None:
                for interceptor in self._interceptors:
                    output = await interceptor.after(call, output)
                if watcher and (objection := await watcher.after_call()):
                    text = "\n".join(filter(None, [output.text, f"[{objection}]"]))
                    output = replace(output, text=text, is_error=True)
        finally:
            self._finish(call, output, outputs, started, denied=denied)

    def _find(self, call: ToolCall) -> Tool:
        if call.fault:
            raise ToolError(call.fault)
        if (tool := self._named(call.name)) is None:
            names = ", ".join(tool.spec.name for tool in self._list_tools())
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {names}.")
        return tool

    def _finish(
        self,
        call: ToolCall,
        output: ToolOutput,
        outputs: dict[str, ToolOutput],
        started: float | None = None,
        *,
        denied: bool = False,
    ) -> None:
        text = self._outputs.cap(output.text) if output.text.strip() else NO_OUTPUT
        result = ToolResult(call.id, text, output.is_error, output.images)
        seconds = round(time.monotonic() - started, 3) if started else 0.0
        outputs[call.id] = replace(output, text=text)
        self._log.record(ToolFinished(result, output.details, seconds, denied))


def _explain(error: Exception) -> str:
    if isinstance(error, JumarError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"The tool crashed: {type(error).__name__}: {error}"
