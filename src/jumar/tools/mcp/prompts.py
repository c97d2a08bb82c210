"""Runs an MCP server's prompt as a command: `/mcp__server__prompt arguments`."""

import re
import shlex

from msgspec import Struct

from jumar.tools.mcp.catalogue import McpPrompt
from jumar.tools.mcp.connection import McpConnection
from jumar.tools.mcp.content import text_of
from jumar.tools.mcp.servers import McpServers
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, printable

_COMMAND = re.compile(r"[\s\ufeff]*/(mcp__\S+)(.*)", re.DOTALL)


class PromptCall(Struct, frozen=True):
    """A prompt command with its arguments parsed."""

    connection: McpConnection
    prompt: McpPrompt
    arguments: dict[str, str]

    async def fetch(self) -> tuple[str, int]:
        """Return the prompt's text, and the number of binary blocks left out of it."""
        result = await self.connection.ask(lambda link: link.prompt(self.prompt.remote_name, self.arguments))
        messages = [(message["role"], text_of(message["content"])) for message in result["messages"]]
        texts = [
            text if role == "user" else f"({role}) {text}" for role, text in messages if text is not None
        ]
        return self.connection.server.mask("\n\n".join(texts), for_model=True), len(messages) - len(texts)


async def find_prompt(servers: McpServers, line: str) -> PromptCall | None:
    """Parse a prompt command, waiting for its server to start. Returns None for any other line."""
    match = _COMMAND.fullmatch(line)
    if not match:
        return None
    for connection in servers.connections:
        if match[1].startswith(connection.prefix):
            await connection.settled.wait()
            for prompt in connection.catalogue.prompts:
                if prompt.name == match[1]:
                    return PromptCall(connection, prompt, _arguments(prompt, match[2]))
            if connection.state != "connected":
                name = printable(connection.server.name)
                raise UsageError(f"The MCP server {name} is {connection.state}. {connection.error}".strip())
    known = join_truncated([f"/{prompt.name}" for prompt in servers.prompts()], 20) or "none"
    raise UsageError(printable(f"No MCP server has the prompt /{match[1]}. They offer: {known}."))


def _arguments(prompt: McpPrompt, text: str) -> dict[str, str]:
    """Parse arguments given as name=value or by position. The last one takes the rest of the line."""
    try:
        words = shlex.split(text.replace("\\", "\\\\"))
    except ValueError:  # an apostrophe
        words = text.split()
    given, unnamed = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in prompt.arguments:
            given[name] = value
        else:
            unnamed.append(word)
    if free := [name for name in prompt.arguments if name not in given]:
        values = [*unnamed[: len(free) - 1], " ".join(unnamed[len(free) - 1 :])]
        given |= {name: value for name, value in zip(free, values, strict=False) if value}
    if missing := [name for name in prompt.required if name not in given]:
        usage = " ".join(name if name in prompt.required else f"[{name}]" for name in prompt.arguments)
        raise UsageError(printable(f"{', '.join(missing)} must be given: /{prompt.name} {usage}"))
    return given
