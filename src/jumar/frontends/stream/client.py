"""The program at the other end, and our requests to it: permissions, hooks and its in-process tools."""

import asyncio
import uuid
from typing import Any

from jumar.core.types.hooks import Callback
from jumar.frontends.stream.lines import Frame, Send
from jumar.util.errors import ToolError
from jumar.util.text import shorten

_GONE = "The client has closed its input, and can no longer answer."
_GUARDS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")


class Client:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._open: dict[str, asyncio.Future[Frame]] = {}
        self.gone = False

    async def ask(self, subtype: str, **fields: Any) -> Frame:
        """Raises `ToolError` if the client fails or has gone."""
        if self.gone:
            raise ToolError(_GONE)
        name = str(uuid.uuid4())
        self._open[name] = future = asyncio.get_running_loop().create_future()
        self._send({"type": "control_request", "request_id": name, "request": {"subtype": subtype, **fields}})
        try:
            response = await future
        except asyncio.CancelledError:
            self._send({"type": "control_cancel_request", "request_id": name})
            raise
        finally:
            del self._open[name]
        if response.get("subtype") != "success":
            raise ToolError(shorten(str(response.get("error") or "The client gave no reason."), 2000))
        return body if isinstance(body := response.get("response"), dict) else {}

    def take(self, response: object) -> None:
        """An answer to a request that was withdrawn is dropped."""
        if isinstance(response, dict):
            future = self._open.get(str(response.get("request_id")))
            if future and not future.done():
                future.set_result(response)

    def leave(self) -> None:
        self.gone = True
        for name in list(self._open):
            self.take({"request_id": name, "subtype": "error", "error": _GONE})

    async def tunnel(self, server: str, message: Frame) -> Frame | None:
        reply = (await self.ask("mcp_message", server_name=server, message=message)).get("mcp_response")
        return reply if isinstance(reply, dict) else None

    def hook(self, callback_id: str) -> Callback:
        async def callback(given: Frame) -> Frame | None:
            try:
                return await self.ask(
                    "hook_callback",
                    callback_id=callback_id,
                    input=given,
                    tool_use_id=given.get("tool_use_id"),
                )
            except ToolError:
                if not self.gone:
                    raise
            # A turn outlasts the end of input, and must not outlast its guards.
            return {"decision": "block", "reason": _GONE} if given["hook_event_name"] in _GUARDS else None

        callback.__name__ = callback_id
        return callback
