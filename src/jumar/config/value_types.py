"""What a setting's value must look like."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jumar.util.errors import UsageError


class Shape(NamedTuple):
    wanted: str
    fits: Callable[[Any], bool]
    many: bool = False
    """A list, each entry of which must fit."""


def is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def one_of(*choices: str) -> Shape:
    return Shape(" or ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


TEXT = Shape("a string", is_text)
TEXTS = Shape("a list of strings", is_text, many=True)
FLAG = Shape("true or false, without quotes", lambda value: isinstance(value, bool))
COUNT = Shape("a whole number above 0, without quotes", lambda value: type(value) is int and value > 0)
PORTS = Shape("a list of numbers from 1 to 65535", lambda value: COUNT.fits(value) and value < 2**16, True)
OBJECT = Shape("an object, in { }", lambda value: isinstance(value, dict))
OBJECTS = Shape("a list of objects, each in { }", OBJECT.fits, many=True)


def checked(value: Any, shape: Shape, key: str, source: str) -> Any:
    if shape.many != isinstance(value, list):
        raise UsageError(f"{source}: {key} must be {shape.wanted}.")
    items = [_tidy(item) for item in (value if shape.many else [value])]
    for number, item in enumerate(items, 1):
        if not shape.fits(item):
            which = f" Correct entry {number}." if shape.many else ""
            which += " It holds a NUL character." if isinstance(item, str) and "\0" in item else ""
            raise UsageError(f"{source}: {key} must be {shape.wanted}.{which}")
    return [item for item in items if item != ""] if shape.many else items[0]


def _tidy(item: Any) -> Any:
    """Text pasted from a web page has no-break spaces, with which a rule would never match."""
    if isinstance(item, str):
        return item.strip().replace("\xa0", " ")
    return int(item) if isinstance(item, float) and item.is_integer() else item
