"""The client's control requests."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from jumar.context.agents import parse_agents
from jumar.core.events import TurnStarted
from jumar.core.types.hooks import Hook
from jumar.core.types.progress import Emit
from jumar.frontends.shared.message_ids import find_message
from jumar.frontends.stream import facts
from jumar.frontends.stream.client import Client
from jumar.frontends.stream.lines import Frame
from jumar.frontends.stream.turns import Turns
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, shorten


class _Matcher(Struct, rename="camel"):
    hook_callback_ids: list[str]
    matcher: str | None = None
    timeout: float | None = None
    on_failure: Literal["continue", "block"] = "continue"


class _Initialize(Struct, rename="camel"):
    hooks: dict[str, list[_Matcher]] | None = None
    agents: dict[str, Any] | None = None
    skills: list[str] | None = None
    system_prompt: str | list[str] | None = None
    append_system_prompt: str | None = None
    json_schema: dict[str, Any] | None = None
    sdk_mcp_servers: list[str] = []


def read_initialize(request: Frame, client: Client, show: Emit) -> tuple[dict[str, Any], list[str]]:
    """The options that it sets, and the fields that have no effect."""
    given = msgspec.convert(request, _Initialize)
    prompt, servers = given.system_prompt, {name: {"type": "sdk"} for name in given.sdk_mcp_servers}
    options = {
        "hooks": {
            event: [
                Hook(client.hook(name), each.matcher, each.timeout, each.on_failure)
                for each in matchers
                for name in each.hook_callback_ids
            ]
            for event, matchers in (given.hooks or {}).items()
        },
        "agents": parse_agents(json.dumps(given.agents or {}), show),
        "skills": given.skills,
        "system_prompt": "\n\n".join(prompt) if isinstance(prompt, list) else prompt,
        "append_system_prompt": given.append_system_prompt,
        "json_schema": given.json_schema,
        "mcp_config": [json.dumps({"mcpServers": servers})] if servers else [],
    }
    known = ("subtype", "forwardSubagentText", *_Initialize.__struct_encode_fields__)
    ignored = [name for name, value in request.items() if value and name not in known]
    return {name: value for name, value in options.items() if value is not None}, ignored


async def serve(turns: Turns, request: Frame) -> Frame:
    """Any request but `initialize`."""
    session, controls = turns.session, turns.controls
    match request:
        case {"subtype": "interrupt"}:
            turns.interrupt()
        case {"subtype": "set_permission_mode", "mode": str(mode)}:
            await session.set_mode(mode)
            return {"mode": (await controls.open()).parts.mode}
        case {"subtype": "set_model"} if isinstance(model := request.get("model"), str | None):
            turns.first_model = turns.first_model or (await controls.open()).parts.models.main.info.name
            await session.set_model(model if model and model != "default" else turns.first_model)
        case {"subtype": "rewind_files", "user_message_id": str(name)}:
            return await _rewind_files(turns, name, dry_run=bool(request.get("dry_run")))
        case {"subtype": "get_context_usage"}:
            return facts.context_usage(await controls.open(), await controls.window())
        case {"subtype": "mcp_status"}:
            return facts.mcp_status(await controls.open())
        case {"subtype": "mcp_reconnect", "serverName": str(name)}:
            if error := (await (await controls.open()).parts.mcp.reconnect(name)).error:
                raise UsageError(error)
        case {"subtype": "mcp_toggle", "serverName": str(name), "enabled": bool(enabled)}:
            if (error := (await (await controls.open()).parts.mcp.toggle(name, enabled)).error) and enabled:
                raise UsageError(error)
        case {"subtype": "stop_task", "task_id": str(name)}:
            job = (await controls.open()).parts.jobs.get(name)
            job.stopped = job.stopped or job.process.alive
            await job.process.stop()
        case _:
            subtype = shorten(str(request.get("subtype")), 80)
            raise UsageError(f"Unsupported control request, or one that lacks a field: {subtype}.")
    return {}


async def _rewind_files(turns: Turns, name: str, *, dry_run: bool) -> Frame:
    if turns.busy:
        raise UsageError("Files cannot be rewound while a turn runs. Interrupt it, or wait for its result.")
    event = find_message(await turns.controls.branch(), name)
    history = await (turns.controls.history_for_planning() if dry_run else turns.controls.history())
    plan = await history.plan(
        event.parent if isinstance(event, TurnStarted) else event.id, conversation=False
    )
    if not dry_run and (failed := history.apply(plan)):
        raise UsageError(
            f"Not restored: {join_truncated([f'{path} ({why})' for path, why in failed.items()])}."
        )
    return {"canRewind": True, "filesChanged": [delta.path for delta in plan.files.deltas]}
