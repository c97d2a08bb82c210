"""Control requests from jumar to the client: permissions, hooks and its in-process tools."""

import asyncio
import uuid
from typing import Any

from jumar.core.types.hooks import HookCallback
from jumar.frontends.stream.json_lines import Frame, Send
from jumar.util.errors import ToolError
from jumar.util.text import shorten

_DISCONNECTED = "The client has closed its input, and can no longer answer."
_BLOCKING_HOOKS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")


class SdkClient:
    """The program at the other end of stdin and stdout, which answers jumar's control requests."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._pending: dict[str, asyncio.Future[Frame]] = {}
        self.disconnected = False

    async def ask(self, subtype: str, **fields: Any) -> Frame:
        """Sends a request and returns the response. Raises `ToolError` if the client fails or disconnects."""
        if self.disconnected:
            raise ToolError(_DISCONNECTED)
        name = str(uuid.uuid4())
        self._pending[name] = future = asyncio.get_running_loop().create_future()
        self._send({"type": "control_request", "request_id": name, "request": {"subtype": subtype, **fields}})
        try:
            response = await future
        except asyncio.CancelledError:
            self._send({"type": "control_cancel_request", "request_id": name})
            raise
        finally:
            del self._pending[name]
        if response.get("subtype") != "success":
            raise ToolError(shorten(str(response.get("error") or "The client gave no reason."), 2000))
        body = response.get("response")
        return body if isinstance(body, dict) else {}

    def on_response(self, response: object) -> None:
        """Completes the request that this response answers, unless it was cancelled."""
        if isinstance(response, dict):
            future = self._pending.get(str(response.get("request_id")))
            if future and not future.done():
                future.set_result(response)

    def disconnect(self) -> None:
        self.disconnected = True
        for name in list(self._pending):
            self.on_response({"request_id": name, "subtype": "error", "error": _DISCONNECTED})

    async def tunnel(self, server: str, message: Frame) -> Frame | None:
        """Passes a message to an MCP server that runs inside the client."""
        reply = (await self.ask("mcp_message", server_name=server, message=message)).get("mcp_response")
        return reply if isinstance(reply, dict) else None

    def hook(self, callback_id: str) -> HookCallback:
        async def callback(hook_input: Frame) -> Frame | None:
            fields = {"input": hook_input, "tool_use_id": hook_input.get("tool_use_id")}
            try:
                return await self.ask("hook_callback", callback_id=callback_id, **fields)
            except ToolError:
                if not self.disconnected:
                    raise
            # A turn continues after the input ends, and must not then run without its guards.
            blocks = hook_input["hook_event_name"] in _BLOCKING_HOOKS
            return {"decision": "block", "reason": _DISCONNECTED} if blocks else None

        callback.__name__ = callback_id
        return callback
