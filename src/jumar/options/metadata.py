"""The metadata that an option declares in its `Annotated[...]` type, and the code that reads and enforces it.

An option's flag, validation and persistence are all derived from its one declaration:

    max_turns: Annotated[int | None, Persisted(), POSITIVE, CliFlag("limits", "model calls", "N")] = None
"""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec

from jumar.util.errors import Flag, UsageError

HelpGroup = Literal["general", "sessions", "model", "workflow", "checks", "sandbox", "permissions", "limits"]


class CliFlag(NamedTuple):
    """Gives an option a command-line flag. How the flag is parsed follows from the option's type."""

    group: HelpGroup
    help: str
    metavar: str | None = None
    names: str = ""
    """The flag's spellings, separated by spaces. By default `max_turns` is `--max-turns`."""


class Persisted:
    """Marks an option that is saved in the journal, and restored when the session is resumed."""


class Privileged(Persisted):
    """Marks a persisted option that can widen access, and so is dropped from an imported session."""


class Constraint(NamedTuple):
    """A test that an option's value must pass, unless it is None. In a list, each item must pass."""

    test: Callable[[Any], object]
    problem: str
    """The error message, after the option's name. `{value}` stands for the value."""
    replaces_type_check: bool = False


POSITIVE = Constraint(
    lambda value: isinstance(value, int | float) and 0 < value < 10**15,
    "must be a number above 0, not {value!r}.",
    replaces_type_check=True,  # `max_tokens=1e6` is fine
)
NOT_NEGATIVE = Constraint(lambda value: value >= 0, "must be 0 or more, not {value}.")
PORT = Constraint(lambda value: 0 < value < 65536, "{value} is not a port. Give a number from 1 to 65535.")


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


class OptionField(NamedTuple):
    """One option's declaration, taken apart."""

    name: str
    default: Any
    type: Any
    """The type of the value, or of each item of a list. Of a union, the last member other than None."""
    is_list: bool
    is_optional: bool
    cli: CliFlag | None
    constraint: Constraint | None
    persistence: Persisted | None

    @property
    def flags(self) -> list[str]:
        """The flag's spellings. Messages use the last one."""
        if self.cli and self.cli.names:
            return self.cli.names.split()
        return [f"--{self.name.replace('_', '-')}"]

    @property
    def is_switch(self) -> bool:
        """Whether its flag takes no value, and simply turns the default around."""
        return self.type is bool and not self.is_optional

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def validate(self, value: Any) -> None:
        """Raises `UsageError` if the option cannot take this value."""
        if value is None and self.is_optional:
            return
        constraint = self.constraint
        if not (constraint and constraint.replaces_type_check):
            self._check_type(value)
        if constraint is None or value is None:
            return
        for item in value if self.is_list else [value]:
            if not constraint.test(item):
                raise UsageError(Flag(self.flags[-1]), " ", constraint.problem.format(value=item))

    def _check_type(self, value: object) -> None:
        name = self.name
        check = _TYPE_CHECKS.get(get_origin(self.type) or self.type, _UNCHECKED)
        if self.is_list:
            if isinstance(value, str):
                raise UsageError(f"{name} takes a list: [{value!r}].")
            if not isinstance(value, Sequence) or not all(isinstance(item, check.accepts) for item in value):
                raise UsageError(f"{name} takes a list of {check.plural}.")
        elif self.choices and value not in self.choices:
            raise UsageError(f"There is no {name} named {value!r}. Choose {' or '.join(self.choices)}.")
        elif not isinstance(value, check.accepts):
            raise UsageError(f"{name} takes {check.singular}, not {type(value).__name__}.")


@functools.cache
def option_fields(options_class: type[msgspec.Struct]) -> tuple[OptionField, ...]:
    """Returns the options that a class declares, inherited ones included."""
    hints = get_type_hints(options_class, include_extras=True)
    fields = msgspec.structs.fields(options_class)
    return tuple(_read_field(field.name, field.default, hints[field.name]) for field in fields)


def _read_field(name: str, default: object, hint: Any) -> OptionField:
    metadata: Sequence[object] = ()
    if get_origin(hint) is Annotated:
        hint, *metadata = get_args(hint)

    def find(kind: type) -> Any:
        return next((item for item in metadata if isinstance(item, kind)), None)

    value_type = _main_type(hint)
    is_list = get_origin(value_type) is Sequence
    return OptionField(
        name,
        default,
        type=_main_type(get_args(value_type)[0]) if is_list else value_type,
        is_list=is_list,
        is_optional=NoneType in get_args(hint),
        cli=find(CliFlag),
        constraint=find(Constraint),
        persistence=find(Persisted),
    )


def _main_type(hint: Any) -> Any:
    if get_origin(hint) not in (Union, UnionType):
        return hint
    return [member for member in get_args(hint) if member is not NoneType][-1]
