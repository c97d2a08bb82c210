"""Handles the control requests that a client sends."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from jumar.context.agent_definitions import parse_agents
from jumar.core.events import TurnStarted
from jumar.core.types.hooks import Hook
from jumar.core.types.progress import Emit
from jumar.frontends.shared.message_ids import find_message
from jumar.frontends.stream import session_info
from jumar.frontends.stream.client import SdkClient
from jumar.frontends.stream.json_lines import Frame
from jumar.frontends.stream.turn_queue import TurnQueue
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, shorten


class _HookMatcher(Struct, rename="camel"):
    hook_callback_ids: list[str]
    matcher: str | None = None
    timeout: float | None = None
    on_failure: Literal["continue", "block"] = "continue"


class _InitializeRequest(Struct, rename="camel"):
    hooks: dict[str, list[_HookMatcher]] | None = None
    agents: dict[str, Any] | None = None
    skills: list[str] | None = None
    system_prompt: str | list[str] | None = None
    append_system_prompt: str | None = None
    json_schema: dict[str, Any] | None = None
    sdk_mcp_servers: list[str] = []


def read_initialize(request: Frame, client: SdkClient, emit: Emit) -> tuple[dict[str, Any], list[str]]:
    """Returns the options that `initialize` sets, and the names of its fields that have no effect."""
    given = msgspec.convert(request, _InitializeRequest)
    prompt = given.system_prompt
    servers = {name: {"type": "sdk"} for name in given.sdk_mcp_servers}
    hooks = {}
    for event, matchers in (given.hooks or {}).items():
        hooks[event] = [
            Hook(client.hook(callback_id), matcher.matcher, matcher.timeout, matcher.on_failure)
            for matcher in matchers
            for callback_id in matcher.hook_callback_ids
        ]
    options = {
        "hooks": hooks,
        "agents": parse_agents(json.dumps(given.agents or {}), emit),
        "skills": given.skills,
        "system_prompt": "\n\n".join(prompt) if isinstance(prompt, list) else prompt,
        "append_system_prompt": given.append_system_prompt,
        "json_schema": given.json_schema,
        "mcp_config": [json.dumps({"mcpServers": servers})] if servers else [],
    }
    known = ("subtype", "forwardSubagentText", *_InitializeRequest.__struct_encode_fields__)
    ignored = [name for name, value in request.items() if value and name not in known]
    return {name: value for name, value in options.items() if value is not None}, ignored


async def handle_request(turns: TurnQueue, request: Frame) -> Frame:
    """Handles any request but `initialize`, and returns the response."""
    controls = turns.controls
    match request:
        case {"subtype": "interrupt"}:
            turns.interrupt()
        case {"subtype": "set_permission_mode", "mode": str(mode)}:
            await turns.session.set_mode(mode)
            return {"mode": (await controls.info()).mode}
        case {"subtype": "set_model"} if isinstance(request.get("model"), str | None):
            model = request.get("model")
            turns.initial_model = turns.initial_model or (await controls.info()).model.name
            await turns.session.set_model(model if model and model != "default" else turns.initial_model)
        case {"subtype": "rewind_files", "user_message_id": str(name)}:
            return await _rewind_files(turns, name, dry_run=bool(request.get("dry_run")))
        case {"subtype": "get_context_usage"}:
            return await session_info.context_usage(controls)
        case {"subtype": "mcp_status"}:
            return await session_info.mcp_status(controls)
        case {"subtype": "mcp_reconnect", "serverName": str(name)}:
            await controls.open()
            if error := (await controls.mcp.reconnect(name)).error:
                raise UsageError(error)
        case {"subtype": "mcp_toggle", "serverName": str(name), "enabled": bool(enabled)}:
            await controls.open()
            status = await controls.mcp.toggle(name, enabled)
            if status.error and enabled:
                raise UsageError(status.error)
        case {"subtype": "stop_task", "task_id": str(name)}:
            await controls.stop_job(name)
        case _:
            subtype = shorten(str(request.get("subtype")), 80)
            raise UsageError(f"Unsupported control request, or one that lacks a field: {subtype}.")
    return {}


async def _rewind_files(turns: TurnQueue, name: str, *, dry_run: bool) -> Frame:
    if turns.busy:
        raise UsageError("Files cannot be rewound while a turn runs. Interrupt it, or wait for its result.")
    event = find_message(await turns.controls.branch(), name)
    history = await (turns.controls.history_for_planning() if dry_run else turns.controls.history())
    checkpoint = event.parent if isinstance(event, TurnStarted) else event.id
    plan = await history.plan(checkpoint, conversation=False)
    failed = {} if dry_run else history.apply(plan)
    if failed:
        failures = [f"{path} ({reason})" for path, reason in failed.items()]
        raise UsageError(f"Not restored: {join_truncated(failures)}.")
    return {"canRewind": True, "filesChanged": [delta.path for delta in plan.files.deltas]}
