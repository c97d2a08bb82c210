"""What one server offers, under names that every provider takes and that stay the same from run to run."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from jumar.core.protocols.model import ToolSpec
from jumar.core.tokens import BYTES_PER_TOKEN
from jumar.core.types.mcp import McpServerConfig
from jumar.tools.mcp.schemas import Unusable, portable
from jumar.util.text import shorten

_LONGEST_NAME, _LONGEST_LABEL = 64, 40
MOST_DESCRIBED = 4_000


class Definition(Struct, frozen=True):
    spec: ToolSpec
    remote: str
    """Its name on the server."""
    renamed: dict[str, str]
    """For each argument whose name had to change, the server's name."""
    tokens: int


class Prompt(Struct, frozen=True):
    name: str
    """The command, without its slash."""
    remote: str
    description: str
    arguments: tuple[str, ...]
    required: tuple[str, ...]


class Catalogue(Struct, frozen=True):
    tools: tuple[Definition, ...] = ()
    prompts: tuple[Prompt, ...] = ()
    instructions: str = ""
    has_resources: bool = False
    caveats: tuple[str, ...] = ()


def prefix_of(server: str) -> str:
    """A server's part holds no `__`, or else a rule for one server would match another's tools."""
    label = re.sub("_+", "_", _plain(server)).strip("_")
    return f"mcp__{label if 0 < len(label) <= _LONGEST_LABEL else _hashed(label, server, _LONGEST_LABEL)}__"


def tokens_of(spec: ToolSpec) -> int:
    return len(msgspec.json.encode(spec)) // BYTES_PER_TOKEN


def build(
    server: McpServerConfig,
    tools: Sequence[Any],
    prompts: Sequence[dict[str, Any]],
    instructions: str,
    resources: bool,
) -> Catalogue:
    prefix, caveats = prefix_of(server.name), []
    named: dict[str, Any] = {}
    for tool in tools:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not name or not isinstance(name, str):
            caveats.append("a tool with no name is left out")
        elif named.setdefault(name, tool) != tool:
            caveats.append(f"a second tool named {shorten(name, 80)} is left out")
    definitions = []
    for remote, name in _names(list(named), prefix, r"[^A-Za-z0-9_-]").items():
        try:
            definitions.append(_definition(name, remote, _masked(named[remote], server)))
        except (Unusable, RecursionError) as why:
            caveats.append(f"the tool {shorten(remote, 80)} is left out, since {why}")
            continue
        if len(str(named[remote].get("description"))) > MOST_DESCRIBED:
            caveats.append(f"the description of {name} is cut to {MOST_DESCRIBED:,} characters")
        if name != prefix + _plain(remote):
            caveats.append(f"the tool {shorten(remote, 80)} is named {name}, in rules too")
    if len(instructions) > MOST_DESCRIBED:
        caveats.append(f"its instructions are cut to {MOST_DESCRIBED:,} characters")
    return Catalogue(
        tuple(sorted(definitions, key=lambda definition: definition.spec.name)),
        tuple(_prompt(prefix, prompt) for prompt in prompts),
        shorten(server.mask(instructions.strip(), for_model=True), MOST_DESCRIBED),
        resources,
        tuple(caveats),
    )


def _definition(name: str, remote: str, tool: dict[str, Any]) -> Definition:
    schema = portable(tool.get("inputSchema"))
    fields = _names(list(schema["properties"]), "", r"[^A-Za-z0-9_.-]")
    schema["properties"] = {fields[field]: part for field, part in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [fields[field] for field in schema["required"]]
    description = str(tool.get("description") or tool.get("title") or "").strip() or remote
    spec = ToolSpec(name, shorten(description, MOST_DESCRIBED), schema)
    return Definition(spec, remote, {new: old for old, new in fields.items() if new != old}, tokens_of(spec))


def _prompt(prefix: str, prompt: dict[str, Any]) -> Prompt:
    arguments = prompt.get("arguments", ())
    return Prompt(
        prefix + _plain(prompt["name"]),
        prompt["name"],
        prompt.get("description", ""),
        tuple(argument["name"] for argument in arguments),
        tuple(argument["name"] for argument in arguments if argument.get("required")),
    )


def _names(given: Sequence[str], prefix: str, forbidden: str) -> dict[str, str]:
    """Where two would be the same, one that needed no change keeps its name, whatever their order."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for remote in sorted(given, key=lambda remote: (bool(re.search(forbidden, remote)), remote)):
        name = prefix + re.sub(forbidden, "_", remote)
        if name in taken or not 0 < len(name) <= _LONGEST_NAME:
            name = _hashed(name, remote, _LONGEST_NAME)
        names[remote] = name
        taken.add(name)
    return names


def _hashed(name: str, original: str, length: int) -> str:
    digest = hashlib.sha256(original.encode(errors="replace")).hexdigest()
    return f"{name[: length - 9]}-{digest[:8]}"


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _masked(data: Any, server: McpServerConfig) -> Any:
    if not server.hidden or not isinstance(data, str | list | dict):
        return data
    if isinstance(data, str):
        return server.mask(data, for_model=True)
    if isinstance(data, list):
        return [_masked(item, server) for item in data]
    return {key: _masked(item, server) for key, item in data.items()}
