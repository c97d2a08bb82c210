"""A user's Python type as a JSON Schema, and data as that type. Pydantic is never imported."""

import json
from typing import Any

import msgspec

_DEFINED = "#/$defs/"


def schema_of(kind: Any) -> dict[str, Any]:
    """Raises `TypeError` for a type that JSON cannot hold. Only a type that holds itself keeps a `$ref`."""
    defined: dict[str, Any] = {}

    def foreign(model: Any) -> dict[str, Any]:
        if not hasattr(model, "model_json_schema"):
            raise TypeError(f"JSON cannot hold {getattr(model, '__name__', model)}")
        schema: dict[str, Any] = model.model_json_schema()
        defined.update(schema.pop("$defs", {}))
        return schema

    recursive: list[str] = []

    def inlined(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inlined(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        name = str(node.get("$ref", "")).removeprefix(_DEFINED)
        if name in defined and name not in inside:
            beside = {key: value for key, value in node.items() if key != "$ref"}
            return inlined(defined[name] | beside, (*inside, name))
        if name in defined:
            recursive.append(name)
        return {key: inlined(value, inside) for key, value in node.items()}

    root = msgspec.json.schema(kind, schema_hook=foreign)
    defined.update(root.pop("$defs", {}))
    schema: dict[str, Any] = inlined(root, ())
    return schema | {"$defs": defined} if recursive else schema


def as_type(data: Any, kind: Any) -> Any:
    """Raises `ValueError`. Numbers and booleans may come as strings, as models send them."""
    try:
        return msgspec.convert(
            data, kind, strict=False, dec_hook=lambda model, part: model.model_validate_json(json.dumps(part))
        )
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
