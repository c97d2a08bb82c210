"""The tools and prompts of one MCP server, under names that are stable and that every provider accepts."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from jumar.core.protocols.model import ToolSpec
from jumar.core.tokens import BYTES_PER_TOKEN
from jumar.core.types.mcp import McpServerConfig
from jumar.tools.mcp.schemas import UnusableSchema, portable_schema
from jumar.util.text import shorten

_MAX_NAME_CHARS = 64
_MAX_LABEL_CHARS = 40
_MAX_DESCRIPTION_CHARS = 4_000


class McpToolDefinition(Struct, frozen=True):
    """One of a server's tools, as the model is shown it."""

    spec: ToolSpec
    remote_name: str
    """Its name on the server."""
    renamed: dict[str, str]
    """For each argument whose name had to change, the server's name."""
    tokens: int


class McpPrompt(Struct, frozen=True):
    """One of a server's prompts, which the user runs as a slash command."""

    name: str
    """The command, without its slash."""
    remote_name: str
    description: str
    arguments: tuple[str, ...]
    required: tuple[str, ...]


class McpCatalogue(Struct, frozen=True):
    """Everything that one server offers."""

    tools: tuple[McpToolDefinition, ...] = ()
    prompts: tuple[McpPrompt, ...] = ()
    instructions: str = ""
    has_resources: bool = False
    warnings: tuple[str, ...] = ()


def prefix_of(server: str) -> str:
    """Return the prefix of a server's tool names. Its label has no `__`, so rules match only one server."""
    label = re.sub("_+", "_", _sanitized(server)).strip("_")
    return (
        f"mcp__{label if 0 < len(label) <= _MAX_LABEL_CHARS else _hashed(label, server, _MAX_LABEL_CHARS)}__"
    )


def _estimate_tokens(spec: ToolSpec) -> int:
    return len(msgspec.json.encode(spec)) // BYTES_PER_TOKEN


def build_catalogue(
    server: McpServerConfig,
    tools: Sequence[Any],
    prompts: Sequence[dict[str, Any]],
    instructions: str,
    resources: bool,
) -> McpCatalogue:
    prefix = prefix_of(server.name)
    warnings = []
    named: dict[str, Any] = {}
    for tool in tools:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not name or not isinstance(name, str):
            warnings.append("a tool with no name is left out")
        elif named.setdefault(name, tool) != tool:
            warnings.append(f"a second tool named {shorten(name, 80)} is left out")
    definitions = []
    for remote, name in _unique_names(list(named), prefix, r"[^A-Za-z0-9_-]").items():
        try:
            definitions.append(_definition(name, remote, _masked(named[remote], server)))
        except (UnusableSchema, RecursionError) as error:
            warnings.append(f"the tool {shorten(remote, 80)} is left out, since {error}")
            continue
        if len(str(named[remote].get("description"))) > _MAX_DESCRIPTION_CHARS:
            warnings.append(f"the description of {name} is cut to {_MAX_DESCRIPTION_CHARS:,} characters")
        if name != prefix + _sanitized(remote):
            warnings.append(f"the tool {shorten(remote, 80)} is named {name}, in rules too")
    if len(instructions) > _MAX_DESCRIPTION_CHARS:
        warnings.append(f"its instructions are cut to {_MAX_DESCRIPTION_CHARS:,} characters")
    return McpCatalogue(
        tuple(sorted(definitions, key=lambda definition: definition.spec.name)),
        tuple(_prompt(prefix, prompt) for prompt in prompts),
        shorten(server.mask(instructions.strip(), for_model=True), _MAX_DESCRIPTION_CHARS),
        resources,
        tuple(warnings),
    )


def _definition(name: str, remote: str, tool: dict[str, Any]) -> McpToolDefinition:
    schema = portable_schema(tool.get("inputSchema"))
    fields = _unique_names(list(schema["properties"]), "", r"[^A-Za-z0-9_.-]")
    schema["properties"] = {fields[field]: part for field, part in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [fields[field] for field in schema["required"]]
    description = str(tool.get("description") or tool.get("title") or "").strip() or remote
    spec = ToolSpec(name, shorten(description, _MAX_DESCRIPTION_CHARS), schema)
    return McpToolDefinition(
        spec, remote, {new: old for old, new in fields.items() if new != old}, _estimate_tokens(spec)
    )


def _prompt(prefix: str, prompt: dict[str, Any]) -> McpPrompt:
    arguments = prompt.get("arguments", ())
    return McpPrompt(
        prefix + _sanitized(prompt["name"]),
        prompt["name"],
        prompt.get("description", ""),
        tuple(argument["name"] for argument in arguments),
        tuple(argument["name"] for argument in arguments if argument.get("required")),
    )


def _unique_names(given: Sequence[str], prefix: str, forbidden: str) -> dict[str, str]:
    """Map names to valid, unique ones. In a clash, a name that needed no change wins, in any order."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for remote in sorted(given, key=lambda remote: (bool(re.search(forbidden, remote)), remote)):
        name = prefix + re.sub(forbidden, "_", remote)
        if name in taken or not 0 < len(name) <= _MAX_NAME_CHARS:
            name = _hashed(name, remote, _MAX_NAME_CHARS)
        names[remote] = name
        taken.add(name)
    return names


def _hashed(name: str, original: str, length: int) -> str:
    digest = hashlib.sha256(original.encode(errors="replace")).hexdigest()
    return f"{name[: length - 9]}-{digest[:8]}"


def _sanitized(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _masked(data: Any, server: McpServerConfig) -> Any:
    if not server.placeholders or not isinstance(data, str | list | dict):
        return data
    if isinstance(data, str):
        return server.mask(data, for_model=True)
    if isinstance(data, list):
        return [_masked(item, server) for item in data]
    return {key: _masked(item, server) for key, item in data.items()}
