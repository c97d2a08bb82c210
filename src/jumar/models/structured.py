"""Gets a final answer as JSON that is valid for the user's schema."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jumar.core.budget import MeteredModel
from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.models.json_parsing import load_strict_json
from jumar.models.schemas import Schema, instruction
from jumar.util.errors import Flag, ModelError, UsageError
from jumar.util.text import printable, shorten

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_SCHEMA_CHARS = 256 * 1024
_TRIES = 3
_FENCED = re.compile(r"```\w*[ \t\r]*\n(.*)```", re.DOTALL)
_FLAG = Flag("--json-schema")
_ENDLESS = " is nested too deeply, or refers to itself without end. Simplify it."


def load_schema(text: str) -> Schema:
    """Parse and check the user's JSON Schema. Raises `UsageError`."""
    from jsonschema import SchemaError

    if len(text) > MAX_SCHEMA_CHARS:
        raise UsageError(_FLAG, f" is longer than {MAX_SCHEMA_CHARS // 1024} KiB. Shorten it.")
    example = """Give the schema itself, as in '{"type": "object"}'."""
    try:
        schema = _parse(text)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise UsageError(_FLAG, f" is not a JSON Schema object. {example}")
        _validator_class(schema).check_schema(schema)
        _require_internal_references(schema)
        _validation_error({}, schema)
    except ValueError as error:
        raise UsageError(_FLAG, f" is not valid JSON ({error}). {example}") from None
    except SchemaError as error:
        problem = printable(f"{error.json_path}: {shorten(error.message, 300)}")
        raise UsageError(_FLAG, f" is not a valid JSON Schema. Correct {problem}.") from None
    except RecursionError:
        raise UsageError(_FLAG, _ENDLESS) from None
    return schema


async def structured_answer(
    model: MeteredModel, system: str, messages: Sequence[Message], answer: str, schema: Schema
) -> Any:
    """Parse `answer` if it is valid for the schema. Otherwise ask the model to restate it as valid JSON.

    `messages` is the conversation, with or without the answer at its end.
    """
    value, problem = _read(answer, schema)
    if problem is None:
        return value
    history = list(messages) or [Message("user", (Text("Give your answer."),))]
    if history[-1].role == "user":
        history.append(Message("assistant", (Text(answer),)))
    prompt = f"Now give that answer as data. {instruction(schema)}"
    for _ in range(_TRIES):
        history = [*history, Message("user", (Text(prompt),))]
        reply = await model.ask(Request(system, history, purpose="structure", schema=schema))
        if reply.stop == "refusal":
            raise ModelError("protocol", "The model declined to give its answer as JSON.")
        value, problem = _read(reply.message.text, schema)
        if problem is None:
            return value
        history = [*history, Message("assistant", (Text(reply.message.text),))]
        prompt = f"That is not valid: {problem}. Give the whole JSON value again, corrected."
    raise ModelError(
        "protocol",
        f"In {_TRIES} tries the model gave no JSON that is valid for --json-schema. The last error: "
        f"{printable(problem or '')}. Simplify the schema, or try another model.",
    )


def _read(text: str, schema: Schema) -> tuple[Any, str | None]:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = _parse(fenced[1] if fenced else text)
    except ValueError as error:
        return None, f"it is not JSON ({error})"
    return value, _validation_error(value, schema)


def _parse(text: str) -> Any:
    return load_strict_json(text.strip().lstrip("\ufeff"))


def _validation_error(value: Any, schema: Schema) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With an empty registry, jsonschema fetches nothing.
        error = best_match(_validator_class(schema)(schema, registry=Registry()).iter_errors(value))
    except Unresolvable as missing:
        raise _external_reference_error(missing.ref) from None
    except RecursionError:
        raise UsageError(_FLAG, _ENDLESS) from None
    return None if error is None else f"at {error.json_path}, {shorten(error.message, 600)}"


def _validator_class(schema: Schema) -> "type[Validator]":
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    return validator_for(schema, default=Draft202012Validator)


def _require_internal_references(schema: Schema) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    waiting = [(root, Registry[Any]().resolver_with_root(root))]
    while waiting:
        resource, resolver = waiting.pop()
        contents = resource.contents if isinstance(resource.contents, dict) else {}
        for reference in (contents.get("$ref"), contents.get("$dynamicRef")):
            if isinstance(reference, str):
                try:
                    target = resolver.lookup(reference).contents
                except (Unresolvable, ValueError, TypeError):
                    target = None
                if not isinstance(target, dict | bool):
                    raise _external_reference_error(reference)
        waiting += [(part, resolver.in_subresource(part)) for part in resource.subresources()]


def _external_reference_error(reference: str) -> UsageError:
    return UsageError(
        _FLAG,
        f" refers to {shorten(printable(reference), 200)!r}, which is not a schema inside it. "
        "Nothing is fetched: put what it needs under $defs.",
    )
