"""An answer as JSON that is valid for the user's schema."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jumar.core.budget import MeteredModel
from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.models.json_parsing import load_value
from jumar.models.schemas import Schema, instruction
from jumar.util.errors import ModelError, UsageError
from jumar.util.text import printable, shorten

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

LARGEST_SCHEMA = 256 * 1024
_TRIES = 3
_FENCED = re.compile(r"```\w*[ \t\r]*\n(.*)```", re.DOTALL)
_ENDLESS = "--json-schema is nested too deeply, or refers to itself without end. Simplify it."


def load_schema(text: str) -> Schema:
    from jsonschema import SchemaError

    if len(text) > LARGEST_SCHEMA:
        raise UsageError(f"--json-schema is longer than {LARGEST_SCHEMA // 1024} KiB. Shorten it.")
    example = """Give the schema itself, as in '{"type": "object"}'."""
    try:
        schema = _parse(text)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise UsageError(f"--json-schema is not a JSON Schema object. {example}")
        _draft(schema).check_schema(schema)
        _require_own_references(schema)
        _fault({}, schema)
    except ValueError as error:
        raise UsageError(f"--json-schema is not valid JSON ({error}). {example}") from None
    except SchemaError as error:
        fault = printable(f"{error.json_path}: {shorten(error.message, 300)}")
        raise UsageError(f"--json-schema is not a valid JSON Schema. Correct {fault}.") from None
    except RecursionError:
        raise UsageError(_ENDLESS) from None
    return schema


async def conform(
    model: MeteredModel, system: str, messages: Sequence[Message], answer: str, schema: Schema
) -> Any:
    """`answer` parsed, if it is valid. Otherwise the model is asked to put it in that form.

    `messages` is the conversation, with or without the answer at its end.
    """
    value, fault = _read(answer, schema)
    if fault is None:
        return value
    asked = list(messages) or [Message("user", (Text("Give your answer."),))]
    if asked[-1].role == "user":
        asked.append(Message("assistant", (Text(answer),)))
    words = f"Now give that answer as data. {instruction(schema)}"
    for _ in range(_TRIES):
        asked = [*asked, Message("user", (Text(words),))]
        reply = await model.ask(Request(system, asked, purpose="structure", schema=schema))
        if reply.stop == "refusal":
            raise ModelError("protocol", "The model declined to give its answer as JSON.")
        value, fault = _read(reply.message.text, schema)
        if fault is None:
            return value
        asked = [*asked, Message("assistant", (Text(reply.message.text),))]
        words = f"That is not valid: {fault}. Give the whole JSON value again, corrected."
    raise ModelError(
        "protocol",
        f"In {_TRIES} tries the model gave no JSON that is valid for --json-schema. The last fault: "
        f"{printable(fault or '')}. Simplify the schema, or try another model.",
    )


def _read(text: str, schema: Schema) -> tuple[Any, str | None]:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = _parse(fenced[1] if fenced else text)
    except ValueError as error:
        return None, f"it is not JSON ({error})"
    return value, _fault(value, schema)


def _parse(text: str) -> Any:
    return load_value(text.strip().lstrip("\ufeff"))


def _fault(value: Any, schema: Schema) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With a registry of ours, jsonschema fetches nothing.
        error = best_match(_draft(schema)(schema, registry=Registry()).iter_errors(value))
    except Unresolvable as missing:
        raise _outside(missing.ref) from None
    except RecursionError:
        raise UsageError(_ENDLESS) from None
    return None if error is None else f"at {error.json_path}, {shorten(error.message, 600)}"


def _draft(schema: Schema) -> "type[Validator]":
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    return validator_for(schema, default=Draft202012Validator)


def _require_own_references(schema: Schema) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    waiting = [(root, Registry[Any]().resolver_with_root(root))]
    while waiting:
        resource, resolver = waiting.pop()
        for key in ("$ref", "$dynamicRef") if isinstance(resource.contents, dict) else ():
            if isinstance(reference := resource.contents.get(key), str):
                try:
                    target = resolver.lookup(reference).contents
                except (Unresolvable, ValueError, TypeError):
                    target = None
                if not isinstance(target, dict | bool):
                    raise _outside(reference)
        waiting += [(part, resolver.in_subresource(part)) for part in resource.subresources()]


def _outside(reference: str) -> UsageError:
    return UsageError(
        f"--json-schema refers to {shorten(printable(reference), 200)!r}, which is not a schema inside it. "
        "Nothing is fetched: put what it needs under $defs."
    )
