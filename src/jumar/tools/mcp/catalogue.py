"""The tools and prompts of one MCP server, with stable names and schemas that every provider accepts."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from jumar.core.protocols.model import ToolSpec
from jumar.core.tokens import BYTES_PER_TOKEN
from jumar.core.types.mcp import McpServerConfig
from jumar.util.text import shorten

_MAX_NAME_CHARS = 64
_MAX_LABEL_CHARS = 40
_MAX_DESCRIPTION_CHARS = 4_000
Schema = dict[str, Any]
_SUBSCHEMAS = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = ("$schema", "$id", "id", "$comment", "$defs", "definitions", "$anchor")
_MAX_NODES = 5_000
_MAX_DEPTH = 30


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
    if not 0 < len(label) <= _MAX_LABEL_CHARS:
        label = _hashed(label, server, _MAX_LABEL_CHARS)
    return f"mcp__{label}__"


def build_catalogue(
    server: McpServerConfig, tools: Sequence[Any], prompts: Sequence[Any], instructions: str, resources: bool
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
    renamed = {new: old for old, new in fields.items() if new != old}
    return McpToolDefinition(spec, remote, renamed, len(msgspec.json.encode(spec)) // BYTES_PER_TOKEN)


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


class UnusableSchema(Exception):
    """Raised for a schema that cannot be made portable."""


def portable_schema(schema: Any) -> Schema:
    """Return a schema with a plain object at its root and no `$ref`. The server still validates calls."""
    from jsonschema import Draft202012Validator, ValidationError

    schema = {} if schema is None else schema
    if not isinstance(schema, dict):
        raise UnusableSchema("its input schema is not an object")
    try:
        flat = _flattened(_Inliner(schema).inline(schema, (), 0))
        # Not `check_schema`, which would hold patterns to Python's dialect.
        Draft202012Validator(Draft202012Validator.META_SCHEMA).validate(flat)
    except ValidationError as error:
        raise UnusableSchema(f"its input schema is invalid at {'/'.join(map(str, error.path))}") from None
    except (TypeError, AttributeError, RecursionError):
        raise UnusableSchema("its input schema is malformed") from None
    return flat


class _Inliner:
    """Replaces each `$ref` with its target, within limits on size and depth."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes = 0

    def inline(self, node: Any, within: tuple[str, ...], depth: int) -> Any:
        if not isinstance(node, dict):
            return node
        self._nodes += 1
        if self._nodes > _MAX_NODES or depth > _MAX_DEPTH:
            raise UnusableSchema("its input schema is too large")

        def inner(part: Any) -> Any:
            return {} if part is True else self.inline(part, within, depth + 1)

        reference = node.get("$ref")
        if isinstance(reference, str):
            target = self._resolve(reference)
            if reference in within:  # it is recursive, so the second level is left open
                target = {key: target[key] for key in ("type", "description") if key in target}
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            return self.inline(target | siblings, (*within, reference), depth + 1)
        kept = _modernised({key: value for key, value in node.items() if key not in _DROPPED})
        for key, value in kept.items():
            if key in _SUBSCHEMAS and isinstance(value, dict):
                kept[key] = inner(value)
            elif key in _LISTS:
                kept[key] = list(map(inner, value))
            elif key in _MAPS:
                kept[key] = {name: inner(part) for name, part in (value or {}).items()}
        return kept

    def _resolve(self, reference: str) -> Schema:
        if reference != "#" and not reference.startswith("#/"):
            raise UnusableSchema("its input schema refers to another document")
        node: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                step = step.replace("~1", "/").replace("~0", "~")
                node = node[int(step) if isinstance(node, list) else step]
        except (LookupError, ValueError):
            raise UnusableSchema("its input schema refers to a missing part") from None
        return node if isinstance(node, dict) else {}


def _modernised(node: Schema) -> Schema:
    """Convert the forms of older drafts, and fill in what servers often leave out."""
    if not isinstance(node.get("required", []), list):
        del node["required"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if "type" not in node and node.keys() & {"properties", "items"}:
        node["type"] = "object" if "properties" in node else "array"
    if "array" in node.get("type", ""):
        node.setdefault("items", {})
    return node


def _flattened(schema: Schema) -> Schema:
    """Merge the unions at a schema's root into one object."""
    if "object" not in schema.get("type", "object"):
        raise UnusableSchema("its input is not an object")
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", ()))
    notes = []
    for key in ("allOf", "anyOf", "oneOf"):
        parts = [_flattened(part) for part in schema.get(key, ()) if "object" in part.get("type", "object")]
        for name in dict.fromkeys(name for part in parts for name in part["properties"]):
            forms = [part["properties"][name] for part in parts if name in part["properties"]]
            forms = [form for index, form in enumerate(forms) if form not in forms[:index]]
            union = "allOf" if key == "allOf" else "anyOf"
            properties.setdefault(name, forms[0] if len(forms) == 1 else {union: forms})
        needs = [part.get("required", []) for part in parts]
        holds = any if key == "allOf" else all
        required += [name for need in needs for name in need if holds(name in other for other in needs)]
        if key != "allOf" and any(set(need) - set(required) for need in needs):
            sets = " | ".join(", ".join(need) or "none" for need in needs)
            notes.append(f"Give one of these sets: {sets}.")
    flat: Schema = {"type": "object", "properties": properties}
    if required := [name for name in dict.fromkeys(required) if name in properties]:
        flat["required"] = required
    if "additionalProperties" in schema:
        flat["additionalProperties"] = schema["additionalProperties"]
    if description := " ".join([schema.get("description") or "", *notes]).strip():
        flat["description"] = description
    return flat
