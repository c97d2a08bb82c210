"""Checks each option's value against its declared type and constraint."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_origin

from jumar.options.metadata import OptionField
from jumar.util.errors import Flag, UsageError


class _TypeCheck(NamedTuple):
    accepts: Any
    singular: str
    plural: str


_TYPE_CHECKS = {
    bool: _TypeCheck(bool | None, "True or False", "booleans"),
    int: _TypeCheck(int, "a whole number", "numbers"),
    float: _TypeCheck(int | float, "a number", "numbers"),
    str: _TypeCheck(str, "a string", "strings"),
    Path: _TypeCheck(str | os.PathLike, "a path", "paths"),
    dict: _TypeCheck(Mapping, "a dict", "dicts"),
    Mapping: _TypeCheck(Mapping, "a dict", "dicts"),
}
_UNCHECKED = _TypeCheck(object, "an object", "objects")
"""For protocols and callables, which are left to a constraint."""


def validate_field(field: OptionField, value: Any) -> None:
    """Raises `UsageError` if the option cannot take this value."""
    if value is None and field.is_optional:
        return
    constraint = field.constraint
    if not (constraint and constraint.replaces_type_check):
        _check_type(field, value)
    if constraint is None or value is None:
        return
    for item in value if field.is_list else [value]:
        if not constraint.test(item):
            raise UsageError(Flag(field.flags[-1]), " ", constraint.problem.format(value=item))


def _check_type(field: OptionField, value: object) -> None:
    name = field.name
    check = _TYPE_CHECKS.get(get_origin(field.type) or field.type, _UNCHECKED)
    if field.is_list:
        if isinstance(value, str):
            raise UsageError(f"{name} takes a list: [{value!r}].")
        if not isinstance(value, Sequence) or not all(isinstance(item, check.accepts) for item in value):
            raise UsageError(f"{name} takes a list of {check.plural}.")
    elif field.choices and value not in field.choices:
        raise UsageError(f"There is no {name} named {value!r}. Choose {' or '.join(field.choices)}.")
    elif not isinstance(value, check.accepts):
        raise UsageError(f"{name} takes {check.singular}, not {type(value).__name__}.")
