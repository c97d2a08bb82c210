"""`/mcp`: the session's MCP servers."""

from typing import TYPE_CHECKING

from jumar.bootstrap.mcp import describe
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat

_STYLES = {"failed": "red", "pending": "yellow", "disabled": "dim"}


async def mcp(chat: "Chat", given: str) -> None:
    await chat.controls.open()
    servers = chat.controls.mcp
    match given.split(maxsplit=1):
        case [] | ["list"]:
            found = servers.status()
        case ["reconnect", name]:
            chat.ask_anew()
            found = [await servers.reconnect(name)]
        case ["enable" | "disable" as action, name]:
            chat.ask_anew()
            found = [await servers.toggle(name, action == "enable")]
        case _:
            raise UsageError("Use /mcp alone, or with reconnect NAME, enable NAME or disable NAME.")
    for status in found:
        chat.view.say(describe(status), _STYLES.get(status.state, ""))
    if not found:
        chat.view.say("There are no MCP servers. Add one with: jumar mcp add NAME -- COMMAND")
