"""Sends permission questions to `--permission-prompt-tool`: the client, or a tool of an MCP server."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.messages import ToolCall
from jumar.core.types.rules import Behaviour
from jumar.frontends.stream.json_lines import Frame
from jumar.frontends.stream.translator import EventTranslator
from jumar.hooks.tool_format import permission_suggestions
from jumar.session.controls import SessionControls
from jumar.tools.builtin import traits_of
from jumar.util.errors import JournalError, JumarError, ToolError, UsageError

Ask = Callable[[Frame], Awaitable[Frame]]
_MAX_CHANGES = 3
_SOURCE = "the client's permission updates"
_SETTINGS_FILES = ("localSettings", "projectSettings", "userSettings")


class _ClientRule(Struct, rename="camel"):
    tool_name: str
    rule_content: str | None = None

    def __str__(self) -> str:
        return f"{self.tool_name}({self.rule_content})" if self.rule_content else self.tool_name


class _PermissionUpdate(Struct):
    """One change that a client asks for, in the SDK's format."""

    type: Literal["addRules", "replaceRules", "removeRules", "setMode", "addDirectories", "removeDirectories"]
    rules: list[_ClientRule] = []
    behavior: Behaviour | None = None
    mode: str = ""
    destination: str = "session"


class PermissionUpdater:
    """Applies a client's updates, and remembers its rules, since a reopened session loses them."""

    def __init__(self, controls: SessionControls) -> None:
        self._controls, self._warn = controls, controls.warn
        self._rules: list[tuple[Behaviour, str]] = []

    async def apply(self, updates: Sequence[_PermissionUpdate]) -> None:
        """Raises `UsageError` for an update that cannot be applied, unless ignoring it is stricter."""
        for update in updates:
            if update.type == "setMode":
                await self._controls.session.set_mode(update.mode)
            elif update.type == "addDirectories":
                self._warn("addDirectories is ignored: the sandbox is built at the start. Use --add-dir.")
            elif update.type == "removeDirectories":
                raise UsageError("removeDirectories is not supported: the sandbox is built at the start.")
            else:
                await self._change_rules(update)

    def reapply(self) -> None:
        self._controls.permissions.replace_rules(_SOURCE, self._rules)

    async def _change_rules(self, update: _PermissionUpdate) -> None:
        behaviour = update.behavior
        texts = [str(rule) for rule in update.rules]
        if behaviour is None:
            raise UsageError(f"{update.type} needs a behavior: allow, ask or deny.")
        if update.type != "addRules" and update.destination != "session":
            raise UsageError(f"{update.type} works only on the rules that it gave for the session.")
        adds = update.type != "removeRules"
        if adds and behaviour == "allow" and (await self._controls.info()).managed_rules_only:
            self._warn("The client's allow rules are ignored, since managed settings forbid others.")
            return
        before = self._rules
        given = [(behaviour, text) for text in texts]
        kept = [rule for rule in before if update.type != "replaceRules" or rule[0] != behaviour]
        self._rules = [rule for rule in kept if rule not in given]
        if adds:
            self._rules += given
        try:
            self.reapply()
        except UsageError:
            self._rules = before
            self.reapply()
            raise
        if update.destination in _SETTINGS_FILES and behaviour == "allow":
            self._controls.permissions.save_allow_rules(texts)
        elif update.destination in _SETTINGS_FILES:
            self._warn(f"The {behaviour} rules {', '.join(texts)} last only until this process ends.")


class _PermissionReply(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    updated_input: dict[str, Any] | None = None
    updated_permissions: list[_PermissionUpdate] | None = None
    message: str | None = None
    interrupt: bool | None = None


class PromptToolApprover:
    """An approver that asks the prompt tool, and applies the changed input and rules in its reply."""

    def __init__(
        self, controls: SessionControls, translator: EventTranslator, updater: PermissionUpdater, ask: Ask
    ) -> None:
        self._controls = controls
        self._translator = translator
        self._updater = updater
        self._ask = ask
        self._changed_call: object = None
        """The latest call whose input a reply has changed."""
        self._changed_inputs: list[Frame] = []

    async def __call__(self, question: Question) -> Answer:
        try:
            known = self._translator.calls.get(question.call_id)
            changes = self._changed_inputs if known and known is self._changed_call else []
            request = self._request(question)
            if changes and question.kind == "tool" and self._has_input(request, changes[-1]):
                return Answer(True)
            reply = msgspec.convert(await self._ask(request), _PermissionReply)
            if reply.behavior == "deny":
                if reply.interrupt:  # after the denial has been journalled
                    asyncio.get_running_loop().call_soon(self._controls.session.interrupt)
                return Answer(False, reply.message or "")
            await self._updater.apply(reply.updated_permissions or ())
            if not reply.updated_input or self._has_input(request, reply.updated_input):
                return Answer(True)
            if question.kind != "tool" or not known or len(changes) >= _MAX_CHANGES:
                raise UsageError("Its updatedInput cannot be used for this question.")
            self._changed_call = known
            self._changed_inputs = [*changes, reply.updated_input]
            return Answer(True, arguments=reply.updated_input)
        except JournalError:
            raise
        except (JumarError, msgspec.ValidationError) as error:
            message = f"The permission prompt failed, which counts as a refusal: {error}"
            self._controls.warn(message)
            return Answer(False, message)

    def _has_input(self, request: Frame, arguments: Frame) -> bool:
        call = ToolCall("", request["tool_name"], arguments)
        return bool(request["input"] == self._controls.workspace.tool_input(call))

    def _request(self, question: Question) -> Frame:
        agent, call = self._call(question)
        return {
            "tool_name": call.name,
            "input": self._controls.workspace.tool_input(call),
            "tool_use_id": call.id,
            "decision_reason": question.reason,
            "permission_suggestions": permission_suggestions(question.rules),
            **({"agent_id": agent} if agent else {}),
        }

    def _call(self, question: Question) -> tuple[str, ToolCall]:
        """Returns the agent and the call that a question is about."""
        if question.kind == "network":
            host, _, port = question.subject.rpartition(":")
            for agent, call in self._translator.calls.values():
                if traits_of(call.name).kind == "fetch" and _host(call) == host.strip("[]"):
                    return agent, call
            return "", ToolCall(question.subject, "SandboxNetworkAccess", {"host": host, "port": int(port)})
        known = self._translator.calls.get(question.call_id)
        plan = ToolCall(question.call_id, "ExitPlanMode", {"plan": question.subject})
        return known[0] if known else "", question.call or plan


async def ask_mcp_tool(controls: SessionControls, name: str, request: Frame) -> Frame:
    arguments = {field: request[field] for field in ("tool_name", "input", "tool_use_id")}
    result = await controls.mcp.call_tool(name, arguments)
    match result:
        case {"content": [{"text": str(text)}, *_]} if not result.get("isError"):
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                return dict(json.loads(text))
    raise ToolError(f'{name} must answer with JSON text, such as {{"behavior": "allow"}}.')


def _host(call: ToolCall) -> str | None:
    try:
        return urlsplit(str(call.arguments.get(traits_of(call.name).subject, "")).strip()).hostname
    except ValueError:
        return None
