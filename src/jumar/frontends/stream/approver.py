"""Putting a session's questions to `--permission-prompt-tool`: the client, or a tool of an MCP server."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from jumar.agent.hooks.shapes import suggestions, tool_input
from jumar.agent.runner import AgentRunner
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.messages import ToolCall
from jumar.core.types.progress import WarningMessage
from jumar.frontends.stream.grants import Grants, Update
from jumar.frontends.stream.lines import Frame
from jumar.frontends.stream.narrator import Narrator
from jumar.session.controls import Controls
from jumar.util.errors import JournalError, JumarError, ToolError, UsageError

Ask = Callable[[Frame], Awaitable[Frame]]
ABOUT_A_CALL = ("tool", "plan", "network")
"""A callback that allows every tool has not thereby trusted a folder, or agreed to a download."""
_MOST_CHANGES = 3


class _Reply(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    updated_input: dict[str, Any] | None = None
    updated_permissions: list[Update] | None = None
    message: str | None = None
    interrupt: bool | None = None


class PromptTool:
    def __init__(self, controls: Controls, narrator: Narrator, grants: Grants, ask: Ask) -> None:
        self._controls, self._narrator, self._grants, self._ask = controls, narrator, grants, ask
        self._changed: tuple[object, list[Frame]] = (None, [])
        """The latest call whose input an answer has changed, and each input that it was given."""

    async def __call__(self, question: Question) -> Answer:
        main = self._controls.main
        assert main
        try:
            known = self._narrator.calls.get(question.call_id)
            changes = self._changed[1] if known and known is self._changed[0] else []
            request = self._request(main, question)
            if changes and question.kind == "tool" and _same(main, request, changes[-1]):
                return Answer(True)
            reply = msgspec.convert(await self._ask(request), _Reply)
            if reply.behavior == "deny":
                if reply.interrupt:  # once the refusal is on the record
                    asyncio.get_running_loop().call_soon(self._controls.session.interrupt)
                return Answer(False, reply.message or "")
            await self._grants.apply(reply.updated_permissions or ())
            if not reply.updated_input or _same(main, request, reply.updated_input):
                return Answer(True)
            if question.kind != "tool" or not known or len(changes) >= _MOST_CHANGES:
                raise UsageError("Its updatedInput cannot be used for this question.")
            self._changed = (known, [*changes, reply.updated_input])
            return Answer(True, arguments=reply.updated_input)
        except JournalError:
            raise
        except (JumarError, msgspec.ValidationError) as error:
            main.log.show(
                WarningMessage(why := f"The permission prompt failed, which counts as a refusal: {error}")
            )
            return Answer(False, why)

    def _request(self, main: AgentRunner, question: Question) -> Frame:
        agent, call = self._call(question)
        return {
            "tool_name": call.name,
            "input": tool_input(call, main.site.workspace),
            "tool_use_id": call.id,
            "decision_reason": question.reason,
            "permission_suggestions": suggestions(question.rules),
            **({"agent_id": agent} if agent else {}),
        }

    def _call(self, question: Question) -> tuple[str, ToolCall]:
        """With the agent that makes it."""
        if question.kind == "network":
            host, _, port = question.subject.rpartition(":")
            for agent, call in self._narrator.calls.values():
                if call.name == "WebFetch" and _host(call) == host.strip("[]"):
                    return agent, call
            return "", ToolCall(question.subject, "SandboxNetworkAccess", {"host": host, "port": int(port)})
        known = self._narrator.calls.get(question.call_id)
        plan = ToolCall(question.call_id, "ExitPlanMode", {"plan": question.subject})
        return known[0] if known else "", question.call or plan


def through_server(controls: Controls, name: str) -> Ask:
    async def ask(request: Frame) -> Frame:
        servers = (await controls.open()).parts.mcp
        await servers.ready()
        for connection in servers.connections:
            for tool in connection.catalogue.tools:
                if tool.spec.name == name:
                    given = {field: request[field] for field in ("tool_name", "input", "tool_use_id")}
                    return _json_in(await connection.call(tool.remote, given), name)
        raise ToolError(f"No connected MCP server has the tool {name}. See `jumar doctor`.")

    return ask


def _json_in(result: Frame, name: str) -> Frame:
    match result:
        case {"content": [{"text": str(text)}, *_]} if not result.get("isError"):
            try:
                return dict(json.loads(text))
            except (ValueError, TypeError, RecursionError):
                pass
    raise ToolError(f'{name} must answer with JSON text, such as {{"behavior": "allow"}}.')


def _same(main: AgentRunner, request: Frame, arguments: Frame) -> bool:
    return bool(
        request["input"] == tool_input(ToolCall("", request["tool_name"], arguments), main.site.workspace)
    )


def _host(call: ToolCall) -> str | None:
    try:
        return urlsplit(str(call.arguments.get("url", "")).strip()).hostname
    except ValueError:
        return None
