"""JSON Schemas, in words for the model and in the subsets that hosted services take."""

import json
from typing import Any

from msgspec import structs

from jumar.core.protocols.model import Request

Schema = dict[str, Any]
_KEPT = ("type", "enum", "const", "description", "$ref", "required")
_DEEPEST = 10


class _Inexpressible(Exception):
    pass


def instruction(schema: Schema) -> str:
    return (
        "Reply with one JSON value and nothing else: no words around it and no code block. "
        f"It must be valid for this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
    )


def instructed(request: Request) -> Request:
    """Many servers enforce a schema without showing it to the model, and some do neither."""
    if request.schema is None:
        return request
    words = instruction(request.schema)
    if any(words in message.text for message in request.messages if message.role == "user"):
        return request
    return structs.replace(request, system=f"{request.system}\n\n{words}".strip())


def closed(schema: Schema, *, all_required: bool = False) -> Schema | None:
    """With no other keys allowed, and without bounds or patterns. None if a valid reply would not fit."""
    try:
        return _closed(schema, all_required, _DEEPEST) if schema.get("type") == "object" else None
    except (_Inexpressible, AttributeError, TypeError):
        return None


def openai_format(schema: Schema) -> Schema | None:
    if strict := closed(schema, all_required=True):
        return {"name": "reply", "schema": strict, "strict": True}
    return {"name": "reply", "schema": schema, "strict": False} if schema.get("type") == "object" else None


def _closed(schema: Schema, all_required: bool, depth: int) -> Schema:
    def inner(part: Schema) -> Schema:
        return _closed(part, all_required, depth - 1)

    if not depth or schema.keys() & {"allOf", "prefixItems", "patternProperties"}:
        raise _Inexpressible
    kept = {key: schema[key] for key in _KEPT if key in schema}
    for key in schema.keys() & {"$defs", "definitions"}:
        kept[key] = {name: inner(part) for name, part in schema[key].items()}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        kept["anyOf"] = [inner(option) for option in options]
    if not kept.keys() & {"type", "enum", "const", "$ref", "anyOf"}:
        raise _Inexpressible
    if "array" in schema.get("type", ""):
        kept["items"] = inner(schema.get("items", {}))
    if "object" in schema.get("type", ""):
        properties, required = schema.get("properties", {}), set(schema.get("required", ()))
        is_map = schema.get("additionalProperties", not properties) is not False
        if is_map or required - properties.keys() or (all_required and properties.keys() - required):
            raise _Inexpressible
        kept["properties"] = {name: inner(part) for name, part in properties.items()}
        kept["additionalProperties"] = False
    return kept
