"""Simplifies tool schemas to what a grammar can enforce and a small model can read."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jumar.core.protocols.model import ToolSpec
from jumar.models.schemas import Schema, object_schema
from jumar.util.text import shorten

THOUGHT_CHARS = 240

_MAX_DEPTH = 12
_MAX_PARTS = 1_000
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_ANYTHING: Schema = {"type": list(_TYPES)}


class _TooLarge(Exception):
    """The simplified schema has more than `_MAX_PARTS` parts."""


def reply_schema(tools: Sequence[ToolSpec]) -> Schema:
    """The schema of a reply: a thought, then one call or the answer. The grammar keeps this key order."""
    thought = {"thought": {"type": "string", "maxLength": THOUGHT_CHARS}}
    endings = [{"tool": {"const": tool.name}, "arguments": _arguments(tool)} for tool in tools]
    endings.append({"answer": {"type": "string", "minLength": 1}})
    return {"anyOf": [object_schema(thought | ending, [*thought, *ending]) for ending in endings]}


def answer_schema(schema: Schema) -> Schema:
    # Where references branch, each level multiplies the size, so only the top of a large schema is kept.
    for depth in range(_MAX_DEPTH, 2, -1):
        with contextlib.suppress(_TooLarge):
            return _simplify(schema, schema, depth, iter(range(_MAX_PARTS)))
    return _simplify(schema, schema, 2, itertools.count())


def describe(tool: ToolSpec) -> str:
    summary = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\n", tool.description.strip())[0]
    return f"- {tool.name} {_signature(_arguments(tool))}: {shorten(' '.join(summary.split()), 200)}"


def _arguments(tool: ToolSpec) -> Schema:
    schema = answer_schema(tool.parameters)
    options = schema.get("anyOf", [schema])
    return schema if all(option.get("type") == "object" for option in options) else {"type": "object"}


def _simplify(
    schema: Any, root: Schema, depth: int, quota: Iterator[int], inside: tuple[str, ...] = ()
) -> Schema:
    """Keep only structure and choices. Patterns and bounds can defeat a grammar, so the tool checks those."""
    if next(quota, None) is None:
        raise _TooLarge
    if not isinstance(schema, dict) or not depth:
        return _ANYTHING

    def simplify(inner: Any, *references: str) -> Schema:
        return _simplify(inner, root, depth - 1, quota, inside + references)

    def listed(key: str) -> list[Any]:
        items = schema.get(key)
        return items if isinstance(items, list) else []

    reference = schema.get("$ref")
    if isinstance(reference, str):
        return _ANYTHING if reference in inside else simplify(_follow(reference, root), reference)
    if "const" in schema or listed("enum"):
        return {"enum": listed("enum") or [schema["const"]]}
    if kinds := [one for one in _TYPES if one in listed("type")]:
        return {"anyOf": [simplify(schema | {"type": one}) for one in kinds]}
    kind = schema.get("type")
    properties = schema.get("properties")
    if isinstance(properties, dict) and kind in ("object", None):
        if not properties and schema.get("additionalProperties"):
            return {"type": "object"}
        required = [name for name in properties if name in listed("required")]
        return object_schema({name: simplify(inner) for name, inner in properties.items()}, required)
    if options := listed("anyOf") or listed("oneOf"):
        return {"anyOf": [simplify(option) for option in options]}
    if len(listed("allOf")) == 1:
        return simplify(schema["allOf"][0])
    if kind == "array":
        return {"type": "array", "items": simplify(schema.get("items"))}
    return {"type": kind} if kind in _TYPES else _ANYTHING


def _signature(schema: Schema) -> str:
    if "enum" in schema:
        return "|".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    if "anyOf" in schema:
        return "|".join(map(_signature, schema["anyOf"]))
    if "items" in schema:
        return f"[{_signature(schema['items'])}]"
    if "properties" in schema:
        fields = (
            f"{name}{'' if name in schema['required'] else '?'}: {_signature(inner)}"
            for name, inner in schema["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    return "any" if schema == _ANYTHING else str(schema["type"])


def _follow(reference: str, root: Schema) -> Any:
    """What a `$ref` names inside its own schema, or None."""
    target: Any = root if reference.startswith("#") else None
    for key in reference.split("/")[1:]:
        target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target
