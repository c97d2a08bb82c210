"""What the settings say of an MCP server, and what a session knows of one."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from msgspec import Struct

Tunnel = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any] | None]]
"""Takes an in-process server's name and a JSON-RPC message. The reply to a notification is ignored."""

McpServerState = Literal["pending", "connected", "failed", "needs-auth", "disabled"]

SEARCH, LIST_RESOURCES, READ_RESOURCE = "ToolSearch", "ListMcpResourcesTool", "ReadMcpResourceTool"


class McpServerConfig(Struct, frozen=True, kw_only=True):
    """With its variables expanded, so it is never printed or stored."""

    name: str
    source: str
    kind: str = "stdio"
    """`stdio`, `http`, `sse` or `sdk`."""
    target: str = ""
    """What it runs or contacts, fit to be shown."""
    argv: tuple[str, ...] = ()
    cwd: str = ""
    env: Mapping[str, str] = {}
    url: str = ""
    headers: Mapping[str, str] = {}
    start_seconds: float = 120
    call_seconds: float = 120
    """How long a call may go with neither a result nor news of progress."""
    always_load: bool = False
    enabled: bool = True
    hidden: Mapping[str, str] = {}
    """For each value that must not be shown, what stands in its place."""
    fault: str = ""
    """Why its entry cannot be used."""

    def __repr__(self) -> str:
        return f"Server({self.name!r})"

    def mask(self, text: str, *, for_model: bool = False) -> str:
        """The model must be able to work with a result, so there paths and short words stay."""
        values = [
            value
            for value in self.hidden
            if value in text and not (for_model and (len(value) < 8 or _is_path(value)))
        ]
        pattern = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        return re.sub(pattern, lambda match: self.hidden[match[0]], text) if values else text


class ServerStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: McpServerState
    kind: str
    target: str
    source: str
    tools: tuple[str, ...] = ()
    """As the model calls them."""
    prompts: tuple[str, ...] = ()
    tokens: int = 0
    """What all its definitions cost in a request, if loaded."""
    error: str = ""
    """With the last lines of its stderr."""


def _is_path(value: str) -> bool:
    return bool(re.fullmatch(r"(/[\w .@-]+){2,}/?|/[a-z]+", value))
