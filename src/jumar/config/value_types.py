"""The types that a setting's value can have, and validation against them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jumar.config.json_file import source_error


class ValueType(NamedTuple):
    """A test for a value, with the words that describe it in an error."""

    description: str
    accepts: Callable[[Any], bool]
    many: bool = False
    """A list, each entry of which must fit."""


def is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def one_of(*choices: str) -> ValueType:
    return ValueType(" or ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


TEXT = ValueType("a string", is_text)
TEXTS = ValueType("a list of strings", is_text, many=True)
FLAG = ValueType("true or false, without quotes", lambda value: isinstance(value, bool))
COUNT = ValueType("a whole number above 0, without quotes", lambda value: type(value) is int and value > 0)
PORTS = ValueType(
    "a list of numbers from 1 to 65535", lambda value: COUNT.accepts(value) and value < 2**16, True
)
OBJECT = ValueType("an object, in { }", lambda value: isinstance(value, dict))
OBJECTS = ValueType("a list of objects, each in { }", OBJECT.accepts, many=True)


def checked(value: Any, expected: ValueType, key: str, source: str) -> Any:
    """Return the value with its text trimmed, or raise `UsageError` if it has the wrong type."""
    if expected.many != isinstance(value, list):
        raise source_error(source, f": {key} must be {expected.description}.")
    items = [_normalized(item) for item in (value if expected.many else [value])]
    for number, item in enumerate(items, 1):
        if not expected.accepts(item):
            which = f" Correct entry {number}." if expected.many else ""
            if isinstance(item, str) and "\0" in item:
                which += " It holds a NUL character."
            raise source_error(source, f": {key} must be {expected.description}.{which}")
    return [item for item in items if item != ""] if expected.many else items[0]


def _normalized(item: Any) -> Any:
    """Text pasted from a web page has no-break spaces, with which a rule would never match."""
    if isinstance(item, str):
        return item.strip().replace("\xa0", " ")
    return int(item) if isinstance(item, float) and item.is_integer() else item
