"""JSON Schemas, in words for the model and in the subsets that hosted services take."""

import json
from typing import Any

from msgspec import structs

from jumar.core.model import Request, ToolSpec

Schema = dict[str, Any]
_KEPT = ("type", "enum", "const", "description", "$ref", "required")
_DEEPEST = 10
_COMBINED = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINED, "not", "enum", "$ref")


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


def tool_parameters(tool: ToolSpec) -> Schema:
    """One plain object. Anthropic and OpenAI refuse a request whose tool has any other top level."""
    given = tool.parameters
    rules = {key: given[key] for key in _NOT_AT_THE_TOP if key in given}
    own = given.get("properties")
    if not rules and given.get("type") == "object" and isinstance(own, dict):
        return given
    forms: dict[str, dict[str, Any]] = {}
    branches = [one for key in _COMBINED if isinstance(given.get(key), list) for one in given[key]]
    for branch in (_followed(one, given) for one in [given, *branches]):
        if isinstance(branch, dict) and isinstance(named := branch.get("properties"), dict):
            for name, part in named.items():
                forms.setdefault(name, {})[repr(part)] = part
    properties = {
        name: {"anyOf": list(parts.values())} if len(parts) > 1 else next(iter(parts.values()))
        for name, parts in forms.items()
    }
    schema = {key: value for key, value in given.items() if key not in rules}
    schema |= {"type": "object", "properties": properties | (own if isinstance(own, dict) else {})}
    if rules:
        words = f"The arguments must also fit {json.dumps(rules, ensure_ascii=False)}"
        schema["description"] = f"{given.get('description', '')} {words}".lstrip()
    return schema


def follow(reference: str, root: Schema) -> Any:
    """What a `$ref` names inside its own schema, or None."""
    target: Any = root if reference.startswith("#") else None
    for key in reference.split("/")[1:]:
        target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target


def _followed(part: Any, root: Schema) -> Any:
    reference = part.get("$ref") if isinstance(part, dict) else None
    return follow(reference, root) if isinstance(reference, str) else part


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
