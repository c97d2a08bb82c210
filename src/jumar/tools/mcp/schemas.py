"""Rewrites a tool's input schema in a form that every provider accepts. A refused one fails every request."""

from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
_SUBSCHEMAS = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = ("$schema", "$id", "id", "$comment", "$defs", "definitions", "$anchor")
_MAX_NODES = 5_000
_MAX_DEPTH = 30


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
            notes.append(
                f"Give one of these sets: {' | '.join(', '.join(need) or 'none' for need in needs)}."
            )
    flat: Schema = {"type": "object", "properties": properties}
    if required := [name for name in dict.fromkeys(required) if name in properties]:
        flat["required"] = required
    if "additionalProperties" in schema:
        flat["additionalProperties"] = schema["additionalProperties"]
    if description := " ".join([schema.get("description") or "", *notes]).strip():
        flat["description"] = description
    return flat
