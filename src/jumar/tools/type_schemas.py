"""Converts a user's Python type to a JSON Schema, and JSON data to that type. Pydantic is never imported."""

import json
from typing import Any

import msgspec

_DEFS_PREFIX = "#/$defs/"


def schema_of(kind: Any) -> dict[str, Any]:
    """Return a schema in which only recursive types use `$ref`. Raises `TypeError` if there is none."""
    defined: dict[str, Any] = {}
    recursive: list[str] = []

    def pydantic_schema(model: Any) -> dict[str, Any]:
        if not hasattr(model, "model_json_schema"):
            raise TypeError(f"JSON cannot hold {getattr(model, '__name__', model)}")
        schema: dict[str, Any] = model.model_json_schema()
        defined.update(schema.pop("$defs", {}))
        return schema

    def inlined(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inlined(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        name = str(node.get("$ref", "")).removeprefix(_DEFS_PREFIX)
        if name in defined and name not in inside:
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            return inlined(defined[name] | siblings, (*inside, name))
        if name in defined:
            recursive.append(name)
        return {key: inlined(value, inside) for key, value in node.items()}

    root = msgspec.json.schema(kind, schema_hook=pydantic_schema)
    defined.update(root.pop("$defs", {}))
    schema: dict[str, Any] = inlined(root, ())
    return schema | {"$defs": defined} if recursive else schema


def as_type(data: Any, kind: Any) -> Any:
    """Convert data to a type, or raise `ValueError`. Models may send numbers and booleans as strings."""
    try:
        return msgspec.convert(
            data, kind, strict=False, dec_hook=lambda model, part: model.model_validate_json(json.dumps(part))
        )
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
